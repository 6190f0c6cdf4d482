/* Times gradtape on the workloads of torch_peer.py: bench THREADS SECONDS [WORKLOAD ...]
 * Without names it reads them from its input. It prints a line for each: NAME MICROSECONDS PEAK_BYTES.
 * "NAME*10" is a workload with ten times its batch or, for gru and scalar_chain, its length.
 * "KIND:VARIANT:N,N,..." is a case of the sweep; compare.py explains those. */
#include "../models.h"
#include "roofs.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

enum { SLICES = 1024, MAX_SAMPLES = 100000, MAX_NUMBERS = 8 };

typedef struct workload {
    model model; /* an op's inputs are its params, and its seed is y */
    int64_t n[MAX_NUMBERS];
    gt_tensor (*op)(const struct workload *w);
    void (*step)(const struct workload *w);
} workload;

static gt_tensor input(const workload *w) { return w->model.params[0]; }

static gt_window window(int64_t size, int64_t stride, int64_t padding) {
    return (gt_window){.size = GT_DIMS(size), .stride = GT_DIMS(stride), .padding = GT_DIMS(padding)};
}

static gt_tensor scalar_chain(const workload *w) {
    const gt_tensor *p = w->model.params;
    gt_tensor y = p[0];
    for (int64_t i = 0; i < w->model.length; i++)
        y = gt_tanh(gt_add(gt_mul(y, p[1]), p[2]));
    return y;
}

static gt_tensor mean_0_2_3(const workload *w) { return gt_mean(input(w), GT_DIMS(0, 2, 3), false); }
static gt_tensor mean_1(const workload *w) { return gt_mean(input(w), GT_DIMS(1), false); }
static gt_tensor logsumexp_3(const workload *w) { return gt_logsumexp(input(w), GT_DIMS(3), false); }
static gt_tensor global_avg_pool(const workload *w) { return gt_global_avg_pool(input(w)); }
static gt_tensor global_max_pool(const workload *w) { return gt_global_max_pool(input(w)); }
static gt_tensor max_pool_2x2(const workload *w) { return gt_max_pool(input(w), window(2, 2, 0), NULL); }
static gt_tensor max_pool_3x3(const workload *w) { return gt_max_pool(input(w), window(3, 2, 1), NULL); }

static gt_tensor pool_unpool_2x2(const workload *w) {
    gt_tensor indices;
    const gt_tensor pooled = gt_max_pool(input(w), window(2, 2, 0), &indices);
    return gt_max_unpool(pooled, indices, GT_DIMS(32, 32), GT_UNPOOL_SET);
}

static gt_tensor unbind_stack(const workload *w) {
    gt_tensor slices[SLICES];
    gt_unbind(input(w), 0, slices, SLICES);
    return gt_stack(slices, SLICES, 0);
}

static gt_tensor conv(const workload *w) {
    const gt_conv_options options = {.stride = GT_DIMS(w->n[5]), .padding = GT_DIMS(w->n[4] / 2), .groups = w->n[6]};
    return gt_conv(input(w), w->model.params[1], w->model.params[2], options);
}

static gt_tensor max_pool(const workload *w) {
    return gt_max_pool(input(w), window(w->n[4], w->n[5], w->n[4] / 2), NULL);
}
static gt_tensor avg_pool(const workload *w) {
    return gt_avg_pool(input(w), window(w->n[4], w->n[5], w->n[4] / 2), true);
}
static gt_tensor mean(const workload *w) { return gt_mean(input(w), GT_DIMS(w->n[4]), false); }
static gt_tensor softmax(const workload *w) { return gt_softmax(input(w), (int)w->n[4]); }
static gt_tensor gelu(const workload *w) { return gt_gelu(input(w)); }
static gt_tensor linear(const workload *w) { return gt_linear(input(w), w->model.params[1], w->model.params[2]); }

static gt_tensor batch_norm(const workload *w) {
    return gt_batch_norm(input(w), GT_NONE, GT_NONE, w->model.params[1], w->model.params[2], true, 0.1, 1e-5);
}

static void op_step(const workload *w) {
    for (int i = 0; i < w->model.count; i++)
        gt_zero_grad(w->model.params[i]);
    const gt_scope scope = gt_scope_begin(w->model.ctx);
    gt_backward_with(w->op(w), w->model.y, 0);
    gt_scope_end(scope);
}

static void model_step(const workload *w) { train_step(&w->model); }

static void add_input(model *m, gt_dims shape, bool transposed) {
    const gt_tensor t = gt_normal(m->ctx, m->dtype, shape, 0, 1);
    m->params[m->count++] =
        gt_require_grad(transposed ? gt_transpose(gt_contiguous(gt_transpose(t, -1, -2)), -1, -2) : t);
}

static void add_inputs(workload *w, bool transposed) {
    static const double scalars[] = {0.5, 0.9, 0.1};
    model *m = &w->model;
    const int64_t *n = w->n;
    if (w->op == scalar_chain) {
        for (; m->count < 3; m->count++)
            m->params[m->count] = gt_require_grad(gt_full(m->ctx, m->dtype, GT_NO_DIMS, scalars[m->count]));
        return;
    }
    add_input(m,
              w->op == unbind_stack ? GT_DIMS(SLICES, 16, 64)
              : w->op == linear     ? GT_DIMS(n[0], n[1])
                                    : GT_DIMS(n[0], n[1], n[2], n[3]),
              transposed);
    if (w->op != conv && w->op != linear && w->op != batch_norm) return;
    const gt_dims weight = w->op == conv     ? GT_DIMS(n[7], n[1] / n[6], n[4], n[4])
                           : w->op == linear ? GT_DIMS(n[2], n[1])
                                             : GT_DIMS(n[1]);
    add_input(m, weight, false);
    add_input(m, GT_DIMS(weight.at[0]), false);
}

static const struct {
    const char *name;
    void (*build)(model *m);
    gt_tensor (*op)(const workload *w);
    int64_t batch, length;
} kinds[] = {
    {"scalar_chain", NULL, scalar_chain, 1, 1000},
    {"tiny_mlp", build_tiny_mlp, NULL, 32, 0},
    {"mlp", build_mlp, NULL, 64, 0},
    {"cnn", build_cnn, NULL, 64, 28},
    {"gru", build_gru, NULL, 16, 64},
    {"transformer", build_transformer, NULL, 16, 64},
    {"mean_0_2_3", .op = mean_0_2_3},
    {"mean_1", .op = mean_1},
    {"logsumexp_3", .op = logsumexp_3},
    {"global_avg_pool", .op = global_avg_pool},
    {"global_max_pool", .op = global_max_pool},
    {"max_pool_2x2", .op = max_pool_2x2},
    {"max_pool_3x3_s2_p1", .op = max_pool_3x3},
    {"pool_unpool_2x2", .op = pool_unpool_2x2},
    {"unbind_stack", .op = unbind_stack},
    {"conv", .op = conv},
    {"max_pool", .op = max_pool},
    {"avg_pool", .op = avg_pool},
    {"mean", .op = mean},
    {"softmax", .op = softmax},
    {"gelu", .op = gelu},
    {"linear", .op = linear},
    {"batch_norm", .op = batch_norm},
};

static void prepare(workload *w, const char *name) {
    model *m = &w->model;
    const size_t length = strcspn(name, "*:");
    size_t k = 0;
    for (; strlen(kinds[k].name) != length || strncmp(kinds[k].name, name, length) != 0; k++)
        if (k + 1 == sizeof kinds / sizeof *kinds) {
            gt_fail(m->ctx, GT_ERROR_ARGUMENT, "no workload is called %s", name);
            return;
        }
    m->dtype = strstr(name, "f64") ? GT_F64 : GT_F32;
    m->batch = kinds[k].batch;
    m->length = kinds[k].length;
    if (name[length] == '*')
        *(kinds[k].op || kinds[k].build == build_gru ? &m->length : &m->batch) *= strtol(name + length + 1, NULL, 10);
    char *numbers = strrchr(name, ':');
    for (int i = 0; numbers && *numbers && i < MAX_NUMBERS; i++)
        w->n[i] = strtol(numbers + 1, &numbers, 10);
    w->op = kinds[k].op;
    w->step = w->op ? op_step : model_step;
    if (!w->op) {
        kinds[k].build(m);
        return;
    }
    add_inputs(w, strstr(name, "transposed"));
    const gt_scope scope = gt_scope_begin(m->ctx);
    m->y = gt_scope_return(scope, gt_normal(m->ctx, m->dtype, gt_shape(w->op(w)), 0, 1));
}

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The median, or with `mean` the mean, which counts the stalls that a median hides. */
static double microseconds(const workload *w, double seconds, bool takes_mean) {
    static double times[MAX_SAMPLES];
    for (int i = 0; i < 5; i++)
        w->step(w);
    size_t count = 0;
    const double first = now();
    double start = first;
    while (count < 5 || (count < MAX_SAMPLES && start < first + seconds)) {
        w->step(w);
        const double end = now();
        times[count++] = end - start;
        start = end;
    }
    qsort(times, count, sizeof *times, ascending);
    return 1e6 * (takes_mean ? (start - first) / (double)count : times[count / 2]);
}

static void roof_step(const workload *w) { (w->n[0] ? run_multiply_adds : run_memory_pass)(w->model.ctx); }

static bool measure(const char *name, int threads, double seconds) {
    workload w = {
        .model.ctx = gt_context_new(&(gt_options){.threads = threads}), .n = {32, 64, 32, 32}, .step = roof_step};
    if (strcmp(name, "memory_pass") == 0)
        w.n[0] = 0;
    else if (strcmp(name, "multiply_adds") != 0)
        prepare(&w, name);
    const double time = gt_error(w.model.ctx) ? 0 : microseconds(&w, seconds, getenv("BENCH_MEAN"));
    const bool measured = gt_error(w.model.ctx) == GT_OK;
    if (measured)
        printf("%s %.2f %zu\n", name, time, gt_memory_usage(w.model.ctx).peak_bytes);
    else
        fprintf(stderr, "%s\n", gt_error_message(w.model.ctx));
    fflush(stdout);
    gt_context_free(w.model.ctx);
    return measured;
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fputs("usage: bench THREADS SECONDS [WORKLOAD ...]\n", stderr);
        return 2;
    }
#ifdef __SSE2__
    _mm_setcsr(_mm_getcsr() | 0x8040); /* flush denormals, as the peers do; the library never touches this mode */
#endif
    const int threads = (int)strtol(argv[1], NULL, 10);
    const double seconds = strtod(argv[2], NULL);
    bool good = true;
    for (int i = 3; i < argc && good; i++)
        good = measure(argv[i], threads, seconds);
    for (char name[128]; argc == 3 && good && scanf("%127s", name) == 1;)
        good = measure(name, threads, seconds);
    return good ? 0 : 1;
}
