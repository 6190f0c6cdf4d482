#include "autograd/lookups.h"

#include "autograd/accumulate.h"
#include "core/call.h"
#include "core/make.h"
#include "kernels/index/index.h"

#include <gradtape/shape.h>
#include <limits.h>

/* A list is quicker than the whole from this size of table, and while it has at most this part of its rows. */
enum { SMALLEST_TABLE = 1 << 14, SPARSENESS = 8 };

bool gt__may_list_rows(const visit *v, int64_t count) {
    const node *table = v->node;
    if (v->grad.value.view || count == 0 || product_of(table->rank, shape_of(table)) < SMALLEST_TABLE) return false;
    return v->listed_rows + count <= min64(shape_of(table)[0] / SPARSENESS, INT_MAX);
}

static void push_lookup(gt_context *ctx, visit *v, gt_tensor rows, gt_tensor grad) {
    lookup *entry = ok(ctx) ? take_block(ctx, sizeof *entry) : NULL;
    if (!entry) return;
    *entry = (lookup){.rows = held(value_of(rows)), .grad = start_waiting(ctx, value_of(grad)), .next = v->lookups};
    v->lookups = entry;
    v->listed_rows += tensor_of(rows)->count;
}

static gt_dims shape_of_rows(const node *table, int64_t count) {
    gt_dims shape = gt__dims(table->rank, shape_of(table));
    shape.at[0] = count;
    return shape;
}

/* The index is copied, as users refill theirs before the optimizer's step. */
void gt__list_rows(gt_context *ctx, visit *v, gt_tensor index, gt_tensor grad) {
    const int64_t count = tensor_of(index)->count;
    push_lookup(ctx, v, gt_reshape(gt_clone(index), GT_DIMS(count)), gt_reshape(grad, shape_of_rows(v->node, count)));
}

typedef struct {
    gt_tensor rows, grad;
} listed;

/* In the order in which they came, which is then the order of each row's sum. */
static listed joined_lookups(gt_context *ctx, const visit *v) {
    int count = 0;
    for (const lookup *entry = v->lookups; entry; entry = entry->next) {
        count++;
    }
    gt_tensor *rows = gt__temporary(ctx, count, sizeof *rows);
    gt_tensor *grads = gt__temporary(ctx, count, sizeof *grads);
    int place = count;
    for (const lookup *entry = v->lookups; entry && ok(ctx); entry = entry->next) {
        place--;
        check_unwritten(ctx, &entry->grad);
        rows[place] = gt__new_handle(ctx, entry->rows);
        grads[place] = gt__new_handle(ctx, entry->grad.value);
    }
    if (!ok(ctx)) return (listed){.rows = failed(ctx), .grad = failed(ctx)};
    if (count == 1) return (listed){.rows = rows[0], .grad = grads[0]};
    return (listed){.rows = gt_cat(rows, count, 0), .grad = gt_cat(grads, count, 0)};
}

void gt__merge_rows(gt_context *ctx, visit *v) {
    const listed all = joined_lookups(ctx, v);
    if (!ok(ctx)) return;
    const tensor *rows = tensor_of(all.rows);
    const tensor *grad = tensor_of(all.grad);
    const gt_tensor firsts = new_like(ctx, rows, GT_I64);
    const gt_tensor sums = new_like(ctx, grad, grad->dtype);
    SOLVE(ctx, gt__first_places, first_places_problem,
          {.out = tensor_of(firsts), .index = rows, .length = shape_of(v->node)[0]});
    SOLVE(ctx, gt__scatter, index_problem,
          {.out = tensor_of(sums), .from = grad, .index = tensor_of(firsts), .how = BY_ROWS});
    gt__drop_lookups(ctx, v);
    push_lookup(ctx, v, all.rows, sums);
}

void gt__spread_rows(gt_context *ctx, visit *v) {
    gt__merge_rows(ctx, v);
    gt__unshare(ctx, v);
    SOLVE(ctx, gt__scatter, index_problem,
          {
              .out = &v->grad.value.view->tensor,
              .from = &v->lookups->grad.value.view->tensor,
              .index = &v->lookups->rows.view->tensor,
              .how = BY_ROWS,
              .accumulates = true,
          });
    gt__drop_lookups(ctx, v);
}
