/* A convolutional autoencoder on Fashion-MNIST. Max pooling takes it down, and unpooling puts each value back where
 * its maximum was. Writes a picture of test images, each with its reconstruction on the right. */
#include "options.h"

#include <gradtape/gradtape.h>
#include <gradtape/io.h>
#include <math.h>
#include <string.h>

enum { LAYERS = 4, BATCH = 32, TESTED = 256, ROWS = 4, COLUMNS = 6 };
static const double goal = 0.25; /* of the error that the mean image has */

static gt_params *new_model(gt_context *ctx) {
    static const int64_t channels[LAYERS + 1] = {1, 16, 4, 16, 1}; /* the code is 4 x 7 x 7 */
    gt_params *model = gt_params_new(ctx, GT_F32);
    for (int i = 0; i < LAYERS; i++) {
        gt_params_conv(model, channels[i], channels[i + 1], GT_DIMS(3, 3), 1, 0, "conv%d", i);
    }
    return model;
}

static gt_tensor conv(gt_params *model, int i, gt_tensor x) {
    const gt_layer layer = gt_params_layer(model, "conv%d", i);
    return gt_conv(x, layer.weight, layer.bias, (gt_conv_options){.padding = GT_DIMS(1)});
}

static gt_dims plane_of(gt_tensor x) { return GT_DIMS(gt_size(x, 2), gt_size(x, 3)); }

static gt_tensor reconstruct_logits(gt_params *model, gt_tensor x) {
    const gt_window window = {.size = GT_DIMS(2)};
    gt_tensor fine, coarse;
    const gt_tensor half = gt_max_pool(gt_relu(conv(model, 0, x)), window, &fine);
    const gt_tensor code = gt_max_pool(conv(model, 1, half), window, &coarse);
    const gt_tensor up = gt_relu(conv(model, 2, gt_max_unpool(code, coarse, plane_of(half), GT_UNPOOL_SET)));
    return conv(model, 3, gt_max_unpool(up, fine, plane_of(x), GT_UNPOOL_SET));
}

/* U8 [N, 1, H, W] */
static gt_tensor load(gt_context *ctx, const char *folder, const char *set) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s-images-idx3-ubyte.gz", folder, set);
    return gt_unsqueeze(gt_load_idx(ctx, path), 1);
}

static gt_tensor to_unit(gt_tensor pixels) { return gt_scale(gt_cast(pixels, GT_F32), 1.0 / 255); }

static void train(gt_context *ctx, gt_params *model, gt_tensor images, int64_t steps) {
    gt_optimizer *adam = gt_params_adam(model, NULL, gt_adam_defaults(1e-2));
    for (int64_t step = 1; step <= steps && !gt_error(ctx); step++) {
        const gt_scope scope = gt_scope_begin(ctx);
        const gt_tensor batch = gt_uniform(ctx, GT_I64, GT_DIMS(BATCH), 0, (double)gt_size(images, 0));
        const gt_tensor x = to_unit(gt_index_select(images, 0, batch));
        const gt_tensor loss = gt_bce_with_logits(reconstruct_logits(model, x), x);
        gt_optimizer_zero_grad(adam);
        gt_backward(loss);
        gt_optimizer_step(adam);
        if (step % 200 == 0) printf("step %" PRId64 ": loss %.4f\n", step, gt_item(loss));
        gt_scope_end(scope);
    }
}

/* A PGM file with a grid of pairs. */
static void draw(gt_context *ctx, const char *path, gt_tensor inputs, gt_tensor outputs) {
    gt_tensor pairs = gt_narrow(gt_cat((gt_tensor[]){inputs, outputs}, 2, 3), 0, 0, (int64_t)ROWS * COLUMNS);
    pairs = gt_pad(pairs, GT_DIMS(2, 2), GT_DIMS(2, 2), 1);
    const gt_dims pair = plane_of(pairs);
    const gt_tensor grid = gt_transpose(gt_reshape(pairs, GT_DIMS(ROWS, COLUMNS, pair.at[0], pair.at[1])), 1, 2);
    const uint8_t *pixels = gt_data(gt_cast(gt_scale(grid, 255), GT_U8), GT_U8);
    FILE *file = pixels ? fopen(path, "wb") : NULL;
    if (file) {
        fprintf(file, "P5 %" PRId64 " %" PRId64 " 255\n", COLUMNS * pair.at[1], ROWS * pair.at[0]);
        fwrite(pixels, 1, (size_t)gt_numel(grid), file);
    }
    if (!file || (ferror(file) | fclose(file))) gt_fail(ctx, GT_ERROR_IO, "cannot write %s: %s", path, strerror(errno));
}

int main(int argc, char **argv) {
    const char *data = "/usr/share/datasets/fashion-mnist";
    const char *output = "autoencoder.pgm";
    int64_t steps = 1000;
    const flag flags[] = {
        {"data", "DIR   the gzipped IDX files (default: those of dataset-fashion-mnist)", .text = &data},
        {"output", "FILE  the picture (default: autoencoder.pgm)", .text = &output},
        {"steps", "N     (default: 1000)", NULL, &steps, 1, INT32_MAX},
        {0},
    };
    read_flags(argc, argv, "Trains an autoencoder, and draws its reconstructions.", flags);
    gt_context *ctx = gt_context_new(NULL);
    gt_params *model = new_model(ctx);
    const gt_tensor x = to_unit(gt_narrow(load(ctx, data, "t10k"), 0, 0, TESTED));
    train(ctx, model, load(ctx, data, "train"), steps);

    gt_no_grad_begin(ctx);
    const gt_tensor y = gt_sigmoid(reconstruct_logits(model, x));
    const double error = gt_item(gt_mse_loss(y, x));
    const double baseline = gt_item(gt_mean(gt_var(x, GT_DIMS(0), false, 0), GT_ALL_AXES, false));
    draw(ctx, output, x, y);
    const bool reached = !gt_error(ctx) && error < goal * baseline;
    if (gt_error(ctx)) {
        fprintf(stderr, "%s\n", gt_error_message(ctx));
    } else {
        printf("squared error on test images: %.4f (goal: %.4f; the mean image: %.4f)\nwrote %s\n", error,
               goal * baseline, baseline, output);
    }
    gt_context_free(ctx);
    return reached ? 0 : 1;
}
