/* The input's gradient under a stride, for few channels. Pixels that lie a stride apart form a phase, and only some of
 * the taps reach it. With just those it is an input's gradient with a stride of 1, which rows.c computes. */
#include "kernels/conv/methods.h"

#include "kernels/elementwise/copy.h"

/* A phase along one axis. Its own convolution has no padding. */
typedef struct {
    int64_t first_tap, tap_step, taps;
    int64_t dilation, length; /* of that convolution, and of its result */
    int64_t first, count;     /* the elements of the result that fall inside the input */
    int64_t first_pixel;      /* where the first of those falls */
} phase;

static int64_t common_divisor(int64_t a, int64_t b) {
    while (b != 0) {
        const int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* Taps so far apart reach the same phase. */
static int64_t tap_step_along(const geometry *g, int axis) {
    return g->stride[axis] / common_divisor(g->stride[axis], g->dilation[axis]);
}

/* Element i of its result is the pixel i * stride + first_tap * dilation - padding. */
static phase phase_along(const geometry *g, int axis, int64_t first_tap) {
    const int64_t stride = g->stride[axis];
    const int64_t origin = first_tap * g->dilation[axis] - g->padding[axis];
    phase p = {.first_tap = first_tap, .tap_step = tap_step_along(g, axis)};
    p.taps = ceil_div(g->size[axis] - first_tap, p.tap_step);
    p.dilation = g->dilation[axis] * p.tap_step / stride;
    p.length = g->out[axis] + (p.taps - 1) * p.dilation;
    p.first = ceil_div(max64(-origin, 0), stride);
    p.first_pixel = origin + p.first * stride;
    p.count = min64(p.length - p.first, ceil_div(max64(g->in[axis] - p.first_pixel, 0), stride));
    return p;
}

/* Of `count` contiguous planes with these extents: so many elements, `step` apart, from `first` on. */
static tensor grid_in(real *planes, int64_t count, const int64_t *extents, const int64_t *first, const int64_t *step,
                      const int64_t *shape, layout *l) {
    int64_t pitch = 1;
    l->rank = 1 + PLANE_RANK;
    for (int axis = PLANE_RANK - 1; axis >= 0; axis--) {
        planes += first[axis] * pitch;
        l->shape[1 + axis] = shape[axis];
        l->stride[1 + axis] = step[axis] * pitch;
        pitch *= extents[axis];
    }
    l->shape[0] = count;
    l->stride[0] = pitch;
    return gt__tensor_at(REAL_DTYPE, planes, l);
}

#define ALONG_AXES(phases, field)                                                                                      \
    ((const int64_t[PLANE_RANK]){(phases)[DEPTH_AXIS].field, (phases)[HEIGHT_AXIS].field, (phases)[WIDTH_AXIS].field})

/* `result` has room for the longest phase. */
static void compute_phase(gt_context *ctx, const conv_arrays *c, const phase *along, real *result) {
    static const int64_t adjacent[PLANE_RANK] = {1, 1, 1};
    conv_sizes sizes = *c->sizes;
    geometry *g = &sizes.window;
    for (int axis = 0; axis < PLANE_RANK; axis++) {
        if (along[axis].count <= 0) return;
        g->in[axis] = along[axis].length;
        g->size[axis] = along[axis].taps;
        g->dilation[axis] = along[axis].dilation;
        g->stride[axis] = 1;
        g->padding[axis] = 0;
    }
    layout layouts[2];
    const tensor taps = grid_in(c->weight, weight_count(c) / volume(c->g->size), c->g->size,
                                ALONG_AXES(along, first_tap), ALONG_AXES(along, tap_step), g->size, &layouts[0]);
    conv_arrays part = *c;
    part.sizes = &sizes;
    part.g = g;
    part.weight = (real *)gt__dense(ctx, &taps);
    part.input = result;
    if (ok(ctx)) convolve_by_rows(ctx, &part);

    const int64_t planes = sizes.samples * sizes.groups * sizes.in_channels;
    const int64_t *shape = ALONG_AXES(along, count);
    const tensor from = grid_in(result, planes, g->in, ALONG_AXES(along, first), adjacent, shape, &layouts[0]);
    const tensor to =
        grid_in(c->input, planes, c->g->in, ALONG_AXES(along, first_pixel), c->g->stride, shape, &layouts[1]);
    if (ok(ctx)) gt__copy(ctx, &(copy_problem){.out = &to, .x = &from});
}

void input_by_phases(gt_context *ctx, const conv_arrays *c) {
    const geometry *g = c->g;
    int64_t counts[PLANE_RANK];
    int64_t longest = c->sizes->samples * c->sizes->groups * c->sizes->in_channels;
    for (int axis = 0; axis < PLANE_RANK; axis++) {
        counts[axis] = min64(tap_step_along(g, axis), g->size[axis]);
        longest *= phase_along(g, axis, 0).length;
    }
    real *result = gt__scratch(ctx, longest, sizeof(real));
    fill_with_bias(c); /* for the pixels that no tap reaches */
    for (int64_t i = 0; i < volume(counts) && ok(ctx); i++) {
        const phase along[PLANE_RANK] = {
            phase_along(g, DEPTH_AXIS, i / counts[WIDTH_AXIS] / counts[HEIGHT_AXIS]),
            phase_along(g, HEIGHT_AXIS, i / counts[WIDTH_AXIS] % counts[HEIGHT_AXIS]),
            phase_along(g, WIDTH_AXIS, i % counts[WIDTH_AXIS]),
        };
        compute_phase(ctx, c, along, result);
    }
}
