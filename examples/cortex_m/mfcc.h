/* The features that MLPerf Tiny's keyword model was trained on, for audio at 16 kHz. */
#pragma once
#include <stdint.h>

enum { FRAME_SAMPLES = 480, HOP_SAMPLES = 320, COEFFICIENTS = 10, BANDS = 40 };

void mfcc(const int16_t samples[FRAME_SAMPLES], float coefficients[COEFFICIENTS]);
