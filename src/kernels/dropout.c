/* Dropout's factors. Element i takes draw i, so the loop vectorizes and can be shared among threads. */
#include "kernels/random.h"
#include "kernels/stream.h"
#include "kernels/vector.h"

typedef struct {
    job base; /* items: elements */
    real *out;
    uint64_t state;
    double probability;
} dropout_job;

static void run_dropout(const job *work, const span *share) {
    const dropout_job d = *(const dropout_job *)work;
    const real kept = d.probability < 1 ? (real)(1 / (1 - d.probability)) : 0;
#pragma omp simd
    for (int64_t i = share->begin; i < share->end; i++) {
        d.out[i] = unit_at(d.state, i) >= d.probability ? kept : 0;
    }
}

void VARIANT(draw_dropout)(gt_context *ctx, const dropout_problem *p) {
    enum { COST_OF_A_DRAW = 4 };
    const int64_t count = p->out->count;
    const dropout_job d = {
        .base = {.run = run_dropout, .items = count, .cost = COST_OF_A_DRAW * (double)count},
        .out = (real *)p->out->data,
        .state = ctx->random,
        .probability = p->probability,
    };
    gt__run_job(ctx, &d.base);
    ctx->random = skipped(ctx->random, count);
}
