/* Trains a small convolutional network on Fashion-MNIST, or on any data set in MNIST's files. */
#include "options.h"

#include <gradtape/gradtape.h>
#include <gradtape/io.h>
#include <gradtape/params_io.h>
#include <libgen.h>
#include <math.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { BLOCKS = 3, CLASSES = 10, BATCH = 64, DEFAULT_EPOCHS = 3, BAR_WIDTH = 24, PATH_SIZE = 4096 };
static const double peak_rate = 1e-2;

typedef struct {
    const char *data, *save, *resume;
    int64_t epochs, stop_after, limit, seed, threads;
} settings;

typedef struct {
    gt_tensor images, labels; /* U8 [N, 1, H, W] and I64 [N] */
    int64_t count;
} data_set;

static int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }

/* ---- Data */

/* Downloads unpack to either spelling. `path` receives the one that exists, or else the usual one. */
static gt_tensor load_file(gt_context *ctx, const char *folder, const char *set, const char *kind, int rank,
                           char *path) {
    static const char *const spellings[][2] = {{".", ""}, {".", ".gz"}, {"-", ""}, {"-", ".gz"}};
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++) {
        snprintf(path, PATH_SIZE, "%s/%s-%s%sidx%d-ubyte%s", folder, set, kind, spellings[i][0], rank, spellings[i][1]);
        if (access(path, F_OK) == 0) break;
    }
    const gt_tensor t = gt_load_idx(ctx, path);
    if (gt_dtype_of(t) == GT_U8 && gt_shape(t).count == rank && gt_numel(t) > 0) return t;
    return gt_fail(ctx, GT_ERROR_FORMAT, "%s: expected %s: bytes with %d axes, and at least one", path, kind, rank);
}

static data_set load_set(gt_context *ctx, const settings *s, const char *set) {
    char path[PATH_SIZE];
    const gt_tensor images = load_file(ctx, s->data, set, "images", 3, path);
    const gt_dims shape = gt_shape(images);
    if (shape.at[1] < 4 || shape.at[2] < 4) {
        gt_fail(ctx, GT_ERROR_FORMAT, "%s: the images are smaller than 4 by 4", path);
    }
    const gt_tensor labels = load_file(ctx, s->data, set, "labels", 1, path);
    if (gt_numel(labels) != shape.at[0] || gt_item(gt_max(labels, GT_ALL_AXES, false)) >= CLASSES) {
        gt_fail(ctx, GT_ERROR_FORMAT, "%s: expected %" PRId64 " labels from 0 to %d", path, shape.at[0], CLASSES - 1);
    }
    const int64_t count = min(shape.at[0], s->limit);
    return (data_set){
        .images = gt_unsqueeze(gt_narrow(images, 0, 0, count), 1),
        .labels = gt_cast(gt_narrow(labels, 0, 0, count), GT_I64),
        .count = count,
    };
}

typedef struct {
    double mean, std;
} statistics;

static statistics measure_pixels(gt_tensor images) {
    const uint8_t *pixels = gt_data(images, GT_U8);
    const int64_t count = pixels ? gt_numel(images) : 0;
    int64_t sum = 0;
    int64_t squares = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += pixels[i];
        squares += (int64_t)pixels[i] * pixels[i];
    }
    const double mean = (double)sum / (double)count;
    const double variance = (double)squares / (double)count - mean * mean;
    return (statistics){.mean = mean, .std = variance > 0 ? sqrt(variance) : 1};
}

/* ---- The model. Its set, its optimizer and the random stream are the checkpoint; docs/files.md lists the names. */

static gt_params *new_model(gt_context *ctx, statistics pixels) {
    static const int64_t channels[BLOCKS + 1] = {1, 16, 32, 64};
    gt_params *model = gt_params_new(ctx, GT_F32);
    for (int block = 1; block <= BLOCKS; block++) { /* no bias, as batch norm would subtract it again */
        const int64_t width = channels[block];
        gt_params_conv(model, channels[block - 1], width, GT_DIMS(3, 3), 1, GT_LAYER_NO_BIAS, "conv%d", block);
        gt_params_batch_norm(model, width, GT_LAYER_NO_COUNT, "norm%d", block);
    }
    gt_params_linear(model, channels[BLOCKS], CLASSES, 0, "head");
    gt_params_add_buffer(model, gt_full(ctx, GT_F32, GT_NO_DIMS, pixels.mean), "input.mean");
    gt_params_add_buffer(model, gt_full(ctx, GT_F32, GT_NO_DIMS, pixels.std), "input.std");
    gt_params_add_buffer(model, gt_from_data(ctx, GT_I64, GT_DIMS(2), (int64_t[]){0, DEFAULT_EPOCHS}), "epochs");
    return model;
}

static gt_tensor logits_of(gt_params *model, gt_tensor images, bool training) {
    gt_tensor x = gt_sub(gt_cast(images, GT_F32), gt_params_get(model, "input.mean"));
    x = gt_div(x, gt_params_get(model, "input.std"));
    for (int block = 1; block <= BLOCKS; block++) {
        const gt_scope scope = gt_scope_begin(gt_context_of(x)); /* frees what backward will not need */
        x = gt_conv(x, gt_params_get(model, "conv%d.weight", block), GT_NONE, (gt_conv_options){.padding = GT_DIMS(1)});
        x = gt_relu(gt_apply_batch_norm(x, gt_params_layer(model, "norm%d", block), training));
        x = block < BLOCKS ? gt_max_pool(x, (gt_window){.size = GT_DIMS(2)}, NULL) : gt_global_avg_pool(x);
        x = gt_scope_return(scope, x);
    }
    const gt_layer head = gt_params_layer(model, "head");
    return gt_linear(x, head.weight, head.bias);
}

/* ---- Training */

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* A bar that redraws itself on a terminal, and a line for each quarter of an epoch elsewhere. */
static void show_progress(int64_t epoch, int64_t epochs, int64_t done, int64_t steps, double loss, double rate) {
    const bool terminal = isatty(STDOUT_FILENO);
    const int64_t updates = terminal ? 100 : 4;
    const int64_t filled = done * BAR_WIDTH / steps;
    if (done * updates / steps == (done - 1) * updates / steps) return;
    printf("%sepoch %" PRId64 "/%" PRId64 " ", terminal ? "\r" : "", epoch + 1, epochs);
    if (terminal) printf("[%-*.*s] ", BAR_WIDTH, (int)filled, "########################");
    printf("%3" PRId64 "%%  loss %.4f %6.0f images/s%s", done * 100 / steps, loss, rate,
           terminal && done < steps ? "" : "\n");
    fflush(stdout);
}

static void train_epoch(gt_params *model, gt_optimizer *adam, const data_set *train, int64_t epoch, int64_t epochs) {
    gt_context *ctx = gt_params_context(model);
    const gt_scope whole = gt_scope_begin(ctx);
    const gt_tensor order = gt_randperm(ctx, train->count);
    const int64_t steps = (train->count + BATCH - 1) / BATCH;
    const double start = seconds();
    double losses = 0;
    for (int64_t step = 0; step < steps && !gt_error(ctx); step++) {
        const gt_scope scope = gt_scope_begin(ctx);
        const int64_t seen = min((step + 1) * BATCH, train->count);
        const gt_tensor batch = gt_narrow(order, 0, step * BATCH, seen - step * BATCH);
        const gt_tensor logits = logits_of(model, gt_index_select(train->images, 0, batch), true);
        const gt_tensor loss = gt_cross_entropy(logits, gt_index_select(train->labels, 0, batch));
        const double progress = (double)(epoch * steps + step) / (double)(epochs * steps);
        gt_optimizer_set_lr(adam, peak_rate * (1 + cos(M_PI * progress)) / 2);
        gt_optimizer_zero_grad(adam);
        gt_backward(loss);
        gt_optimizer_step(adam);
        losses += gt_item(loss);
        const double rate = (double)seen / (seconds() - start);
        if (!gt_error(ctx)) show_progress(epoch, epochs, step + 1, steps, losses / (double)(step + 1), rate);
        gt_scope_end(scope);
    }
    gt_scope_end(whole);
}

static double accuracy_on(gt_context *ctx, gt_params *model, const data_set *test) {
    double right = 0;
    for (int64_t first = 0; first < test->count; first += BATCH) {
        const gt_scope scope = gt_no_grad_begin(ctx);
        const int64_t size = min(BATCH, test->count - first);
        const gt_tensor guesses = gt_argmax(logits_of(model, gt_narrow(test->images, 0, first, size), false), 1, false);
        right += gt_item(gt_sum(gt_eq(guesses, gt_narrow(test->labels, 0, first, size)), GT_ALL_AXES, false));
        gt_scope_end(scope);
    }
    return right / (double)test->count;
}

/* Fails now, and not after an epoch, if the checkpoint cannot be written. A file that is there stays as it is. */
static void check_can_save(gt_params *model, const char *path) {
    struct stat found;
    const bool exists = stat(path, &found) == 0;
    if (!exists && gt_save_params(path, model) != GT_OK) return;
#ifdef _WIN32
    char *target = _fullpath(NULL, path, 0);
#else
    char *target = realpath(path, NULL); /* the path may be a link */
#endif
    if (!target) return;
    if (!exists) {
        remove(target);
    } else if (S_ISDIR(found.st_mode) || access(dirname(target), W_OK) != 0) {
        gt_fail(gt_params_context(model), GT_ERROR_IO, "%s: --save needs a file in a folder that is writable", path);
    }
    free(target);
}

static void run(gt_context *ctx, const settings *s) {
    const data_set train = load_set(ctx, s, "train");
    const data_set test = load_set(ctx, s, "t10k");
    gt_params *model = new_model(ctx, measure_pixels(train.images));
    gt_optimizer *adam = gt_params_adam(model, NULL, gt_adam_defaults(peak_rate));
    if (s->resume) gt_load_training(s->resume, model, adam, &(gt_load_options){.allow = GT_LOAD_UNEXPECTED});

    enum { DONE, PLANNED };
    int64_t epochs[2] = {0};
    gt_read(gt_params_get(model, "epochs"), GT_I64, epochs, 2);
    if (s->resume && (epochs[DONE] < 0 || epochs[DONE] > epochs[PLANNED] || epochs[PLANNED] > INT32_MAX)) {
        gt_fail(ctx, GT_ERROR_FORMAT, "%s: its count of epochs makes no sense", s->resume);
    }
    if (s->epochs) epochs[PLANNED] = s->epochs;
    const int64_t last = min(epochs[PLANNED], s->stop_after);
    if (s->save && epochs[DONE] < last) check_can_save(model, s->save);
    while (epochs[DONE] < last && !gt_error(ctx)) {
        train_epoch(model, adam, &train, epochs[DONE], epochs[PLANNED]);
        epochs[DONE]++;
        gt_write(gt_params_get(model, "epochs"), GT_I64, epochs, 2);
        if (s->save) gt_save_training(s->save, model, adam);
    }
    const double accuracy = accuracy_on(ctx, model, &test);
    if (!gt_error(ctx)) printf("test accuracy: %.4f\n", accuracy);
}

int main(int argc, char **argv) {
    settings s = {.data = "/usr/share/datasets/fashion-mnist", .stop_after = INT64_MAX, .limit = INT64_MAX};
    const flag flags[] = {
        {"data", "DIR   the IDX files, gzipped or not (default: those of dataset-fashion-mnist)", .text = &s.data},
        {"epochs", "N     of the whole run, over which the rate decays (default: 3, or the checkpoint's)", NULL,
         &s.epochs, 1, INT32_MAX},
        {"seed", "N     for the weights and the shuffling (default: 0)", NULL, &s.seed, 0, INT64_MAX},
        {"threads", "N     (default: 0, one for each core)", NULL, &s.threads, 0, 256},
        {"limit", "N     use only the first N images of each set", NULL, &s.limit, 1, INT64_MAX},
        {"save", "FILE  write a safetensors checkpoint after each epoch", .text = &s.save},
        {"resume", "FILE  go on from a checkpoint", .text = &s.resume},
        {"stop-after", "N     stop when N epochs of the run are done, to resume later", NULL, &s.stop_after, 1,
         INT64_MAX},
        {0},
    };
    read_flags(argc, argv, "Trains a small CNN on Fashion-MNIST.", flags);
    gt_context *ctx = gt_context_new(&(gt_options){.threads = (int)s.threads, .seed = (uint64_t)s.seed});
    run(ctx, &s);
    const gt_status status = gt_error(ctx);
    if (status) fprintf(stderr, "%s\n", gt_error_message(ctx));
    gt_context_free(ctx);
    return status ? 1 : 0;
}
