/* Stands in for libcuda and libnvcuvid, under the real PyAV and FFmpeg.
 *
 * It decodes nothing: every picture is the same gradient, so that a wrong crop or pitch shows.
 * Device memory is host memory. Tests read and set the variables below through ctypes.
 * The entry points that FFmpeg looks up and never calls are added when this is built.
 */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { OK = 0, INVALID = 1, NO_MEMORY = 2, NO_DEVICE = 101, NO_CONTEXT = 201, FAULT = 700 };
enum { HOST = 1, GPUS = 2, ALIGNMENT = 256, MAX_SURFACES = 32 };

/* What has happened. */
_Atomic int contexts_made, contexts_destroyed, decoders_made, decoders_alive, buffers_alive;
_Atomic int pictures_decoded, downloads, synchronisations, rules_broken;
int last_surfaces;

/* What is to go wrong. A fault lasts, as on a GPU, and every later call for the stream tells it. */
int max_side = 4096, max_depth = 12;
int fail_create, fail_allocation, fail_decode, fail_download, fault_in_copy;
static int fault;

static struct { int users; unsigned flags; } primary[GPUS];
static _Thread_local void *stack[16];
static _Thread_local int depth;

#define REQUIRE(condition, code) do { if (!(condition)) { rules_broken++; return code; } } while (0)
#define IN_CONTEXT REQUIRE(depth, NO_CONTEXT)

int cuInit(unsigned flags) { return OK; }
int cuDriverGetVersion(int *version) { *version = 12080; return OK; }
int cuDeviceGet(int *device, int number) { *device = number; return number < GPUS ? OK : NO_DEVICE; }
int cuDeviceGetName(char *name, int size, int device) { strncpy(name, "Stand-in", size); return OK; }
int cuDeviceGetAttribute(int *value, int which, int device) { *value = ALIGNMENT; return OK; }
int cuGetErrorName(int code, const char **name) { *name = "INJECTED"; return OK; }
int cuGetErrorString(int code, const char **text) { *text = "injected"; return OK; }

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
    *flags = primary[device].flags;
    *active = primary[device].users > 0;
    return OK;
}

int cuDevicePrimaryCtxSetFlags(int device, unsigned flags) {
    REQUIRE(!primary[device].users, INVALID);
    primary[device].flags = flags;
    return OK;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
    contexts_made += primary[device].users++ == 0;
    *context = &primary[device];
    return OK;
}

int cuDevicePrimaryCtxRelease(int device) {
    contexts_destroyed += --primary[device].users == 0;
    return OK;
}

int cuCtxDestroy_v2(void *context) { contexts_destroyed++; return OK; }
int cuCtxGetCurrent(void **context) { IN_CONTEXT; *context = stack[depth - 1]; return OK; }
int cuCtxPopCurrent_v2(void **context) { IN_CONTEXT; *context = stack[--depth]; return OK; }

int cuCtxPushCurrent_v2(void *context) {
    REQUIRE(context && depth < 16, INVALID);
    stack[depth++] = context;
    return OK;
}

int cuStreamQuery(void *stream) { IN_CONTEXT; return fault; }
int cuStreamSynchronize(void *stream) { IN_CONTEXT; synchronisations++; return fault; }

int cuMemAlloc_v2(void **memory, size_t size) {
    IN_CONTEXT;
    if (fail_allocation) return NO_MEMORY;
    *memory = calloc(size, 1);
    buffers_alive++;
    return OK;
}

int cuMemFree_v2(void *memory) { IN_CONTEXT; free(memory); buffers_alive--; return OK; }

typedef struct { size_t x, y; int kind; uint8_t *host, *device; void *array; size_t pitch; } Side;
typedef struct { Side from, to; size_t bytes, rows; } Copy;

static uint8_t *row_of(const Side *side, size_t row) {
    return (side->kind == HOST ? side->host : side->device) + (side->y + row) * side->pitch + side->x;
}

int cuMemcpy2DAsync_v2(const Copy *copy, void *stream) {
    IN_CONTEXT;
    REQUIRE(copy->bytes <= copy->from.pitch && copy->bytes <= copy->to.pitch, INVALID);
    if (fault_in_copy) fault = FAULT;
    if (fault) return OK; /* the call only queues the copy */
    if (copy->to.kind == HOST && fail_download) return INVALID;
    downloads += copy->to.kind == HOST;
    for (size_t row = 0; row < copy->rows; row++)
        memcpy(row_of(&copy->to, row), row_of(&copy->from, row), copy->bytes);
    return OK;
}

typedef struct {
    int codec, chroma;
    unsigned extra_bits, reserved[3];
    uint8_t supported, engines;
    uint16_t output_formats;
    unsigned max_width, max_height, max_macroblocks;
    uint16_t min_width, min_height;
} Capabilities;

int cuvidGetDecoderCaps(Capabilities *asked) {
    IN_CONTEXT;
    asked->supported = asked->chroma == 1 && 8 + (int)asked->extra_bits <= max_depth;
    asked->output_formats = 3;
    asked->max_width = asked->max_height = max_side;
    asked->max_macroblocks = (max_side / 16) * (max_side / 16);
    asked->min_width = 48;
    asked->min_height = 16;
    return OK;
}

typedef struct { unsigned long width, height, surfaces; int codec, chroma; unsigned long flags, extra_bits; } Request;
typedef struct { int surfaces; unsigned pitch; uint8_t *picture; } Decoder;
typedef struct { int width_in_blocks, height_in_blocks, surface; } Picture;

/* The gradient that tests/backends/stand_in.py expects. Deeper samples have it in the high byte. */
static uint8_t level(size_t x, size_t y, size_t rows) {
    if (y < rows) return 60 + (x + 2 * y) % 128;
    return x % 2 ? 100 + (y - rows) % 50 : 110 + x / 2 % 40;
}

int cuvidCreateDecoder(Decoder **made, const Request *request) {
    IN_CONTEXT;
    REQUIRE(request->surfaces <= MAX_SURFACES, INVALID);
    if (fail_create) return NO_MEMORY;
    size_t bytes = request->extra_bits ? 2 : 1, rows = request->height + request->height % 2;
    Decoder *decoder = *made = malloc(sizeof *decoder);
    decoder->surfaces = last_surfaces = request->surfaces;
    decoder->pitch = (request->width * bytes / ALIGNMENT + 2) * ALIGNMENT;
    decoder->picture = calloc(decoder->pitch, rows * 3 / 2);
    for (size_t y = 0; y < rows * 3 / 2; y++)
        for (size_t x = 0; x < decoder->pitch / bytes; x++)
            decoder->picture[y * decoder->pitch + (x + 1) * bytes - 1] = level(x, y, rows);
    decoders_made++;
    decoders_alive++;
    return OK;
}

int cuvidDestroyDecoder(Decoder *decoder) {
    free(decoder->picture);
    free(decoder);
    decoders_alive--;
    return OK;
}

int cuvidDecodePicture(Decoder *decoder, const Picture *picture) {
    IN_CONTEXT;
    REQUIRE(picture->surface < decoder->surfaces, INVALID);
    pictures_decoded++;
    return fail_decode ? INVALID : fault;
}

int cuvidMapVideoFrame64(Decoder *decoder, int surface, void **picture, unsigned *pitch, void *how) {
    IN_CONTEXT;
    *picture = decoder->picture;
    *pitch = decoder->pitch;
    return OK;
}

int cuvidUnmapVideoFrame64(Decoder *decoder, void *picture) { IN_CONTEXT; return OK; }
