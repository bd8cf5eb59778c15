/* The fused pixel kernel: planar samples in; a cropped, resized, turned, coloured picture out.
 *
 * Between stages a sample is a "level": an int16 that spans -16384..16383 at any bit depth,
 * which leaves room for the overshoot of bicubic filters. */
#ifndef FRAMEFEED_KERNEL_H
#define FRAMEFEED_KERNEL_H

#include <stddef.h>
#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))

enum {
    LEVEL_BITS = 15,
    LEVEL_CENTRE = 1 << (LEVEL_BITS - 1),
    WEIGHT_BITS = 14, /* the weights of one output sample sum to 1 << WEIGHT_BITS */
    MATRIX_BITS = 13,
    COLOUR_BITS = 5, /* fraction bits of an 8-bit colour before it is rounded */
    STRIP = 8,       /* rows resized together, so that the horizontal pass is a vector too */
    PAD = 32,        /* rows of levels are a whole number of these long */
};

typedef enum { OUT_UINT8, OUT_UINT16, OUT_FLOAT32, OUT_FLOAT16, OUT_BFLOAT16 } OutType;

/* How chroma reaches full size; see Upsampling in pixel_formats.py. */
enum { CHROMA_REPEATED, CHROMA_INTERPOLATED, CHROMA_RECENTRED };

/* One axis of the request, in samples of the stored picture's first plane. */
typedef struct {
    int size;
    double start, length; /* the crop */
    int outputs;
    int reversed;
    int chroma_shift;
    int upsampling;
} Axis;

/* Resampling weights along one axis of one plane. */
typedef struct {
    int outputs;
    int first, count; /* the samples that are read */
    int taps;         /* weights per output: even, padded with zeros */
    int32_t *start;   /* each output's first sample, counted from `first` */
    int32_t *used;    /* each output's weights before the padding */
    int16_t *weights;
} Filter;

/* channel = matrix * levels + offset, then for wide types clamped to [0, 1] and scaled. */
typedef struct {
    int16_t fixed_matrix[3][3], fixed_offset[3];
    float matrix[3][3], offset[3], scale[3], bias[3];
} Colour;

typedef struct {
    OutType type;
    int channels;
    int interleaved;
    ptrdiff_t channel_stride; /* in elements; planar output only */
    Colour colour;
} Output;

/* Tone mapping's tables, which tone_mapping.py fills. Light is counted in reference whites. The
 * last two are indexed by its exponent and leading digits, since dark steps must be finer. */
enum { SIGNAL_STEPS = 4096, LIGHT_BITS = 9, DARKEST = -24, BRIGHTEST = 7 };
enum { LIGHT_STEPS = (BRIGHTEST - DARKEST) << LIGHT_BITS };
typedef struct {
    float gamut[3][3];
    float light[SIGNAL_STEPS];
    float encoded[LIGHT_STEPS];
    float gain[LIGHT_STEPS]; /* for the encoded channels, by the light of the largest */
} Tone;

/* The row operations, which exist once per instruction set and agree to the bit. */
typedef struct {
    void (*widen)(const uint8_t *row, int depth, int first, int count, int shift, int reversed,
                  int16_t *levels);
    void (*vertical)(const uint8_t *rows, ptrdiff_t stride, int depth, int count,
                     const int16_t *weights, int taps, int16_t *levels);
    void (*horizontal)(const int16_t *strip, ptrdiff_t strip_stride, const Filter *filter,
                       int16_t *columns, int16_t *levels, ptrdiff_t stride, int transposed);
    void (*store)(const int16_t *const levels[3], int count, const Output *output, void *out);
    /* A short cut for `widen` and `store`, or NULL: two rows of 8-bit samples that share a row of
     * half-width chroma. Needs three uint8 channels with one luma weight; `count` even, >= 32. */
    void (*convert_pair)(const uint8_t *const luma[2], const uint8_t *const chroma[2], int count,
                         const Output *output, uint8_t *const out[2]);
    void (*tone_map)(const int16_t *const levels[3], int count, const Colour *signal,
                     const Tone *tone, int16_t *const mapped[3]);
    void (*store_exact)(const float *const levels[3], int count, const Output *output, void *out);
} RowOps;

typedef struct {
    Axis x, y;
    int planes, depth;
    int transposed;
    int resampled;
    int exact;     /* 16-bit samples are only moved, and so keep the bit that a level lacks */
    Tone *tone;    /* NULL, or owned. `output.colour` then takes levels of SDR green, blue, red */
    Colour signal; /* with `tone`: from the planes to HDR red, green and blue */
    Filter across[2], down[2]; /* for the first plane and for the others */
    Output output;
    const RowOps *ops;
} Plan;

static inline int round_up(int value, int unit) { return (value + unit - 1) / unit * unit; }

const RowOps *portable_ops(void);
/* These return NULL on a processor without the instructions. */
const RowOps *avx2_ops(void);
const RowOps *neon_ops(void);

/* `row` has a weight for each plane's levels / 2**15. */
void colour_set_channel(Colour *colour, int channel, const double row[3], double offset);

/* These return 0, or -1 when memory runs out. */
int filter_build(Filter *filter, const Axis *axis, int chroma, int bicubic, int even_starts);
int plan_set_tone(Plan *plan, const double signal[3][4], const void *tables);
int plan_prepare(Plan *plan, int bicubic, int portable);
int plan_run(const Plan *plan, const uint8_t *const planes[3], const ptrdiff_t strides[3],
             uint8_t *out);

void filter_free(Filter *filter);
void plan_free(Plan *plan);
size_t element_size(OutType type);

#endif
