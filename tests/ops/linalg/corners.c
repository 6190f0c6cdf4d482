/* gradtape-linalg. The op table checks each op's gradients on small matrices; here are the values, the sizes at which
 * the work is split, the conventions and the errors. */
#include "support.h"

#include <gradtape/linalg.h>
#include <stdlib.h>
#include <string.h>

#define MATRIX(n, ...) gt_reshape(VECTOR(__VA_ARGS__), GT_DIMS(n, -1))

static const gt_triangular_options lower = {.upper = false};

static gt_tensor flip(gt_tensor x) { return gt_transpose(x, -2, -1); }
static gt_tensor symmetric(gt_tensor x) { return gt_scale(gt_add(x, flip(x)), 0.5); }

/* Column minus row. */
static gt_tensor offsets(int64_t n) {
    const gt_tensor places = gt_arange(ctx, GT_F64, 0, (double)n, 1);
    return gt_sub(places, gt_unsqueeze(places, 1));
}

static gt_tensor identity(gt_dtype dtype, int64_t n) { return gt_eye(ctx, dtype, n, n); }

/* x on the diagonals from `first` to `last`, and `filler` elsewhere. */
static gt_tensor band(gt_tensor x, double first, double last, double filler) {
    const gt_tensor offset = offsets(gt_size(x, -1));
    return gt_where(gt_eq(offset, gt_clamp(offset, first, last)), x, gt_scalar_like(x, filler));
}

/* Well conditioned, and so are its triangles. */
static gt_tensor dominant(gt_tensor x) {
    const int64_t n = gt_size(x, -1);
    return gt_add(gt_scale(x, 0.25 / sqrt((double)n)), gt_scale(identity(gt_dtype_of(x), n), 2));
}

/* Well conditioned, but not without row exchanges. */
static gt_tensor shuffled(gt_tensor x) { return gt_index_select(dominant(x), -2, gt_randperm(ctx, gt_size(x, -1))); }

static const int64_t orders[] = {1, 2, 3, 8, 15, 16, 17, 31, 32, 33, 47, 65, 100};
enum { ORDERS = sizeof orders / sizeof *orders };

typedef struct {
    gt_dtype dtype;
    int64_t n;
    double tolerance;
} sized_case;

static sized_case case_at(int i) {
    const bool single = i % 2;
    return (sized_case){.dtype = single ? GT_F32 : GT_F64, .n = orders[i / 2], .tolerance = single ? 3e-6 : 1e-13};
}

TEST(known_values) {
    const gt_tensor a = MATRIX(2, 4, 2, 2, 10);
    expect_values(gt_cholesky(a), 2, 0, 1, 3);
    expect_values(gt_inverse(MATRIX(2, 0, 2, 4, 6)), -0.75, 0.25, 0.5, 0);
    expect_values(gt_solve(MATRIX(2, 0, 2, 4, 6), VECTOR(4, 16)), 1, 2);
    expect_values(gt_solve_triangular(a, VECTOR(4, 22), lower), 1, 2);
    expect_values(gt_eigh(MATRIX(2, 2, 1, 1, 2), NULL), 1, 3);
    gt_tensor sign;
    expect_values(gt_slogdet(MATRIX(2, 0, 2, 4, 6), &sign), log(8));
    expect_values(sign, -1);
    ck_assert_int_eq(gt_shape(sign).count, 0);
}

TEST_EACH(cholesky_finds_the_factor_from_the_lower_triangle, 2 * ORDERS) {
    const sized_case c = case_at(_i);
    const gt_tensor l = band(dominant(noise(c.dtype, GT_DIMS(2, c.n, c.n))), -INFINITY, 0, 0);
    const gt_tensor a = band(gt_matmul(l, flip(l)), -INFINITY, 0, NAN);
    for (int scrambled = 0; scrambled < 2; scrambled++) {
        const gt_tensor found = gt_cholesky(guarded(a, scrambled));
        expect_close(found, l, c.tolerance);
        ck_assert(gt_is_contiguous(found));
    }
}

TEST_EACH(solve_and_inverse_undo_a_product, 2 * ORDERS) {
    const sized_case c = case_at(_i);
    const gt_tensor a = shuffled(noise(c.dtype, GT_DIMS(2, 1, c.n, c.n)));
    const gt_tensor x = noise(c.dtype, GT_DIMS(2, 3, c.n, 5));
    for (int scrambled = 0; scrambled < 2; scrambled++) {
        expect_close(gt_solve(guarded(a, scrambled), guarded(gt_matmul(a, x), scrambled)), x, c.tolerance);
        expect_close(gt_matmul(gt_inverse(guarded(a, scrambled)), gt_matmul(a, x)), x, c.tolerance);
    }
}

TEST_EACH(solve_triangular_reads_only_its_triangle, 2 * ORDERS) {
    const sized_case c = case_at(_i);
    for (int form = 0; form < 8; form++) {
        const gt_triangular_options options = {.upper = form & 1, .right = form & 2, .unitriangular = form & 4};
        const double gap = options.unitriangular ? 1 : 0;
        const double first = options.upper ? gap : -INFINITY;
        const double last = options.upper ? INFINITY : -gap;
        const gt_tensor full = dominant(noise(c.dtype, GT_DIMS(2, c.n, c.n)));
        const gt_tensor a = gt_add(band(full, first, last, 0), gt_scale(identity(c.dtype, c.n), gap));
        const gt_tensor x = noise(c.dtype, options.right ? GT_DIMS(2, 3, c.n) : GT_DIMS(2, c.n, 3));
        const gt_tensor b = options.right ? gt_matmul(x, a) : gt_matmul(a, x);
        const gt_tensor found =
            gt_solve_triangular(guarded(band(full, first, last, NAN), form % 3), guarded(b, form % 2), options);
        expect_close(found, x, c.tolerance);
        ck_assert(gt_is_contiguous(found));
    }
}

TEST_EACH(slogdet_counts_exchanges, 2 * ORDERS) {
    const sized_case c = case_at(_i);
    const gt_tensor l = band(dominant(noise(c.dtype, GT_DIMS(c.n, c.n))), -INFINITY, 0, 0);
    const gt_tensor reversed = gt_cast(gt_arange(ctx, GT_F64, (double)c.n - 1, -1, -1), GT_I64);
    gt_tensor sign;
    const gt_tensor log_abs = gt_slogdet(guarded(gt_index_select(gt_matmul(l, flip(l)), 0, reversed), true), &sign);
    expect_close(log_abs, gt_scale(total(gt_log(band(l, 0, 0, 1))), 2), c.tolerance);
    expect_close(sign, gt_scalar_like(l, c.n / 2 % 2 ? -1 : 1), 0);
}

TEST_EACH(eigh_rebuilds_the_matrix_from_the_lower_triangle, 2 * ORDERS) {
    const sized_case c = case_at(_i);
    const gt_tensor a = symmetric(dominant(noise(c.dtype, GT_DIMS(2, c.n, c.n))));
    const gt_tensor given = guarded(band(a, -INFINITY, 0, NAN), _i % 3);
    gt_tensor v;
    const gt_tensor w = gt_eigh(given, &v);
    expect_close(gt_matmul(gt_mul(v, gt_unsqueeze(w, -2)), flip(v)), a, c.tolerance);
    expect_close(gt_matmul(flip(v), v), gt_expand(identity(c.dtype, c.n), gt_shape(a)), c.tolerance);
    expect_close(gt_eigh(given, NULL), w, c.tolerance);
    expect_values(total(gt_lt(gt_narrow(w, -1, 1, c.n - 1), gt_narrow(w, -1, 0, c.n - 1))), 0);
    ck_assert(gt_is_contiguous(v));
}

TEST(eigh_takes_any_scale) {
    const gt_tensor a = symmetric(noise(GT_F64, GT_DIMS(40, 40)));
    const double scales[] = {0x1p-1000, 0x1p1000};
    for (size_t i = 0; i < sizeof scales / sizeof *scales; i++) {
        gt_tensor v;
        const gt_tensor w = gt_scale(gt_eigh(gt_scale(a, scales[i]), &v), 1 / scales[i]);
        expect_close(gt_matmul(gt_mul(v, w), flip(v)), a, 1e-13);
    }
    gt_tensor v;
    expect_values(gt_eigh(gt_full(ctx, GT_F64, GT_DIMS(3, 3), 0), &v), 0, 0, 0);
    expect_close(gt_matmul(flip(v), v), identity(GT_F64, 3), 1e-15);
}

static gt_tensor rebuilt(gt_tensor u, gt_tensor values, gt_tensor vh) {
    return gt_matmul(gt_mul(u, gt_unsqueeze(values, -2)), vh);
}

static void expect_orthonormal(gt_tensor columns, double tolerance) {
    const gt_tensor products = gt_matmul(flip(columns), columns);
    expect_close(products, gt_expand(identity(gt_dtype_of(columns), gt_size(columns, -1)), gt_shape(products)),
                 tolerance);
    ck_assert(gt_is_contiguous(columns));
}

TEST_EACH(svd_and_qr_rebuild_the_matrix, 2 * ORDERS) {
    const sized_case c = case_at(_i);
    const gt_dims shapes[] = {GT_DIMS(2, c.n, c.n), GT_DIMS(2, 2 * c.n + 1, c.n), GT_DIMS(c.n, c.n + 2)};
    for (int shape = 0; shape < 3; shape++) {
        const gt_tensor a = gt_scale(noise(c.dtype, shapes[shape]), 1 / sqrt((double)c.n));
        gt_tensor u, vh, q, alone;
        const gt_tensor s = gt_svd(guarded(a, _i % 3), &u, &vh);
        expect_close(rebuilt(u, s, vh), a, c.tolerance);
        expect_orthonormal(u, c.tolerance);
        expect_orthonormal(gt_contiguous(flip(vh)), c.tolerance);
        expect_close(gt_svd(a, NULL, NULL), s, c.tolerance);
        expect_values(total(gt_gt(gt_narrow(s, -1, 1, c.n - 1), gt_narrow(s, -1, 0, c.n - 1))), 0);
        gt_svd(a, NULL, &alone);
        expect_close(alone, vh, 0);
        const gt_tensor r = gt_qr(guarded(a, _i % 3), &q);
        expect_close(gt_matmul(q, r), a, c.tolerance);
        expect_orthonormal(q, c.tolerance);
        expect_close(gt_triu(r, 0), r, 0);
        expect_close(gt_qr(a, NULL), r, 0);
        ck_assert(gt_is_contiguous(vh) && gt_is_contiguous(r));
    }
}

static gt_tensor orthonormal_columns(int64_t rows, int64_t cols) {
    gt_tensor q;
    gt_qr(noise(GT_F64, GT_DIMS(rows, cols)), &q);
    return q;
}

/* The eigenvalues of a^T a would keep no digit of the last. */
TEST(svd_keeps_small_values) {
    const gt_tensor s = VECTOR(1, 1e-6, 1e-9);
    const gt_tensor a = rebuilt(orthonormal_columns(5, 3), s, orthonormal_columns(3, 3));
    expect_close(gt_svd(a, NULL, NULL), s, 1e-15);
}

TEST_EACH(det_agrees_with_slogdet, 2 * ORDERS) {
    const sized_case c = case_at(_i);
    const gt_tensor a = gt_require_grad(gt_scale(shuffled(noise(c.dtype, GT_DIMS(2, c.n, c.n))), 0.5));
    gt_tensor sign;
    const gt_tensor magnitude = gt_exp(gt_slogdet(a, &sign));
    const gt_tensor expected = gt_mul(sign, magnitude);
    expect_close(gt_det(guarded(a, true)), expected, c.tolerance);
    expect_close(gradient_of_sum(gt_det(a), a), gradient_of_sum(expected, a), c.tolerance);
}

/* ---- The ends of the range. Small whole numbers times a power of 2 are exact, even where they are subnormal. */

static const int extreme_exponents[] = {-1068, -1030, -600, 600, 1020};
enum { EXTREMES = sizeof extreme_exponents / sizeof *extreme_exponents };

static gt_tensor shifted(gt_tensor x, int exponent) {
    return gt_scale(gt_scale(x, ldexp(1, exponent / 2)), ldexp(1, exponent - exponent / 2));
}

/* Positive definite, with 7 on the diagonal and -3 beside it. */
static gt_tensor tridiagonal(int64_t n) { return band(gt_add_scalar(gt_scale(identity(GT_F64, n), 10), -3), -1, 1, 0); }

TEST_EACH(factorizations_take_any_scale, 2 * EXTREMES) {
    const int exponent = extreme_exponents[_i / 2];
    const int64_t n = _i % 2 ? 40 : 3;
    const gt_tensor plain = tridiagonal(n);
    const gt_tensor sides = gt_full(ctx, GT_F64, GT_DIMS(n, 2), 5);
    const gt_tensor a = shifted(plain, exponent);
    const gt_tensor b = shifted(sides, exponent);
    expect_close(gt_solve(a, b), gt_solve(plain, sides), 1e-14);
    expect_close(shifted(gt_cholesky(a), -exponent / 2), gt_cholesky(plain), 1e-14);
    expect_close(gt_slogdet(a, NULL), gt_add_scalar(gt_slogdet(plain, NULL), (double)n * exponent * log(2)), 1e-14);
    for (int form = 0; form < 2; form++) {
        const gt_triangular_options options = {.upper = form};
        expect_close(gt_solve_triangular(a, b, options), gt_solve_triangular(plain, sides, options), 1e-14);
    }
    gt_tensor q, plain_q, u, vh;
    gt_qr(a, &q);
    gt_qr(plain, &plain_q);
    expect_close(q, plain_q, 1e-14);
    gt_svd(a, &u, &vh);
    if (exponent < -1030) return; /* the other results have too few digits, or overflow */
    expect_close(rebuilt(u, gt_svd(plain, NULL, NULL), vh), plain, 1e-13);
    expect_close(shifted(gt_qr(a, NULL), -exponent), gt_qr(plain, NULL), 1e-13);
    if (exponent > -1030) expect_close(shifted(gt_inverse(a), exponent), gt_inverse(plain), 1e-14);
}

TEST(sums_may_pass_the_ends_of_the_range) {
    expect_values(gt_solve(gt_scale(MATRIX(2, 2, 1, 1, 3), 1e-310), gt_scale(VECTOR(3, 4), 1e-310)), 1, 1);
    const gt_tensor a = MATRIX(2, 1e308, 1e308, 1e308, -1e308);
    expect_values(gt_solve(a, VECTOR(1.5e308, -0.5e308)), 0.5, 1);
    expect_values(gt_slogdet(a, NULL), log(2) + 2 * log(1e308));
    expect_values(gt_scale(gt_inverse(a), 1e308), 0.5, 0.5, 0.5, -0.5);
    expect_values(gt_solve_triangular(MATRIX(2, 1, 0, 1e308, 1e308), VECTOR(3, 1e308), lower), 3, -2);
    expect_error(gt_cholesky(MATRIX(2, 1e-300, 0, 2e-300, 1e-300)), GT_ERROR_ARGUMENT, "pivot 1 is -3e-300");
}

TEST(rows_and_columns_may_differ_in_scale) {
    const gt_tensor by_rows = gt_require_grad(MATRIX(2, 1e200, 1e200, 1e-200, 2e-200));
    const gt_tensor b = LEAF(3e200, 5e-200);
    const gt_tensor x = gt_solve(by_rows, b);
    expect_values(x, 1, 2);
    expect_values(gt_mul(gradient_of_sum(gt_select(x, 0, 0), b), VECTOR(1e200, 1e-200)), 2, -1);
    expect_values(gt_det(by_rows), 1);
    expect_values(gt_div(gradient_of_sum(gt_det(by_rows), by_rows), MATRIX(2, 1e-200, 1e-200, 1e200, 1e200)), 2, -1, -1,
                  1);
    expect_values(gt_mul(gt_solve(flip(by_rows), VECTOR(3, 5)), VECTOR(1e200, 1e-200)), 1, 2);
    const gt_tensor far_apart = VECTOR(1e300, 1e-300);
    expect_close(gt_div(gt_solve(identity(GT_F64, 2), far_apart), far_apart), VECTOR(1, 1), 0);
    const gt_tensor pivots =
        gt_cat(TENSORS(gt_expand(VECTOR(1e30), GT_DIMS(20)), gt_expand(VECTOR(1e-30), GT_DIMS(20))), 0);
    expect_values(gt_det(gt_mul(identity(GT_F64, 40), pivots)), 1);
}

TEST(the_incoming_gradient_brings_a_slope_back_into_range) {
    const gt_tensor a = gt_require_grad(shifted(MATRIX(2, 2, 1, 0, 4), -1060));
    gt_backward(shifted(gt_slogdet(a, NULL), -1060));
    expect_values(gt_grad(a), 0.5, 0, -0.125, 0.25);
    const gt_tensor b = gt_require_grad(MATRIX(3, 1e-200, 0, 0, 0, 1e200, 0, 0, 0, 1e200));
    gt_backward(gt_log(gt_det(b)));
    expect_values(gt_mul(gt_grad(b), b), 1, 0, 0, 0, 1, 0, 0, 0, 1);
}

/* Substitution keeps the residual small however ill conditioned the matrix is, where multiplying by inverted blocks
 * would not. */
TEST(a_nearly_singular_kernel_keeps_small_residuals) {
    enum { N = 150 };
    const gt_tensor distances = gt_scale(offsets(N), 0.02);
    const gt_tensor a = gt_add(gt_exp(gt_neg(gt_mul(distances, distances))), gt_scale(identity(GT_F64, N), 1e-12));
    const gt_tensor l = gt_cholesky(a);
    expect_close(gt_matmul(l, flip(l)), a, 1e-14);
    expect_close(gt_matmul(a, gt_solve(a, a)), a, 1e-14);
}

/* ---- Gradients */

static gt_tensor of_cholesky(const gt_tensor *x, void *user) {
    (void)user;
    return gt_cholesky(symmetric(dominant(x[0])));
}

static gt_tensor of_solve(const gt_tensor *x, void *user) {
    (void)user;
    return gt_solve(shuffled(x[0]), x[1]);
}

static gt_tensor of_solve_triangular(const gt_tensor *x, void *user) {
    const gt_triangular_options *options = user;
    return gt_solve_triangular(dominant(x[0]), options->right ? flip(x[1]) : x[1], *options);
}

static gt_tensor of_inverse(const gt_tensor *x, void *user) {
    (void)user;
    return gt_inverse(shuffled(x[0]));
}

static gt_tensor of_slogdet(const gt_tensor *x, void *user) {
    (void)user;
    return gt_slogdet(shuffled(x[0]), NULL);
}

/* Squares, as the vectors' signs are arbitrary. A ramp on the diagonal keeps the eigenvalues apart. */
static gt_tensor of_eigh(const gt_tensor *x, void *user) {
    (void)user;
    const int64_t n = gt_size(x[0], -1);
    const gt_tensor ramp = gt_mul(identity(GT_F64, n), gt_arange(ctx, GT_F64, 0, (double)n, 1));
    gt_tensor v;
    const gt_tensor w = gt_eigh(gt_add(symmetric(dominant(x[0])), ramp), &v);
    return gt_add(gt_mul(v, v), gt_unsqueeze(gt_sin(w), -1));
}

static gt_tensor of_svd(const gt_tensor *x, void *user) {
    (void)user;
    const int64_t n = gt_size(x[0], -1);
    const gt_tensor ramp = gt_mul(identity(GT_F64, n), gt_arange(ctx, GT_F64, 0, (double)n, 1));
    gt_tensor u, vh;
    const gt_tensor s = gt_svd(gt_narrow(gt_add(dominant(x[0]), ramp), -1, 0, n - n / 3), &u, &vh);
    return gt_add(gt_mul(u, u), rebuilt(u, gt_sin(s), vh));
}

static gt_tensor of_values_alone(const gt_tensor *x, void *user) {
    (void)user;
    const int64_t n = gt_size(x[0], -1);
    const gt_tensor a = gt_add(dominant(x[0]), gt_mul(identity(GT_F64, n), gt_arange(ctx, GT_F64, 0, (double)n, 1)));
    return gt_mul(gt_sin(gt_eigh(symmetric(a), NULL)), gt_cos(gt_svd(a, NULL, NULL)));
}

static gt_tensor of_qr(const gt_tensor *x, void *user) {
    (void)user;
    gt_tensor q;
    const gt_tensor r = gt_qr(dominant(x[0]), &q);
    return gt_add(q, r);
}

static gt_tensor of_det(const gt_tensor *x, void *user) {
    (void)user;
    return gt_sin(gt_det(gt_scale(shuffled(x[0]), 0.5)));
}

/* The last has no third derivative. */
static const gt_function functions[] = {
    of_cholesky, of_solve, of_solve_triangular, of_inverse, of_slogdet, of_eigh, of_svd, of_values_alone, of_qr, of_det,
};
enum { FUNCTIONS = sizeof functions / sizeof *functions };

TEST_EACH(gradients_of_split_matrices_hold_to_second_order, FUNCTIONS) {
    enum { N = 35 };
    gt_triangular_options options = {.upper = true};
    const gt_tensor inputs[] = {noise(GT_F64, GT_DIMS(2, N, N)), noise(GT_F64, GT_DIMS(N, 2))};
    gt_assert_gradcheck(functions[_i], inputs, 2, &options, &(gt_gradcheck_options){.order = 2, .fast = true});
}

TEST_EACH(every_triangular_form_holds_to_second_order, 8) {
    gt_triangular_options options = {.upper = _i & 1, .right = _i & 2, .unitriangular = _i & 4};
    const gt_tensor inputs[] = {noise(GT_F64, GT_DIMS(3, 3)), noise(GT_F64, GT_DIMS(2, 3, 2))};
    gt_assert_gradcheck(of_solve_triangular, inputs, 2, &options, &(gt_gradcheck_options){.order = 2});
}

static gt_tensor gradient_of(const gt_tensor *x, void *user) {
    const gt_function *f = user;
    gt_triangular_options options = {.upper = false};
    const gt_tensor a = gt_requires_grad(x[0]) ? x[0] : gt_require_grad(gt_detach(x[0]));
    gt_tensor gradient;
    gt_gradients(total(gt_sin((*f)((gt_tensor[]){a, x[1]}, &options))), GT_NONE, &a, 1, &gradient, GT_CREATE_GRAPH);
    return gradient;
}

TEST_EACH(gradients_hold_to_third_order, FUNCTIONS - 1) {
    gt_function f = functions[_i];
    const gt_tensor inputs[] = {noise(GT_F64, GT_DIMS(3, 3)), noise(GT_F64, GT_DIMS(3, 1))};
    gt_assert_gradcheck(gradient_of, inputs, 2, &f, &(gt_gradcheck_options){.order = 2});
}

TEST(gradients_for_symmetric_matrices_are_symmetric) {
    const gt_tensor a = gt_require_grad(MATRIX(2, 4, NAN, 2, 10));
    gt_backward(total(gt_log(band(gt_cholesky(a), 0, 0, 1))));
    expect_values(gt_grad(a), 5.0 / 36, -1.0 / 36, -1.0 / 36, 2.0 / 36); /* a^-1 / 2 */

    const gt_tensor b = gt_require_grad(symmetric(dominant(noise(GT_F32, GT_DIMS(9, 9)))));
    gt_tensor v;
    const gt_tensor w = gt_eigh(b, &v);
    gt_backward(total(gt_mul(gt_add(gt_add(v, w), gt_cholesky(b)), noise(GT_F32, GT_DIMS(9, 9)))));
    expect_close(gt_grad(b), flip(gt_grad(b)), 0);
}

/* An eigenvector's length never changes, so a gradient along it adds nothing, however large it is. */
TEST(a_gradient_along_an_eigenvector_adds_nothing) {
    const gt_tensor a = gt_require_grad(MATRIX(1, 3));
    gt_tensor v;
    const gt_tensor w = gt_eigh(a, &v);
    const gt_tensor loss = total(gt_add(gt_mul(w, w), gt_asin(v))); /* whose slope at 1 is infinite */
    const gt_tensor first = recorded_gradient(loss, GT_NONE, a);
    expect_values(first, 6);
    expect_values(gradient_of_sum(gt_add(first, gt_asin(v)), a), 2);
}

TEST(a_singular_determinant_is_no_error) {
    const gt_tensor a = gt_require_grad(gt_stack(TENSORS(MATRIX(2, 1, 2, 2, 4), MATRIX(2, 2, 0, 0, -4)), 0));
    gt_tensor sign;
    const gt_tensor log_abs = gt_slogdet(a, &sign);
    expect_values(log_abs, -INFINITY, log(8));
    expect_values(sign, 0, -1);
    ck_assert(!gt_requires_grad(sign));
    gt_backward(total(log_abs));
    ck_assert(!isfinite(gt_item(total(gt_narrow(gt_grad(a), 0, 0, 1)))));
    expect_values(gt_narrow(gt_grad(a), 0, 1, 1), 0.5, 0, 0, -0.25);
}

/* By cofactors along the first row, in ordinary ops. */
static gt_tensor det_by_minors(gt_tensor a) {
    const int64_t n = gt_size(a, 0);
    gt_tensor sum = gt_scalar_like(a, n == 0);
    for (int64_t j = 0; j < n; j++) {
        const gt_tensor below = gt_narrow(a, 0, 1, n - 1);
        const gt_tensor minor = gt_cat(TENSORS(gt_narrow(below, 1, 0, j), gt_slice(below, 1, j + 1, n, 1)), 1);
        sum = gt_add(sum, gt_scale(gt_mul(gt_select(gt_select(a, 0, 0), 0, j), det_by_minors(minor)), j % 2 ? -1 : 1));
    }
    return sum;
}

static gt_tensor hessian_times(gt_tensor loss, gt_tensor a, gt_tensor direction) {
    gt_tensor product = GT_NONE;
    gt_hvp(loss, &a, &direction, 1, &product, GT_ALLOW_UNUSED);
    return product;
}

TEST(det_has_two_derivatives_at_any_rank) {
    const gt_tensor singular = gt_require_grad(MATRIX(2, 1, 3, 2, 6));
    expect_values(gt_det(singular), 0);
    expect_values(gradient_of_sum(gt_det(singular), singular), 6, -2, -3, 1);
    for (int64_t n = 2; n <= 4; n++) {
        for (int trial = 0; trial < 6 * (n + 1); trial++) {
            const int64_t rank = trial / 6;
            name_case("n = %d, rank %d, trial %d", (int)n, (int)rank, trial);
            gt_tensor factors = noise(GT_F64, GT_DIMS(2, n, rank));
            if (trial % 2) factors = gt_round(factors); /* for pivots of exactly 0 */
            const gt_tensor a = gt_require_grad(gt_matmul(gt_select(factors, 0, 0), flip(gt_select(factors, 0, 1))));
            const gt_tensor direction = noise(GT_F64, GT_DIMS(n, n));
            const gt_tensor expected = det_by_minors(a);
            expect_close(hessian_times(gt_det(a), a, direction), hessian_times(expected, a, direction), 1e-12);
            expect_close(gradient_of_sum(gt_det(a), a), gradient_of_sum(expected, a), 1e-12);
        }
    }
}

/* Between two ordinary matrices: a singular one, one whose small entries row exchanges alone would lose, and two whose
 * determinants leave the range where their cofactors do not. */
TEST(each_matrix_of_a_batch_gets_its_own_cofactors) {
    const gt_tensor plain = MATRIX(2, 1, 2, 3, 4);
    const gt_tensor all = gt_stack(TENSORS(plain, MATRIX(2, 1, 3, 2, 6), MATRIX(2, 1, 1e30, 1, 3),
                                           gt_scale(plain, 1e-160), gt_scale(plain, 1e200), gt_neg(plain)),
                                   0);
    const gt_tensor a = gt_require_grad(gt_reshape(all, GT_DIMS(2, 3, 2, 2)));
    const gt_tensor factors = MATRIX(2, 2, 3, 5, 1e100, 7, 11);
    gt_backward_with(gt_det(a), factors, 0);
    const gt_tensor cofactors = gt_mul(gt_flip(a, GT_DIMS(-2, -1)), MATRIX(2, 1, -1, -1, 1));
    const gt_tensor expected = gt_mul(cofactors, gt_reshape(factors, GT_DIMS(2, 3, 1, 1)));
    expect_close(gt_div(gt_grad(a), expected), gt_full(ctx, GT_F64, gt_shape(a), 1), 1e-14);
}

TEST(det_times_its_incoming_gradient_may_leave_the_range) {
    const gt_tensor a = gt_require_grad(MATRIX(2, 1e-30, 0, 0, 2e-30));
    gt_backward(gt_scale(gt_det(a), 1e-260));
    expect_values(gt_scale(gt_grad(a), 1e290), 2, 0, 0, 1);
}

TEST(the_gradient_of_det_has_a_jvp) {
    const gt_tensor t = LEAF(0.5);
    const gt_tensor a = gt_add(noise(GT_F64, GT_DIMS(4, 4)), gt_mul(t, noise(GT_F64, GT_DIMS(4, 4))));
    const gt_tensor found = recorded_gradient(gt_sin(gt_det(a)), GT_NONE, a);
    const gt_tensor expected = recorded_gradient(gt_sin(det_by_minors(a)), GT_NONE, a);
    expect_close(gt_jvp(found, &t, (gt_tensor[]){VECTOR(1)}, 1, 0), gt_squeeze(gt_jacobian(expected, t, 0), -1), 1e-11);
}

TEST(det_refuses_a_third_derivative) {
    const gt_tensor a = gt_require_grad(noise(GT_F64, GT_DIMS(3, 3)));
    const gt_tensor direction = noise(GT_F64, GT_DIMS(3, 3));
    const gt_tensor first = recorded_gradient(gt_det(a), GT_NONE, a);
    expect_close(gt_jvp(first, &a, &direction, 1, 0), hessian_times(det_by_minors(a), a, direction), 1e-13);
    expect_error(gradient_of_sum(recorded_gradient(first, direction, a), a), GT_ERROR_GRAPH, "up to the second");
}

TEST(qr_of_dependent_columns_has_no_gradient) {
    const gt_tensor a = gt_require_grad(MATRIX(3, 1, 0.1, 2, 0.2, 3, 0.3));
    gt_tensor q;
    const gt_tensor r = gt_qr(a, &q);
    expect_close(gt_matmul(q, r), a, 1e-15);
    expect_error(gt_backward(total(r)), GT_ERROR_ARGUMENT, "column 1 of the matrix is a combination");
}

TEST(a_matrix_that_was_written_to_is_refused_in_backward) {
    const gt_tensor a = gt_require_grad(MATRIX(2, 2, 0, 1, 3));
    const gt_tensor loss = total(gt_solve_triangular(a, VECTOR(1, 2), lower));
    gt_copy(a, VECTOR(1));
    expect_error(gt_backward(loss), GT_ERROR_GRAPH, "gt_solve_triangular");
}

/* ---- Repeated values. Each loss is written twice: on the factors, and exactly, in products of the F64 matrix. */

typedef struct {
    gt_tensor a, weights; /* of one shape */
    bool is_symmetric;
    int64_t k;
    gt_tensor u, values, vh; /* the largest value comes first */
} factored;

static factored factors_of(gt_tensor a, gt_tensor weights, bool is_symmetric) {
    factored f = {.a = a, .weights = gt_cast(weights, gt_dtype_of(a)), .is_symmetric = is_symmetric};
    if (is_symmetric) {
        f.values = gt_flip(gt_eigh(symmetric(a), &f.u), GT_DIMS(0));
        f.u = gt_flip(f.u, GT_DIMS(1));
        f.vh = flip(f.u);
    } else {
        f.values = gt_svd(a, &f.u, &f.vh);
    }
    f.k = gt_size(f.values, 0);
    return f;
}

static gt_tensor matrix_of(const factored *f) { return f->is_symmetric ? symmetric(f->a) : f->a; }
static gt_tensor gram_of(const factored *f) { return gt_matmul(flip(matrix_of(f)), matrix_of(f)); }
static gt_tensor weighed(const factored *f, gt_tensor x) { return total(gt_mul(f->weights, x)); }
static gt_tensor squared(gt_tensor x) { return gt_mul(x, x); }

static gt_tensor values_of(const factored *f) {
    return f->is_symmetric ? gt_eigh(matrix_of(f), NULL) : gt_svd(f->a, NULL, NULL);
}

/* On the first right vector, by repeated squaring. */
static gt_tensor top_projector(const factored *f) {
    gt_tensor p = gram_of(f);
    for (int i = 0; i < 7; i++) {
        p = gt_matmul(p, p);
        p = gt_div(p, total(gt_diagonal(p, 0, 0, 1)));
    }
    return p;
}

static gt_tensor cubed_matrix(const factored *f, bool exactly) {
    if (exactly) return weighed(f, gt_matmul(matrix_of(f), gram_of(f)));
    return weighed(f, rebuilt(f->u, gt_mul(f->values, squared(f->values)), f->vh));
}

static gt_tensor the_matrix_itself(const factored *f, bool exactly) {
    return squared(weighed(f, exactly ? matrix_of(f) : rebuilt(f->u, f->values, f->vh)));
}

static gt_tensor moments(const factored *f, bool exactly) {
    if (exactly) return gt_mul(total(squared(gram_of(f))), total(squared(matrix_of(f))));
    const gt_tensor squares = squared(values_of(f));
    return gt_mul(total(squared(squares)), total(squares));
}

static gt_tensor largest_value(const factored *f, bool exactly) {
    if (exactly) return gt_sqrt(total(gt_mul(gram_of(f), top_projector(f))));
    return gt_max(values_of(f), GT_ALL_AXES, false);
}

static gt_tensor largest_term(const factored *f, bool exactly) {
    if (exactly) return squared(weighed(f, gt_matmul(matrix_of(f), top_projector(f))));
    return squared(
        weighed(f, rebuilt(gt_narrow(f->u, 1, 0, 1), gt_narrow(f->values, 0, 0, 1), gt_narrow(f->vh, 0, 0, 1))));
}

/* The projector on all right vectors but the first. */
static gt_tensor other_vectors(const factored *f, bool exactly) {
    const gt_tensor rest = gt_narrow(f->vh, 0, 1, f->k - 1);
    const gt_tensor p = exactly ? gt_sub(identity(GT_F64, f->k), top_projector(f)) : gt_matmul(flip(rest), rest);
    return squared(total(gt_mul(gt_narrow(f->weights, 0, 0, f->k), p)));
}

static gt_tensor term_and_squares(const factored *f, bool exactly) {
    return gt_add(largest_term(f, exactly), total(squared(exactly ? matrix_of(f) : f->values)));
}

static const struct {
    gt_tensor (*loss)(const factored *f, bool exactly);
    int sure_orders; /* the derivatives that are never refused where values are repeated, to within rounding */
} spectral_losses[] = {
    {cubed_matrix, 0},  {the_matrix_itself, 0}, {term_and_squares, 1}, {moments, 2},
    {largest_value, 2}, {largest_term, 2},      {other_vectors, 2},
};
enum { SPECTRAL_LOSSES = sizeof spectral_losses / sizeof *spectral_losses };

/* Its values are 5, then `repeated` and the same a `gap` higher, and the rest `repeated` or 2.5. */
static gt_tensor with_close_values(int64_t m, int64_t k, bool is_symmetric, double repeated, double gap, bool on_axes) {
    const gt_tensor values = gt_narrow(VECTOR(5, repeated, repeated + gap, 2.5, repeated, 2.5), 0, 0, k);
    const gt_tensor u = on_axes ? gt_eye(ctx, GT_F64, m, k) : orthonormal_columns(m, k);
    return rebuilt(u, values, is_symmetric ? flip(u) : (on_axes ? identity(GT_F64, k) : orthonormal_columns(k, k)));
}

static gt_tensor derivative(gt_tensor loss, gt_tensor a, gt_tensor direction, int order) {
    if (order == 2) return hessian_times(loss, a, gt_cast(direction, gt_dtype_of(a)));
    gt_tensor gradient = GT_NONE;
    gt_gradients(loss, GT_NONE, &a, 1, &gradient, GT_RETAIN_GRAPH);
    return gradient;
}

static double norm(gt_tensor x) { return gt_item(gt_reduce(x, GT_REDUCE_L2, GT_ALL_AXES, false, 1)); }

TEST_EACH(close_values_give_the_right_derivative_or_an_error, 4 * SPECTRAL_LOSSES) {
    enum { TRIALS = 120 };
    const gt_dtype dtype = _i % 2 ? GT_F32 : GT_F64;
    const bool is_symmetric = _i / 2 % 2;
    const int sure_orders = spectral_losses[_i / 4].sure_orders;
    for (int trial = 0; trial < TRIALS; trial++) {
        const gt_scope scope = gt_scope_begin(ctx);
        const int64_t k = 3 + trial % 4;
        const int64_t m = is_symmetric ? k : k + trial / 4 % 3;
        const double digits = gt_item(gt_uniform(ctx, GT_F64, GT_NO_DIMS, 0, dtype == GT_F32 ? 8 : 17));
        const double gap = trial % 3 ? pow(10, -digits) : 0;
        const double repeated = trial % 5 ? 1 : 0;
        const bool on_axes = trial % 7 == 0;
        const gt_tensor a =
            gt_require_grad(gt_cast(with_close_values(m, k, is_symmetric, repeated, gap, on_axes), dtype));
        const gt_tensor wide = gt_require_grad(gt_cast(gt_detach(a), GT_F64));
        gt_tensor weights = noise(GT_F64, GT_DIMS(m, k));
        if (on_axes) weights = gt_add(gt_triu(weights, 1), gt_tril(weights, -1));
        const gt_tensor direction = noise(GT_F64, GT_DIMS(m, k));
        const factored ours = factors_of(a, weights, is_symmetric);
        const factored exact = factors_of(wide, weights, is_symmetric);
        const gt_tensor loss = spectral_losses[_i / 4].loss(&ours, false);
        const gt_tensor exact_loss = spectral_losses[_i / 4].loss(&exact, true);
        for (int order = 1; order <= 2; order++) {
            name_case("trial %d, order %d, [%d, %d], a gap of %g at %g", trial, order, (int)m, (int)k, gap, repeated);
            const gt_tensor expected = derivative(exact_loss, wide, direction, order);
            const gt_tensor found = gt_cast(derivative(loss, a, direction, order), GT_F64);
            const bool is_sure = gap == 0 ? order <= sure_orders : order == 1 && sure_orders > 0 && !on_axes;
            if (gt_error(ctx) && !is_sure) {
                expect_error(0, GT_ERROR_ARGUMENT, "too close");
                continue;
            }
            if (gt_error(ctx)) fail_case("%s", gt_error_message(ctx));
            const double error = norm(gt_sub(found, expected)) / (1 + norm(expected));
            const double loosest = order == 2 ? 5e-2 : (dtype == GT_F32 ? 5e-3 : 2e-6);
            const double tolerance = gap > 0 ? loosest : (dtype == GT_F32 ? 1e-4 : 1e-12);
            if (!(error <= tolerance)) fail_case("the relative error is %g", error);
        }
        gt_scope_end(scope);
    }
}

TEST(a_matrix_function_is_refused_only_at_close_eigenvalues) {
    const gt_tensor u = VECTOR(0.36, 0.48, 0.8);
    const gt_tensor repeated = gt_add(identity(GT_F64, 3), gt_scale(gt_mul(u, gt_unsqueeze(u, 1)), 4));
    const gt_tensor apart = gt_add(repeated, MATRIX(3, 1e-7, 0, 0, 0, 0, 0, 0, 0, 0));
    const gt_tensor weights = MATRIX(3, 0, 1, 0, 0, 0, 0, 0, 0, 0);
    const gt_tensor a = gt_require_grad(gt_stack(TENSORS(apart, repeated), 0));
    gt_tensor v;
    const gt_tensor w = gt_eigh(a, &v);
    const gt_tensor entries = gt_mul(weights, rebuilt(v, squared(w), flip(v)));
    gt_backward_with(total(gt_select(entries, 0, 0)), GT_NONE, GT_RETAIN_GRAPH);
    expect_close(gt_select(gt_flatten(gt_grad(a), 0, -1), 0, 1), gt_scalar_like(a, 1.72), 1e-6);
    expect_error(gt_backward(total(entries)), GT_ERROR_ARGUMENT,
                 "gt_eigh: values 0 and 1 of the matrix at batch entry [1], 1 and 1, are too close");
}

/* The gap is 420 roundings of the largest value. F32 knows it well, and this loss's numerator does not cancel. */
TEST(the_vectors_of_close_values_have_a_hessian) {
    const gt_tensor a = gt_cast(MATRIX(3, 0.01, 2e-5, 0, 2e-5, 0.01003, 0, 0, 0, 1), GT_F32);
    gt_tensor products[2];
    for (int i = 0; i < 2; i++) {
        const gt_dtype dtype = i ? GT_F64 : GT_F32;
        const gt_tensor leaf = gt_require_grad(gt_clone(gt_detach(gt_cast(a, dtype))));
        gt_tensor v;
        gt_eigh(leaf, &v);
        const gt_tensor loss = squared(gt_select(gt_select(v, 0, 0), 0, 0));
        products[i] = gt_cast(hessian_times(loss, leaf, gt_cast(MATRIX(3, 1, 2, 3, 2, 0, 1, 3, 1, 2), dtype)), GT_F64);
    }
    ck_assert_double_lt(norm(gt_sub(products[0], products[1])), 1e-3 * norm(products[1]));
}

/* With the axes for vectors, each of these would send gt_eigh gradients of zero. */
TEST(a_loss_off_the_diagonal_is_seen_at_a_diagonal_matrix) {
    const gt_tensor weights = MATRIX(2, 0, 1, 0, 0);
    gt_tensor v;
    gt_tensor w = gt_eigh(gt_require_grad(identity(GT_F64, 2)), &v);
    expect_error(gt_backward(total(gt_mul(weights, rebuilt(v, gt_log(w), flip(v))))), GT_ERROR_ARGUMENT, "too close");
    w = gt_eigh(gt_require_grad(MATRIX(2, 0, 0, 0, 0)), &v);
    expect_error(gt_backward(total(gt_mul(weights, rebuilt(v, gt_exp(w), flip(v))))), GT_ERROR_ARGUMENT, "too close");
    const factored f = factors_of(gt_require_grad(MATRIX(3, 1, 0, 0, 0, 0, 0)), MATRIX(3, 0, 0, 0, 0, 0, 1), false);
    expect_error(gt_backward(weighed(&f, rebuilt(f.u, f.values, f.vh))), GT_ERROR_ARGUMENT,
                 "gt_svd: value 1 of the matrix, 0, is too close to 0");
}

TEST(small_values_of_a_graded_matrix_keep_their_vectors) {
    gt_tensor v;
    gt_eigh(MATRIX(3, 1e-30, 0, 0, 0, 2e-30, 0, 0, 0, 1), &v);
    expect_close(gt_abs(v), identity(GT_F64, 3), 0);
}

TEST_EACH(the_largest_of_equal_eigenvalues_has_a_subgradient_and_no_hessian, 2) {
    const gt_tensor a = gt_require_grad(identity(GT_F64, 2));
    gt_tensor v;
    const gt_tensor last = gt_select(gt_eigh(a, _i ? &v : NULL), 0, 1);
    expect_values(gt_eigh(derivative(last, a, GT_NONE, 1), NULL), 0, 1);
    expect_error(hessian_times(last, a, MATRIX(2, 1, 2, 2, 5)), GT_ERROR_ARGUMENT, "too close");
}

/* The nearest rotation to a rotation R, moved by R H, moves by R times the antisymmetric part of H. */
TEST(the_polar_factor_has_a_gradient_at_equal_singular_values) {
    const gt_tensor a = gt_require_grad(orthonormal_columns(4, 4));
    const factored f = factors_of(a, noise(GT_F64, GT_DIMS(4, 4)), false);
    const gt_tensor h = gt_matmul(flip(a), f.weights);
    expect_close(gradient_of_sum(weighed(&f, gt_matmul(f.u, f.vh)), a), gt_matmul(a, gt_sub(h, symmetric(h))), 1e-14);
}

/* With many outputs gt_jacobian tries columns first, which do not know the vectors of a repeated value. */
TEST(a_jacobian_at_repeated_values_goes_by_rows) {
    const gt_tensor a = gt_require_grad(with_close_values(3, 3, true, 1, 0, false));
    const factored f = factors_of(a, a, true);
    const gt_tensor rest = gt_narrow(f.u, 1, 1, 2);
    expect_close(gt_jacobian(gt_expand(gt_neg(gt_matmul(rest, flip(rest))), GT_DIMS(4, 3, 3)), a, 0),
                 gt_jacobian(gt_expand(top_projector(&f), GT_DIMS(4, 3, 3)), a, 0), 1e-13);
}

TEST(derivatives_that_a_limit_lacks_are_refused) {
    const gt_tensor a = gt_require_grad(with_close_values(3, 3, true, 1, 0, false));
    const gt_tensor direction = symmetric(noise(GT_F64, GT_DIMS(3, 3)));
    const factored f = factors_of(a, direction, true);
    expect_error(gt_jvp(cubed_matrix(&f, false), &a, &direction, 1, GT_RETAIN_GRAPH), GT_ERROR_ARGUMENT, "too close");
    const gt_tensor rest = gt_narrow(f.u, 1, 1, 2);
    expect_close(gt_jvp(gt_neg(gt_matmul(rest, flip(rest))), &a, &direction, 1, 0),
                 gt_jvp(top_projector(&f), &a, &direction, 1, 0), 1e-12);
    expect_close(gt_jvp(largest_term(&f, false), &a, &direction, 1, 0),
                 gt_jvp(largest_term(&f, true), &a, &direction, 1, 0), 1e-12);
    expect_close(gt_jvp(moments(&f, false), &a, &direction, 1, 0), gt_jvp(moments(&f, true), &a, &direction, 1, 0),
                 1e-12);
    const gt_tensor second = recorded_gradient(recorded_gradient(moments(&f, false), GT_NONE, a), direction, a);
    expect_error(gradient_of_sum(second, a), GT_ERROR_ARGUMENT, "too close for a derivative of this order");
}

/* ---- Shapes */

TEST(solve_tells_vectors_from_matrices) {
    const gt_tensor a = shuffled(noise(GT_F64, GT_DIMS(3, 3, 3)));
    const gt_tensor b = noise(GT_F64, GT_DIMS(3, 3));
    expect_close(gt_solve(a, b), gt_squeeze(gt_solve(a, gt_unsqueeze(b, -1)), -1), 0);
    expect_shape(gt_solve(a, gt_unsqueeze(b, 0)), 3, 3, 3);
    expect_shape(gt_solve(a, VECTOR(1, 2, 3)), 3, 3);
    expect_shape(gt_solve(a, noise(GT_F64, GT_DIMS(3, 2))), 3, 3, 2);
    expect_shape(gt_solve_triangular(a, b, lower), 3, 3, 3);
    expect_values(gt_solve_triangular(MATRIX(2, 1, 0, 1, 2), VECTOR(3, 4), (gt_triangular_options){.right = true}), 1,
                  2);
}

TEST(one_matrix_solves_a_batch_of_sides_at_once) {
    enum { N = 40, BATCH = 500 };
    const gt_tensor a = gt_require_grad(shuffled(noise(GT_F64, GT_DIMS(N, N))));
    const gt_tensor x = noise(GT_F64, GT_DIMS(BATCH, N, 1));
    const gt_tensor found = gt_solve(a, gt_detach(gt_matmul(a, x)));
    gt_backward(total(found));
    expect_close(found, x, 1e-13);
    ck_assert_uint_lt(gt_memory_usage(ctx).peak_bytes, sizeof(double) * BATCH * N * N / 2);
}

TEST_EACH(empty_operands_give_empty_results, 3) {
    const gt_dims shapes[] = {GT_DIMS(2, 0, 0), GT_DIMS(0, 3, 3), GT_DIMS(0, 30000, 30000)};
    const int64_t count = shapes[_i].at[0];
    const int64_t n = shapes[_i].at[1];
    const gt_tensor a = gt_require_grad(gt_empty(ctx, GT_F32, shapes[_i]));
    const gt_tensor b = gt_full(ctx, GT_F32, GT_DIMS(1, n, 2), 1);
    gt_tensor sign, v;
    const gt_tensor w = gt_eigh(a, &v);
    const gt_tensor results[] = {
        gt_cholesky(a), gt_inverse(a), v, gt_solve(a, b), gt_solve_triangular(a, b, lower), w, gt_slogdet(a, &sign),
    };
    const gt_dims expected[] = {
        shapes[_i],           shapes[_i],        shapes[_i],     GT_DIMS(count, n, 2),
        GT_DIMS(count, n, 2), GT_DIMS(count, n), GT_DIMS(count),
    };
    for (size_t i = 0; i < sizeof results / sizeof *results; i++) {
        expect_close(results[i], gt_full(ctx, GT_F32, expected[i], 0), 0);
        gt_backward_with(total(results[i]), GT_NONE, GT_RETAIN_GRAPH);
    }
    expect_close(sign, gt_full(ctx, GT_F32, GT_DIMS(count), 1), 0);
    ck_assert_uint_lt(gt_memory_usage(ctx).peak_bytes, 1 << 22);
}

TEST_EACH(empty_matrices_have_empty_factors, 4) {
    const gt_dims shapes[] = {GT_DIMS(2, 0, 0), GT_DIMS(2, 3, 0), GT_DIMS(2, 0, 3), GT_DIMS(0, 30000, 30000)};
    const int64_t count = shapes[_i].at[0];
    const int64_t m = shapes[_i].at[1];
    const int64_t n = shapes[_i].at[2];
    const int64_t k = m < n ? m : n;
    const gt_tensor a = gt_require_grad(gt_empty(ctx, GT_F32, shapes[_i]));
    gt_tensor u, vh, q;
    const gt_tensor s = gt_svd(a, &u, &vh);
    const gt_tensor r = gt_qr(a, &q);
    expect_shape(s, count, k);
    expect_shape(u, count, m, k);
    expect_shape(q, count, m, k);
    expect_shape(vh, count, k, n);
    expect_shape(r, count, k, n);
    expect_shape(gradient_of_sum(gt_add(rebuilt(u, s, vh), gt_matmul(q, r)), a), count, m, n);
    if (m != n) return;
    expect_close(gt_det(a), gt_full(ctx, GT_F32, GT_DIMS(count), 1), 0);
    expect_shape(gradient_of_sum(gt_det(a), a), count, m, n);
}

TEST(no_sides_give_no_solutions) {
    const gt_tensor a = gt_require_grad(identity(GT_F64, 2));
    const gt_tensor x = gt_solve(a, gt_empty(ctx, GT_F64, GT_DIMS(3, 2, 0)));
    expect_shape(x, 3, 2, 0);
    gt_backward(total(x));
    expect_values(gt_grad(a), 0, 0, 0, 0);
}

/* ---- Bad values */

/* Identities [2, 3, n, n], of which [1, 2] has `value` at a row and column. */
static gt_tensor spoiled(int64_t n, int64_t row, int64_t col, double value) {
    const gt_tensor a = gt_clone(gt_expand(identity(GT_F64, n), GT_DIMS(2, 3, n, n)));
    double *data = gt_mutable_data(a, GT_F64);
    data[(5 * n + row) * n + col] = value;
    return a;
}

TEST(errors_name_the_batch_entry_and_the_pivot) {
    const gt_tensor a = spoiled(70, 50, 50, 0);
    const gt_tensor b = noise(GT_F64, GT_DIMS(70));
    expect_error(gt_cholesky(spoiled(70, 50, 2, 2)), GT_ERROR_ARGUMENT,
                 "gt_cholesky: the matrix at batch entry [1, 2] is not positive definite: pivot 50 is -3");
    expect_error(gt_cholesky(spoiled(70, 41, 3, NAN)), GT_ERROR_ARGUMENT, "[1, 2] is not positive definite: pivot 41");
    expect_error(gt_cholesky(MATRIX(2, 1, 1, 1, 1)), GT_ERROR_ARGUMENT, "is 0; if rounding is the cause, add a little");
    expect_error(gt_cholesky(MATRIX(2, 1, 0, NAN, 1)), GT_ERROR_ARGUMENT, "nan; look for a NaN");
    expect_error(gt_cholesky(MATRIX(2, 1, 0, INFINITY, 1)), GT_ERROR_ARGUMENT, "-inf; look for a NaN, an infinity");
    expect_error(gt_solve(a, b), GT_ERROR_ARGUMENT, "gt_solve: the matrix at batch entry [1, 2] is singular: pivot 50");
    expect_error(gt_inverse(a), GT_ERROR_ARGUMENT,
                 "gt_inverse: the matrix at batch entry [1, 2] is singular: pivot 50");
    expect_error(gt_solve_triangular(a, b, lower), GT_ERROR_ARGUMENT, "[1, 2] is singular: pivot 50 is 0");
    expect_error(gt_inverse(MATRIX(2, 1, 2, 2, 4)), GT_ERROR_ARGUMENT, "the matrix is singular: pivot 1 is 0");
    expect_shape(gt_solve_triangular(a, b, (gt_triangular_options){.unitriangular = true}), 2, 3, 70);
}

static gt_tensor matrix_number(gt_tensor results, int64_t i) {
    return total(gt_narrow(gt_flatten(results, 0, 1), 0, i, 1));
}

TEST_EACH(a_nan_spoils_only_its_own_batch_entry, 3) {
    const int64_t places[][2] = {{0, 0}, {39, 1}, {20, 20}};
    const gt_tensor a = spoiled(40, places[_i][0], places[_i][1], NAN);
    gt_tensor v;
    const gt_tensor w = gt_eigh(a, &v);
    const gt_tensor results[] = {
        w,
        v,
        gt_inverse(a),
        gt_slogdet(a, NULL),
        gt_solve(a, noise(GT_F64, GT_DIMS(40))),
        gt_svd(a, NULL, NULL),
        gt_qr(a, NULL),
        gt_det(a),
        gradient_of_sum(gt_det(gt_require_grad(a)), a),
    };
    for (size_t i = 0; i < sizeof results / sizeof *results; i++) {
        ck_assert(isfinite(gt_item(matrix_number(results[i], 4))));
        ck_assert(isnan(gt_item(matrix_number(results[i], 5))));
    }
}

TEST(an_infinite_variance_is_inverted) {
    expect_values(gt_inverse(MATRIX(2, INFINITY, 0, 0, 2)), 0, 0, 0, 0.5);
    expect_values(gt_eigh(MATRIX(2, INFINITY, 0, 0, 2), NULL), NAN, NAN);
}

/* LAPACK's way to complain is to print and end the process, which would pass for a success. */
static int complaints;
void xerbla_(const char *routine, const int *argument, size_t length);
void xerbla_(const char *routine, const int *argument, size_t length) {
    fprintf(stderr, "%.*s refused argument %d\n", (int)length, routine, *argument);
    complaints++;
}

TEST_EACH(extreme_values_never_upset_lapack, 12) {
    const int64_t n = orders[_i];
    const gt_tensor extremes = VECTOR(0, 1, -1, 1.7e308, -1.7e308, 5e-324, 1e-160, 1e160, INFINITY, -INFINITY, NAN);
    for (int kinds = 3; kinds <= gt_numel(extremes); kinds++) {
        const gt_tensor picks = gt_uniform(ctx, GT_I64, GT_DIMS(n * n), 0, kinds);
        const gt_tensor a = gt_reshape(gt_index_select(extremes, 0, picks), GT_DIMS(n, n));
        gt_tensor v;
        expect_shape(gt_eigh(a, &v), n);
        expect_shape(gt_eigh(a, NULL), n);
        expect_shape(gt_svd(a, &v, NULL), n);
        expect_shape(gt_svd(a, NULL, NULL), n);
        expect_shape(gt_qr(a, NULL), n, n);
        ck_assert(!gt_is_failed(gt_slogdet(a, NULL)));
        if (gt_is_failed(gt_cholesky(a))) expect_error(0, GT_ERROR_ARGUMENT, "not positive definite");
        if (gt_is_failed(gt_inverse(a))) expect_error(0, GT_ERROR_ARGUMENT, "singular");
    }
    ck_assert_int_eq(complaints, 0);
}

/* ---- Threads */

#ifdef __linux__
static int threads_in_process(void) {
    FILE *status = fopen("/proc/self/status", "r");
    ck_assert_ptr_nonnull(status);
    char line[256];
    int count = 0;
    while (fgets(line, sizeof line, status)) {
        if (strncmp(line, "Threads:", strlen("Threads:")) == 0) count = atoi(line + strlen("Threads:"));
    }
    fclose(status);
    return count;
}

/* BLIS reads this at its first call, which comes later where each test has a process of its own. */
TEST(lapack_starts_no_thread) {
    setenv("BLIS_NUM_THREADS", "2", true);
    restart((gt_options){.threads = 1}, NULL);
    const gt_tensor a = noise(GT_F64, GT_DIMS(200, 200));
    const int before = threads_in_process();
    gt_tensor v;
    gt_eigh(a, &v);
    gt_svd(a, &v, NULL);
    gt_qr(a, &v);
    ck_assert_int_le(threads_in_process(), before);
    unsetenv("BLIS_NUM_THREADS");
}
#endif

/* ---- Reads past the end, which some kernels of BLIS make. CI runs this on each BLAS. */

static size_t whole_pages(size_t size) {
    const size_t page = page_size();
    return (size + page - 1) / page * page;
}

/* Each block ends at an unreadable page. */
static void *allocate_guarded(void *user, size_t size, size_t alignment) {
    (void)user;
    const size_t room = whole_pages(size);
    return map_guarded(room) + (room - size) / alignment * alignment;
}

static void release_guarded(void *user, void *block, size_t size) {
    (void)user;
    unmap_guarded((char *)block - (uintptr_t)block % page_size(), whole_pages(size));
}

TEST_EACH(lapack_stays_inside_its_workspace, FUNCTIONS) {
    gt_context *own = ctx;
    ctx = gt_context_new(&(gt_options){.threads = 1, .allocator = {allocate_guarded, release_guarded, NULL}});
    gt_triangular_options options = {.upper = false};
    for (int64_t n = 1; n <= 72; n++) {
        const gt_scope scope = gt_scope_begin(ctx);
        const gt_tensor inputs[] = {noise(GT_F64, GT_DIMS(n, n)), noise(GT_F64, GT_DIMS(n, 1 + n % 7))};
        ck_assert(isfinite(gt_item(total(functions[_i](inputs, &options)))));
        gt_scope_end(scope);
    }
    gt_context_free(ctx);
    ctx = own;
}

/* ---- Misuse */

TEST(bad_operands_are_refused) {
    const gt_tensor a = identity(GT_F64, 2);
    gt_tensor second = a;
    expect_error(gt_cholesky(VECTOR(1, 2)), GT_ERROR_SHAPE,
                 "gt_cholesky: takes square matrices [..., n, n], not shape [2]");
    gt_tensor u, vh;
    expect_error(gt_svd(VECTOR(1, 2), &u, &vh), GT_ERROR_SHAPE, "gt_svd: takes matrices [..., m, n], not shape [2]");
    ck_assert(gt_is_failed(u) && gt_is_failed(vh));
    expect_error(gt_inverse(MATRIX(1, 1, 2)), GT_ERROR_SHAPE, "not shape [1, 2]");
    expect_error(gt_slogdet(identity(GT_I64, 2), &second), GT_ERROR_DTYPE, "gt_slogdet: takes F32 or F64, not I64");
    ck_assert(gt_is_failed(second));
    expect_error(gt_eigh(second, NULL), GT_ERROR_ARGUMENT, "gt_eigh: got the result of a call that failed");
    expect_error(gt_solve(a, identity(GT_F32, 2)), GT_ERROR_DTYPE, "a is F64 but b is F32");
    expect_error(gt_solve(a, VECTOR(1, 2, 3)), GT_ERROR_SHAPE, "a of shape [2, 2] does not fit b of shape [3]");
    expect_error(gt_solve(a, gt_scalar_like(a, 1)), GT_ERROR_SHAPE, "b of shape []");
    expect_error(gt_solve(gt_expand(a, GT_DIMS(3, 2, 2)), gt_expand(a, GT_DIMS(4, 2, 2))), GT_ERROR_SHAPE, "[4, 2, 2]");
    expect_error(gt_solve_triangular(a, MATRIX(2, 1, 2), (gt_triangular_options){.right = true}), GT_ERROR_SHAPE,
                 "must be [..., k, n]");
}

TEST(bad_handles_are_refused) {
    const gt_tensor a = identity(GT_F64, 2);
    expect_error(gt_solve(GT_NONE, a), GT_ERROR_ARGUMENT, "gt_solve: got GT_NONE");
    expect_error(gt_solve(a, GT_NONE), GT_ERROR_ARGUMENT, "gt_solve: got GT_NONE");
    ck_assert(gt_is_failed(gt_cholesky(GT_NONE)));
    gt_context *other = gt_context_new(NULL);
    expect_error(gt_solve(a, gt_full(other, GT_F64, GT_DIMS(2), 1)), GT_ERROR_ARGUMENT, "another context");
    gt_context_free(other);
    gt_release(a);
    expect_error(gt_inverse(a), GT_ERROR_EXPIRED, "released");
}

TEST(sizes_past_lapacks_integers_are_refused_at_once) {
    gt_tensor v;
    expect_error(gt_eigh(gt_expand(VECTOR(1), GT_DIMS(46339, 46339)), &v), GT_ERROR_SHAPE, "at most 46338");
    ck_assert(gt_is_failed(v));
    expect_error(gt_qr(gt_expand(VECTOR(1), GT_DIMS(1 << 15, 1 << 14)), &v), GT_ERROR_SHAPE, "at most 268435456");
    expect_error(gt_cholesky(gt_expand(VECTOR(1), GT_DIMS(1 << 28, 1 << 28))), GT_ERROR_MEMORY, "out of memory");
    expect_error(gt_inverse(gt_expand(VECTOR(1), GT_DIMS(1 << 28, 1 << 28))), GT_ERROR_MEMORY, "out of memory");
}

static gt_function attempted;
static gt_tensor operands[2];

static void prepare_operands(void) {
    operands[0] = gt_require_grad(noise(GT_F64, GT_DIMS(34, 34)));
    operands[1] = gt_require_grad(noise(GT_F64, GT_DIMS(2, 34, 1)));
}

static gt_tensor attempt_gradient(void) {
    const gt_scope scope = gt_scope_begin(ctx);
    gt_triangular_options options = {.upper = false};
    gt_tensor gradient;
    gt_copy(gt_random_state(ctx).tensor, INDICES(1));
    gt_gradients(total(attempted(operands, &options)), GT_NONE, operands, 1, &gradient, 0);
    return gt_scope_return(scope, gradient);
}

TEST_EACH(any_allocation_may_fail, FUNCTIONS) {
    attempted = functions[_i];
    fail_each_allocation(prepare_operands, attempt_gradient, NULL);
}
