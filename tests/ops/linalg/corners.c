/* gradtape-linalg. The op table checks each op's gradients on small matrices; here are the values, the sizes at which
 * the work is split, the conventions and the errors. */
#include "support.h"

#include <gradtape/linalg.h>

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
    expect_close(gt_matmul(flip(v), v), identity(GT_F64, 3), 0);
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

static const gt_function functions[] = {of_cholesky, of_solve, of_solve_triangular, of_inverse, of_slogdet, of_eigh};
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

TEST_EACH(gradients_hold_to_third_order, FUNCTIONS) {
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

TEST_EACH(repeated_eigenvalues_have_a_gradient, 2) {
    const gt_tensor a = gt_require_grad(MATRIX(3, 2, 1, 1, 1, 2, 1, 1, 1, 2));
    gt_tensor v;
    const gt_tensor w = gt_eigh(a, _i ? &v : NULL);
    expect_values(w, 1, 1, 4);
    gt_backward(total(gt_mul(w, w)));
    expect_close(gt_grad(a), gt_scale(a, 2), 1e-14);
}

TEST(the_vectors_of_repeated_eigenvalues_have_no_finite_gradient) {
    const gt_tensor a = gt_require_grad(identity(GT_F64, 2));
    gt_tensor v;
    gt_eigh(a, &v);
    gt_backward(total(gt_mul(v, MATRIX(2, 1, 2, 3, 4))));
    ck_assert(!isfinite(gt_item(total(gt_grad(a)))));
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

TEST(a_matrix_that_was_written_to_is_refused_in_backward) {
    const gt_tensor a = gt_require_grad(MATRIX(2, 2, 0, 1, 3));
    const gt_tensor loss = total(gt_solve_triangular(a, VECTOR(1, 2), lower));
    gt_copy(a, VECTOR(1));
    expect_error(gt_backward(loss), GT_ERROR_GRAPH, "gt_solve_triangular");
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
    const gt_tensor results[] = {w, v, gt_inverse(a), gt_slogdet(a, NULL), gt_solve(a, noise(GT_F64, GT_DIMS(40)))};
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
        ck_assert(!gt_is_failed(gt_slogdet(a, NULL)));
        if (gt_is_failed(gt_cholesky(a))) expect_error(0, GT_ERROR_ARGUMENT, "not positive definite");
        if (gt_is_failed(gt_inverse(a))) expect_error(0, GT_ERROR_ARGUMENT, "singular");
    }
    ck_assert_int_eq(complaints, 0);
}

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
