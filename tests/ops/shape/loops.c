/* Copies of views. The reference is the array that the view wraps, as gt_read itself copies with these kernels. */
#include "plain.h"

static double element(const void *data, gt_dtype of, int64_t at) {
    switch (of) {
    case GT_F32: return ((const float *)data)[at];
    case GT_F64: return ((const double *)data)[at];
    case GT_I64: return (double)((const int64_t *)data)[at];
    default: return ((const uint8_t *)data)[at];
    }
}

/* Of a view with three axes. */
static void check_copy(const char *kind, gt_tensor view) {
    name_case("a copy of %s, %s", tensor_text(view), kind);
    const gt_dtype of = gt_dtype_of(view);
    const gt_dims shape = gt_shape(view);
    const gt_dims strides = gt_strides(view);
    const void *source = gt_strided_data(view, of);
    const void *copy = gt_data(gt_clone(view), of);
    if (!copy) fail_case("%s", gt_error_message(ctx));
    int64_t to = 0;
    for (int64_t i = 0; i < shape.at[0]; i++) {
        for (int64_t j = 0; j < shape.at[1]; j++) {
            for (int64_t k = 0; k < shape.at[2]; k++) {
                const double expected = element(source, of, i * strides.at[0] + j * strides.at[1] + k * strides.at[2]);
                if (element(copy, of, to) != expected)
                    fail_case("element %d is %g, not %g", (int)to, element(copy, of, to), expected);
                to++;
            }
        }
    }
}

static void check_copies_of(gt_dtype of, int64_t length) {
    const gt_tensor x = guarded(gt_uniform(ctx, of, GT_DIMS(2, pick(1, 40), length), 0, 256), false);
    check_copy("contiguous", x);
    check_copy("with its last axes swapped", gt_transpose(x, 1, 2));
    check_copy("with its outer axes swapped", gt_transpose(x, 0, 2));
    check_copy("with gaps between rows", gt_narrow(x, 2, length / 3, length - length / 3));
    check_copy("expanded", gt_expand(gt_narrow(x, 2, 0, 1), gt_shape(x)));
    check_copy("with gaps, and backwards", guarded(x, true));
    check_copy("one row repeated", gt_expand(gt_narrow(x, 1, 0, 1), GT_DIMS(2, pick(16, 40), length)));
    const gt_tensor column = guarded(gt_uniform(ctx, of, GT_DIMS(1, length, 1), 0, 256), false);
    check_copy("each element repeated", gt_expand(column, GT_DIMS(1, length, pick(2, 5))));
    const gt_tensor points = guarded(gt_uniform(ctx, of, GT_DIMS(2, length, pick(2, 5)), 0, 256), false);
    check_copy("split into its few columns", gt_transpose(points, 1, 2));
}

static void check_copies(int64_t length) {
    check_copies_of(dtype, length);
    check_copies_of(dtype == GT_F32 ? GT_U8 : GT_I64, length);
}

TEST_EACH(copies_and_transposes, VARIANTS) {
    if (begin_variant(_i, 1)) for_each_length(check_copies);
}

/* Each piece is the result of an op of its own, in a shuffled order. Some are left out, and `twice` repeats one. */
static void check_slices(int64_t rows, int64_t cols, int64_t left_out, bool twice) {
    enum { MOST_COLS = 16, STEP = 7 }; /* which has no factor in common with the pieces' count */
    const gt_scope scope = gt_scope_begin(ctx);
    const int64_t count = cols / 2 + twice;
    const array x = input(GT_DIMS(rows, cols));
    name_case("pairs of columns of %s, without %d", tensor_text(x.tensor), (int)left_out);
    gt_tensor pieces[MOST_COLS];
    int64_t starts[MOST_COLS];
    int64_t used = 0;
    for (int64_t i = 0; i < count; i++) {
        starts[used] = i * STEP % (cols / 2) * 2;
        if (left_out >> starts[used] / 2 & 1) continue;
        pieces[used] = gt_narrow(x.tensor, 1, starts[used], 2);
        used++;
    }
    const array y = output(gt_cat(pieces, used, 1), GT_DIMS(rows, 2 * used));
    for (int64_t i = 0; i < rows * 2 * used; i++) {
        const int64_t at = i / (2 * used) * cols + starts[i / 2 % used] + i % 2;
        y.value[i] = x.value[at];
        x.grad[at] += y.grad[i];
    }
    expect_as_loop(y, x);
    gt_scope_end(scope);
}

TEST_EACH(slices_join_in_any_order_and_with_any_gaps, VARIANTS) {
    if (!begin_variant(_i, 1)) return;
    fill_fresh_memory_with(0xff);
    for (int64_t left_out = 0; left_out < 31; left_out++) {
        check_slices(3, 10, left_out, false);
        check_slices(3, 10, left_out, true);
    }
}

TEST_EACH(a_large_join_of_narrow_pieces_goes_in_bands, 2) {
    if (begin_variant(1, 1)) check_slices(9001, 10, _i, false);
}
