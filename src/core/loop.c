#include "core/loop.h"

#include <string.h>

/* Axes run from the innermost: 0 is a block's columns and 1 its rows. */
typedef struct {
    job base; /* items: elements */
    block_kernel apply;
    block first;
    int operands, rank;
    int64_t shape[GT_MAX_RANK + 1], step[GT_MAX_RANK + 1][MAX_OPERANDS];
} loop;

static void add_unit_axis(loop *l) {
    l->shape[l->rank] = 1;
    for (int i = 0; i < l->operands; i++)
        l->step[l->rank][i] = size_of(l->first.dtype[i]);
    l->rank++;
}

static void merge_axes(loop *l, const tensor *const *operands) {
    l->rank = 0;
    for (int back = 1; back <= operands[0]->rank; back++) {
        const int64_t length = operands[0]->shape[operands[0]->rank - back];
        if (length == 1) continue;
        bool merges = l->rank > 0;
        for (int i = 0; i < l->operands; i++) {
            const tensor *t = operands[i];
            const int axis = t->rank - back;
            const int64_t step = axis < 0 || t->shape[axis] == 1 ? 0 : t->stride[axis] * size_of(t->dtype);
            l->step[l->rank][i] = step;
            merges = merges && step == l->step[l->rank - 1][i] * l->shape[l->rank - 1];
        }
        if (merges)
            l->shape[l->rank - 1] *= length;
        else
            l->shape[l->rank++] = length;
    }
}

static void swap_axes(loop *l, int a, int b) {
    const int64_t length = l->shape[a];
    l->shape[a] = l->shape[b];
    l->shape[b] = length;
    for (int i = 0; i < l->operands; i++) {
        const int64_t step = l->step[a][i];
        l->step[a][i] = l->step[b][i];
        l->step[b][i] = step;
    }
}

/* Makes `position` the axis along which an operand's elements are adjacent, if a later one is. */
static void bring_adjacent_axis(loop *l, int operand, int position) {
    for (int axis = position + 1; axis < l->rank; axis++)
        if (l->step[axis][operand] == size_of(l->first.dtype[operand]) && l->shape[axis] > 1) {
            swap_axes(l, position, axis);
            return;
        }
}

static bool has_adjacent_columns(const loop *l) {
    for (int i = 0; i < l->operands; i++)
        if (l->step[0][i] != size_of(l->first.dtype[i]) && (i == 0 || l->step[0][i] != 0)) return false;
    return true;
}

static void order_axes(loop *l, bool any_steps) {
    if (l->rank == 0) add_unit_axis(l);
    bring_adjacent_axis(l, 0, 0);
    if (!has_adjacent_columns(l)) {
        bring_adjacent_axis(l, 1, 1); /* so that a copy sees a transposition */
        if (!any_steps) {
            add_unit_axis(l);
            for (int axis = l->rank - 1; axis > 0; axis--)
                swap_axes(l, axis, axis - 1);
        }
    }
    if (l->rank == 1) add_unit_axis(l);
}

static void run_loop(const job *work, const span *share) {
    const loop *l = (const loop *)work;
    block b = l->first;
    int64_t index[GT_MAX_RANK + 1], rest = share->begin;
    for (int axis = 0; axis < l->rank; axis++) {
        index[axis] = rest ? rest % l->shape[axis] : 0;
        if (rest) rest /= l->shape[axis];
    }
    for (int64_t left = share->end - share->begin; left > 0; left -= b.rows * b.cols) {
        for (int i = 0; i < l->operands; i++) {
            b.data[i] = l->first.data[i];
            for (int axis = 0; axis < l->rank; axis++)
                b.data[i] += index[axis] * l->step[axis][i];
        }
        b.cols = min64(l->shape[0] - index[0], left);
        b.rows = b.cols == l->shape[0] ? l->shape[1] - index[1] : 1;
        if (b.rows * b.cols > left) b.rows = left / b.cols;
        l->apply(&b);
        index[0] = 0;
        index[1] += b.rows;
        for (int axis = 1; axis + 1 < l->rank && index[axis] == l->shape[axis]; axis++) {
            index[axis] = 0;
            index[axis + 1]++;
        }
    }
}

/* The block's output has adjacent columns, and each input adjacent ones or a column step of 0. */
static void map_rows(const block *b) {
    map_row row = {.count = b->cols, .parameter = {b->formula.parameter[0], b->formula.parameter[1]}};
    for (int i = 0; i < MAX_OPERANDS; i++)
        row.data[i] = b->data[i], row.adjacent[i] = b->col_step[i] && b->cols > 1;
    for (int64_t left = b->rows;;) {
        b->formula.map(&row);
        if (--left == 0) return;
        for (int i = 0; i < MAX_OPERANDS; i++)
            row.data[i] += b->row_step[i];
    }
}

void gt__loop(gt_context *ctx, block_kernel apply, const formula *f, double cost, const tensor *const *operands,
              int count) {
    if (!ok(ctx) || operands[0]->count == 0) return;
    loop l; /* too large to zero for every op */
    l.base = (job){operands[0]->count, (double)operands[0]->count * cost};
    l.apply = apply ? apply : map_rows;
    l.operands = count;
    l.first.formula = *f;
    for (int i = 0; i < MAX_OPERANDS; i++) /* an unused operand stands still */
        l.first.data[i] = operands[0]->data, l.first.row_step[i] = l.first.col_step[i] = 0;
    for (int i = 0; i < count; i++) {
        l.first.data[i] = operands[i]->data;
        l.first.dtype[i] = operands[i]->dtype;
    }
    merge_axes(&l, operands);
    order_axes(&l, apply != NULL);
    for (int i = 0; i < count; i++) {
        l.first.col_step[i] = l.step[0][i];
        l.first.row_step[i] = l.step[1][i];
    }
    if (l.rank == 2 && parts_of(ctx, &l.base) == 1) {
        l.first.cols = l.shape[0];
        l.first.rows = l.shape[1];
        l.apply(&l.first);
    } else {
        gt__run(ctx, &(kernel){run_loop, NULL}, &l.base);
    }
}

void gt__copy(gt_context *ctx, const tensor *to, const tensor *from) {
    if (is_small(to) && to->contiguous && from->contiguous && to->count == from->count && to->dtype == from->dtype) {
        if (ok(ctx)) memcpy(to->data, from->data, (size_t)(to->count * size_of(to->dtype)));
        return;
    }
    const bool moves_bits = to->dtype == from->dtype && to->dtype != GT_U8;
    const block_kernel apply = moves_bits ? ctx->kernels[to->dtype == GT_F32 ? GT_F32 : GT_F64].copy : gt__convert;
    gt__loop(ctx, apply, &(formula){0}, 1, (const tensor *[]){to, from}, 2);
}

void gt__add_into(gt_context *ctx, const tensor *to, const tensor *from) {
    map_in_place(ctx, ctx->kernels[to->dtype].map.add, 1, to, from, 0);
}

void gt__fill(gt_context *ctx, const tensor *to, double number) {
    union {
        float f32;
        double f64;
        int64_t i64;
    } element;
    if (to->count == 1) {
        put_real(to->dtype, to->data, number);
        return;
    }
    put_real(to->dtype, (char *)&element, number);
    const tensor from = scalar_at(to->dtype, &element);
    gt__copy(ctx, to, &from);
}

gt_tensor gt__duplicate(gt_context *ctx, const tensor *t, gt_dtype dtype) {
    const gt_tensor copy = gt__new_like(ctx, t, dtype);
    if (ok(ctx)) gt__copy(ctx, tensor_of(copy), t);
    return copy;
}

void *gt__dense(gt_context *ctx, const tensor *t) {
    if (t->contiguous) return t->data;
    const gt_tensor copy = gt__duplicate(ctx, t, t->dtype);
    return ok(ctx) ? tensor_of(copy)->data : NULL;
}
