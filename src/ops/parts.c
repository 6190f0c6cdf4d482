#include "ops/parts.h"

#include "kernels/elementwise/arithmetic.h"
#include "kernels/elementwise/run_map.h"
#include "ops/slice.h"

#include <gradtape/shape.h>

static void add_to(gt_context *ctx, const tensor *sum, const gradient_part *p) {
    const tensor *grad = &p->grad.view->tensor;
    if (p->index) {
        SOLVE(ctx, gt__scatter, index_problem,
              {.out = sum, .from = grad, .index = &p->index->tensor, .how = p->how, .accumulates = true});
        return;
    }
    layout l;
    const tensor region = gt__region(sum, &p->slice, &l);
    solve_map(ctx, &(map_problem){.out = &region, .in = {&region, grad}, .map = &gt__add_map});
}

static gt_tensor join_slices(gt_context *ctx, const gradient_part *parts, const node *n) {
    int count = 0;
    for (const gradient_part *p = parts; p; p = p->next) {
        count += !p->index;
    }
    if (count == 0) return GT_NONE;
    gt_tensor *grads = gt__temporary(ctx, count, sizeof *grads);
    slice *slices = gt__temporary(ctx, count, sizeof *slices);
    int i = 0;
    for (const gradient_part *p = parts; p && ok(ctx); p = p->next) {
        if (p->index) continue;
        grads[i] = gt__new_handle(ctx, p->grad);
        slices[i++] = p->slice;
    }
    return gt__join(ctx, n->rank, shape_of(n), grads, slices, count);
}

static gt_tensor as_rows(gt_context *ctx, const gradient_part *p, const node *table) {
    gt_dims shape = gt__dims(table->rank, shape_of(table));
    shape.at[0] = p->index->tensor.count;
    return gt_reshape(gt__new_handle(ctx, p->grad), shape);
}

/* The parts are joined in the order in which they came, which is then the order of each row's sum. */
static gradient_part merge_rows(gt_context *ctx, const gradient_part *parts, const node *n) {
    int count = 0;
    for (const gradient_part *p = parts; p; p = p->next) {
        count++;
    }
    gt_tensor *indices = gt__temporary(ctx, count, sizeof *indices);
    gt_tensor *grads = gt__temporary(ctx, count, sizeof *grads);
    int at = count;
    for (const gradient_part *p = parts; p && ok(ctx); p = p->next) {
        at--;
        indices[at] = gt_reshape(gt__new_handle(ctx, (value){.view = p->index}), GT_DIMS(p->index->tensor.count));
        grads[at] = as_rows(ctx, p, n);
    }
    const gt_tensor rows = ok(ctx) ? gt_cat(indices, count, 0) : GT_NONE;
    const gt_tensor terms = !ok(ctx) ? GT_NONE : count == 1 ? grads[0] : gt_cat(grads, count, 0);
    const gt_tensor firsts = ok(ctx) ? new_like(ctx, tensor_of(rows), GT_I64) : GT_NONE;
    const gt_tensor sums = ok(ctx) ? new_like(ctx, tensor_of(terms), (gt_dtype)n->dtype) : GT_NONE;
    SOLVE(ctx, gt__first_places, first_places_problem,
          {.out = tensor_of(firsts), .index = tensor_of(rows), .length = shape_of(n)[0]});
    SOLVE(ctx, gt__scatter, index_problem,
          {.out = tensor_of(sums), .from = tensor_of(terms), .index = tensor_of(firsts), .how = BY_ROWS});
    if (!ok(ctx)) return (gradient_part){.index = NULL};
    return (gradient_part){.grad = value_of(sums), .index = view_of(rows), .how = BY_ROWS};
}

const part_methods gt__part_methods = {.add_to = add_to, .join_slices = join_slices, .merge_rows = merge_rows};
