/* Drives the row operations over one picture. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernel.h"

enum { CACHE_LINE = 64 };

size_t element_size(OutType type) { return type == OUT_UINT8 ? 1 : type == OUT_FLOAT32 ? 4 : 2; }

void colour_set_channel(Colour *colour, int c, const double row[3], double offset) {
    for (int plane = 0; plane < 3; plane++) {
        colour->matrix[c][plane] = (float)(row[plane] / (1 << LEVEL_BITS));
        colour->fixed_matrix[c][plane] = (int16_t)lrint(row[plane] * 255 / 256 * (1 << MATRIX_BITS));
    }
    colour->offset[c] = (float)offset;
    /* Rounding down here offsets the products, which round halves up. */
    colour->fixed_offset[c] = (int16_t)lrint(floor((offset * 255 + 0.5) * (1 << COLOUR_BITS)));
}

int plan_set_tone(Plan *plan, const double signal[3][4], const void *tables) {
    for (int c = 0; c < 3; c++) {
        colour_set_channel(&plan->signal, c, signal[c], signal[c][3]);
        plan->signal.scale[c] = SIGNAL_STEPS - 1;
        plan->signal.bias[c] = 0.5f;
    }
    plan->tone = malloc(sizeof(Tone));
    if (!plan->tone) return -1;
    memcpy(plan->tone, tables, sizeof(Tone));
    return 0;
}

static int keeps_samples(const Axis *axis, int planes) {
    return axis->length == axis->outputs && axis->start == floor(axis->start) &&
           (axis->upsampling == CHROMA_REPEATED || planes == 1);
}

int plan_prepare(Plan *plan, int bicubic, int portable) {
    const RowOps *vector_ops = avx2_ops() ? avx2_ops() : neon_ops();
    plan->ops = vector_ops && !portable ? vector_ops : portable_ops();
    plan->output.interleaved = plan->output.channel_stride == 0 && plan->output.channels == 3;
    int unscaled = keeps_samples(&plan->x, plan->planes) && keeps_samples(&plan->y, plan->planes);
    plan->exact = unscaled && plan->depth == 16 && plan->output.type != OUT_UINT8 && !plan->tone;
    plan->resampled = !plan->exact && (plan->transposed || !unscaled);
    for (int chroma = 0; plan->resampled && chroma <= (plan->planes > 1); chroma++) {
        if (filter_build(&plan->across[chroma], &plan->x, chroma, bicubic, 1) ||
            filter_build(&plan->down[chroma], &plan->y, chroma, bicubic, 0))
            return -1;
    }
    return 0;
}

void plan_free(Plan *plan) {
    free(plan->tone);
    for (int chroma = 0; chroma < 2; chroma++) {
        filter_free(&plan->across[chroma]);
        filter_free(&plan->down[chroma]);
    }
}

/* Working memory of one run. Zeroed, so that padding and absent planes count for nothing. */
typedef struct {
    void *block;
    int16_t *strip, *columns, *levels[3], *mapped[3];
    ptrdiff_t strip_stride, stride;
} Scratch;

static int scratch_init(Scratch *scratch, const Plan *plan) {
    size_t strip = 0, columns = 0, rows = 1;
    scratch->stride = round_up(plan->transposed ? plan->y.outputs : plan->x.outputs, PAD);
    if (plan->resampled) {
        int taps = plan->across[0].taps + plan->across[1].taps;
        scratch->strip_stride = round_up(plan->across[0].count, PAD) | PAD; /* odd: spreads cache sets */
        strip = (size_t)STRIP * scratch->strip_stride;
        columns = (size_t)STRIP * round_up(plan->across[0].count + taps, PAD);
        rows = plan->transposed ? round_up(plan->x.outputs, STRIP) : STRIP;
    }
    size_t levels = rows * scratch->stride, mapped = plan->tone ? scratch->stride : 0;
    scratch->block = calloc(strip + columns + 3 * (levels + mapped) + PAD, sizeof(int16_t));
    if (!scratch->block) return -1;
    scratch->strip = (int16_t *)(((uintptr_t)scratch->block + 63) & ~(uintptr_t)63);
    scratch->columns = scratch->strip + strip;
    for (int plane = 0; plane < 3; plane++) {
        scratch->levels[plane] = scratch->columns + columns + plane * levels;
        scratch->mapped[plane] = scratch->columns + columns + 3 * levels + plane * mapped;
    }
    return 0;
}

static void store_rows(const Plan *plan, const Scratch *scratch, int top, int rows, uint8_t *out) {
    int width = plan->transposed ? plan->y.outputs : plan->x.outputs;
    size_t row_bytes = width * element_size(plan->output.type) * (plan->output.interleaved ? 3 : 1);
    for (int row = 0; row < rows; row++) {
        ptrdiff_t at = row * scratch->stride;
        const int16_t *levels[3] = {scratch->levels[0] + at, scratch->levels[1] + at,
                                    scratch->levels[2] + at};
        if (plan->tone) {
            plan->ops->tone_map(levels, width, &plan->signal, plan->tone, scratch->mapped);
            for (int plane = 0; plane < 3; plane++) levels[plane] = scratch->mapped[plane];
        }
        plan->ops->store(levels, width, &plan->output, out + (top + row) * row_bytes);
    }
}

static void run_unscaled(const Plan *plan, const uint8_t *const planes[3],
                         const ptrdiff_t strides[3], const Scratch *scratch, uint8_t *out) {
    const uint8_t *widened[3] = {NULL, NULL, NULL};
    for (int row = 0; row < plan->y.outputs; row++) {
        int y = (int)plan->y.start + (plan->y.reversed ? plan->y.outputs - 1 - row : row);
        for (int plane = 0; plane < plan->planes; plane++) {
            const uint8_t *samples = planes[plane] + (plane ? y >> plan->y.chroma_shift : y) * strides[plane];
            if (samples == widened[plane]) continue;
            plan->ops->widen(samples, plan->depth, (int)plan->x.start, plan->x.outputs,
                             plane ? plan->x.chroma_shift : 0, plan->x.reversed, scratch->levels[plane]);
            widened[plane] = samples;
        }
        store_rows(plan, scratch, row, 1, out);
    }
}

static int sample_of(const Axis *axis, int output, int plane) {
    int sample = (int)axis->start + (axis->reversed ? axis->outputs - 1 - output : output);
    return plane ? sample >> axis->chroma_shift : sample;
}

INLINE float exact_level(const uint8_t *sample) {
    uint16_t value;
    memcpy(&value, sample, sizeof value);
    return value * 0.5f - LEVEL_CENTRE;
}

static int run_exact(const Plan *plan, const uint8_t *const planes[3], const ptrdiff_t strides[3],
                     uint8_t *out) {
    const Axis *across = plan->transposed ? &plan->y : &plan->x;
    const Axis *down = plan->transposed ? &plan->x : &plan->y;
    ptrdiff_t width = across->outputs;
    size_t row_bytes = width * element_size(plan->output.type) * (plan->output.interleaved ? 3 : 1);
    float *block = calloc(3 * width, sizeof(float));
    if (!block) return -1;
    const float *levels[3] = {block, block + width, block + 2 * width};
    for (int row = 0; row < down->outputs; row++) {
        for (int plane = 0; plane < plan->planes; plane++) {
            ptrdiff_t step = plan->transposed ? strides[plane] : 2;
            ptrdiff_t row_step = plan->transposed ? 2 : strides[plane];
            const uint8_t *line = planes[plane] + sample_of(down, row, plane) * row_step;
            float *restrict into = block + plane * width;
            if (step == 2 && !across->reversed && !(plane && across->chroma_shift)) {
                line += 2 * (ptrdiff_t)across->start;
                for (ptrdiff_t x = 0; x < width; x++) into[x] = exact_level(line + 2 * x);
            } else {
                for (int x = 0; x < width; x++) into[x] = exact_level(line + sample_of(across, x, plane) * step);
            }
        }
        plan->ops->store_exact(levels, (int)width, &plan->output, out + row * row_bytes);
    }
    free(block);
    return 0;
}

/* A crop's rows are short and far apart, so the processor does not foresee them by itself.
 * Inlined, or GCC takes the function for one without effect and drops it. */
INLINE void prefetch_new_rows(const uint8_t *corner, ptrdiff_t stride, int row_bytes,
                              const Filter *down, int y) {
    if (y >= down->outputs) return;
    int first = down->start[y], end = first + down->used[y];
    int known = down->start[y - 1], known_end = known + down->used[y - 1];
    if (first >= known) first = first > known_end ? first : known_end;
    else end = end < known ? end : known;
    for (int row = first; row < end; row++)
        for (int x = 0; x < row_bytes + CACHE_LINE - 1; x += CACHE_LINE)
            __builtin_prefetch(corner + row * stride + (x < row_bytes ? x : row_bytes - 1));
}

static void run_resampled(const Plan *plan, const uint8_t *const planes[3],
                          const ptrdiff_t strides[3], const Scratch *scratch, uint8_t *out) {
    for (int top = 0; top < plan->y.outputs; top += STRIP) {
        int rows = plan->y.outputs - top < STRIP ? plan->y.outputs - top : STRIP;
        for (int plane = 0; plane < plan->planes; plane++) {
            const Filter *down = &plan->down[plane > 0], *across = &plan->across[plane > 0];
            int sample_bytes = plan->depth > 8 ? 2 : 1;
            const uint8_t *corner = planes[plane] + down->first * strides[plane] +
                                    across->first * sample_bytes;
            for (int row = 0; row < rows; row++) {
                ptrdiff_t y = top + row;
                prefetch_new_rows(corner, strides[plane], across->count * sample_bytes, down,
                                  top + row + STRIP);
                plan->ops->vertical(corner + down->start[y] * strides[plane], strides[plane],
                                    plan->depth, across->count, down->weights + y * down->taps,
                                    down->used[y], scratch->strip + row * scratch->strip_stride);
            }
            plan->ops->horizontal(scratch->strip, scratch->strip_stride, across, scratch->columns,
                                  scratch->levels[plane] + (plan->transposed ? top : 0),
                                  scratch->stride, plan->transposed);
        }
        if (!plan->transposed) store_rows(plan, scratch, top, rows, out);
    }
    if (plan->transposed) store_rows(plan, scratch, 0, plan->x.outputs, out);
}

/* Whether this is the commonest request: 8-bit 4:2:0 to bytes, on whole chroma samples. */
static int converts_in_pairs(const Plan *plan) {
    const Axis *x = &plan->x, *y = &plan->y;
    const Colour *colour = &plan->output.colour;
    return plan->ops->convert_pair && !plan->resampled && plan->depth == 8 && plan->planes == 3 &&
           !plan->tone && plan->output.type == OUT_UINT8 && plan->output.channels == 3 &&
           x->chroma_shift == 1 && y->chroma_shift == 1 && !x->reversed && !y->reversed &&
           x->outputs >= 32 && (x->outputs | y->outputs | (int)x->start | (int)y->start) % 2 == 0 &&
           colour->fixed_matrix[0][0] == colour->fixed_matrix[1][0] &&
           colour->fixed_matrix[0][0] == colour->fixed_matrix[2][0];
}

static void run_in_pairs(const Plan *plan, const uint8_t *const planes[3],
                         const ptrdiff_t strides[3], uint8_t *out) {
    size_t row_bytes = (size_t)plan->x.outputs * (plan->output.interleaved ? 3 : 1);
    for (int row = 0, x = (int)plan->x.start; row < plan->y.outputs; row += 2) {
        int y = (int)plan->y.start + row;
        const uint8_t *luma[2] = {planes[0] + y * strides[0] + x, planes[0] + (y + 1) * strides[0] + x};
        const uint8_t *chroma[2] = {planes[1] + y / 2 * strides[1] + x / 2,
                                    planes[2] + y / 2 * strides[2] + x / 2};
        uint8_t *rows[2] = {out + row * row_bytes, out + (row + 1) * row_bytes};
        plan->ops->convert_pair(luma, chroma, plan->x.outputs, &plan->output, rows);
    }
}

int plan_run(const Plan *plan, const uint8_t *const planes[3], const ptrdiff_t strides[3],
             uint8_t *out) {
    if (plan->exact) return run_exact(plan, planes, strides, out);
    if (converts_in_pairs(plan)) {
        run_in_pairs(plan, planes, strides, out);
        return 0;
    }
    Scratch scratch = {0};
    if (scratch_init(&scratch, plan)) return -1;
    (plan->resampled ? run_resampled : run_unscaled)(plan, planes, strides, &scratch, out);
    free(scratch.block);
    return 0;
}
