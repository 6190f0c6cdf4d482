#include "ops/op.h"

static kernel_set sets[VARIANT_COUNT];

__attribute__((constructor)) static void install_sets(void) {
    for (int i = 0; i < 2 * (gt__choose_instruction_set() + 1); i++) {
        install_variants[i](&sets[i]);
    }
}

const kernel_set *gt__kernel_set(const gt_context *ctx, gt_dtype dtype) { return &sets[variant_for(ctx, dtype)]; }

typedef struct {
    job base;
    const kernel *k;
    const old_job *work;
} adapted;

static void run_adapted(const job *work, const span *share) {
    const adapted *a = (const adapted *)work;
    a->k->run(a->work, share);
}

void gt__run(gt_context *ctx, const kernel *k, const old_job *work) {
    if (!ok(ctx) || work->items == 0) return;
    const adapted a = {{run_adapted, work->items, work->cost, k->scratch_bytes ? k->scratch_bytes(work) : 0}, k, work};
    gt__run_job(ctx, &a.base);
}
