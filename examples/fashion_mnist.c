/* Trains a small convolutional network on Fashion-MNIST, or on any data set in MNIST's files. */
#include "options.h"

#include <gradtape/gradtape.h>
#include <gradtape/io.h>
#include <math.h>
#include <time.h>
#include <unistd.h>

enum { BLOCKS = 3, CLASSES = 10, BATCH = 64, BAR_WIDTH = 24, MAX_STATE = 64, PATH_SIZE = 4096 };
static const double peak_rate = 1e-2;

typedef struct {
    const char *data, *save, *resume;
    int64_t epochs, stop_after, limit, seed, threads;
} settings;

typedef struct {
    gt_tensor images, labels; /* U8 [N, 1, H, W] and I64 [N] */
    int64_t count;
} data_set;

/* Places in a model's `state`, which is also what a checkpoint holds: each block's tensors, then the rest. */
enum { WEIGHT, SCALE, SHIFT, RUNNING_MEAN, RUNNING_VAR, PER_BLOCK };
enum { HEAD_WEIGHT = BLOCKS * PER_BLOCK, HEAD_BIAS, INPUT_MEAN, INPUT_STD, PROGRESS, RANDOM, OPTIMIZER };

typedef struct {
    gt_named state[MAX_STATE];
    int count;
    char names[HEAD_WEIGHT][32];
    gt_optimizer *adam;
} model;

static int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }

/* ---- Data */

/* Downloads unpack to either spelling. `path` receives the one that exists, or else the usual one. */
static gt_tensor load_file(gt_context *ctx, const char *folder, const char *set, const char *kind, int rank,
                           char *path) {
    for (int form = 3; form >= 0; form--) {
        snprintf(path, PATH_SIZE, "%s/%s-%s%cidx%d-ubyte%s", folder, set, kind, form & 2 ? '.' : '-', rank,
                 form & 1 ? "" : ".gz");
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
    if (shape.at[1] < 4 || shape.at[2] < 4)
        gt_fail(ctx, GT_ERROR_FORMAT, "%s: the images are smaller than 4 by 4", path);
    const gt_tensor labels = load_file(ctx, s->data, set, "labels", 1, path);
    if (gt_numel(labels) != shape.at[0] || gt_item(gt_max(labels, GT_ALL_AXES, false)) >= CLASSES)
        gt_fail(ctx, GT_ERROR_FORMAT, "%s: expected %" PRId64 " labels from 0 to %d", path, shape.at[0], CLASSES - 1);
    const int64_t count = min(shape.at[0], s->limit);
    return (data_set){gt_unsqueeze(gt_narrow(images, 0, 0, count), 1), gt_cast(gt_narrow(labels, 0, 0, count), GT_I64),
                      count};
}

static void measure_pixels(gt_context *ctx, gt_tensor images, model *m) {
    const uint8_t *pixels = gt_data(images, GT_U8);
    const int64_t count = pixels ? gt_numel(images) : 0;
    int64_t sum = 0, squares = 0;
    for (int64_t i = 0; i < count; i++)
        sum += pixels[i], squares += (int64_t)pixels[i] * pixels[i];
    const double mean = (double)sum / (double)count, variance = (double)squares / (double)count - mean * mean;
    m->state[INPUT_MEAN] = (gt_named){"input.mean", gt_full(ctx, GT_F32, GT_NO_DIMS, mean)};
    m->state[INPUT_STD] = (gt_named){"input.std", gt_full(ctx, GT_F32, GT_NO_DIMS, variance > 0 ? sqrt(variance) : 1)};
}

/* ---- The network */

static void build(gt_context *ctx, model *m) {
    static const char *const layers[PER_BLOCK] = {"conv", "norm", "norm", "norm", "norm"};
    static const char *const fields[PER_BLOCK] = {"weight", "weight", "bias", "running_mean", "running_var"};
    static const int64_t channels[] = {1, 16, 32, 64};
    const double gain = sqrt(1.0 / 3);
    gt_tensor params[MAX_STATE];
    int count = 0;
    for (int i = 0; i < HEAD_WEIGHT; i++) {
        const int block = i / PER_BLOCK, field = i % PER_BLOCK;
        const int64_t in = channels[block], out = channels[block + 1];
        /* The convolutions have no bias, as batch norm would subtract it again. */
        const gt_tensor t = field == WEIGHT
                                ? gt_kaiming_uniform(ctx, GT_F32, GT_DIMS(out, in, 3, 3), gain)
                                : gt_full(ctx, GT_F32, GT_DIMS(out), field == SCALE || field == RUNNING_VAR);
        snprintf(m->names[i], sizeof m->names[i], "%s%d.%s", layers[field], block + 1, fields[field]);
        m->state[i] = (gt_named){m->names[i], t};
        if (field < RUNNING_MEAN) params[count++] = gt_require_grad(t);
    }
    m->state[HEAD_WEIGHT] =
        (gt_named){"head.weight", gt_kaiming_uniform(ctx, GT_F32, GT_DIMS(CLASSES, channels[BLOCKS]), gain)};
    m->state[HEAD_BIAS] = (gt_named){"head.bias", gt_full(ctx, GT_F32, GT_DIMS(CLASSES), 0)};
    params[count++] = gt_require_grad(m->state[HEAD_WEIGHT].tensor);
    params[count++] = gt_require_grad(m->state[HEAD_BIAS].tensor);
    m->state[PROGRESS] = (gt_named){"epochs", gt_full(ctx, GT_I64, GT_DIMS(2), 0)}; /* done and planned */
    m->state[RANDOM] = gt_random_state(ctx);
    m->adam = gt_adam_new(params, count, gt_adam_defaults(peak_rate));
    m->count = OPTIMIZER + gt_optimizer_state(m->adam, m->state + OPTIMIZER, MAX_STATE - OPTIMIZER);
}

static gt_tensor logits_of(const model *m, gt_tensor images, bool training) {
    const gt_named *state = m->state;
    gt_tensor x = gt_div(gt_sub(gt_cast(images, GT_F32), state[INPUT_MEAN].tensor), state[INPUT_STD].tensor);
    for (int64_t block = 0; block < BLOCKS; block++) {
        const gt_named *own = state + block * PER_BLOCK;
        const gt_scope scope = gt_scope_begin(gt_context_of(x)); /* frees what backward will not need */
        x = gt_conv(x, own[WEIGHT].tensor, GT_NONE, (gt_conv_options){.padding = GT_DIMS(1)});
        x = gt_relu(gt_batch_norm(x, own[RUNNING_MEAN].tensor, own[RUNNING_VAR].tensor, own[SCALE].tensor,
                                  own[SHIFT].tensor, training, 0.1, 1e-5));
        x = block + 1 < BLOCKS ? gt_max_pool(x, (gt_window){.size = GT_DIMS(2)}, NULL) : gt_global_avg_pool(x);
        x = gt_scope_return(scope, x);
    }
    return gt_linear(x, state[HEAD_WEIGHT].tensor, state[HEAD_BIAS].tensor);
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
    const int64_t updates = terminal ? 100 : 4, filled = done * BAR_WIDTH / steps;
    if (done * updates / steps == (done - 1) * updates / steps) return;
    printf("%sepoch %" PRId64 "/%" PRId64 " ", terminal ? "\r" : "", epoch + 1, epochs);
    if (terminal) printf("[%-*.*s] ", BAR_WIDTH, (int)filled, "########################");
    printf("%3" PRId64 "%%  loss %.4f %6.0f images/s%s", done * 100 / steps, loss, rate,
           terminal && done < steps ? "" : "\n");
    fflush(stdout);
}

static void train_epoch(gt_context *ctx, const model *m, const data_set *train, int64_t epoch, int64_t epochs) {
    const gt_scope whole = gt_scope_begin(ctx);
    const gt_tensor order = gt_randperm(ctx, train->count);
    const int64_t steps = (train->count + BATCH - 1) / BATCH;
    const double start = seconds();
    double losses = 0;
    for (int64_t step = 0; step < steps && !gt_error(ctx); step++) {
        const gt_scope scope = gt_scope_begin(ctx);
        const int64_t seen = min((step + 1) * BATCH, train->count);
        const gt_tensor batch = gt_narrow(order, 0, step * BATCH, seen - step * BATCH);
        const gt_tensor logits = logits_of(m, gt_index_select(train->images, 0, batch), true);
        const gt_tensor loss = gt_cross_entropy(logits, gt_index_select(train->labels, 0, batch));
        const double progress = (double)(epoch * steps + step) / (double)(epochs * steps);
        gt_optimizer_set_lr(m->adam, peak_rate * (1 + cos(M_PI * progress)) / 2);
        gt_optimizer_zero_grad(m->adam);
        gt_backward(loss);
        gt_optimizer_step(m->adam);
        losses += gt_item(loss);
        if (!gt_error(ctx))
            show_progress(epoch, epochs, step + 1, steps, losses / (double)(step + 1),
                          (double)seen / (seconds() - start));
        gt_scope_end(scope);
    }
    gt_scope_end(whole);
}

static double accuracy_on(gt_context *ctx, const model *m, const data_set *test) {
    double right = 0;
    for (int64_t first = 0; first < test->count; first += BATCH) {
        const gt_scope scope = gt_no_grad_begin(ctx);
        const int64_t size = min(BATCH, test->count - first);
        const gt_tensor guesses = gt_argmax(logits_of(m, gt_narrow(test->images, 0, first, size), false), 1, false);
        right += gt_item(gt_sum(gt_eq(guesses, gt_narrow(test->labels, 0, first, size)), GT_ALL_AXES, false));
        gt_scope_end(scope);
    }
    return right / (double)test->count;
}

static void run(gt_context *ctx, const settings *s) {
    const data_set train = load_set(ctx, s, "train"), test = load_set(ctx, s, "t10k");
    model m;
    build(ctx, &m);
    measure_pixels(ctx, train.images, &m);
    int64_t epochs[2] = {0, 3};
    if (s->resume) {
        gt_load_safetensors(s->resume, m.state, m.count);
        gt_read(m.state[PROGRESS].tensor, GT_I64, epochs, 2);
        if (epochs[0] < 0 || epochs[0] > epochs[1] || epochs[1] > INT32_MAX)
            gt_fail(ctx, GT_ERROR_FORMAT, "%s: its count of epochs makes no sense", s->resume);
    }
    if (s->epochs) epochs[1] = s->epochs;
    while (epochs[0] < min(epochs[1], s->stop_after) && !gt_error(ctx)) {
        train_epoch(ctx, &m, &train, epochs[0]++, epochs[1]);
        gt_write(m.state[PROGRESS].tensor, GT_I64, epochs, 2);
        if (s->save) gt_save_safetensors(s->save, m.state, m.count);
    }
    const double accuracy = accuracy_on(ctx, &m, &test);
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
