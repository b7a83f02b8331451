/* What the page calls. It writes pixels into `image`, and reads `probabilities`. */
#include "digits/digits.h"

#define EXPORTED(name) __attribute__((export_name(#name))) name

static float pixels[DIGITS_IN_IMAGE_COUNT], results[DIGITS_OUT_PROBABILITIES_COUNT];

float *EXPORTED(image)(void) { return pixels; }
float *EXPORTED(probabilities)(void) { return results; }
int EXPORTED(run)(void) { return digits_run(pixels, results, NULL); }
