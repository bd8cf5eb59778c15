/* The kernel without Python, so that a build for another processor runs under an emulator.
 * It answers each request on its input with the output buffer: see test_other_builds.py. */
#include <stdio.h>
#include <stdlib.h>

#include "kernel.h"

static void *read_bytes(void *into, size_t size) {
    if (fread(into, 1, size, stdin) != size) exit(1);
    return into;
}

static double number(void) {
    double value;
    return *(double *)read_bytes(&value, sizeof value);
}

static Axis read_axis(void) {
    Axis axis;
    axis.size = number();
    axis.start = number();
    axis.length = number();
    axis.outputs = number();
    axis.reversed = number();
    axis.chroma_shift = number();
    axis.upsampling = number();
    return axis;
}

static void read_tone(Plan *plan) {
    static float tables[sizeof(Tone) / sizeof(float)];
    double signal[3][4];
    read_bytes(signal, sizeof signal);
    for (size_t at = 0; at < sizeof tables / sizeof(float); at++) tables[at] = number();
    if (plan_set_tone(plan, signal, tables)) exit(1);
}

/* Takes the arguments of `_kernel.plan`, with the number of channels before them, and before
 * the last whether it is there. */
static void read_plan(Plan *plan) {
    Output *output = &plan->output;
    output->channels = number();
    plan->x = read_axis();
    plan->y = read_axis();
    plan->transposed = number();
    int bicubic = number();
    plan->planes = number();
    plan->depth = number();
    for (int channel = 0; channel < output->channels; channel++) {
        double row[4];
        read_bytes(row, sizeof row);
        colour_set_channel(&output->colour, channel, row, row[3]);
        output->colour.scale[channel] = number();
        output->colour.bias[channel] = number();
    }
    output->type = (int)number();
    output->channel_stride = number();
    int portable = number();
    if (number()) read_tone(plan);
    if (plan_prepare(plan, bicubic, portable)) exit(1);
}

int main(void) {
    for (int next; (next = getchar()) != EOF;) {
        ungetc(next, stdin);
        Plan plan = {0};
        read_plan(&plan);
        size_t offset = number(), out_size = number();
        uint8_t *out = read_bytes(malloc(out_size), out_size), *buffers[3] = {NULL, NULL, NULL};
        const uint8_t *planes[3] = {NULL, NULL, NULL};
        ptrdiff_t strides[3] = {0};
        for (int plane = 0; plane < plan.planes; plane++) {
            strides[plane] = number();
            size_t size = number();
            int last_row = (plan.y.size - 1) >> (plane ? plan.y.chroma_shift : 0);
            buffers[plane] = read_bytes(malloc(size), size);
            planes[plane] = buffers[plane] - (strides[plane] < 0 ? last_row * strides[plane] : 0);
        }
        if (plan_run(&plan, planes, strides, out + offset * element_size(plan.output.type))) exit(1);
        fwrite(out, 1, out_size, stdout);
        fflush(stdout);
        for (int plane = 0; plane < 3; plane++) free(buffers[plane]);
        free(out);
        plan_free(&plan);
    }
    return 0;
}
