/* A MobileNet block and a U-Net level load a PyTorch state_dict by name, and give PyTorch's outputs and gradients.
 * tests/oracle/make_vision.py defines both in PyTorch, and writes the fixtures. */
#include "support.h"

#include <gradtape/io.h>
#include <gradtape/params_io.h>

#define VISION(name) FIXTURES "/vision/" name ".safetensors"
#define TOLERANCE 1e-11

static gt_params *params;

/* With the padding that keeps the planes' size. */
static gt_tensor conv(gt_tensor x, gt_layer layer) {
    const gt_conv_options options = {
        .padding = GT_DIMS(gt_size(layer.weight, 2) / 2),
        .groups = gt_size(x, 1) / gt_size(layer.weight, 1),
    };
    return gt_conv(x, layer.weight, layer.bias, options);
}

/* ---- MobileNet */

static void add_conv_norm(const char *name, int64_t in, int64_t out, int64_t size, int64_t groups) {
    gt_params_conv(params, in, out, GT_DIMS(size, size), groups, GT_LAYER_NO_BIAS, "%s.0", name);
    gt_params_batch_norm(params, out, 0, "%s.1", name);
}

static void add_mobilenet_block(int64_t width, int64_t wide, int64_t squeezed) {
    add_conv_norm("expand", width, wide, 1, 1);
    add_conv_norm("depthwise", wide, wide, 3, wide);
    gt_params_conv(params, wide, squeezed, GT_DIMS(1, 1), 1, 0, "squeeze");
    gt_params_conv(params, squeezed, wide, GT_DIMS(1, 1), 1, 0, "excite");
    add_conv_norm("project", wide, width, 1, 1);
}

static gt_tensor conv_norm(gt_tensor x, const char *name, bool training) {
    x = conv(x, gt_params_layer(params, "%s.0", name));
    return gt_apply_batch_norm(x, gt_params_layer(params, "%s.1", name), training);
}

static gt_tensor mobilenet_block(gt_tensor x, bool training) {
    const gt_tensor expanded = gt_relu6(conv_norm(x, "expand", training));
    const gt_tensor h = gt_hardswish(conv_norm(expanded, "depthwise", training));
    const gt_tensor means = gt_reshape(gt_global_avg_pool(h), GT_DIMS(gt_size(h, 0), -1, 1, 1));
    const gt_tensor squeezed = gt_relu(conv(means, gt_params_layer(params, "squeeze")));
    const gt_tensor gate = gt_hardsigmoid(conv(squeezed, gt_params_layer(params, "excite")));
    return gt_add(x, conv_norm(gt_mul(h, gate), "project", training));
}

/* ---- U-Net */

/* An nn.Sequential of a convolution, a norm and a ReLU, twice. */
enum { MODULES_PER_CONV = 3, NORM_GROUPS = 2 };

static void add_double_conv(const char *name, int64_t in, int64_t out) {
    for (int i = 0; i < 2; i++) {
        gt_params_conv(params, i == 0 ? in : out, out, GT_DIMS(3, 3), 1, 0, "%s.%d", name, i * MODULES_PER_CONV);
        gt_params_norm(params, GT_DIMS(out), 0, "%s.%d", name, i * MODULES_PER_CONV + 1);
    }
}

static void add_unet_level(int64_t in, int64_t width) {
    add_double_conv("down", in, width);
    add_double_conv("bottom", width, width);
    gt_params_conv_transpose(params, width, 2, GT_DIMS(2, 2), 1, 0, "grow");
    add_double_conv("up", 3 * width + 2, width);
}

static gt_tensor double_conv(gt_tensor x, const char *name) {
    for (int i = 0; i < 2; i++) {
        const gt_layer norm = gt_params_layer(params, "%s.%d", name, i * MODULES_PER_CONV + 1);
        x = conv(x, gt_params_layer(params, "%s.%d", name, i * MODULES_PER_CONV));
        x = gt_relu(gt_group_norm(x, NORM_GROUPS, norm.weight, norm.bias, 1e-5));
    }
    return x;
}

static gt_tensor unet_level(gt_tensor x, bool training) {
    (void)training;
    const gt_tensor skip = double_conv(x, "down");
    const gt_tensor low = double_conv(gt_max_pool(skip, (gt_window){.size = GT_DIMS(2)}, NULL), "bottom");
    const gt_dims size = GT_DIMS(gt_size(skip, 2), gt_size(skip, 3));
    const gt_layer grow = gt_params_layer(params, "grow");
    const gt_tensor parts[] = {
        skip,
        gt_interpolate(low, (gt_interpolate_options){.size = size}),
        gt_interpolate(low, (gt_interpolate_options){.size = size, .mode = GT_INTERPOLATE_LINEAR}),
        gt_conv_transpose(low, grow.weight, grow.bias, (gt_conv_options){.stride = GT_DIMS(2)}, GT_DIMS(1, 0)),
    };
    return double_conv(gt_cat(parts, sizeof parts / sizeof *parts, 1), "up");
}

/* ---- The comparison */

static const char *results;

/* The tensor of that name in `results`, which must have the shape of `like`. */
static gt_tensor from_pytorch(const char *prefix, const char *name, gt_tensor like) {
    char whole_name[GT_MAX_NAME];
    (void)snprintf(whole_name, sizeof whole_name, "%s%s", prefix, name);
    name_case("%s", whole_name);
    const gt_named wanted = {.name = whole_name, .tensor = gt_empty(ctx, gt_dtype_of(like), gt_shape(like))};
    ck_assert_int_eq(gt_load_safetensors(results, &wanted, 1), GT_OK);
    return wanted.tensor;
}

static void expect_as_pytorch(const char *prefix, const char *name, gt_tensor actual) {
    expect_close(actual, from_pytorch(prefix, name, actual), TOLERANCE);
}

static void compare(gt_tensor (*model)(gt_tensor x, bool training), gt_dims shape) {
    const gt_tensor x = gt_require_grad(from_pytorch("", "input", gt_empty(ctx, GT_F64, shape)));
    expect_as_pytorch("eval.", "output", model(x, false));
    const gt_tensor y = model(x, true);
    expect_as_pytorch("", "output", y);
    gt_backward_with(y, from_pytorch("grad.", "output", y), 0);
    expect_as_pytorch("grad.", "input", gt_grad(x));
    for (int i = 0; i < gt_params_count(params); i++) {
        const gt_params_entry entry = gt_params_at(params, i);
        if (entry.is_buffer) {
            expect_as_pytorch("after.", entry.name, entry.tensor);
        } else {
            expect_as_pytorch("grad.", entry.name, gt_grad(entry.tensor));
        }
    }
}

TEST_EACH(a_mobilenet_block_agrees_with_pytorch, INSTRUCTION_SETS) {
    if (!restart_on(_i, 1)) return;
    params = gt_params_new(ctx, GT_F64);
    add_mobilenet_block(3, 6, 2);
    ck_assert_int_eq(gt_load_params(VISION("mobilenet"), params, NULL), GT_OK);
    results = VISION("mobilenet_results");
    compare(mobilenet_block, GT_DIMS(2, 3, 4, 5));
}

TEST_EACH(a_unet_level_agrees_with_pytorch, INSTRUCTION_SETS) {
    if (!restart_on(_i, 1)) return;
    params = gt_params_new(ctx, GT_F64);
    add_unet_level(2, 4);
    ck_assert_int_eq(gt_load_params(VISION("unet"), params, NULL), GT_OK);
    results = VISION("unet_results");
    compare(unet_level, GT_DIMS(2, 2, 5, 6));
}
