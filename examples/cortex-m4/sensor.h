/* A noisy sensor that sees one of four waveforms. */
#ifndef SENSOR_H
#define SENSOR_H

#include <math.h>
#include <stdlib.h>

enum { WINDOW = 16 };

typedef enum { TRIANGLE, SQUARE, RISING, FALLING, WAVEFORMS } waveform;

static inline float random_fraction(void) { return (float)rand() / (float)RAND_MAX; }

/* The phase runs from 0 to 1. */
static inline float level_at(waveform form, float phase) {
    switch (form) {
    case TRIANGLE: return 4 * fabsf(phase - 0.5F) - 1;
    case SQUARE: return phase < 0.5F ? 1 : -1;
    case RISING: return 2 * phase - 1;
    default: return 1 - 2 * phase;
    }
}

/* One period from a random phase on, with noise. Returns what it was. */
static inline waveform read_sensor(float *window) {
    const waveform form = (waveform)(rand() % WAVEFORMS);
    const float start = random_fraction();
    for (int i = 0; i < WINDOW; i++) {
        const float phase = start + (float)i / WINDOW;
        window[i] = level_at(form, phase - floorf(phase)) + 0.4F * (random_fraction() - 0.5F);
    }
    return form;
}

#endif
