#include "linalg/operands.h"

#include <inttypes.h>

enum { MAX_LAPACK_ELEMENTS = 1 << 28 }; /* dgesdd counts up to five times as much workspace, in 32 bits */

typedef struct {
    char text[GT_MAX_RANK * sizeof "-9223372036854775808, "];
} shape_text;

static shape_text shape_of(gt_tensor t) {
    const gt_dims shape = gt_shape(t);
    shape_text s = {"[]"};
    int length = 1;
    for (int axis = 0; axis < shape.count; axis++) {
        length += snprintf(s.text + length, sizeof s.text - (size_t)length, "%" PRId64 "%s", shape.at[axis],
                           axis + 1 < shape.count ? ", " : "]");
    }
    return s;
}

static bool check_usable(gt_context *ctx, const char *op, gt_tensor t) {
    if (gt_is_none(t)) {
        gt_fail(ctx, GT_ERROR_ARGUMENT, "%s: got GT_NONE where a tensor is needed", op);
    } else if (gt_is_failed(t)) {
        gt_fail(ctx, GT_ERROR_ARGUMENT, "%s: got the result of a call that failed", op);
    } else if (gt_context_of(t) != ctx) {
        gt_fail(ctx, GT_ERROR_ARGUMENT, "%s: got a tensor of another context", op);
    } else {
        gt_numel(t); /* reports a handle that has ended */
    }
    return !gt_error(ctx);
}

static bool check_real(gt_context *ctx, const char *op, gt_tensor a) {
    if (!check_usable(ctx, op, a)) return false;
    const gt_dtype dtype = gt_dtype_of(a);
    if (dtype == GT_F32 || dtype == GT_F64) return true;
    gt_fail(ctx, GT_ERROR_DTYPE, "%s: takes F32 or F64, not %s; gt_cast converts", op, gt_dtype_name(dtype));
    return false;
}

bool gt__check_matrices(gt_context *ctx, const char *op, gt_tensor a) {
    if (!check_real(ctx, op, a)) return false;
    if (gt_shape(a).count < 2) {
        gt_fail(ctx, GT_ERROR_SHAPE, "%s: takes matrices [..., m, n], not shape %s", op, shape_of(a).text);
    } else if (gt_numel(a) > 0 && gt_size(a, -2) * gt_size(a, -1) > MAX_LAPACK_ELEMENTS) {
        gt_fail(ctx, GT_ERROR_SHAPE, "%s: got shape %s, but LAPACK's integers allow matrices of at most %d elements",
                op, shape_of(a).text, MAX_LAPACK_ELEMENTS);
    }
    return !gt_error(ctx);
}

bool gt__check_square(gt_context *ctx, const char *op, gt_tensor a) {
    if (!check_real(ctx, op, a)) return false;
    const gt_dims shape = gt_shape(a);
    if (shape.count >= 2 && shape.at[shape.count - 2] == shape.at[shape.count - 1]) return true;
    gt_fail(ctx, GT_ERROR_SHAPE, "%s: takes square matrices [..., n, n], not shape %s", op, shape_of(a).text);
    return false;
}

bool gt__check_system(gt_context *ctx, const char *op, gt_tensor a, gt_tensor b) {
    if (!gt__check_square(ctx, op, a) || !check_usable(ctx, op, b)) return false;
    if (gt_dtype_of(a) == gt_dtype_of(b)) return true;
    gt_fail(ctx, GT_ERROR_DTYPE, "%s: a is %s but b is %s; gt_cast converts", op, gt_dtype_name(gt_dtype_of(a)),
            gt_dtype_name(gt_dtype_of(b)));
    return false;
}

static void pivots_kernel(const gt_tensor *outputs, const gt_tensor *inputs, const void *state) {
    (void)outputs;
    const char *const *op = state;
    const gt_tensor factor = in_f64(inputs[0]);
    gt_context *ctx = gt_context_of(factor);
    const batch factors = gt__batch_of(factor);
    const matrix first = gt__first_matrix(factor);
    for (int64_t entry = 0; entry < factors.count; entry++) {
        const matrix m = matrix_at(first, &factors, entry);
        for (int64_t i = 0; i < factors.rows; i++) {
            if (*at(m, i, i) != 0) continue;
            gt_fail(ctx, GT_ERROR_ARGUMENT, "%s: %s is singular: pivot %" PRId64 " is 0", *op,
                    gt__entry_name(&factors, entry).text, i);
            return;
        }
    }
}

void gt__check_pivots(const char *op, gt_tensor factor) {
    gt_run_raw_kernel(gt_context_of(factor), &(gt_raw_kernel){.run = pivots_kernel, INPUTS(factor), STATE(op)});
}

/* The length of an axis that is counted from the end, from 1; 1 if there is none. */
static int64_t length_from_end(const gt_dims *shape, int place) {
    return place <= shape->count ? shape->at[shape->count - place] : 1;
}

/* The shape of x in a x = columns; no axes if there is none. */
static gt_dims solution_shape(gt_dims a, gt_dims columns) {
    if (columns.count < 2 || length_from_end(&columns, 2) != length_from_end(&a, 2)) return GT_NO_DIMS;
    gt_dims x = {.count = a.count > columns.count ? a.count : columns.count};
    x.at[x.count - 1] = length_from_end(&columns, 1);
    for (int place = 2; place <= x.count; place++) {
        const int64_t of_a = length_from_end(&a, place);
        const int64_t of_columns = length_from_end(&columns, place);
        if (of_a != of_columns && of_a != 1 && of_columns != 1) return GT_NO_DIMS;
        x.at[x.count - place] = of_a == 1 ? of_columns : of_a;
    }
    return x;
}

static gt_tensor as_columns(gt_tensor b, sides_layout layout) {
    if (layout == SIDES_VECTORS) return gt_unsqueeze(b, -1);
    return layout == SIDES_ROWS && gt_shape(b).count >= 2 ? transposed(b) : b;
}

sides gt__arrange_sides(const char *op, gt_tensor a, gt_tensor b, sides_layout layout) {
    const gt_tensor columns = as_columns(b, layout);
    const gt_dims shape = solution_shape(gt_shape(a), gt_shape(columns));
    if (shape.count == 0) {
        const gt_tensor refused = gt_fail(
            gt_context_of(a), GT_ERROR_SHAPE, "%s: a of shape %s does not fit b of shape %s, which must be %s", op,
            shape_of(a).text, shape_of(b).text, layout == SIDES_ROWS ? "[..., k, n]" : "[..., n, k] or [n]");
        return (sides){.columns = refused};
    }
    sides s = {.columns = gt_expand(columns, shape), .layout = layout};
    if (gt_shape(a).count == 2 && shape.count > 2) {
        /* One wide solve is quicker, and a's gradient then needs no matrix for each entry of the batch. */
        const gt_tensor rows = transposed(s.columns);
        s.unmerged = gt_shape(rows);
        s.columns = transposed(gt_flatten(rows, 0, -2));
    }
    return s;
}

gt_tensor gt__arrange_solution(const sides *s, gt_tensor x) {
    if (s->unmerged.count) x = transposed(gt_reshape(transposed(x), s->unmerged));
    if (s->layout == SIDES_VECTORS) x = gt_squeeze(x, -1);
    if (s->layout == SIDES_ROWS) x = transposed(x);
    return gt_contiguous(x);
}

gt_tensor gt__identities_like(gt_tensor a) {
    const batch matrices = gt__batch_of(a);
    if (matrices.count == 0) return gt_detach(a); /* n may be huge */
    return gt_expand(gt_eye(gt_context_of(a), gt_dtype_of(a), matrices.rows, matrices.cols), matrices.shape);
}

gt_tensor gt__diagonals_like(gt_tensor a, gt_tensor factor) {
    return gt_mul(gt_unsqueeze(gt_unsqueeze(factor, -1), -1), gt__identities_like(a));
}
