/* The Python face of the kernel. Every size is checked here, before any pixel is touched. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdlib.h>

#include "kernel.h"

enum { MAX_SIDE = 1 << 20 };
static const char CAPSULE[] = "framefeed.pixels.Plan";

static PyObject *refuse(const char *reason) {
    PyErr_SetString(PyExc_ValueError, reason);
    return NULL;
}

static int parse_axis(PyObject *values, void *result) {
    Axis *axis = result;
    if (!PyArg_ParseTuple(values, "iddipii", &axis->size, &axis->start, &axis->length,
                          &axis->outputs, &axis->reversed, &axis->chroma_shift, &axis->upsampling))
        return 0;
    if (axis->size <= MAX_SIDE && axis->outputs > 0 && axis->outputs <= MAX_SIDE &&
        axis->start >= 0 && axis->length > 0 && axis->start < axis->size &&
        axis->start + axis->length <= axis->size + 1e-6 && axis->chroma_shift >= 0 &&
        axis->chroma_shift <= 2)
        return 1;
    refuse("the crop or the size is out of range");
    return 0;
}

/* Each channel is (three weights for levels / 2**15, offset, scale, bias). */
static int parse_channels(PyObject *channels, void *result) {
    Output *output = result;
    Colour *colour = &output->colour;
    Py_ssize_t count = PyTuple_Size(channels);
    if (count != 1 && count != 3) {
        refuse("there must be 1 or 3 channels");
        return 0;
    }
    output->channels = (int)count;
    for (int c = 0; c < count; c++) {
        double row[3], offset;
        if (!PyArg_ParseTuple(PyTuple_GetItem(channels, c), "ddddff", &row[0], &row[1], &row[2],
                              &offset, &colour->scale[c], &colour->bias[c]))
            return 0;
        colour_set_channel(colour, c, row, offset);
    }
    return 1;
}

static void destroy(Plan *plan) {
    plan_free(plan);
    free(plan);
}

static void destroy_capsule(PyObject *capsule) { destroy(PyCapsule_GetPointer(capsule, CAPSULE)); }

static int parse_tone(PyObject *values, void *plan) {
    double s[3][4];
    Py_buffer tables;
    if (!PyArg_ParseTuple(values, "(dddd)(dddd)(dddd)y*", &s[0][0], &s[0][1], &s[0][2], &s[0][3], &s[1][0],
                          &s[1][1], &s[1][2], &s[1][3], &s[2][0], &s[2][1], &s[2][2], &s[2][3], &tables))
        return 0;
    if (tables.len != sizeof(Tone)) refuse("the tone tables have the wrong size");
    else if (plan_set_tone(plan, s, tables.buf)) PyErr_NoMemory();
    PyBuffer_Release(&tables);
    return !PyErr_Occurred();
}

static PyObject *make_plan(PyObject *module, PyObject *args) {
    Plan request = {0};
    int bicubic, type, portable;
    Py_ssize_t channel_stride;
    PyObject *tone = NULL;
    if (!PyArg_ParseTuple(args, "O&O&ppiiO&inp|O", parse_axis, &request.x, parse_axis, &request.y,
                          &request.transposed, &bicubic, &request.planes, &request.depth,
                          parse_channels, &request.output, &type, &channel_stride, &portable, &tone))
        return NULL;
    if ((request.planes != 1 && request.planes != 3) || request.depth < 8 || request.depth > 16 ||
        type < OUT_UINT8 || type > OUT_BFLOAT16 || channel_stride < 0 ||
        channel_stride > PY_SSIZE_T_MAX / 64)
        return refuse("unsupported sample format");
    request.output.type = (OutType)type;
    request.output.channel_stride = channel_stride;

    Plan *plan = malloc(sizeof(Plan));
    if (!plan) return PyErr_NoMemory();
    *plan = request;
    if (tone && !parse_tone(tone, plan)) {
        destroy(plan);
        return NULL;
    }
    PyObject *capsule = plan_prepare(plan, bicubic, portable)
                            ? PyErr_NoMemory()
                            : PyCapsule_New(plan, CAPSULE, destroy_capsule);
    if (!capsule) destroy(plan);
    return capsule;
}

static Py_ssize_t plane_size(const Axis *axis, int plane) {
    return plane ? ((axis->size - 1) >> axis->chroma_shift) + 1 : axis->size;
}

/* The top row of a plane, or NULL if the buffer is too small. A negative stride runs upwards. */
static const uint8_t *top_row(const Plan *plan, int plane, const Py_buffer *view, Py_ssize_t stride) {
    if (stride < -INT32_MAX || stride > INT32_MAX) return NULL;
    Py_ssize_t row_bytes = plane_size(&plan->x, plane) * (plan->depth > 8 ? 2 : 1);
    Py_ssize_t last_row = (plane_size(&plan->y, plane) - 1) * (stride < 0 ? -stride : stride);
    if (last_row + row_bytes > view->len) return NULL;
    return (const uint8_t *)view->buf + (stride < 0 ? last_row : 0);
}

static int fits(const Plan *plan, const Py_buffer *out, Py_ssize_t offset) {
    const Output *output = &plan->output;
    Py_ssize_t size = element_size(output->type), area = (Py_ssize_t)plan->x.outputs * plan->y.outputs;
    Py_ssize_t extent = output->interleaved ? 3 * area : (output->channels - 1) * output->channel_stride + area;
    return offset >= 0 && offset <= out->len / size - extent && (uintptr_t)out->buf % size == 0;
}

static PyObject *convert(const Plan *plan, const Py_buffer views[3], const Py_ssize_t given[3],
                         const Py_buffer *out, Py_ssize_t offset) {
    const uint8_t *planes[3] = {NULL, NULL, NULL};
    ptrdiff_t strides[3] = {given[0], given[1], given[2]};
    for (int plane = 0; plane < plan->planes; plane++) {
        planes[plane] = views[plane].buf ? top_row(plan, plane, &views[plane], given[plane]) : NULL;
        if (!planes[plane]) return refuse("a plane is smaller than the picture");
    }
    if (!fits(plan, out, offset)) return refuse("the output buffer is too small or misaligned");
    int failed;
    Py_BEGIN_ALLOW_THREADS
    failed = plan_run(plan, planes, strides, (uint8_t *)out->buf + offset * element_size(plan->output.type));
    Py_END_ALLOW_THREADS
    return failed ? PyErr_NoMemory() : Py_NewRef(Py_None);
}

static PyObject *run(PyObject *module, PyObject *args) {
    PyObject *capsule;
    Py_buffer out, views[3] = {{0}};
    Py_ssize_t offset, strides[3] = {0};
    if (!PyArg_ParseTuple(args, "Ow*ny*n|y*ny*n", &capsule, &out, &offset, &views[0], &strides[0],
                          &views[1], &strides[1], &views[2], &strides[2]))
        return NULL;
    const Plan *plan = PyCapsule_GetPointer(capsule, CAPSULE);
    PyObject *result = plan ? convert(plan, views, strides, &out, offset) : NULL;
    PyBuffer_Release(&out);
    for (int plane = 0; plane < 3; plane++) PyBuffer_Release(&views[plane]);
    return result;
}

static int is_byte_plane(const Py_buffer *view) {
    return view->ndim == 2 && view->itemsize == 1 && (view->shape[1] <= 1 || view->strides[1] == 1);
}

static uint64_t sum_squares(const Py_buffer *a, const Py_buffer *b) {
    enum { RUN = 1 << 16 }; /* so many squares fit 32 bits, in which compilers add them at once */
    uint64_t total = 0;
    for (Py_ssize_t y = 0; y < a->shape[0]; y++) {
        const uint8_t *first = (const uint8_t *)a->buf + y * a->strides[0];
        const uint8_t *second = (const uint8_t *)b->buf + y * b->strides[0];
        for (Py_ssize_t start = 0; start < a->shape[1]; start += RUN) {
            Py_ssize_t stop = Py_MIN(start + RUN, a->shape[1]);
            uint32_t sum = 0;
            for (Py_ssize_t x = start; x < stop; x++) {
                int16_t difference = (int16_t)(first[x] - second[x]);
                sum += (uint32_t)(difference * difference);
            }
            total += sum;
        }
    }
    return total;
}

static PyObject *squared_error(PyObject *module, PyObject *args) {
    PyObject *first, *second, *result = NULL;
    Py_buffer a = {0}, b = {0};
    if (PyArg_ParseTuple(args, "OO", &first, &second) && !PyObject_GetBuffer(first, &a, PyBUF_STRIDES) &&
        !PyObject_GetBuffer(second, &b, PyBUF_STRIDES)) {
        int alike = is_byte_plane(&a) && is_byte_plane(&b) && a.shape[0] == b.shape[0] && a.shape[1] == b.shape[1];
        result = alike ? PyLong_FromUnsignedLongLong(sum_squares(&a, &b)) : refuse("the planes are not alike");
    }
    PyBuffer_Release(&a);
    PyBuffer_Release(&b);
    return result;
}

static PyObject *has_avx2(PyObject *module, PyObject *unused) { return PyBool_FromLong(avx2_ops() != NULL); }

static PyMethodDef methods[] = {
    {"plan", make_plan, METH_VARARGS, "Prepare a conversion; see _kernel.pyi."},
    {"run", run, METH_VARARGS, "Convert one picture, with the GIL released."},
    {"squared_error", squared_error, METH_VARARGS, "Sum the squared differences of two planes of bytes."},
    {"has_avx2", has_avx2, METH_NOARGS, "Whether this processor runs the AVX2 path."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_kernel", NULL, 0, methods};

PyMODINIT_FUNC PyInit__kernel(void) { return PyModuleDef_Init(&definition); }
