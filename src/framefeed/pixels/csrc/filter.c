/* Antialiased resampling weights, as PyTorch and Pillow define them. */
#include <math.h>
#include <stdlib.h>

#include "kernel.h"

static double triangle(double x) { return x < 1 ? 1 - x : 0; }

static double cubic(double x) {
    if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

static int clamp(double value, int low, int high) {
    return value < low ? low : value > high ? high : (int)value;
}

/* Rounds running totals rather than single weights, so that flat areas stay exactly flat. */
static void quantise(const double *exact, int count, double total, int16_t *weights) {
    double sum = 0, unit = (1 << WEIGHT_BITS) / total;
    long given = 0;
    for (int tap = 0; tap < count; tap++) {
        sum += exact[tap];
        long reached = lrint(sum * unit);
        weights[tap] = (int16_t)(reached - given);
        given = reached;
    }
}

/* The one or two samples of a plane that make a full-size sample, and the share of the second. */
typedef struct {
    int first, last;
    double share;
} Origin;

static inline Origin origin_of(const Axis *axis, int shift, int sample) {
    if (!shift || axis->upsampling == CHROMA_REPEATED)
        return (Origin){sample >> shift, sample >> shift, 0};
    int last = (axis->size - 1) >> shift;
    double position = axis->upsampling == CHROMA_RECENTRED ? (sample >> shift) + 0.25
                                                           : (sample + 0.5) * (last + 1) / axis->size - 0.5;
    position = fmin(fmax(position, 0), last);
    int first = (int)position;
    return (Origin){first, first + (position > first), position - first};
}

/* A subsampled plane gets the weights that it would get if it were first brought to full size,
 * so resizing before the colour matrix equals resizing after it. */
int filter_build(Filter *filter, const Axis *axis, int chroma, int bicubic, int even_starts) {
    int shift = chroma ? axis->chroma_shift : 0;
    double step = axis->length / axis->outputs, width = step > 1 ? step : 1;
    double support = (bicubic ? 2 : 1) * width, per_sample = 1 / width;
    int low = clamp(axis->start, 0, axis->size - 1);
    int high = clamp(ceil(axis->start + axis->length), low + 1, axis->size);
    int room = round_up((((int)(2 * support) + 2) >> shift) + 5, 2);
    size_t padded = (size_t)round_up(axis->outputs, STRIP);

    filter->outputs = axis->outputs;
    filter->first = origin_of(axis, shift, low).first;
    filter->count = origin_of(axis, shift, high - 1).last - filter->first + 1;
    filter->start = calloc(padded, sizeof(int32_t));
    filter->used = calloc(padded, sizeof(int32_t));
    filter->weights = calloc(padded * room, sizeof(int16_t));
    double *exact = malloc(room * sizeof(double));
    if (!filter->start || !filter->used || !filter->weights || !exact) {
        free(exact);
        return -1;
    }

    int most = 1;
    for (int output = 0; output < axis->outputs; output++) {
        int position = axis->reversed ? axis->outputs - 1 - output : output;
        double centre = axis->start + (position + 0.5) * step, total = 0;
        int begin = clamp(centre - support + 0.5, low, high - 1);
        int end = clamp(centre + support + 0.5, begin + 1, high);
        int start = origin_of(axis, shift, begin).first - filter->first;
        if (even_starts) start &= ~1;
        int used = origin_of(axis, shift, end - 1).last - filter->first - start + 1;
        for (int tap = 0; tap < used; tap++) exact[tap] = 0;
        for (int sample = begin; sample < end; sample++) {
            double distance = fabs(sample + 0.5 - centre) * per_sample;
            double weight = bicubic ? cubic(distance) : triangle(distance);
            Origin origin = origin_of(axis, shift, sample);
            exact[origin.first - filter->first - start] += weight * (1 - origin.share);
            exact[origin.last - filter->first - start] += weight * origin.share;
            total += weight;
        }
        int16_t *weights = filter->weights + (size_t)output * room;
        quantise(exact, used, total, weights);
        while (used > 1 && weights[used - 1] == 0) used--;
        filter->start[output] = start;
        filter->used[output] = used;
        if (used > most) most = used;
    }
    free(exact);

    filter->taps = round_up(most, 2);
    for (size_t output = 0; output < padded; output++)
        for (int tap = 0; tap < filter->taps; tap++)
            filter->weights[output * filter->taps + tap] = filter->weights[output * room + tap];
    return 0;
}

void filter_free(Filter *filter) {
    free(filter->start);
    free(filter->used);
    free(filter->weights);
}
