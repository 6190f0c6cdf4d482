#include "kernels/elementwise/loop.h"

#include "kernels/elementwise/loop_buffers.h"

enum { COLUMNS, ROWS }; /* the first two axes of a loop, which run from the innermost */
enum { SHORT_ROW_BYTES = 31, MANY_ROWS = 16 };

typedef struct {
    int64_t length;
    int64_t step[MAX_OPERANDS]; /* in bytes */
} loop_axis;

typedef struct {
    job base; /* items: elements */
    const gt_context *ctx;
    const loop_body *body;
    loop_block first;
    int operands, rank;
    loop_axis *axes;
    bool buffered;
} loop;

static int64_t element_size(const loop *l, int operand) { return size_of(l->first.dtype[operand]); }

static void add_unit_axis(loop *l) {
    loop_axis *axis = &l->axes[l->rank++];
    axis->length = 1;
    for (int i = 0; i < l->operands; i++) {
        axis->step[i] = element_size(l, i);
    }
}

/* The step along the axis that is `back` from t's end; 0 where t is broadcast. */
static int64_t broadcast_step(const tensor *t, int back) {
    const int axis = t->rank - back;
    return axis < 0 || t->shape[axis] == 1 ? 0 : t->stride[axis] * size_of(t->dtype);
}

/* Whether every operand steps along `outer` as if `inner` just went on. */
static bool continues(const loop *l, const loop_axis *inner, const loop_axis *outer) {
    for (int i = 0; i < l->operands; i++) {
        if (outer->step[i] != inner->step[i] * inner->length) return false;
    }
    return true;
}

static void merge_axes(loop *l, const tensor *const *operands) {
    const tensor *out = operands[0];
    for (int back = 1; back <= out->rank; back++) {
        loop_axis *next = &l->axes[l->rank];
        next->length = out->shape[out->rank - back];
        if (next->length == 1) continue;
        for (int i = 0; i < l->operands; i++) {
            next->step[i] = broadcast_step(operands[i], back);
        }
        if (l->rank > 0 && continues(l, next - 1, next)) {
            next[-1].length *= next->length;
        } else {
            l->rank++;
        }
    }
}

static void swap_axes(loop *l, int a, int b) {
    const loop_axis kept = l->axes[a];
    l->axes[a] = l->axes[b];
    l->axes[b] = kept;
}

/* Makes `position` the axis along which an operand's elements are adjacent, if a later one is. */
static void bring_adjacent_axis(loop *l, int operand, int position) {
    for (int axis = position + 1; axis < l->rank; axis++) {
        if (l->axes[axis].step[operand] == element_size(l, operand) && l->axes[axis].length > 1) {
            swap_axes(l, position, axis);
            return;
        }
    }
}

static bool has_adjacent_columns(const loop *l) {
    for (int i = 0; i < l->operands; i++) {
        const int64_t step = l->axes[COLUMNS].step[i];
        const bool is_repeated_input = i > 0 && step == 0;
        if (step != element_size(l, i) && !is_repeated_input) return false;
    }
    return true;
}

/* Afterwards there are at least two. */
static void order_axes(loop *l) {
    if (l->rank == 0) add_unit_axis(l);
    bring_adjacent_axis(l, 0, COLUMNS);
    const bool has_gaps = !has_adjacent_columns(l);
    if (has_gaps) bring_adjacent_axis(l, 1, ROWS); /* so that a copy sees a transposition */
    if (l->rank == 1) add_unit_axis(l);
    const bool has_short_rows = !SAVES_SPACE && l->axes[COLUMNS].length * element_size(l, 1) <= SHORT_ROW_BYTES &&
                                l->axes[ROWS].length >= MANY_ROWS;
    l->buffered = !l->body->any_steps && (has_gaps || has_short_rows);
}

ALWAYS_INLINE void apply(const loop *l, const loop_block *b) {
    if (l->buffered) {
        gt__apply_buffered(l->ctx, l->body, b, l->operands);
    } else {
        l->body->apply(l->body, b);
    }
}

static void locate(const loop *l, int64_t element, int64_t *index) {
    for (int axis = 0; axis < l->rank; axis++) {
        index[axis] = element % l->axes[axis].length;
        element /= l->axes[axis].length;
    }
}

/* Moves the index past a block of these rows. */
static void advance(const loop *l, int64_t rows, int64_t *index) {
    index[COLUMNS] = 0;
    index[ROWS] += rows;
    for (int axis = ROWS; axis + 1 < l->rank && index[axis] == l->axes[axis].length; axis++) {
        index[axis] = 0;
        index[axis + 1]++;
    }
}

/* A share may begin and end in the middle of a row. */
static void run_loop(const job *work, const span *share) {
    const loop *l = (const loop *)work;
    const int64_t cols = l->axes[COLUMNS].length;
    loop_block b = l->first;
    int64_t index[GT_MAX_RANK] = {0};
    if (share->begin > 0) locate(l, share->begin, index);
    for (int64_t left = share->end - share->begin; left > 0; left -= b.rows * b.cols) {
        for (int i = 0; i < l->operands; i++) {
            b.data[i] = l->first.data[i];
            for (int axis = 0; axis < l->rank; axis++) {
                b.data[i] += index[axis] * l->axes[axis].step[i];
            }
        }
        b.cols = min64(cols - index[COLUMNS], left);
        b.rows = b.cols == cols ? l->axes[ROWS].length - index[ROWS] : 1;
        if (b.rows * b.cols > left) b.rows = left / b.cols;
        apply(l, &b);
        advance(l, b.rows, index);
    }
}

void gt__loop(gt_context *ctx, const loop_body *body, const tensor *const *operands, int count) {
    const tensor *out = operands[0];
    if (!ok(ctx) || out->count == 0) return;
    INVARIANT(count >= 2 && count <= MAX_OPERANDS);
    loop_axis axes[GT_MAX_RANK]; /* apart from the loop, as they are too large to zero for every op */
    loop l = {
        .base = {.run = run_loop, .items = out->count, .cost = (double)out->count * body->cost},
        .ctx = ctx,
        .body = body,
        .operands = count,
        .axes = axes,
    };
    for (int i = 0; i < MAX_OPERANDS; i++) {
        const tensor *t = i < count ? operands[i] : out;
        INVARIANT(gt__broadcasts_to(t->rank, t->shape, out->rank, out->shape));
        l.first.data[i] = t->data;
        l.first.dtype[i] = t->dtype;
    }
    merge_axes(&l, operands);
    order_axes(&l);
    for (int i = 0; i < count; i++) {
        l.first.col_step[i] = axes[COLUMNS].step[i];
        l.first.row_step[i] = axes[ROWS].step[i];
    }
    if (l.rank > 2 || parts_for(ctx, l.base.items, l.base.cost) > 1) {
        gt__run_job(ctx, &l.base);
        return;
    }
    l.first.cols = axes[COLUMNS].length;
    l.first.rows = axes[ROWS].length;
    apply(&l, &l.first);
}
