/* Times gradtape-linalg for linalg.py: linalg THREADS SECONDS
 * It reads lines of "WORKLOAD BITS BATCH N", and answers each with "MICROSECONDS CHECKSUM". A step is a forward and a
 * backward pass, and the checksum is the norm of its gradient. */
#include "timing.h"

#include <gradtape/gradtape.h>
#include <gradtape/linalg.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MIN_STEPS = 3, MAX_STEPS = 10000 };

typedef struct {
    gt_tensor leaf;     /* the Gaussian process's log length, log amplitude and log noise; else matrices */
    gt_tensor x, y;     /* [n] and [n, 1] */
    gt_tensor identity; /* [n, n] */
} problem;

static gt_tensor sum_of_squares(gt_tensor x) { return gt_reduce(x, GT_REDUCE_SUMSQ, GT_ALL_AXES, false, 1); }

static gt_tensor covariance(const problem *p, gt_tensor logs) {
    gt_tensor scales[3];
    gt_unbind(gt_exp(logs), 0, scales, 3);
    const gt_tensor distances = gt_div(gt_sub(p->x, gt_unsqueeze(p->x, 1)), scales[0]);
    const gt_tensor signal = gt_mul(scales[1], gt_exp(gt_scale(gt_mul(distances, distances), -0.5)));
    return gt_add(signal, gt_mul(scales[2], p->identity));
}

static gt_tensor gaussian_process(const problem *p) {
    const gt_tensor l = gt_cholesky(covariance(p, p->leaf));
    const gt_tensor z = gt_solve_triangular(l, p->y, (gt_triangular_options){0});
    const gt_tensor diagonal = gt_diagonal(l, 0, 0, 1);
    return gt_add(gt_scale(sum_of_squares(z), 0.5), gt_sum(gt_log(diagonal), GT_ALL_AXES, false));
}

static gt_tensor cholesky(const problem *p) { return sum_of_squares(gt_cholesky(p->leaf)); }
static gt_tensor solve(const problem *p) { return sum_of_squares(gt_solve(p->leaf, p->y)); }
static gt_tensor inverse(const problem *p) { return sum_of_squares(gt_inverse(p->leaf)); }
static gt_tensor slogdet(const problem *p) { return sum_of_squares(gt_slogdet(p->leaf, NULL)); }
static gt_tensor eigh(const problem *p) { return sum_of_squares(gt_eigh(p->leaf, NULL)); }
static gt_tensor det(const problem *p) { return sum_of_squares(gt_log(gt_det(p->leaf))); }
static gt_tensor svd(const problem *p) { return sum_of_squares(gt_svd(p->leaf, NULL, NULL)); }
static gt_tensor qr(const problem *p) { return sum_of_squares(gt_qr(p->leaf, NULL)); }

/* The vector of the largest eigenvalue. */
static gt_tensor eigenvector(const problem *p) {
    gt_tensor vectors;
    gt_eigh(p->leaf, &vectors);
    return sum_of_squares(gt_mul(gt_select(vectors, -1, -1), p->x));
}

typedef struct {
    const char *name;
    gt_tensor (*loss)(const problem *p);
} workload;

static const workload workloads[] = {
    {"gaussian_process", gaussian_process},
    {"cholesky", cholesky},
    {"solve", solve},
    {"inverse", inverse},
    {"slogdet", slogdet},
    {"eigh", eigh},
    {"eigenvector", eigenvector},
    {"det", det},
    {"svd", svd},
    {"qr", qr},
};

static problem new_problem(gt_context *ctx, const workload *w, gt_dtype dtype, int64_t batch, int64_t n) {
    const gt_tensor places = gt_arange(ctx, dtype, 0, (double)n, 1);
    problem p = {.x = gt_scale(places, 10 / (double)n)};
    p.y = gt_unsqueeze(gt_sin(p.x), 1);
    p.identity = gt_eye(ctx, dtype, n, n);
    p.leaf = gt_cast(gt_from_data(ctx, GT_F64, GT_DIMS(3), (double[]){0, 0, -2}), dtype);
    if (w->loss != gaussian_process) {
        /* A full spectrum: a smooth kernel's clustered eigenvalues would be too easy. */
        const gt_tensor rough = gt_sin(gt_mul(places, gt_unsqueeze(places, 1)));
        const gt_tensor matrix = gt_add(gt_scale(rough, 1 / (double)n), gt_scale(p.identity, 2));
        p.leaf = gt_clone(gt_expand(matrix, GT_DIMS(batch, n, n)));
        p.y = gt_unsqueeze(p.y, 0);
    }
    gt_require_grad(p.leaf);
    return p;
}

static void measure(gt_context *ctx, const workload *w, const problem *p, double seconds) {
    static double times[MAX_STEPS];
    int steps = 0;
    const double deadline = now() + seconds;
    while (steps < MIN_STEPS || (steps < MAX_STEPS && now() < deadline)) {
        const double start = now();
        const gt_scope scope = gt_scope_begin(ctx);
        gt_zero_grad(p->leaf);
        gt_backward(w->loss(p));
        gt_scope_end(scope);
        times[steps++] = now() - start;
    }
    const double checksum = gt_item(gt_reduce(gt_grad(p->leaf), GT_REDUCE_L2, GT_ALL_AXES, false, 1));
    printf("%.3f %.17g\n", 1e6 * median(times, (size_t)steps), checksum);
    fflush(stdout);
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: %s THREADS SECONDS\n", argv[0]);
        return 2;
    }
    gt_context *ctx = gt_context_new(&(gt_options){.threads = atoi(argv[1])});
    char name[32];
    int bits;
    int64_t batch, n;
    while (!gt_error(ctx) && scanf("%31s %d %" SCNd64 " %" SCNd64, name, &bits, &batch, &n) == 4) {
        const workload *w = NULL;
        for (size_t i = 0; i < sizeof workloads / sizeof *workloads; i++) {
            if (strcmp(name, workloads[i].name) == 0) w = &workloads[i];
        }
        if (!w) {
            gt_fail(ctx, GT_ERROR_ARGUMENT, "there is no workload %s", name);
            break;
        }
        const gt_scope scope = gt_scope_begin(ctx);
        const problem p = new_problem(ctx, w, bits == 32 ? GT_F32 : GT_F64, batch, n);
        measure(ctx, w, &p, strtod(argv[2], NULL));
        gt_scope_end(scope);
    }
    const bool failed = gt_error(ctx) != GT_OK;
    if (failed) fprintf(stderr, "%s\n", gt_error_message(ctx));
    gt_context_free(ctx);
    return failed ? 1 : 0;
}
