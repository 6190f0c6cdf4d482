#include "kernels/reduce/fold_plain.h"

#include "kernels/element.h"

/* A place in x, which moves along some of its axes in row-major order. */
typedef struct {
    const tensor *x;
    const char *at;
    int64_t index[GT_MAX_RANK];
} cursor;

/* False after the last entry, when it is back at the first. */
static bool try_advancing(cursor *c, axis_set axes) {
    const tensor *x = c->x;
    for (int axis = x->rank - 1; axis >= 0; axis--) {
        if (!has_axis(axes, axis)) continue;
        const int64_t step = x->stride[axis] * size_of(x->dtype);
        if (++c->index[axis] < x->shape[axis]) {
            c->at += step;
            return true;
        }
        c->at -= (c->index[axis] - 1) * step;
        c->index[axis] = 0;
    }
    return false;
}

/* Writes the result whose first term is at the cursor, and leaves that there. */
typedef void result_writer(const fold_problem *p, cursor *c, char *out);

static void write_results(gt_context *ctx, const fold_problem *p, result_writer *write) {
    if (is_left_out(p->x->dtype)) {
        gt__refuse_f64(ctx, p);
        return;
    }
    cursor c = {.x = p->x, .at = p->x->data};
    for (int64_t i = 0; i < p->out->count; i++) {
        write(p, &c, p->out->data + i * size_of(p->out->dtype));
        try_advancing(&c, ~p->axes);
    }
}

static void write_sum(const fold_problem *p, cursor *c, char *out) {
    const gt_dtype dtype = p->x->dtype;
    double number = 0;
    int64_t whole = 0;
    for (bool more = p->x->count > 0; more; more = try_advancing(c, p->axes)) {
        if (dtype == GT_F32) {
            number += (double)*(const float *)c->at;
        } else {
            whole = wrapping_add(whole, get_integer(dtype, c->at));
        }
    }
    if (dtype == GT_F32) {
        const bool is_scaled = p->divisor != 1 || p->factor != 1; /* dividing doubles takes a small processor long */
        *(float *)out = (float)(is_scaled ? number / p->divisor * p->factor : number);
    } else {
        *(int64_t *)out = whole;
    }
}

void gt__sum_plainly(gt_context *ctx, const fold_problem *p) {
    INVARIANT(p->kind == FOLD_TO_SUM && !HAS_F64);
    write_results(ctx, p, write_sum);
}

static bool beats(const fold_problem *p, const char *next, const char *best) {
    const gt_dtype dtype = p->x->dtype;
    if (dtype == GT_F32 && isnan(*(const float *)next)) return p->last_nan || !isnan(*(const float *)best);
    const char *high = p->kind == FOLD_TO_POSITION_OF_MAX ? next : best;
    const char *low = p->kind == FOLD_TO_POSITION_OF_MAX ? best : next;
    if (dtype == GT_F32) return *(const float *)high > *(const float *)low;
    return get_integer(dtype, high) > get_integer(dtype, low);
}

static void write_position(const fold_problem *p, cursor *c, char *out) {
    const char *best = c->at;
    int64_t found = 0;
    for (int64_t position = 1; try_advancing(c, p->axes); position++) {
        if (!beats(p, c->at, best)) continue;
        best = c->at;
        found = position;
    }
    *(int64_t *)out = found;
}

void gt__find_plainly(gt_context *ctx, const fold_problem *p) {
    INVARIANT((p->kind == FOLD_TO_POSITION_OF_MAX || p->kind == FOLD_TO_POSITION_OF_MIN) && !HAS_F64);
    write_results(ctx, p, write_position);
}
