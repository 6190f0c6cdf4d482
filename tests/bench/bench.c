/* Times workloads: PROGRAM THREADS SECONDS [WORKLOAD ...]
 * Without names it reads them from its input. It prints a line for each:
 * NAME MICROSECONDS PEAK_BYTES PLAN_BYTES CHECKSUM */
#include "timing.h"
#include "workload.h"

#include <stdlib.h>
#include <string.h>

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

enum { MOST_SAMPLES = 100000 };

static void op_step(const workload *w) {
    for (int i = 0; i < w->model.count; i++) {
        if (gt_requires_grad(w->model.params[i])) gt_zero_grad(w->model.params[i]);
    }
    const gt_scope scope = gt_scope_begin(w->model.ctx);
    const gt_tensor result = w->op(w);
    if (!gt_is_none(w->model.y)) gt_backward_with(result, w->model.y, 0);
    gt_scope_end(scope);
}

void use_op(workload *w, gt_tensor (*op)(const workload *w)) {
    model *m = &w->model;
    w->op = op;
    w->step = op_step;
    const gt_scope scope = gt_scope_begin(m->ctx);
    const gt_tensor result = op(w);
    if (gt_requires_grad(result)) {
        m->y = gt_escape(scope, gt_normal(m->ctx, gt_dtype_of(result), gt_shape(result), 0, 1));
    }
    gt_scope_end(scope);
}

double product_of_norms(const gt_tensor *results, int count) {
    double product = 1;
    for (int i = 0; i < count; i++) {
        const gt_tensor norm = gt_reduce(results[i], GT_REDUCE_L2, GT_ALL_AXES, false, 1);
        product *= gt_item(norm);
        gt_release(norm);
    }
    return product;
}

static request parse_request(const char *name, int threads) {
    request r = {.times = 1, .threads = threads};
    const size_t length = strcspn(name, "*:");
    (void)snprintf(r.kind, sizeof r.kind, "%.*s", (int)length, name);
    const char *rest = name + length;
    if (*rest == '*') r.times = strtol(rest + 1, NULL, 10);
    if (*rest != ':') return r;
    (void)snprintf(r.variant, sizeof r.variant, "%.*s", (int)strcspn(rest + 1, ":"), rest + 1);
    char *numbers = strchr(rest + 1, ':');
    while (numbers && numbers[0] && numbers[1] && r.number_count < MAX_NUMBERS) {
        r.numbers[r.number_count++] = strtol(numbers + 1, &numbers, 10);
    }
    return r;
}

/* The median, or else the mean, which counts the stalls that a median hides. */
static double microseconds(const workload *w, double seconds, bool takes_mean) {
    static double times[MOST_SAMPLES];
    for (int i = 0; i < WARM_UP_STEPS; i++) {
        w->step(w);
    }
    size_t count = 0;
    const double first = now();
    double start = first;
    while (count < FEWEST_SAMPLES || (count < MOST_SAMPLES && start < first + seconds)) {
        w->step(w);
        const double end = now();
        times[count++] = end - start;
        start = end;
    }
    return 1e6 * (takes_mean ? (start - first) / (double)count : median(times, count));
}

static bool measure(const char *name, int threads, double seconds) {
    const request r = parse_request(name, threads);
    workload w = {.model = {.ctx = gt_context_new(&(gt_options){.threads = threads})}};
    w.model.dtype = strstr(r.variant, "f64") ? GT_F64 : GT_F32;
    if (!prepare(&w, &r)) gt_fail(w.model.ctx, GT_ERROR_ARGUMENT, "no workload is called %s", name);
    gt_context *ctx = w.model.ctx;
    const char *wanted_set = getenv("GRADTAPE_ISA");
    if (wanted_set && strcmp(wanted_set, gt_instruction_set(ctx)) != 0) {
        gt_fail(ctx, GT_ERROR_ARGUMENT,
                "this build or CPU lacks the %s kernels; try meson configure build -Dinstruction_sets=all", wanted_set);
    }
    const double time = gt_error(ctx) ? 0 : microseconds(&w, seconds, getenv("BENCH_MEAN"));
    const bool measured = gt_error(ctx) == GT_OK;
    if (measured) {
        printf("%s %.3f %zu %zu %.17g\n", name, time, gt_memory_usage(ctx).peak_bytes, w.plan_bytes, w.checksum);
    } else {
        fprintf(stderr, "%s\n", gt_error_message(ctx));
    }
    fflush(stdout);
    gt_context_free(ctx);
    return measured;
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fprintf(stderr, "usage: %s THREADS SECONDS [WORKLOAD ...]\n", argv[0]);
        return 2;
    }
#ifdef __SSE2__
    enum { FLUSH_TO_ZERO = 0x8000, DENORMALS_ARE_ZERO = 0x40 };
    _mm_setcsr(_mm_getcsr() | FLUSH_TO_ZERO | DENORMALS_ARE_ZERO); /* as the peers do; the library never does */
#endif
    const int threads = (int)strtol(argv[1], NULL, 10);
    const double seconds = strtod(argv[2], NULL);
    for (int i = 3; i < argc; i++) {
        if (!measure(argv[i], threads, seconds)) return 1;
    }
    char name[128];
    while (argc == 3 && scanf("%127s", name) == 1) {
        if (!measure(name, threads, seconds)) return 1;
    }
    return 0;
}
