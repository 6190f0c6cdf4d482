/* What is held, cached and given back. */
#include "models.h"
#include "support.h"

#include <limits.h>
#include <pthread.h>

/* The sanitizer learns nothing from further rounds of one loop, and makes each dear. */
#ifdef __SANITIZE_ADDRESS__
enum { MANY = 50000 };
#else
enum { MANY = 1000000 };
#endif

static void *chain(void *backward) {
    const gt_scope scope = gt_scope_begin(ctx);
    const gt_tensor x = LEAF(1);
    gt_tensor y = gt_clone(x);
    for (int i = 0; i < MANY; i++) {
        const gt_tensor next = gt_add(y, x);
        gt_release(y);
        y = next;
    }
    if (*(bool *)backward && gt_backward(y) == GT_OK) *(bool *)backward = gt_item(gt_grad(x)) != MANY + 1;
    gt_scope_end(scope);
    return NULL;
}

#ifndef PTHREAD_STACK_MIN /* on Windows */
#define PTHREAD_STACK_MIN 0
#endif

static void chain_on_a_small_stack(bool *backward) {
    pthread_attr_t small;
    pthread_t thread;
    pthread_attr_init(&small);
    ck_assert_int_eq(pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN > 65536 ? PTHREAD_STACK_MIN : 65536), 0);
    ck_assert(pthread_create(&thread, &small, chain, backward) == 0 && pthread_join(thread, NULL) == 0);
}

TEST_EACH(a_long_chain_needs_no_stack, 2) {
    bool backward_is_due = _i;
    if (platform_has(NEEDS_THREADS)) {
        chain_on_a_small_stack(&backward_is_due);
    } else {
        chain(&backward_is_due);
    }
    ck_assert(!backward_is_due);
    ck_assert_uint_eq(gt_memory_usage(ctx).live_bytes, 0);
}

TEST(a_saved_result_is_no_cycle) {
    const gt_tensor x = gt_require_grad(noise(GT_F32, GT_DIMS(3)));
    gt_release(gt_exp(x));
    gt_release(x);
    ck_assert_uint_eq(gt_memory_usage(ctx).live_bytes, 0);
}

TEST(the_cache_stays_bounded_and_gives_way) {
    restart((gt_options){.memory_limit = 32 << 20}, NULL);
    for (int64_t size = 1000; size < 4000000; size += size / 9)
        gt_release(gt_empty(ctx, GT_U8, GT_DIMS(size)));
    const gt_memory memory = gt_memory_usage(ctx);
    ck_assert_uint_le(memory.cached_bytes, 4 * memory.peak_bytes + (1 << 20));
    ck_assert(!gt_is_failed(gt_empty(ctx, GT_U8, GT_DIMS(30 << 20))));
    expect_error(gt_empty(ctx, GT_U8, GT_DIMS(4 << 20)), GT_ERROR_MEMORY, "memory limit");
}

TEST(recorded_gradients_make_no_cycle) {
    const gt_scope scope = gt_scope_begin(ctx);
    const gt_tensor x = LEAF(3);
    gt_backward_with(gt_pow_scalar(x, 3), GT_NONE, GT_CREATE_GRAPH);
    gt_backward_with(gt_grad(x), GT_NONE, GT_CREATE_GRAPH);
    expect_values(gt_grad(x), 27 + 18);
    gt_scope_end(scope);
    ck_assert_uint_eq(gt_memory_usage(ctx).live_bytes, 0);
}

static model m;

static void build(void (*builder)(model *m), int64_t batch) {
    m = (model){.ctx = ctx, .dtype = GT_F64, .batch = batch, .length = 8, .batch_norm = true};
    builder(&m);
}

static void (*const builders[])(model *m) = {build_tiny_mlp, build_mlp, build_cnn, build_gru, build_transformer};

TEST_EACH(a_warm_step_calls_no_allocator, 5) {
    restart((gt_options){.threads = 2}, NULL);
    build(builders[_i], 8);
    train_step(&m);
    train_step(&m);
    const gt_memory warm = gt_memory_usage(ctx);
    for (int i = 0; i < 3; i++)
        train_step(&m);
    ck_assert_uint_eq(gt_memory_usage(ctx).allocator_calls, warm.allocator_calls);
    ck_assert_uint_eq(gt_memory_usage(ctx).live_bytes, warm.live_bytes);
}

TEST(a_million_steps_of_varying_shapes_hold_memory_flat) {
    const gt_tensor x = noise(GT_F32, GT_DIMS(257)), w = gt_require_grad(noise(GT_F32, GT_NO_DIMS));
    gt_memory early = {0};
    for (int64_t step = 0; step < MANY; step++) {
        const gt_scope scope = gt_scope_begin(ctx);
        gt_backward(total(gt_mul(gt_narrow(x, 0, 0, step * 37 % 257), w)));
        gt_scope_end(scope);
        if (step == 1000) early = gt_memory_usage(ctx);
    }
    const gt_memory late = gt_memory_usage(ctx);
    ck_assert_uint_eq(late.live_bytes + late.cached_bytes, early.live_bytes + early.cached_bytes);
    ck_assert_uint_eq(late.allocator_calls, early.allocator_calls);
}

TEST(the_cache_can_be_given_back) {
    const gt_tensor kept = VECTOR(1, 2);
    gt_release(gt_empty(ctx, GT_U8, GT_DIMS(8 << 20)));
    ck_assert_uint_ge(gt_memory_usage(ctx).cached_bytes, 8 << 20);
    gt_release_cache(ctx);
    gt_release_cache(NULL);
    ck_assert_uint_eq(gt_memory_usage(ctx).cached_bytes, 0);
    expect_values(kept, 1, 2);
}

/* With 32-bit sizes, each of these once wrapped around to a small number. */
TEST(a_size_beyond_the_address_space_is_refused) {
    expect_error(gt_full(ctx, GT_F32, GT_DIMS(32768, 32768), 1), GT_ERROR_MEMORY, "out of memory");
    expect_error(gt_full(ctx, GT_U8, GT_DIMS(65536, 65537), 1), GT_ERROR_MEMORY, "out of memory");
    expect_error(gt_full(ctx, GT_F64, GT_DIMS((int64_t)1 << 56), 1), GT_ERROR_MEMORY, "out of memory");
}
