#include "mfcc.h"

#include <math.h>

#define PI 3.14159265f

enum { SAMPLE_RATE = 16000, POINTS = 512, LOWEST_HERTZ = 20, HIGHEST_HERTZ = 4000 };

static float real[POINTS], imaginary[POINTS];

/* Transforms in place, and leaves each bin at the place that has its bits reversed. */
static void fft(void) {
    for (int half = POINTS / 2; half; half /= 2) {
        for (int k = 0; k < half; k++) {
            float c = cosf(PI * k / half), s = -sinf(PI * k / half);
            for (int a = k, b = k + half; a < POINTS; a += 2 * half, b += 2 * half) {
                float x = real[a] - real[b], y = imaginary[a] - imaginary[b];
                real[a] += real[b], imaginary[a] += imaginary[b];
                real[b] = x * c - y * s, imaginary[b] = x * s + y * c;
            }
        }
    }
}

static float magnitude(int bin) {
    int place = 0;
    for (int bit = 1; bit < POINTS; bit *= 2) place = 2 * place + !!(bin & bit);
    return sqrtf(real[place] * real[place] + imaginary[place] * imaginary[place]);
}

static float mel(float hertz) { return logf(1 + hertz / 700); }

/* Shares each bin between the two triangular bands that it lies in. The first and the last entry are only edges. */
static void add_to_bands(float bands[BANDS + 2]) {
    const float lowest = mel(LOWEST_HERTZ), width = (mel(HIGHEST_HERTZ) - lowest) / (BANDS + 1);
    for (int bin = 1; bin < HIGHEST_HERTZ * POINTS / SAMPLE_RATE; bin++) {
        float place = (mel((float)bin * SAMPLE_RATE / POINTS) - lowest) / width, level = magnitude(bin);
        int below = place;
        bands[below] += level * (below + 1 - place);
        bands[below + 1] += level * (place - below);
    }
}

void mfcc(const int16_t samples[FRAME_SAMPLES], float coefficients[COEFFICIENTS]) {
    float bands[BANDS + 2] = {0};
    for (int i = 0; i < POINTS; i++) {
        real[i] = i < FRAME_SAMPLES ? samples[i] * (1 - cosf(2 * PI * i / FRAME_SAMPLES)) / 2 : 0;
        imaginary[i] = 0;
    }
    fft();
    add_to_bands(bands);
    for (int i = 1; i <= BANDS; i++) bands[i] = logf(bands[i] + 0.01f) * sqrtf(2.0f / BANDS);
    for (int k = 0; k < COEFFICIENTS; k++) {
        coefficients[k] = 0;
        for (int i = 0; i < BANDS; i++) coefficients[k] += bands[i + 1] * cosf(PI * k * (i + 0.5f) / BANDS);
    }
}
