/* Products that are large enough for BLIS. The linker sends the library's calls of it through this file. */
#define _GNU_SOURCE /* for RTLD_DEFAULT */
#include "kernels/matmul/blis_functions.h"
#include "support.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static atomic_int calls;

void __real_gt__blis_multiply(gt_dtype dtype, const void *product);

void __wrap_gt__blis_multiply(gt_dtype dtype, const void *product) {
    calls++;
    __real_gt__blis_multiply(dtype, product);
}

/* We leave BLIS alone on a CPU that it does not know. So it is told to use its Haswell kernels wherever they can run,
 * before its first call. Returns whether it has kernels other than its portable ones. */
static bool give_blis_kernels(void) {
#if defined(__x86_64__) && defined(BLIS_CONFIG_HASWELL)
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        char number[16];
        (void)snprintf(number, sizeof number, "%d", (int)BLIS_ARCH_HASWELL);
        setenv("BLIS_ARCH_TYPE", number, 1);
        return true;
    }
#endif
    blis_functions blis;
    ck_assert(gt__find_blis(&blis));
    blis.init();
    return strcmp(blis.arch_string(blis.arch_query_id()), "generic") != 0;
}

static bool has_kernels;

static void start(int threads) {
    has_kernels = give_blis_kernels();
    restart((gt_options){.threads = threads}, NULL);
    calls = 0;
}

static void expect_calls(int count) {
    ck_assert_int_eq(calls, has_kernels ? count : 0);
    calls = 0;
}

/* Small whole numbers, so that any order of summing is exact. */
static gt_tensor whole_numbers(gt_dtype dtype, gt_dims shape) {
    return guarded(gt_cast(gt_uniform(ctx, GT_I64, shape, -3, 4), dtype), false);
}

static gt_tensor flipped(gt_tensor t) { return gt_transpose(t, -1, -2); }

/* Every element of c takes part in c v = a (b v), and our own kernel computes both sides. */
static void expect_product(gt_tensor c, gt_tensor a, gt_tensor b) {
    const gt_tensor v = gt_add_scalar(gt_cast(whole_numbers(GT_F64, GT_DIMS(gt_size(c, -1))), GT_F64), 4);
    expect_close(gt_matmul(gt_cast(c, GT_F64), v), gt_matmul(gt_cast(a, GT_F64), gt_matmul(gt_cast(b, GT_F64), v)), 0);
    expect_calls(0);
}

TEST_EACH(strips_of_a_linear_layer_reach_blis, 2) {
    start(2);
    const gt_dtype dtype = _i ? GT_F64 : GT_F32;
    const gt_tensor x = whole_numbers(dtype, GT_DIMS(_i ? 515 : 519, 513));
    const gt_tensor weight = whole_numbers(dtype, GT_DIMS(517, 513));
    const gt_tensor bias = whole_numbers(dtype, GT_DIMS(517));
    const gt_tensor y = gt_linear(x, weight, bias);
    expect_calls(2);
    expect_product(gt_sub(y, bias), x, flipped(weight));
}

TEST(layers_of_a_deep_product_reach_blis) {
    start(2);
    const gt_tensor a = flipped(whole_numbers(GT_F32, GT_DIMS(1025, 512)));
    const gt_tensor b = whole_numbers(GT_F32, GT_DIMS(1025, 512));
    const gt_tensor c = gt_matmul(a, b);
    expect_calls(2);
    expect_product(c, a, b);
}

TEST(blis_sums_a_broadcast_operands_gradient) {
    start(1);
    const gt_tensor a = gt_require_grad(whole_numbers(GT_F32, GT_DIMS(512, 512)));
    const gt_tensor b = whole_numbers(GT_F32, GT_DIMS(2, 512, 512));
    const gt_tensor seed = whole_numbers(GT_F32, GT_DIMS(2, 512, 512));
    gt_backward_with(gt_matmul(a, b), seed, 0);
    expect_calls(4);
    expect_product(gt_grad(a), gt_flatten(gt_transpose(seed, 0, 1), 1, 2), gt_flatten(flipped(b), 0, 1));
}

TEST(strides_that_blis_cannot_take_stay_with_us) {
    start(1);
    const gt_tensor a = gt_expand(whole_numbers(GT_F32, GT_DIMS(1, 512)), GT_DIMS(512, 512));
    const gt_tensor c = gt_matmul(a, a);
    expect_calls(0);
    expect_product(c, a, a);
}

/* Any of these in the global scope would take the place of the host's own, in every library that it loads later. */
TEST(blis_gives_the_host_no_blas_names) {
    start(1);
    const gt_tensor a = whole_numbers(GT_F32, GT_DIMS(512, 512));
    gt_matmul(a, a);
    expect_calls(1);
    const char *const names[] = {"dgemm_", "cblas_sgemm", "xerbla_", "lsame_", "bli_init"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        ck_assert_msg(!dlsym(RTLD_DEFAULT, names[i]), "%s is in the global scope", names[i]);
    }
}
