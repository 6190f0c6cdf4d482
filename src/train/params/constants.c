/* Tensors and sets on constant arrays. */
#include "train/params/set.h"

#include <gradtape/constant.h>
#include <gradtape/params.h>
#include <gradtape/scope.h>

gt_tensor gt_from_constant(gt_context *ctx, const gt_constant *constant) {
    call c;
    enter(&c, __func__, ctx);
    if (!gt__check_pointer(ctx, constant, "the constant")) return gt__leave(&c, failed(ctx));
    return gt__leave(&c, gt_wrap_const(ctx, constant->dtype, constant->shape, GT_NO_DIMS, constant->data, NULL, NULL));
}

static void add_constant(gt_params *set, const gt_constant *constant) {
    if (!gt__check_pointer(set->ctx, constant->name, "a constant's name")) return;
    if (constant->tied_to) {
        gt_params_add_buffer(set, gt_params_get(set, "%s", constant->tied_to), "%s", constant->name);
        return;
    }
    const gt_tensor t = gt_from_constant(set->ctx, constant);
    gt_params_add_buffer(set, t, "%s", constant->name);
    gt_release(t);
}

static void add_constants(gt_params *set, const gt_constant *const *table) {
    gt_context *ctx = set->ctx;
    const int old_count = set->count;
    int64_t count = 0;
    while (table[count]) {
        count++;
    }
    gt__reserve_members(set, count);
    for (int64_t i = 0; i < count && ok(ctx); i++) {
        add_constant(set, table[i]);
    }
    if (!ok(ctx)) gt__truncate_set(set, old_count);
}

gt_status gt_params_add_constants(gt_params *params, const gt_constant *const *table) {
    call c;
    gt_context *ctx = gt__enter_set(&c, __func__, params);
    if (ok(ctx) && gt__check_pointer(ctx, table, "the table")) add_constants(params, table);
    return leave_with_status(&c);
}
