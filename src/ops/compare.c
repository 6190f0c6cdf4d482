/* Comparisons, and choosing by their results. */
#include "ops/op.h"

typedef struct {
    map_choice map;
    integer_function integer;
    bool mirrored; /* a > b is b < a */
} relation;

static int64_t is_equal(int64_t a, int64_t b) { return a == b; }
static int64_t is_unequal(int64_t a, int64_t b) { return a != b; }
static int64_t is_less(int64_t a, int64_t b) { return a < b; }
static int64_t is_at_most(int64_t a, int64_t b) { return a <= b; }

static const relation equal = {MAP(equal, 1), is_equal, false}, unequal = {MAP(unequal, 1), is_unequal, false};
static const relation less = {MAP(less, 1), is_less, false}, at_most = {MAP(less_equal, 1), is_at_most, false};
static const relation greater = {MAP(less, 1), is_less, true}, at_least = {MAP(less_equal, 1), is_at_most, true};

static gt_tensor compare(const char *op, const relation *r, gt_tensor a, gt_tensor b) {
    gt_context *ctx = gt__begin(op, LIST(a, b));
    if (!ok(ctx)) return failed(ctx);
    const gt_tensor left = r->mirrored ? b : a, right = r->mirrored ? a : b;
    return gt__finish(ctx, is_real(tensor_of(a)->dtype) ? gt_cast(gt__map(ctx, r->map, LIST(left, right), 0, 0), GT_U8)
                                                        : gt__map_of_integers(ctx, r->integer, left, right, GT_U8));
}

gt_tensor gt_eq(gt_tensor a, gt_tensor b) { return compare(__func__, &equal, a, b); }
gt_tensor gt_ne(gt_tensor a, gt_tensor b) { return compare(__func__, &unequal, a, b); }
gt_tensor gt_lt(gt_tensor a, gt_tensor b) { return compare(__func__, &less, a, b); }
gt_tensor gt_le(gt_tensor a, gt_tensor b) { return compare(__func__, &at_most, a, b); }
gt_tensor gt_gt(gt_tensor a, gt_tensor b) { return compare(__func__, &greater, a, b); }
gt_tensor gt_ge(gt_tensor a, gt_tensor b) { return compare(__func__, &at_least, a, b); }

gt_tensor gt__only_where(gt_tensor condition, gt_tensor x) { return gt_where(condition, x, gt_scalar_like(x, 0)); }

static void where_backward(const gt_backward_args *args, gt_tensor *grads) {
    if (args->needed[0]) grads[0] = gt__only_where(args->saved[0], args->grad);
    if (args->needed[1]) grads[1] = gt_where(args->saved[0], gt_scalar_like(args->grad, 0), args->grad);
}

static gt_tensor where(gt_context *ctx, gt_tensor condition, gt_tensor a, gt_tensor b) {
    const gt_dtype dtype = tensor_of(a)->dtype;
    if (!gt__check_dtype(ctx, tensor_of(condition), GT_U8, "the condition")) return failed(ctx);
    if (!is_real(dtype)) /* exact, as integers wrap around */
        return gt_add(b, gt_mul(gt_sub(a, b), gt_cast(gt_ne(condition, gt_scalar_like(condition, 0)), dtype)));
    const gt_tensor result = gt__map(ctx, (map_choice)MAP(select, 1), LIST(gt_cast(condition, dtype), a, b), 0, 0);
    return gt__record(ctx, result, &(gt_closure){.backward = where_backward, INPUTS(a, b), SAVED(condition)});
}

gt_tensor gt_where(gt_tensor condition, gt_tensor a, gt_tensor b) {
    gt_context *ctx = BEGIN(condition, a, b);
    return ok(ctx) ? gt__finish(ctx, where(ctx, condition, a, b)) : failed(ctx);
}
