/* Comparisons, and choosing by their results. */
#include "kernels/elementwise/compare.h"

#include "kernels/elementwise/integers.h"
#include "ops/map.h"

#include <gradtape/elementwise.h>

typedef struct {
    const map *of_reals, *of_integers;
    bool mirrored; /* a > b is b < a */
} relation;

static const relation equal = {.of_reals = &gt__equal_map, .of_integers = &gt__integer_equal_map};
static const relation unequal = {.of_reals = &gt__unequal_map, .of_integers = &gt__integer_unequal_map};
static const relation less = {.of_reals = &gt__less_map, .of_integers = &gt__integer_less_map};
static const relation at_most = {.of_reals = &gt__at_most_map, .of_integers = &gt__integer_at_most_map};
static const relation greater = {.of_reals = &gt__less_map, .of_integers = &gt__integer_less_map, .mirrored = true};
static const relation at_least = {
    .of_reals = &gt__at_most_map, .of_integers = &gt__integer_at_most_map, .mirrored = true};

static gt_tensor relate(gt_context *ctx, const relation *r, gt_tensor a, gt_tensor b) {
    if (!gt__check_same_dtype(ctx, a, b)) return failed(ctx);
    const map *m = is_real(tensor_of(a)->dtype) ? r->of_reals : r->of_integers;
    return gt__map_to(ctx, GT_U8, m, LIST(r->mirrored ? b : a, r->mirrored ? a : b), NO_PARAMETERS);
}

static gt_tensor compare(const char *function, const relation *r, gt_tensor a, gt_tensor b) {
    call c;
    gt_context *ctx = gt__enter_op(&c, function, LIST(a, b));
    return gt__leave(&c, ok(ctx) ? relate(ctx, r, a, b) : GT_NONE);
}

gt_tensor gt_eq(gt_tensor a, gt_tensor b) { return compare(__func__, &equal, a, b); }
gt_tensor gt_ne(gt_tensor a, gt_tensor b) { return compare(__func__, &unequal, a, b); }
gt_tensor gt_lt(gt_tensor a, gt_tensor b) { return compare(__func__, &less, a, b); }
gt_tensor gt_le(gt_tensor a, gt_tensor b) { return compare(__func__, &at_most, a, b); }
gt_tensor gt_gt(gt_tensor a, gt_tensor b) { return compare(__func__, &greater, a, b); }
gt_tensor gt_ge(gt_tensor a, gt_tensor b) { return compare(__func__, &at_least, a, b); }

static void where_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor condition = args->saved[0];
    const gt_tensor zero = gt_scalar_like(args->grad, 0);
    if (args->needed[0]) grads[0] = gt_where(condition, args->grad, zero);
    if (args->needed[1]) grads[1] = gt_where(condition, zero, args->grad);
}

static const op_definition where_op = {.name = "gt_where", .closure = where_closure, .fused = gt__sum_in_slabs};

static bool check_mask(gt_context *ctx, gt_tensor mask, const char *what) {
    const gt_dtype dtype = tensor_of(mask)->dtype;
    if (dtype == GT_U8) return true;
    return REJECT(ctx, GT_ERROR_DTYPE,
                  "%s is %s where U8 is needed; gt_ne(x, gt_scalar_like(x, 0)) makes a mask of x, and gt_cast converts "
                  "one of 0 and 1",
                  what, gt_dtype_name(dtype));
}

static gt_tensor where(gt_context *ctx, gt_tensor condition, gt_tensor a, gt_tensor b) {
    if (!check_mask(ctx, condition, "the condition") || !gt__check_same_dtype(ctx, a, b)) return failed(ctx);
    const map *select = is_real(tensor_of(a)->dtype) ? &gt__select_map : &gt__integer_select_map;
    const gt_tensor result = apply_map(ctx, select, LIST(a, b, condition), NO_PARAMETERS);
    return gt__record(ctx, result, &(op_record){.op = &where_op, INPUTS(a, b), SAVED(condition)});
}

gt_tensor gt_masked_fill(gt_tensor x, gt_tensor mask, double number) {
    call c;
    gt_context *ctx = ENTER(&c, x, mask);
    const bool valid = ok(ctx) && check_mask(ctx, mask, "the mask");
    return gt__leave(&c, valid ? gt_where(mask, gt_scalar_like(x, number), x) : GT_NONE);
}

gt_tensor gt_where(gt_tensor condition, gt_tensor a, gt_tensor b) {
    call c;
    gt_context *ctx = ENTER(&c, condition, a, b);
    return gt__leave(&c, ok(ctx) ? where(ctx, condition, a, b) : GT_NONE);
}
