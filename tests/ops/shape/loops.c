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
}

static void check_copies(int64_t length) {
    check_copies_of(dtype, length);
    check_copies_of(dtype == GT_F32 ? GT_U8 : GT_I64, length);
}

TEST_EACH(copies_and_transposes, VARIANTS) {
    if (begin_variant(_i, 1)) for_each_length(check_copies);
}
