/* Products large enough for BLIS. Their operands are small whole numbers, so every result must be exact. */
#include <gradtape/gradtape.h>
#include <stdlib.h>

static int left(int64_t i, int64_t l) { return (int)((i * 7 + l * 13 + i * l) % 11) - 5; }
static int right(int64_t l, int64_t j) { return (int)((l * 5 + j * 3 + l * j) % 13) - 6; }
static int shift(int64_t i, int64_t j) { return (int)((i + j) % 17); }

static gt_tensor table(gt_context *ctx, int64_t rows, int64_t cols, int (*entry)(int64_t, int64_t)) {
    const gt_tensor t = gt_empty(ctx, GT_F64, GT_DIMS(rows, cols));
    double *data = gt_mutable_data(t, GT_F64);
    for (int64_t i = 0; data && i < rows * cols; i++)
        data[i] = entry(i / cols, i % cols);
    return t;
}

static gt_tensor product_by_loops(gt_tensor a, gt_tensor b) {
    const int64_t m = gt_shape(a).at[0], k = gt_shape(a).at[1], n = gt_shape(b).at[1];
    const gt_tensor c = gt_full(gt_context_of(a), GT_F64, GT_DIMS(m, n), 0);
    const double *x = gt_data(a, GT_F64), *y = gt_data(b, GT_F64);
    double *z = gt_mutable_data(c, GT_F64);
    for (int64_t i = 0; z && i < m; i++)
        for (int64_t l = 0; l < k; l++)
            for (int64_t j = 0; j < n; j++)
                z[i * n + j] += x[i * k + l] * y[l * n + j];
    return c;
}

static gt_tensor by_columns(gt_tensor t) { return gt_transpose(gt_contiguous(gt_transpose(t, 0, 1)), 0, 1); }

static int differs(const char *what, gt_tensor found, gt_tensor expected) {
    const double error = gt_item(gt_sum(gt_abs(gt_sub(gt_cast(found, GT_F64), expected)), GT_ALL_AXES, false));
    if (error != 0) printf("%s in %s is off by %g\n", what, gt_dtype_name(gt_dtype_of(found)), error);
    return error != 0;
}

static int failures_of(int threads, int64_t m, int64_t k, int64_t n) {
    gt_context *ctx = gt_context_new(&(gt_options){.threads = threads});
    const gt_tensor a64 = table(ctx, m, k, left), b64 = table(ctx, k, n, right);
    const gt_tensor bias = gt_reshape(table(ctx, 1, n, shift), GT_DIMS(n)), expected = product_by_loops(a64, b64);
    int failures = 0;
    for (gt_dtype dtype = GT_F32; dtype <= GT_F64; dtype++) {
        const gt_tensor a = gt_cast(a64, dtype), b = gt_cast(b64, dtype);
        failures += differs("a product by rows", gt_matmul(a, b), expected);
        failures += differs("a product by columns", gt_matmul(by_columns(a), by_columns(b)), expected);
        failures += differs("a linear layer", gt_linear(a, gt_contiguous(gt_transpose(b, 0, 1)), gt_cast(bias, dtype)),
                            gt_add(expected, bias));
    }
    if (gt_error(ctx)) fprintf(stderr, "%s\n", gt_error_message(ctx));
    gt_context_free(ctx);
    return failures;
}

int main(void) {
    const int failures = failures_of(1, 512, 512, 512) + failures_of(2, 601, 523, 517) + failures_of(3, 515, 529, 643);
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
