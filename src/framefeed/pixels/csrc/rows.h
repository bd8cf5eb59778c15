/* The row operations in plain C, in loops that compilers vectorise. They define the results:
 * portable.c uses them all, and avx2.c and neon.c those that they have no faster form of. */
#ifndef FRAMEFEED_ROWS_H
#define FRAMEFEED_ROWS_H

#include <math.h>
#include <string.h>

#include "kernel.h"

INLINE int16_t saturate(int32_t value) {
    return (int16_t)(value < INT16_MIN ? INT16_MIN : value > INT16_MAX ? INT16_MAX : value);
}

INLINE int sample_at(const uint8_t *row, int wide, ptrdiff_t x) {
    uint16_t sample;
    if (!wide) return row[x];
    memcpy(&sample, row + 2 * x, 2);
    return sample;
}

INLINE int16_t level_at(const uint8_t *row, int depth, ptrdiff_t x) {
    if (depth == 8) return (int16_t)((row[x] << (LEVEL_BITS - 8)) - LEVEL_CENTRE);
    return saturate((int32_t)(((uint32_t)sample_at(row, 1, x) << (16 - depth)) >> 1) - LEVEL_CENTRE);
}

INLINE void widen_at_depth(const uint8_t *restrict row, int depth, ptrdiff_t first,
                           ptrdiff_t count, int shift, int16_t *restrict levels) {
    if (shift == 0) {
        for (ptrdiff_t x = 0; x < count; x++) levels[x] = level_at(row, depth, first + x);
    } else if (shift == 1) {
        if (first & 1) {
            *levels++ = level_at(row, depth, first++ >> 1);
            count--;
        }
        ptrdiff_t half = first >> 1;
        for (ptrdiff_t x = 0; x < count / 2; x++)
            levels[2 * x] = levels[2 * x + 1] = level_at(row, depth, half + x);
        if (count & 1) levels[count - 1] = level_at(row, depth, half + count / 2);
    } else {
        for (ptrdiff_t x = 0; x < count; x++) levels[x] = level_at(row, depth, (first + x) >> shift);
    }
}

/* Samples to levels at their own size, with subsampled planes repeated. */
static void plain_widen(const uint8_t *row, int depth, int first, int count, int shift,
                        int reversed, int16_t *levels) {
    if (depth == 8) widen_at_depth(row, 8, first, count, shift, levels);
    else widen_at_depth(row, depth, first, count, shift, levels);
    if (!reversed) return;
    int16_t *restrict left = levels, *restrict right = levels + count - 1;
    for (ptrdiff_t x = 0; x < count / 2; x++) {
        int16_t level = left[x];
        left[x] = right[-x];
        right[-x] = level;
    }
}

INLINE void vertical_at_width(const uint8_t *rows, ptrdiff_t stride, int wide, int depth, int count,
                              const int16_t *weights, int taps, int16_t *restrict levels) {
    enum { BLOCK = 256 };
    int shift = WEIGHT_BITS + depth - LEVEL_BITS;
    int32_t sums[BLOCK];
    for (ptrdiff_t from = 0; from < count; from += BLOCK) {
        ptrdiff_t length = count - from < BLOCK ? count - from : BLOCK;
        for (ptrdiff_t x = 0; x < length; x++) sums[x] = 1 << (shift - 1);
        for (int tap = 0; tap < taps; tap++) {
            const uint8_t *row = rows + tap * stride;
            int16_t weight = weights[tap];
            for (ptrdiff_t x = 0; x < length; x++) sums[x] += weight * sample_at(row, wide, from + x);
        }
        for (ptrdiff_t x = 0; x < length; x++)
            levels[from + x] = saturate((sums[x] >> shift) - LEVEL_CENTRE);
    }
}

/* One row of levels as the weighted sum of `taps` rows of samples. */
static void plain_vertical(const uint8_t *rows, ptrdiff_t stride, int depth, int count,
                           const int16_t *weights, int taps, int16_t *levels) {
    if (depth == 8) vertical_at_width(rows, stride, 0, 8, count, weights, taps, levels);
    else vertical_at_width(rows, stride, 1, depth, count, weights, taps, levels);
}

/* Resizes STRIP rows at once. They are transposed first, which makes each tap a vector. */
INLINE void plain_horizontal(const int16_t *restrict strip, ptrdiff_t strip_stride,
                             const Filter *filter, int16_t *restrict columns,
                             int16_t *restrict levels, ptrdiff_t stride, int transposed) {
    for (ptrdiff_t x = 0; x < filter->count; x++)
        for (int row = 0; row < STRIP; row++) columns[x * STRIP + row] = strip[row * strip_stride + x];
    for (ptrdiff_t x = 0; x < filter->outputs; x++) {
        const int16_t *weights = filter->weights + x * filter->taps;
        const int16_t *column = columns + (ptrdiff_t)filter->start[x] * STRIP;
        int32_t sums[STRIP];
        int16_t results[STRIP];
        for (int row = 0; row < STRIP; row++) sums[row] = 1 << (WEIGHT_BITS - 1);
        for (int tap = 0; tap < filter->used[x]; tap++, column += STRIP)
#pragma GCC unroll 1 /* unrolled, GCC vectorises across taps instead of rows */
            for (int row = 0; row < STRIP; row++) sums[row] += weights[tap] * column[row];
        for (int row = 0; row < STRIP; row++) results[row] = saturate(sums[row] >> WEIGHT_BITS);
        if (transposed) memcpy(levels + x * stride, results, sizeof results);
        else for (int row = 0; row < STRIP; row++) levels[row * stride + x] = results[row];
    }
}

INLINE int16_t multiply_rounded(int16_t a, int16_t b) { return (int16_t)((((a * b) >> 14) + 1) >> 1); }

INLINE uint8_t byte_colour(const Colour *colour, int channel, int16_t a, int16_t b, int16_t c) {
    const int16_t *row = colour->fixed_matrix[channel];
    int16_t sum = (int16_t)(multiply_rounded(a, row[0]) + multiply_rounded(b, row[1]) +
                            multiply_rounded(c, row[2]) + colour->fixed_offset[channel]);
    int16_t value = sum >> COLOUR_BITS;
    return (uint8_t)(value < 0 ? 0 : value > 255 ? 255 : value);
}

INLINE float float_colour(const Colour *colour, int channel, float a, float b, float c) {
    const float *row = colour->matrix[channel];
    float value = a * row[0] + b * row[1] + c * row[2] + colour->offset[channel];
    value = value > 0 ? value : 0;
    value = value < 1 ? value : 1;
    return value * colour->scale[channel] + colour->bias[channel];
}

INLINE uint16_t word_colour(const Colour *colour, int channel, float a, float b, float c) {
    return (uint16_t)(int32_t)(float_colour(colour, channel, a, b, c) * 65535.0f + 0.5f);
}

INLINE uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Drops the lowest `count` bits, rounding to nearest and ties to even. */
INLINE uint32_t round_off(uint32_t bits, int count) {
    return (bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

INLINE uint16_t bfloat16_colour(const Colour *colour, int channel, float a, float b, float c) {
    return (uint16_t)round_off(bits_of(float_colour(colour, channel, a, b, c)), 16);
}

INLINE uint16_t to_float16(float value) {
    enum { INFINITE = 0x7C00, QUIET = 0x200, BIAS_DIFFERENCE = 127 - 15 };
    float magnitude = fabsf(value);
    uint32_t normal = round_off(bits_of(magnitude) - (BIAS_DIFFERENCE << 23), 13);
    /* Floats from 0.5 up are spaced like float16's subnormals, so the addition rounds. */
    uint32_t subnormal = bits_of(magnitude + 0.5f) - bits_of(0.5f);
    uint32_t bits = magnitude < 0x1p-14f ? subnormal : normal < INFINITE ? normal : INFINITE;
    return (uint16_t)((bits_of(value) >> 16 & 0x8000) | bits | (value != value ? QUIET : 0));
}

/* Rounds eight floats to float16, which most processors do in an instruction or two. */
typedef void EightToFloat16(const float *values, uint16_t *out);

INLINE void plain_eight_to_float16(const float *values, uint16_t *out) {
    for (int x = 0; x < 8; x++) out[x] = to_float16(values[x]);
}

INLINE uint16_t float16_colour(const Colour *colour, int channel, float a, float b, float c) {
    return to_float16(float_colour(colour, channel, a, b, c));
}

#define DEFINE_STORE(name, level, type, convert)                                                \
    static void name(const level *restrict a, const level *restrict b,                          \
                     const level *restrict c, ptrdiff_t count, const Output *output,            \
                     type *restrict out) {                                                      \
        const Colour colour = output->colour;                                                   \
        if (output->interleaved) {                                                              \
            for (ptrdiff_t x = 0; x < count; x++)                                               \
                for (int channel = 0; channel < 3; channel++)                                   \
                    out[3 * x + channel] = convert(&colour, channel, a[x], b[x], c[x]);         \
            return;                                                                             \
        }                                                                                       \
        for (int channel = 0; channel < output->channels; channel++) {                          \
            type *plane = out + channel * output->channel_stride;                               \
            for (ptrdiff_t x = 0; x < count; x++)                                               \
                plane[x] = convert(&colour, channel, a[x], b[x], c[x]);                         \
        }                                                                                       \
    }

DEFINE_STORE(store_bytes, int16_t, uint8_t, byte_colour)
DEFINE_STORE(store_words, int16_t, uint16_t, word_colour)
DEFINE_STORE(store_floats, int16_t, float, float_colour)
DEFINE_STORE(store_bfloat16, int16_t, uint16_t, bfloat16_colour)
DEFINE_STORE(exact_words, float, uint16_t, word_colour)
DEFINE_STORE(exact_floats, float, float, float_colour)
DEFINE_STORE(exact_float16, float, uint16_t, float16_colour)
DEFINE_STORE(exact_bfloat16, float, uint16_t, bfloat16_colour)

/* Goes through float32, a block at a time. */
INLINE void store_float16(const int16_t *const levels[3], ptrdiff_t count, const Output *output,
                          uint16_t *out, EightToFloat16 *round_eight) {
    enum { BLOCK = 256 };
    float block[3 * BLOCK];
    Output staged = *output;
    staged.channel_stride = BLOCK;
    int per_pixel = output->interleaved ? 3 : 1;
    for (ptrdiff_t from = 0; from < count; from += BLOCK) {
        ptrdiff_t length = count - from < BLOCK ? count - from : BLOCK;
        store_floats(levels[0] + from, levels[1] + from, levels[2] + from, length, &staged, block);
        for (int plane = 0; plane < output->channels / per_pixel; plane++) {
            const float *values = block + plane * BLOCK;
            uint16_t *results = out + plane * output->channel_stride + from * per_pixel;
            ptrdiff_t x = 0, end = length * per_pixel;
            for (; x + 8 <= end; x += 8) round_eight(values + x, results + x);
            for (; x < end; x++) results[x] = to_float16(values[x]);
        }
    }
}

/* Levels to one row of the result. */
static void plain_store(const int16_t *const levels[3], int count, const Output *output, void *out) {
    switch (output->type) {
    case OUT_UINT8: store_bytes(levels[0], levels[1], levels[2], count, output, out); break;
    case OUT_UINT16: store_words(levels[0], levels[1], levels[2], count, output, out); break;
    case OUT_FLOAT32: store_floats(levels[0], levels[1], levels[2], count, output, out); break;
    case OUT_FLOAT16: store_float16(levels, count, output, out, plain_eight_to_float16); break;
    case OUT_BFLOAT16: store_bfloat16(levels[0], levels[1], levels[2], count, output, out); break;
    }
}

/* The same from levels with fractions, which bytes have no use for. */
static void plain_store_exact(const float *const levels[3], int count, const Output *output, void *out) {
    switch (output->type) {
    case OUT_UINT8: break;
    case OUT_UINT16: exact_words(levels[0], levels[1], levels[2], count, output, out); break;
    case OUT_FLOAT32: exact_floats(levels[0], levels[1], levels[2], count, output, out); break;
    case OUT_FLOAT16: exact_float16(levels[0], levels[1], levels[2], count, output, out); break;
    case OUT_BFLOAT16: exact_bfloat16(levels[0], levels[1], levels[2], count, output, out); break;
    }
}

/* Positive floats are ordered as their bits are, and negative ones come before them all. */
INLINE int32_t light_step(float light) {
    enum { FIRST = (127 + DARKEST) << LIGHT_BITS };
    int32_t step = ((int32_t)bits_of(light) >> (23 - LIGHT_BITS)) - FIRST;
    return step < 0 ? 0 : step < LIGHT_STEPS ? step : LIGHT_STEPS - 1;
}

/* Levels of HDR planes to levels of SDR green, blue and red. The look-ups have loops of their own,
 * so that the arithmetic between them is done in vectors. */
static void plain_tone_map(const int16_t *const levels[3], int count, const Colour *signal,
                           const Tone *tone, int16_t *const mapped[3]) {
    enum { BLOCK = 256 };
    const Colour colour = *signal;
    int32_t steps[4][BLOCK];
    float values[4][BLOCK];
    for (ptrdiff_t from = 0; from < count; from += BLOCK) {
        ptrdiff_t length = count - from < BLOCK ? count - from : BLOCK;
        const int16_t *y = levels[0] + from, *u = levels[1] + from, *v = levels[2] + from;
        for (int c = 0; c < 3; c++) {
            for (ptrdiff_t x = 0; x < length; x++)
                steps[c][x] = (int32_t)float_colour(&colour, c, y[x], u[x], v[x]);
            for (ptrdiff_t x = 0; x < length; x++) values[c][x] = tone->light[steps[c][x]];
        }
        for (int c = 0; c < 3; c++) {
            const float *row = tone->gamut[c];
            for (ptrdiff_t x = 0; x < length; x++)
                steps[c][x] = light_step(values[0][x] * row[0] + values[1][x] * row[1] + values[2][x] * row[2]);
        }
        for (ptrdiff_t x = 0; x < length; x++) {
            int32_t larger = steps[0][x] > steps[1][x] ? steps[0][x] : steps[1][x];
            steps[3][x] = larger > steps[2][x] ? larger : steps[2][x];
        }
        for (ptrdiff_t x = 0; x < length; x++) values[3][x] = tone->gain[steps[3][x]];
        for (int c = 0; c < 3; c++) {
            int16_t *out = mapped[(c + 2) % 3] + from;
            for (ptrdiff_t x = 0; x < length; x++) values[c][x] = tone->encoded[steps[c][x]];
            for (ptrdiff_t x = 0; x < length; x++)
                out[x] = (int16_t)((int32_t)(values[c][x] * values[3][x] * 32767.0f + 0.5f) - LEVEL_CENTRE);
        }
    }
}

#endif
