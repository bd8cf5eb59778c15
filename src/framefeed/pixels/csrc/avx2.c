/* The row operations in AVX2, equal to the bit to those of rows.h. No load or store reaches
 * outside the caller's rows: a last partial vector overlaps the one before it instead. */
#include <math.h>
#include <string.h>

#include "kernel.h"

#if defined(__x86_64__)
#include <immintrin.h>

/* Every processor with AVX2 has F16C, which is older. */
#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2,f16c"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2,f16c")
#endif

#include "rows.h"

typedef __m256i Vector;

INLINE Vector load(const void *from) { return _mm256_loadu_si256(from); }

INLINE void store_halves(void *low, void *high, Vector value) {
    _mm_storeu_si128(low, _mm256_castsi256_si128(value));
    _mm_storeu_si128(high, _mm256_extracti128_si256(value, 1));
}

INLINE Vector weight_pair(const int16_t *weights) {
    int32_t pair;
    memcpy(&pair, weights, sizeof pair);
    return _mm256_set1_epi32(pair);
}

INLINE Vector add_product(Vector sum, Vector pairs, Vector weights) {
    return _mm256_add_epi32(sum, _mm256_madd_epi16(pairs, weights));
}

INLINE Vector narrow(Vector a, Vector b, int shift) {
    return _mm256_packs_epi32(_mm256_srai_epi32(a, shift), _mm256_srai_epi32(b, shift));
}

INLINE void vertical_bytes(const uint8_t *rows, ptrdiff_t stride, ptrdiff_t count,
                           const int16_t *restrict weights, int taps, int16_t *restrict levels) {
    enum { SHIFT = WEIGHT_BITS + 8 - LEVEL_BITS };
    const Vector zero = _mm256_setzero_si256();
    const Vector initial = _mm256_set1_epi32((1 << (SHIFT - 1)) - (LEVEL_CENTRE << SHIFT));
    for (ptrdiff_t next = 0; next < count; next += 32) {
        ptrdiff_t x = next + 32 > count ? count - 32 : next;
        Vector s0 = initial, s1 = initial, s2 = initial, s3 = initial;
        for (int tap = 0; tap < taps; tap += 2) {
            Vector pair = weight_pair(weights + tap), upper = load(rows + tap * stride + x);
            Vector lower = tap + 1 < taps ? load(rows + (tap + 1) * stride + x) : zero;
            Vector left = _mm256_unpacklo_epi8(upper, lower);
            Vector right = _mm256_unpackhi_epi8(upper, lower);
            s0 = add_product(s0, _mm256_unpacklo_epi8(left, zero), pair);
            s1 = add_product(s1, _mm256_unpackhi_epi8(left, zero), pair);
            s2 = add_product(s2, _mm256_unpacklo_epi8(right, zero), pair);
            s3 = add_product(s3, _mm256_unpackhi_epi8(right, zero), pair);
        }
        Vector left = narrow(s0, s1, SHIFT), right = narrow(s2, s3, SHIFT);
        _mm256_storeu_si256((Vector *)(levels + x), _mm256_permute2x128_si256(left, right, 0x20));
        _mm256_storeu_si256((Vector *)(levels + x + 16), _mm256_permute2x128_si256(left, right, 0x31));
    }
}

/* A constant tap count lets the compiler unroll the inner loop and hold the weights. */
#define WITH_CONSTANT(count, CALL)                                                              \
    switch (count) {                                                                            \
    case 1: CALL(1); break;                                                                     \
    case 2: CALL(2); break;                                                                     \
    case 3: CALL(3); break;                                                                     \
    case 4: CALL(4); break;                                                                     \
    case 5: CALL(5); break;                                                                     \
    case 6: CALL(6); break;                                                                     \
    case 7: CALL(7); break;                                                                     \
    default: CALL(count);                                                                       \
    }

static void vertical(const uint8_t *rows, ptrdiff_t stride, int depth, int count,
                     const int16_t *weights, int taps, int16_t *levels) {
    if (depth != 8 || count < 32) {
        plain_vertical(rows, stride, depth, count, weights, taps, levels);
        return;
    }
#define CALL(n) vertical_bytes(rows, stride, count, weights, n, levels)
    WITH_CONSTANT(taps, CALL)
#undef CALL
}

/* Makes vector j hold levels 2j and 2j + 1 of all eight rows: what a multiply-add takes. */
INLINE void transpose_pairs(const int16_t *strip, ptrdiff_t stride, int count, Vector *columns) {
    for (ptrdiff_t x = 0; x < count; x += 8, columns += 4) {
        Vector r[4];
        for (int row = 0; row < 4; row++)
            r[row] = _mm256_loadu2_m128i((const __m128i *)(strip + (row + 4) * stride + x),
                                         (const __m128i *)(strip + row * stride + x));
        Vector a = _mm256_unpacklo_epi32(r[0], r[1]), b = _mm256_unpackhi_epi32(r[0], r[1]);
        Vector c = _mm256_unpacklo_epi32(r[2], r[3]), d = _mm256_unpackhi_epi32(r[2], r[3]);
        columns[0] = _mm256_unpacklo_epi64(a, c);
        columns[1] = _mm256_unpackhi_epi64(a, c);
        columns[2] = _mm256_unpacklo_epi64(b, d);
        columns[3] = _mm256_unpackhi_epi64(b, d);
    }
}

INLINE Vector filter_column(const Vector *columns, int32_t start, const int16_t *weights, int pairs) {
    const Vector *column = (const Vector *)((const int16_t *)columns + (ptrdiff_t)start * STRIP);
    Vector sum = _mm256_set1_epi32(1 << (WEIGHT_BITS - 1));
    for (int pair = 0; pair < pairs; pair++)
        sum = add_product(sum, column[pair], weight_pair(weights + 2 * pair));
    return sum;
}

INLINE void filter_columns(const Vector *columns, const Filter *filter, int pairs, int16_t *levels,
                           ptrdiff_t stride, int transposed) {
    const int16_t *weights = filter->weights;
    const int32_t *start = filter->start;
    for (ptrdiff_t x = 0, outputs = filter->outputs; x < outputs; x += 8) {
        Vector two[4];
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++, start += 2, weights += 4 * pairs)
            two[i] = narrow(filter_column(columns, start[0], weights, pairs),
                            filter_column(columns, start[1], weights + 2 * pairs, pairs),
                            WEIGHT_BITS);
        if (transposed) {
            for (int i = 0; i < 4; i++)
                store_halves(levels + (x + 2 * i) * stride, levels + (x + 2 * i + 1) * stride,
                             _mm256_permute4x64_epi64(two[i], 0xD8));
            continue;
        }
        Vector a = _mm256_unpacklo_epi16(two[0], two[1]), b = _mm256_unpackhi_epi16(two[0], two[1]);
        Vector c = _mm256_unpacklo_epi16(two[2], two[3]), d = _mm256_unpackhi_epi16(two[2], two[3]);
        Vector left[2] = {_mm256_unpacklo_epi16(a, b), _mm256_unpackhi_epi16(a, b)};
        Vector right[2] = {_mm256_unpacklo_epi16(c, d), _mm256_unpackhi_epi16(c, d)};
        for (int i = 0; i < 2; i++) {
            int16_t *row = levels + 2 * i * stride + x;
            store_halves(row, row + 4 * stride, _mm256_unpacklo_epi64(left[i], right[i]));
            store_halves(row + stride, row + 5 * stride, _mm256_unpackhi_epi64(left[i], right[i]));
        }
    }
}

static void horizontal(const int16_t *strip, ptrdiff_t strip_stride, const Filter *filter,
                       int16_t *columns, int16_t *levels, ptrdiff_t stride, int transposed) {
    transpose_pairs(strip, strip_stride, filter->count, (Vector *)columns);
#define CALL(n) filter_columns((const Vector *)columns, filter, n, levels, stride, transposed)
    WITH_CONSTANT(filter->taps / 2, CALL)
#undef CALL
}

typedef struct {
    Vector matrix[3], offset;
} ChannelVectors;

/* 32 bytes of one channel. */
INLINE Vector channel_bytes(const ChannelVectors *channel, Vector levels[2][3]) {
    Vector sums[2];
    for (int half = 0; half < 2; half++) {
        Vector sum = channel->offset;
        for (int plane = 0; plane < 3; plane++)
            sum = _mm256_add_epi16(sum, _mm256_mulhrs_epi16(levels[half][plane], channel->matrix[plane]));
        sums[half] = _mm256_srai_epi16(sum, COLOUR_BITS);
    }
    return _mm256_permute4x64_epi64(_mm256_packus_epi16(sums[0], sums[1]), 0xD8);
}

#define BOTH_LANES(...) _mm256_setr_epi8(__VA_ARGS__, __VA_ARGS__)

#define IN_ORDER BOTH_LANES(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)
#define EVEN_THEN_ODD BOTH_LANES(0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15)

/* Each channel is shuffled so that its bytes stand where one of the three results wants them.
 * `places` says where in a lane each pixel's byte is now. */
INLINE void store_interleaved(Vector bytes[3], Vector places, uint8_t *out) {
#define SHUFFLED(value, ...) _mm256_shuffle_epi8(value, _mm256_shuffle_epi8(places, BOTH_LANES(__VA_ARGS__)))
    Vector r = SHUFFLED(bytes[0], 0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15, 10, 5);
    Vector g = SHUFFLED(bytes[1], 5, 0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15, 10);
    Vector b = SHUFFLED(bytes[2], 10, 5, 0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15);
#undef SHUFFLED
    Vector ones = BOTH_LANES(0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0);
    Vector twos = BOTH_LANES(0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0);
    Vector first = _mm256_blendv_epi8(_mm256_blendv_epi8(r, g, ones), b, twos);
    Vector second = _mm256_blendv_epi8(_mm256_blendv_epi8(g, b, ones), r, twos);
    Vector third = _mm256_blendv_epi8(_mm256_blendv_epi8(b, r, ones), g, twos);
    _mm256_storeu_si256((Vector *)out, _mm256_permute2x128_si256(first, second, 0x20));
    _mm256_storeu_si256((Vector *)(out + 32), _mm256_permute2x128_si256(third, first, 0x30));
    _mm256_storeu_si256((Vector *)(out + 64), _mm256_permute2x128_si256(second, third, 0x31));
}

INLINE void load_channels(const Colour *colour, ChannelVectors channels[3]) {
    for (int c = 0; c < 3; c++) {
        channels[c].offset = _mm256_set1_epi16(colour->fixed_offset[c]);
        for (int plane = 0; plane < 3; plane++)
            channels[c].matrix[plane] = _mm256_set1_epi16(colour->fixed_matrix[c][plane]);
    }
}

INLINE void store_three_channels(const int16_t *const rows[3], ptrdiff_t count, const Output *output,
                                 int interleaved, uint8_t *out) {
    const int16_t *planes[3] = {rows[0], rows[1], rows[2]};
    ptrdiff_t channel_stride = output->channel_stride;
    ChannelVectors channels[3];
    load_channels(&output->colour, channels);
    for (ptrdiff_t next = 0; next < count; next += 32) {
        ptrdiff_t x = next + 32 > count ? count - 32 : next;
        Vector levels[2][3], bytes[3];
        for (int half = 0; half < 2; half++)
            for (int plane = 0; plane < 3; plane++) levels[half][plane] = load(planes[plane] + x + 16 * half);
        for (int c = 0; c < 3; c++) bytes[c] = channel_bytes(&channels[c], levels);
        if (interleaved) store_interleaved(bytes, IN_ORDER, out + 3 * x);
        else for (int c = 0; c < 3; c++) _mm256_storeu_si256((Vector *)(out + c * channel_stride + x), bytes[c]);
    }
}

INLINE void eight_to_float16(const float *values, uint16_t *out) {
    _mm_storeu_si128((__m128i *)out, _mm256_cvtps_ph(_mm256_loadu_ps(values), _MM_FROUND_TO_NEAREST_INT));
}

static void store(const int16_t *const levels[3], int count, const Output *output, void *out) {
    if (output->type == OUT_FLOAT16) store_float16(levels, count, output, out, eight_to_float16);
    else if (output->type != OUT_UINT8 || output->channels != 3 || count < 32)
        plain_store(levels, count, output, out);
    else if (output->interleaved) store_three_channels(levels, count, output, 1, out);
    else store_three_channels(levels, count, output, 0, out);
}

INLINE Vector byte_levels(Vector words) {
    return _mm256_sub_epi16(_mm256_slli_epi16(words, LEVEL_BITS - 8), _mm256_set1_epi16(LEVEL_CENTRE));
}

/* Even and odd pixels are kept apart, so that each lines up with its chroma sample. */
INLINE void convert_two_rows(const uint8_t *const luma[2], const uint8_t *const chroma[2], ptrdiff_t count,
                             const Output *output, int interleaved, uint8_t *const out[2]) {
    const uint8_t *rows[2] = {luma[0], luma[1]}, *blue = chroma[0], *red = chroma[1];
    uint8_t *results[2] = {out[0], out[1]};
    ptrdiff_t channel_stride = output->channel_stride;
    ChannelVectors channels[3];
    load_channels(&output->colour, channels);
    for (ptrdiff_t next = 0; next < count; next += 32) {
        ptrdiff_t x = next + 32 > count ? count - 32 : next;
        Vector u = byte_levels(_mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)(blue + x / 2))));
        Vector v = byte_levels(_mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)(red + x / 2))));
        Vector tints[3], bytes[3];
        for (int c = 0; c < 3; c++)
            tints[c] = _mm256_add_epi16(_mm256_add_epi16(channels[c].offset, _mm256_mulhrs_epi16(u, channels[c].matrix[1])),
                                        _mm256_mulhrs_epi16(v, channels[c].matrix[2]));
#pragma GCC unroll 2
        for (int row = 0; row < 2; row++) {
            Vector y = load(rows[row] + x), weight = channels[0].matrix[0];
            Vector even = _mm256_mulhrs_epi16(byte_levels(_mm256_and_si256(y, _mm256_set1_epi16(255))), weight);
            Vector odd = _mm256_mulhrs_epi16(byte_levels(_mm256_srli_epi16(y, 8)), weight);
            for (int c = 0; c < 3; c++)
                bytes[c] = _mm256_packus_epi16(_mm256_srai_epi16(_mm256_add_epi16(even, tints[c]), COLOUR_BITS),
                                               _mm256_srai_epi16(_mm256_add_epi16(odd, tints[c]), COLOUR_BITS));
            if (interleaved) store_interleaved(bytes, EVEN_THEN_ODD, results[row] + 3 * x);
            else for (int c = 0; c < 3; c++)
                _mm256_storeu_si256((Vector *)(results[row] + c * channel_stride + x),
                                    _mm256_shuffle_epi8(bytes[c], EVEN_THEN_ODD));
        }
    }
}

static void convert_pair(const uint8_t *const luma[2], const uint8_t *const chroma[2], int count,
                         const Output *output, uint8_t *const out[2]) {
    if (output->interleaved) convert_two_rows(luma, chroma, count, output, 1, out);
    else convert_two_rows(luma, chroma, count, output, 0, out);
}

#if defined(__clang__)
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif

const RowOps *avx2_ops(void) {
    static const RowOps ops = {plain_widen, vertical, horizontal, store,
                               convert_pair, plain_tone_map, plain_store_exact};
    return __builtin_cpu_supports("avx2") ? &ops : NULL;
}

#else

const RowOps *avx2_ops(void) { return NULL; }

#endif
