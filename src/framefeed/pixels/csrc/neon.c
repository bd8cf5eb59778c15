/* The row operations in NEON, equal to the bit to those of rows.h. As in avx2.c, a last partial
 * vector overlaps the one before it. Compilers vectorise the remaining operations by themselves. */
#include "kernel.h"

#if defined(__aarch64__)
#include <arm_neon.h>

#include "rows.h"

/* Eight 32-bit sums. */
typedef struct {
    int32x4_t low, high;
} Sums;

INLINE Sums add_product(Sums sums, int16x8_t values, const int16_t *weight) {
    int16x8_t weights = vld1q_dup_s16(weight);
    return (Sums){vmlal_s16(sums.low, vget_low_s16(values), vget_low_s16(weights)),
                  vmlal_high_s16(sums.high, values, weights)};
}

/* A macro, because the shift must be a literal. */
#define NARROW(sums, shift) vqshrn_high_n_s32(vqshrn_n_s32((sums).low, shift), (sums).high, shift)

static void neon_vertical(const uint8_t *rows, ptrdiff_t stride, int depth, int count,
                          const int16_t *weights, int taps, int16_t *levels) {
    if (depth != 8 || count < 16) {
        plain_vertical(rows, stride, depth, count, weights, taps, levels);
        return;
    }
    enum { SHIFT = WEIGHT_BITS + 8 - LEVEL_BITS };
    const int32x4_t initial = vdupq_n_s32((1 << (SHIFT - 1)) - (LEVEL_CENTRE << SHIFT));
    for (ptrdiff_t next = 0; next < count; next += 16) {
        ptrdiff_t x = next + 16 > count ? count - 16 : next;
        Sums left = {initial, initial}, right = left;
        for (int tap = 0; tap < taps; tap++) {
            uint8x16_t samples = vld1q_u8(rows + tap * stride + x);
            left = add_product(left, vreinterpretq_s16_u16(vmovl_u8(vget_low_u8(samples))), weights + tap);
            right = add_product(right, vreinterpretq_s16_u16(vmovl_high_u8(samples)), weights + tap);
        }
        vst1q_s16(levels + x, NARROW(left, SHIFT));
        vst1q_s16(levels + x + 8, NARROW(right, SHIFT));
    }
}

/* Interleaving the first four rows with the last four, three times over, transposes them. */
INLINE void transpose(int16x8_t rows[8]) {
#pragma GCC unroll 3
    for (int pass = 0; pass < 3; pass++) {
        int16x8_t mixed[8];
#pragma GCC unroll 4 /* or Clang goes through memory */
        for (int i = 0; i < 4; i++) {
            mixed[2 * i] = vzip1q_s16(rows[i], rows[i + 4]);
            mixed[2 * i + 1] = vzip2q_s16(rows[i], rows[i + 4]);
        }
        for (int i = 0; i < 8; i++) rows[i] = mixed[i];
    }
}

static void neon_horizontal(const int16_t *strip, ptrdiff_t strip_stride, const Filter *filter,
                            int16_t *columns, int16_t *levels, ptrdiff_t stride, int transposed) {
    int16x8_t block[8];
    for (ptrdiff_t x = 0, count = filter->count; x < count; x += 8) {
        for (int row = 0; row < STRIP; row++) block[row] = vld1q_s16(strip + row * strip_stride + x);
        transpose(block);
        for (int i = 0; i < 8; i++) vst1q_s16(columns + (x + i) * STRIP, block[i]);
    }
    const int32x4_t initial = vdupq_n_s32(1 << (WEIGHT_BITS - 1));
    const int16_t *weights = filter->weights;
    for (ptrdiff_t x = 0, taps = filter->taps; x < filter->outputs; x += 8) {
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++, weights += taps) {
            const int16_t *column = columns + (ptrdiff_t)filter->start[x + i] * STRIP;
            Sums sums = {initial, initial};
            for (ptrdiff_t tap = 0; tap < taps; tap += 2, column += 2 * STRIP) {
                sums = add_product(sums, vld1q_s16(column), weights + tap);
                sums = add_product(sums, vld1q_s16(column + STRIP), weights + tap + 1);
            }
            block[i] = NARROW(sums, WEIGHT_BITS);
        }
        if (transposed) {
            for (int i = 0; i < 8; i++) vst1q_s16(levels + (x + i) * stride, block[i]);
            continue;
        }
        transpose(block);
        for (int row = 0; row < STRIP; row++) vst1q_s16(levels + row * stride + x, block[row]);
    }
}

/* What the second and third planes and the offset add to a channel. */
INLINE int16x8_t tint(const Colour *colour, int channel, int16x8_t u, int16x8_t v) {
    const int16_t *row = colour->fixed_matrix[channel];
    int16x8_t sum = vaddq_s16(vqrdmulhq_n_s16(u, row[1]), vqrdmulhq_n_s16(v, row[2]));
    return vaddq_s16(sum, vdupq_n_s16(colour->fixed_offset[channel]));
}

INLINE uint8x8_t channel_bytes(int16x8_t y, int16_t weight, int16x8_t tint) {
    return vqshrun_n_s16(vaddq_s16(vqrdmulhq_n_s16(y, weight), tint), COLOUR_BITS);
}

/* Sixteen pixels from `x` on. A `channel_stride` of 0 interleaves the channels. */
INLINE void store_pixels(uint8x16x3_t bytes, ptrdiff_t channel_stride, ptrdiff_t x, uint8_t *out) {
    if (!channel_stride) vst3q_u8(out + 3 * x, bytes);
    else for (int c = 0; c < 3; c++) vst1q_u8(out + c * channel_stride + x, bytes.val[c]);
}

INLINE void store_three_channels(const int16_t *const levels[3], ptrdiff_t count,
                                 const Output *output, uint8_t *out) {
    const Output copy = *output; /* which a store of bytes cannot change */
    const int16_t *y = levels[0], *u = levels[1], *v = levels[2];
    for (ptrdiff_t next = 0; next < count; next += 16) {
        ptrdiff_t x = next + 16 > count ? count - 16 : next;
        uint8x16x3_t bytes;
#pragma GCC unroll 3
        for (int c = 0; c < 3; c++) {
            uint8x8_t halves[2];
            for (int half = 0; half < 2; half++) {
                ptrdiff_t at = x + 8 * half;
                halves[half] = channel_bytes(vld1q_s16(y + at), copy.colour.fixed_matrix[c][0],
                                             tint(&copy.colour, c, vld1q_s16(u + at), vld1q_s16(v + at)));
            }
            bytes.val[c] = vcombine_u8(halves[0], halves[1]);
        }
        store_pixels(bytes, copy.channel_stride, x, out);
    }
}

INLINE void eight_to_float16(const float *values, uint16_t *out) {
    float16x8_t rounded = vcvt_high_f16_f32(vcvt_f16_f32(vld1q_f32(values)), vld1q_f32(values + 4));
    vst1q_u16(out, vreinterpretq_u16_f16(rounded));
}

static void neon_store(const int16_t *const levels[3], int count, const Output *output, void *out) {
    if (output->type == OUT_FLOAT16) store_float16(levels, count, output, out, eight_to_float16);
    else if (output->type != OUT_UINT8 || output->channels != 3 || count < 16)
        plain_store(levels, count, output, out);
    else store_three_channels(levels, count, output, out);
}

INLINE int16x8_t byte_levels(uint8x8_t samples) {
    return vsubq_s16(vreinterpretq_s16_u16(vshll_n_u8(samples, LEVEL_BITS - 8)), vdupq_n_s16(LEVEL_CENTRE));
}

static void neon_convert_pair(const uint8_t *const luma[2], const uint8_t *const chroma[2], int count,
                              const Output *output, uint8_t *const out[2]) {
    const Output copy = *output;
    const uint8_t *rows[2] = {luma[0], luma[1]}, *blue = chroma[0], *red = chroma[1];
    uint8_t *results[2] = {out[0], out[1]};
    int16_t weight = copy.colour.fixed_matrix[0][0];
    for (ptrdiff_t next = 0; next < count; next += 16) {
        ptrdiff_t x = next + 16 > count ? count - 16 : next;
        int16x8_t u = byte_levels(vld1_u8(blue + x / 2)), v = byte_levels(vld1_u8(red + x / 2));
        int16x8x2_t tints[3]; /* each twice, for the two pixels that share it */
        for (int c = 0; c < 3; c++) {
            int16x8_t once = tint(&copy.colour, c, u, v);
            tints[c] = vzipq_s16(once, once);
        }
#pragma GCC unroll 2
        for (int row = 0; row < 2; row++) {
            int16x8_t left = byte_levels(vld1_u8(rows[row] + x)), right = byte_levels(vld1_u8(rows[row] + x + 8));
            uint8x16x3_t bytes;
            for (int c = 0; c < 3; c++)
                bytes.val[c] = vcombine_u8(channel_bytes(left, weight, tints[c].val[0]),
                                           channel_bytes(right, weight, tints[c].val[1]));
            store_pixels(bytes, copy.channel_stride, x, results[row]);
        }
    }
}

const RowOps *neon_ops(void) {
    static const RowOps ops = {plain_widen, neon_vertical, neon_horizontal, neon_store,
                               neon_convert_pair, plain_tone_map, plain_store_exact};
    return &ops;
}

#else

const RowOps *neon_ops(void) { return NULL; }

#endif
