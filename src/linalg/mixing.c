/* Any orthonormal basis serves for the vectors of a repeated value. Backward sees the loss's gradient on their space
 * only along those vectors, and takes it for a multiple of the identity if it is the same along all (pairs.h). The
 * axes, which LAPACK gives for the identity matrix, would hide all that is off the diagonal. So a fixed reflection
 * with irrational entries turns each such basis. */
#include "linalg/batch.h"
#include "linalg/spectral.h"

#include <math.h>

/* Values are also mixed within this many roundings of the elements that they come from. */
enum { ELEMENT_ROUNDINGS = 4 };

typedef struct {
    matrix a, left, right; /* `right` has no data if `a` is symmetric */
    int64_t m, k;
    const double *values;
    double epsilon;
    double *blurs;  /* [k]: how far the rounding of a's elements moves each value */
    double *normal; /* [m]: of a reflection */
} mixing;

/* From the sizes of the rows that each vector lies in, so that the small values of a graded matrix stay apart. */
static void find_blurs(const mixing *x) {
    for (int64_t j = 0; j < x->k; j++) {
        x->blurs[j] = 0;
    }
    for (int64_t i = 0; i < x->m; i++) {
        double largest = 0;
        for (int64_t j = 0; j < x->k; j++) {
            const bool is_read = x->right.data || j <= i;
            const double magnitude = fabs(is_read ? *at(x->a, i, j) : *at(x->a, j, i));
            if (magnitude > largest) largest = magnitude;
        }
        for (int64_t j = 0; j < x->k; j++) {
            x->blurs[j] += ELEMENT_ROUNDINGS * x->epsilon * largest * *at(x->left, i, j) * *at(x->left, i, j);
        }
    }
}

static bool are_repeated(const mixing *x, int64_t i, int64_t j) {
    const double blur = MIXED_ROUNDINGS * x->epsilon * fabs(x->values[i]) + fmin(x->blurs[i], x->blurs[j]);
    return fabs(x->values[j] - x->values[i]) <= blur;
}

/* Entries from 1 to 3, without a pattern. */
static void choose_normal(double *normal, int64_t count) {
    const double golden_ratio = (1 + sqrt(5)) / 2;
    for (int64_t i = 0; i < count; i++) {
        normal[i] = 1 + 2 * fmod(golden_ratio * (double)i * (double)i, 1);
    }
}

/* Subtracts from `row` its projection on `direction`, `times` times. Both are the first rows of their matrices. */
static void subtract_projection(matrix row, matrix direction, int64_t count, double times) {
    double product = 0;
    double square = 0;
    for (int64_t j = 0; j < count; j++) {
        product += *at(row, 0, j) * *at(direction, 0, j);
        square += *at(direction, 0, j) * *at(direction, 0, j);
    }
    const double amount = square > 0 ? times * product / square : 0;
    for (int64_t j = 0; j < count; j++) {
        *at(row, 0, j) -= amount * *at(direction, 0, j);
    }
}

static void reflect_rows(matrix m, int64_t rows, int64_t cols, matrix normal) {
    for (int64_t i = 0; i < rows; i++) {
        subtract_projection(from(m, i, 0), normal, cols, 2);
    }
}

/* The left vectors of singular values of 0 may be any that are orthogonal to the others, whatever the right ones. */
static void mix_null_space(const mixing *x, int64_t rank) {
    const matrix normal = {.data = x->normal, .col_step = 1};
    const matrix vectors = flipped(x->left);
    choose_normal(x->normal, x->m);
    for (int pass = 0; pass < 2; pass++) { /* the second removes the first's rounding */
        for (int64_t j = 0; j < rank; j++) {
            subtract_projection(normal, from(vectors, j, 0), x->m, 1);
        }
    }
    reflect_rows(from(vectors, rank, 0), x->k - rank, x->m, normal);
}

static void mix(const mixing *x) {
    const matrix normal = {.data = x->normal, .col_step = 1};
    find_blurs(x);
    int64_t count;
    for (int64_t start = 0; start < x->k; start += count) {
        count = 1;
        while (start + count < x->k && are_repeated(x, start, start + count)) {
            count++;
        }
        if (count == 1) continue;
        choose_normal(x->normal, count);
        reflect_rows(from(x->left, 0, start), x->m, count, normal);
        if (x->right.data) reflect_rows(from(x->right, 0, start), x->k, count, normal);
    }
    int64_t rank = x->k;
    while (x->right.data && rank > 0 && x->values[rank - 1] <= x->blurs[rank - 1]) {
        rank--;
    }
    if (rank < x->k && x->m - rank > 1) mix_null_space(x, rank);
}

static void mixing_kernel(const gt_tensor *outputs, const gt_tensor *inputs, const void *state) {
    (void)state;
    if (gt_numel(inputs[0]) == 0) return;
    gt_context *ctx = gt_context_of(inputs[0]);
    const gt_tensor a = in_f64(inputs[0]);
    const bool symmetric = gt_is_none(outputs[1]);
    mixing x = {.m = gt_size(inputs[0], -2), .k = gt_size(inputs[0], -1)};
    x.epsilon = epsilon_of(gt_dtype_of(inputs[0]));
    x.blurs = gt_mutable_data(gt_empty(ctx, GT_F64, GT_DIMS(x.k)), GT_F64);
    x.normal = gt_mutable_data(gt_empty(ctx, GT_F64, GT_DIMS(x.m)), GT_F64);
    const double *values = gt_data(inputs[1], GT_F64);
    double *left = gt_mutable_data(outputs[0], GT_F64);
    double *right = symmetric ? NULL : gt_mutable_data(outputs[1], GT_F64);
    const batch matrices = gt__batch_of(a);
    const matrix first = gt__first_matrix(a);
    for (int64_t entry = 0; entry < matrices.count; entry++) {
        x.a = matrix_at(first, &matrices, entry);
        x.values = values + entry * x.k;
        x.left = dense_matrix(left, entry, x.m, x.k);
        if (right) x.right = dense_matrix(right, entry, x.k, x.k);
        if (isfinite(x.values[0]) && isfinite(x.values[x.k - 1])) mix(&x);
    }
}

void gt__mix_repeated(gt_tensor a, spectrum s) {
    gt_run_raw_kernel(gt_context_of(a),
                      &(gt_raw_kernel){.run = mixing_kernel, OUTPUTS(s.left, s.right), INPUTS(a, s.values)});
}
