/* The gradient of a broadcast operand of an elementwise op, summed as it is made. The op's closure runs on one slab of
 * the result at a time, so its intermediate results are never larger than that. */
#include "kernels/elementwise/arithmetic.h"
#include "ops/map.h"
#include "ops/reduce.h"

#include <gradtape/shape.h>

enum {
    SLAB_PER_THREAD = 1 << 16, /* elements */
    LEAST_REPEATS = 4,         /* of an operand. With fewer, its totals would take more memory than slabs save */
    OPERANDS = 2,
    MAX_SAVED = 2,
};

/* Views that broadcast against each other. */
typedef struct {
    gt_tensor grad;
    gt_tensor saved[MAX_SAVED];
    gt_tensor totals[OPERANDS]; /* F64, or GT_NONE for an operand that is not being summed */
} slab;

static int64_t slab_limit(const gt_context *ctx) { return (int64_t)SLAB_PER_THREAD * ctx->team.requested; }

/* `axis` is negative, so that it means the same for every rank. */
static gt_tensor part_of(gt_tensor x, int axis, int64_t start, int64_t length) {
    if (is_none(x)) return x;
    const tensor *t = tensor_of(x);
    const bool is_broadcast = t->rank + axis < 0 || t->shape[t->rank + axis] == 1;
    return is_broadcast ? x : gt_narrow(x, axis, start, length);
}

static void add_to_total(gt_context *ctx, gt_tensor total, gt_tensor terms) {
    if (!ok(ctx)) return;
    const tensor *out = tensor_of(total);
    const gt_tensor sums = gt_cast(sum_to(ctx, terms, out->rank, out->shape), WIDEST_REAL);
    SOLVE(ctx, gt__map, map_problem, {.out = out, .in = {out, tensor_of(sums)}, .map = &gt__add_map});
}

static void add_slab(const closure_args *args, const slab *s) {
    const bool needed[OPERANDS] = {!is_none(s->totals[0]), !is_none(s->totals[1])};
    closure_args of_slab = *args;
    of_slab.grad = s->grad;
    of_slab.saved = s->saved;
    of_slab.needed = needed;
    gt_tensor grads[OPERANDS] = {GT_NONE, GT_NONE};
    args->op->closure(&of_slab, grads);
    for (int i = 0; i < OPERANDS; i++) {
        if (needed[i]) add_to_total(args->ctx, s->totals[i], grads[i]);
    }
}

/* Halves the outermost axis that can be halved, until the parts are small enough. */
static void add_slabs(const closure_args *args, const slab *whole) {
    gt_context *ctx = args->ctx;
    if (!ok(ctx)) return;
    const tensor *grad = tensor_of(whole->grad);
    if (grad->count <= slab_limit(ctx)) {
        add_slab(args, whole);
        return;
    }
    int axis = -grad->rank;
    while (grad->shape[grad->rank + axis] == 1) {
        axis++;
    }
    const int64_t entries = grad->shape[grad->rank + axis];
    const int64_t bounds[] = {0, entries / 2, entries};
    for (int half = 0; half < 2; half++) {
        const int64_t start = bounds[half];
        const int64_t length = bounds[half + 1] - start;
        call c;
        enter(&c, args->op->name, ctx);
        slab part = {.grad = part_of(whole->grad, axis, start, length)};
        for (int i = 0; i < args->saved_count; i++) {
            part.saved[i] = part_of(whole->saved[i], axis, start, length);
        }
        for (int i = 0; i < OPERANDS; i++) {
            part.totals[i] = part_of(whole->totals[i], axis, start, length);
        }
        add_slabs(args, &part);
        leave_with_status(&c);
    }
}

static bool is_worth_summing(const closure_args *args, int i) {
    const int64_t count = tensor_of(args->grad)->count;
    if (!args->needed[i] || count <= slab_limit(args->ctx)) return false;
    return product_of(args->inputs[i]->rank, shape_of(args->inputs[i])) <= count / LEAST_REPEATS;
}

void gt__sum_in_slabs(const closure_args *args, gt_tensor *grads) {
    INVARIANT(args->input_count == OPERANDS && args->saved_count <= MAX_SAVED);
    gt_context *ctx = args->ctx;
    const bool summed[OPERANDS] = {is_worth_summing(args, 0), is_worth_summing(args, 1)};
    if (!summed[0] && !summed[1]) {
        args->op->closure(args, grads);
        return;
    }
    slab whole = {.grad = args->grad};
    for (int i = 0; i < args->saved_count; i++) {
        whole.saved[i] = args->saved[i];
    }
    for (int i = 0; i < OPERANDS; i++) {
        if (summed[i]) whole.totals[i] = zeros(ctx, WIDEST_REAL, args->inputs[i]->rank, shape_of(args->inputs[i]));
    }
    add_slabs(args, &whole);
    if (!ok(ctx)) return;
    const bool left[OPERANDS] = {args->needed[0] && !summed[0], args->needed[1] && !summed[1]};
    closure_args of_the_rest = *args;
    of_the_rest.needed = left;
    if (left[0] || left[1]) args->op->closure(&of_the_rest, grads);
    for (int i = 0; i < OPERANDS; i++) {
        if (summed[i]) grads[i] = gt_cast(whole.totals[i], tensor_of(args->grad)->dtype);
    }
}
