/* Listens to 16-bit audio at 16 kHz, and prints each keyword that it hears. The model is MLPerf Tiny's DS-CNN. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "board.h"
#include "kws.h"
#include "mfcc.h"

enum { FRAMES = KWS_IN_INPUT_1_COUNT / COEFFICIENTS, FRAMES_PER_RUN = 5, QUIET_PEAK = 300, NO_WORD = -1 };
#define LEAST_PROBABILITY 0.8f

/* The model's last two classes are silence and any other word. */
static const char *const words[] = {"down", "go", "left", "no", "off", "on", "right", "stop", "up", "yes"};

/* The last second, as a ring. */
static struct {
    float coefficients[COEFFICIENTS];
    int peak;
} frames[FRAMES];

static int8_t features[FRAMES][COEFFICIENTS], scores[KWS_OUT_IDENTITY_COUNT];

static void print(const char *text) {
    board_write(text, strlen(text));
    board_write("\n", 1);
}

static int read_frame(int place) {
    enum { KEPT = FRAME_SAMPLES - HOP_SAMPLES };
    static int16_t samples[FRAME_SAMPLES];
    memcpy(samples, samples + HOP_SAMPLES, KEPT * sizeof *samples);
    if (!board_read(samples + KEPT, HOP_SAMPLES * sizeof *samples)) return 0;
    mfcc(samples, frames[place].coefficients);
    frames[place].peak = 0;
    for (int i = 0; i < FRAME_SAMPLES; i++) {
        if (abs(samples[i]) > frames[place].peak) frames[place].peak = abs(samples[i]);
    }
    return 1;
}

static int loudest_sample(void) {
    int peak = 0;
    for (int i = 0; i < FRAMES; i++) peak = frames[i].peak > peak ? frames[i].peak : peak;
    return peak;
}

/* The model was trained on clips with a peak of 1. A gain moves only the first coefficient. */
static void quantize_features(int oldest, int peak) {
    const float gain = -logf(peak) * sqrtf(2 * BANDS);
    for (int i = 0; i < FRAMES; i++) {
        for (int k = 0; k < COEFFICIENTS; k++) {
            float value = frames[(oldest + i) % FRAMES].coefficients[k] + (k ? 0 : gain);
            long level = lrintf(value / (float)KWS_IN_INPUT_1_SCALE) + KWS_IN_INPUT_1_ZERO_POINT;
            features[i][k] = level < INT8_MIN ? INT8_MIN : level > INT8_MAX ? INT8_MAX : level;
        }
    }
}

static int likely_word(void) {
    for (size_t word = 0; word < sizeof words / sizeof *words; word++) {
        if ((scores[word] - KWS_OUT_IDENTITY_ZERO_POINT) * (float)KWS_OUT_IDENTITY_SCALE >= LEAST_PROBABILITY) return word;
    }
    return NO_WORD;
}

int main(void) {
    micrort_error error = {.size = sizeof error};
    int place = 0, frames_to_wait = FRAMES, last_word = NO_WORD;
    while (read_frame(place)) {
        place = (place + 1) % FRAMES;
        if (--frames_to_wait) continue;
        int word = NO_WORD, peak = loudest_sample();
        if (peak > QUIET_PEAK) {
            quantize_features(place, peak);
            if (kws_run(*features, scores, &error)) return print(error.message), 1;
            word = likely_word();
        }
        /* A word counts once two runs agree on it. Then it is left to pass out of the ring. */
        int is_heard = word != NO_WORD && word == last_word;
        if (is_heard) print(words[word]);
        frames_to_wait = is_heard ? FRAMES : FRAMES_PER_RUN;
        last_word = is_heard ? NO_WORD : word;
    }
    return 0;
}
