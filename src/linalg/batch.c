#include "linalg/batch.h"

#include <inttypes.h>
#include <math.h>

enum { CUT_MULTIPLE = 8 }; /* keeps the blocks whole vectors wide */

void gt__copy_matrix(matrix to, matrix from, int64_t rows, int64_t cols) {
    for (int64_t i = 0; i < rows; i++) {
        for (int64_t j = 0; j < cols; j++) {
            *at(to, i, j) = *at(from, i, j);
        }
    }
}

void gt__fill_matrix(matrix m, int64_t rows, int64_t cols, double value) {
    gt__copy_matrix(m, (matrix){.data = &value}, rows, cols);
}

void gt__exchange_rows(matrix m, int64_t cols, int64_t i, int64_t j) {
    if (i == j) return;
    for (int64_t col = 0; col < cols; col++) {
        const double kept = *at(m, i, col);
        *at(m, i, col) = *at(m, j, col);
        *at(m, j, col) = kept;
    }
}

double gt__largest_in(matrix m, int64_t rows, int64_t cols) {
    double largest = 0;
    for (int64_t i = 0; i < rows; i++) {
        for (int64_t j = 0; j < cols; j++) {
            const double magnitude = fabs(*at(m, i, j));
            if (isnan(magnitude)) return INFINITY;
            if (magnitude > largest) largest = magnitude;
        }
    }
    return largest;
}

batch gt__batch_of(gt_tensor t) {
    if (gt_error(gt_context_of(t))) return (batch){.count = 0};
    batch b = {.shape = gt_shape(t), .strides = gt_strides(t)};
    INVARIANT(b.shape.count >= 2);
    b.rows = b.shape.at[b.shape.count - 2];
    b.cols = b.shape.at[b.shape.count - 1];
    const int64_t elements = gt_numel(t);
    b.count = elements ? elements / (b.rows * b.cols) : 0;
    return b;
}

int64_t gt__entry_offset(const batch *b, int64_t entry) {
    int64_t offset = 0;
    for (int axis = b->shape.count - 3; axis > 0; axis--) {
        offset += entry % b->shape.at[axis] * b->strides.at[axis];
        entry /= b->shape.at[axis];
    }
    return offset + entry * b->strides.at[0]; /* without a batch axis, the entry is 0 */
}

matrix gt__first_matrix(gt_tensor t) {
    double *data = (double *)gt_strided_data(t, GT_F64);
    if (!data) return (matrix){.data = NULL};
    const gt_dims strides = gt_strides(t);
    return (matrix){.data = data, .row_step = strides.at[strides.count - 2], .col_step = strides.at[strides.count - 1]};
}

entry_name gt__entry_name(const batch *b, int64_t entry) {
    const int axes = b->shape.count - 2;
    if (axes == 0) return (entry_name){"the matrix"};
    /* A batch has at most 2^56 entries, so an index has few digits in all. */
    entry_name name;
    int length = snprintf(name.text, sizeof name.text, "the matrix at batch entry [");
    int64_t inner = b->count;
    for (int axis = 0; axis < axes; axis++) {
        inner /= b->shape.at[axis];
        length += snprintf(name.text + length, sizeof name.text - (size_t)length, "%" PRId64 "%s", entry / inner,
                           axis + 1 < axes ? ", " : "]");
        entry %= inner;
    }
    return name;
}

gt_dims gt__with_matrices(gt_tensor t, int64_t rows, int64_t cols) {
    gt_dims shape = gt_shape(t);
    if (shape.count < 2) return shape; /* t failed, and every function refuses this shape */
    shape.at[shape.count - 2] = rows;
    shape.at[shape.count - 1] = cols;
    return shape;
}

gt_dims gt__without_axes(gt_tensor t, int count) {
    gt_dims shape = gt_shape(t);
    for (int i = 0; i < count && shape.count > 0; i++) {
        shape.count--;
        shape.at[shape.count] = 0;
    }
    return shape;
}

gt_tensor gt__working_room(gt_tensor like) { return gt_empty(gt_context_of(like), GT_F64, gt_shape(like)); }

void gt__copy_into(gt_tensor room, gt_tensor t) {
    /* Copying a transposed view and then converting it is quicker than both at once. */
    const bool copies_twice = gt_dtype_of(t) != GT_F64 && !gt_is_contiguous(t);
    const gt_tensor source = copies_twice ? gt_contiguous(t) : t;
    gt_read(source, GT_F64, gt_mutable_data(room, GT_F64), gt_numel(room));
    if (copies_twice) gt_release(source);
}

gt_tensor gt__working_copy(gt_tensor t) {
    const gt_tensor copy = gt__working_room(t);
    gt__copy_into(copy, t);
    return copy;
}

gt_tensor gt__rounded_to(gt_tensor t, gt_dtype dtype) { return dtype == GT_F64 ? gt_contiguous(t) : gt_cast(t, dtype); }

int64_t gt__halfway(int64_t n) {
    INVARIANT(n > CUT_MULTIPLE);
    return (n / 2 + CUT_MULTIPLE - 1) / CUT_MULTIPLE * CUT_MULTIPLE;
}

void gt__subtract_product(gt_tensor c, gt_tensor a, gt_tensor b) {
    const gt_scope scope = gt_scope_begin(gt_context_of(c));
    const gt_tensor product = gt_matmul(a, b);
    const batch targets = gt__batch_of(c);
    const matrix first = gt__first_matrix(c);
    const double *terms = gt_data(product, GT_F64);
    /* One pass, where gt_sub and gt_copy would make two. */
    for (int64_t entry = 0; entry < targets.count; entry++) {
        const matrix target = matrix_at(first, &targets, entry);
        INVARIANT(target.col_step == 1 || targets.cols == 1);
        for (int64_t i = 0; i < targets.rows; i++) {
            double *row = at(target, i, 0);
#pragma omp simd
            for (int64_t j = 0; j < targets.cols; j++) {
                row[j] -= terms[j];
            }
            terms += targets.cols;
        }
    }
    gt_scope_end(scope);
}

quarters gt__quarters_of(gt_tensor t, int64_t cut) {
    const batch b = gt__batch_of(t);
    const gt_tensor top = rows_of(t, 0, cut);
    const gt_tensor bottom = rows_of(t, cut, b.rows - cut);
    return (quarters){
        .top_left = cols_of(top, 0, cut),
        .top_right = cols_of(top, cut, b.cols - cut),
        .bottom_left = cols_of(bottom, 0, cut),
        .bottom_right = cols_of(bottom, cut, b.cols - cut),
    };
}
