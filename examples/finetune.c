/* Transfer learning on Fashion-MNIST. A small network was trained on the first six classes. This loads it, replaces its
 * head, freezes the rest, and learns the other four classes from a few images of each.
 *
 * `finetune --pretrain examples/pretrained.safetensors` makes that network again. */
#include "options.h"

#include <gradtape/gradtape.h>
#include <gradtape/io.h>
#include <gradtape/params_io.h>

enum { BLOCKS = 3, OLD_CLASSES = 6, NEW_CLASSES = 4, BATCH = 32 };
enum { PRETRAINING_STEPS = 2000, TUNING_STEPS = 150, TUNING_IMAGES = 200, TESTED_IMAGES = 1000 };
static const double goal = 0.88;

typedef struct {
    gt_tensor images, labels; /* U8 [N, 1, H, W] and I64 [N] */
} data_set;

/* Up to `limit` images of `classes` classes from `first_class` on, with labels from 0. */
static data_set load(gt_context *ctx, const char *folder, const char *set, int first_class, int classes,
                     int64_t limit) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s-images-idx3-ubyte.gz", folder, set);
    const gt_tensor images = gt_unsqueeze(gt_load_idx(ctx, path), 1);
    snprintf(path, sizeof path, "%s/%s-labels-idx1-ubyte.gz", folder, set);
    const gt_tensor labels = gt_add_scalar(gt_cast(gt_load_idx(ctx, path), GT_I64), -first_class);

    const gt_tensor rows = gt_empty(ctx, GT_I64, GT_DIMS(gt_numel(labels)));
    const int64_t *label = gt_data(labels, GT_I64);
    int64_t *row = gt_mutable_data(rows, GT_I64);
    int64_t count = 0;
    for (int64_t i = 0; row && i < gt_numel(labels) && count < limit; i++) {
        if (label[i] >= 0 && label[i] < classes) row[count++] = i;
    }
    const gt_tensor chosen = gt_narrow(rows, 0, 0, count);
    return (data_set){.images = gt_index_select(images, 0, chosen), .labels = gt_index_select(labels, 0, chosen)};
}

static gt_params *new_model(gt_context *ctx, int classes) {
    static const int64_t channels[BLOCKS + 1] = {1, 8, 16, 48};
    gt_params *model = gt_params_new(ctx, GT_F32);
    for (int i = 0; i < BLOCKS; i++) {
        gt_params_conv(model, channels[i], channels[i + 1], GT_DIMS(3, 3), 1, GT_LAYER_NO_BIAS, "body.%d.conv", i);
        gt_params_batch_norm(model, channels[i + 1], 0, "body.%d.norm", i);
    }
    gt_params_linear(model, channels[BLOCKS], classes, 0, "head");
    return model;
}

/* Freezing stops gradients, but batch norm's statistics stay only if it runs as in evaluation. */
static gt_tensor logits_of(gt_params *model, gt_tensor images, bool body_learns) {
    gt_tensor x = gt_scale(gt_cast(images, GT_F32), 1.0 / 255);
    for (int i = 0; i < BLOCKS; i++) {
        const gt_tensor weight = gt_params_get(model, "body.%d.conv.weight", i);
        x = gt_conv(x, weight, GT_NONE, (gt_conv_options){.padding = GT_DIMS(1)});
        x = gt_relu(gt_apply_batch_norm(x, gt_params_layer(model, "body.%d.norm", i), body_learns));
        x = i + 1 < BLOCKS ? gt_max_pool(x, (gt_window){.size = GT_DIMS(2)}, NULL) : gt_global_avg_pool(x);
    }
    const gt_layer head = gt_params_layer(model, "head");
    return gt_linear(x, head.weight, head.bias);
}

static void train(gt_params *model, data_set data, int steps, double rate, bool body_learns) {
    gt_context *ctx = gt_params_context(model);
    gt_optimizer *adam = gt_params_adam(model, NULL, gt_adam_defaults(rate));
    for (int step = 0; step < steps && !gt_error(ctx); step++) {
        const gt_scope scope = gt_scope_begin(ctx);
        const gt_tensor batch = gt_uniform(ctx, GT_I64, GT_DIMS(BATCH), 0, (double)gt_numel(data.labels));
        const gt_tensor logits = logits_of(model, gt_index_select(data.images, 0, batch), body_learns);
        gt_optimizer_set_lr(adam, rate * (1 - (double)step / steps));
        gt_optimizer_zero_grad(adam);
        gt_backward(gt_cross_entropy(logits, gt_index_select(data.labels, 0, batch)));
        gt_optimizer_step(adam);
        gt_scope_end(scope);
    }
    gt_optimizer_free(adam);
}

static double accuracy_on(gt_params *model, data_set data) {
    const gt_scope scope = gt_no_grad_begin(gt_params_context(model));
    const gt_tensor guesses = gt_argmax(logits_of(model, data.images, false), 1, false);
    const double right = gt_item(gt_sum(gt_eq(guesses, data.labels), GT_ALL_AXES, false));
    gt_scope_end(scope);
    return right / (double)gt_numel(data.labels);
}

static bool pretrain(gt_context *ctx, const char *folder, const char *path) {
    gt_params *model = new_model(ctx, OLD_CLASSES);
    train(model, load(ctx, folder, "train", 0, OLD_CLASSES, INT64_MAX), PRETRAINING_STEPS, 1e-2, true);
    const double accuracy = accuracy_on(model, load(ctx, folder, "t10k", 0, OLD_CLASSES, TESTED_IMAGES));
    if (gt_save_params(path, model) != GT_OK) return false;
    printf("test accuracy on the old classes: %.3f\nwrote %s\n", accuracy, path);
    return true;
}

static void print_difference(const char *name, unsigned difference, void *user) {
    (void)difference;
    (void)user;
    printf("%s has another shape in the file, and keeps its initial values\n", name);
}

static bool finetune(gt_context *ctx, const char *folder, const char *path) {
    gt_params *model = new_model(ctx, NEW_CLASSES);
    gt_load_params(path, model, &(gt_load_options){.allow = GT_LOAD_OTHER_SHAPE, .on_difference = print_difference});
    gt_params_freeze(model, "body");
    gt_params_print(stdout, model);

    train(model, load(ctx, folder, "train", OLD_CLASSES, NEW_CLASSES, TUNING_IMAGES), TUNING_STEPS, 0.1, false);
    const double accuracy = accuracy_on(model, load(ctx, folder, "t10k", OLD_CLASSES, NEW_CLASSES, TESTED_IMAGES));
    if (gt_error(ctx)) return false;
    printf("test accuracy on the new classes: %.3f (goal: %g)\n", accuracy, goal);
    return accuracy >= goal;
}

int main(int argc, char **argv) {
    const char *data = "/usr/share/datasets/fashion-mnist";
    const char *weights = PRETRAINED;
    const char *output = NULL;
    const flag flags[] = {
        {"data", "DIR   the gzipped IDX files (default: those of dataset-fashion-mnist)", .text = &data},
        {"weights", "FILE  the network to start from (default: examples/pretrained.safetensors)", .text = &weights},
        {"pretrain", "FILE  train that network on the old classes instead, and write it", .text = &output},
        {0},
    };
    read_flags(argc, argv, "Teaches a pretrained network new classes.", flags);
    gt_context *ctx = gt_context_new(NULL);
    const bool succeeded = output ? pretrain(ctx, data, output) : finetune(ctx, data, weights);
    if (gt_error(ctx)) fprintf(stderr, "%s\n", gt_error_message(ctx));
    gt_context_free(ctx);
    return succeeded ? 0 : 1;
}
