/* gt_buffer_allocator. GRADTAPE_TEST_STEPS sets the length of the runs of varying shapes. */
#include "models.h"
#include "support.h"

#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 64, GUARD = 0x5a };

static uint64_t random_state;

/* From 1 to `most`. */
static int64_t draw(int64_t most) {
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return 1 + (int64_t)(random_state >> 33) % most;
}

/* From 1 to 2^bits, with every order of magnitude as likely. */
static int64_t draw_any_size(int bits) { return draw((int64_t)1 << draw(bits)); }

static gt_context *context_in(void *memory, size_t size) {
    return gt_context_new(&(gt_options){.threads = 1, .allocator = gt_buffer_allocator(memory, size)});
}

/* ---- The allocator alone */

static size_t largest_block(gt_allocator a, size_t size) {
    void *block;
    while (size > 0 && !(block = a.allocate(a.user, size, ALIGNMENT)))
        size--;
    if (size > 0) a.release(a.user, block, size);
    return size;
}

TEST_EACH(blocks_are_aligned_and_apart_and_join_again, 3) {
    enum { SIZE = 100000, BLOCKS = 64 };
    static unsigned char memory[SIZE + 2 * ALIGNMENT];
    memset(memory, GUARD, sizeof memory);
    unsigned char *start = memory + 1 + (ptrdiff_t)31 * _i;
    const gt_allocator a = gt_buffer_allocator(start, SIZE);
    const size_t capacity = largest_block(a, SIZE);
    ck_assert_uint_gt(capacity, SIZE - 3 * ALIGNMENT);

    unsigned char *blocks[BLOCKS] = {0};
    size_t sizes[BLOCKS] = {0};
    int refusals = 0;
    random_state = (uint64_t)_i;
    for (int turn = 0; turn < 5000 + BLOCKS; turn++) {
        const int k = turn < 5000 ? (int)draw(BLOCKS) - 1 : turn - 5000;
        if (blocks[k]) {
            if (blocks[k][0] != k || memcmp(blocks[k], blocks[k] + 1, sizes[k] - 1) != 0) fail_case("blocks overlap");
            a.release(a.user, blocks[k], sizes[k]);
        }
        if (turn >= 5000) continue;
        sizes[k] = (size_t)draw_any_size(15);
        blocks[k] = a.allocate(a.user, sizes[k], ALIGNMENT);
        refusals += !blocks[k];
        if ((uintptr_t)blocks[k] % ALIGNMENT != 0) fail_case("a block is not aligned");
        if (blocks[k]) memset(blocks[k], k, sizes[k]);
    }
    ck_assert(refusals > 0 && refusals < 1000);
    ck_assert_uint_eq(largest_block(a, SIZE), capacity);
    for (unsigned char *at = memory; at < memory + sizeof memory; at++) {
        if ((at < start || at >= start + SIZE) && *at != GUARD) fail_case("it wrote outside its memory");
    }
    ck_assert(!a.allocate(a.user, SIZE_MAX, ALIGNMENT) && !a.allocate(a.user, 1, 2 * (size_t)ALIGNMENT));
}

/* A list of the gaps would take minutes for this, and a tree without balance would overflow the stack. */
TEST(many_gaps_join_again) {
    enum { BLOCKS = 200000, SIZE = (BLOCKS + 2) * ALIGNMENT };
    char *memory = malloc(SIZE);
    void **blocks = malloc(BLOCKS * sizeof *blocks);
    const gt_allocator a = gt_buffer_allocator(memory, SIZE);
    for (int i = 0; i < BLOCKS; i++)
        blocks[i] = a.allocate(a.user, ALIGNMENT, ALIGNMENT);
    ck_assert(blocks[BLOCKS - 1]);
    for (int first = 0; first < 2; first++) {
        for (int i = first; i < BLOCKS; i += 2)
            a.release(a.user, blocks[i], ALIGNMENT);
    }
    ck_assert(a.allocate(a.user, (size_t)BLOCKS * ALIGNMENT, ALIGNMENT));
    free(blocks);
    free(memory);
}

/* ---- Too little */

static void note_error(void *user, gt_status status, const char *message) {
    log_message(message);
    *(gt_status *)user = status;
}

static void expect_no_context(void *memory, size_t size) {
    gt_status status = GT_OK;
    const gt_options options = {
        .allocator = gt_buffer_allocator(memory, size), .on_error = note_error, .on_error_user = &status};
    const gt_context *none = gt_context_new(&options);
    ck_assert(!none && status == GT_ERROR_MEMORY && strstr(gt_error_message(none), "on_error"));
}

static void note_buffer_size(void *user, gt_status status, const char *message) {
    *(bool *)user = status == GT_ERROR_MEMORY && strstr(message, " bytes in a buffer of 1000");
}

TEST(a_buffer_that_cannot_hold_a_context_is_named_by_its_size) {
    static char memory[1000];
    bool is_named = false;
    const gt_options options = {.allocator = gt_buffer_allocator(memory, sizeof memory),
                                .on_error = note_buffer_size,
                                .on_error_user = &is_named};
    ck_assert(!gt_context_new(&options) && is_named);
}

TEST(no_memory_gives_no_context) {
    expect_no_context(NULL, 0);
    expect_no_context(NULL, 1 << 20);
    static char some[1 << 16];
    expect_no_context(some, (size_t)-1000);
    for (size_t size = 0; size < 300; size++) {
        char *memory = malloc(size + 1);
        expect_no_context(memory + 1, size);
        free(memory);
    }
}

TEST(every_size_trains_or_fails_cleanly) {
    double wanted = NAN;
    int failures = 0;
    for (size_t size = 1 << 18; size > 0; size -= size / 50 + 1) {
        char *memory = malloc(size + 1);
        model m = {.ctx = context_in(memory + 1, size), .dtype = GT_F32, .batch = 4};
        if (m.ctx) {
            build_tiny_mlp(&m);
            train_step(&m);
            const double loss = train_step(&m);
            if (isnan(wanted)) wanted = loss;
            ck_assert(gt_error(m.ctx) ? gt_error(m.ctx) == GT_ERROR_MEMORY : loss == wanted);
            failures += gt_error(m.ctx) != GT_OK;
        }
        gt_context_free(m.ctx);
        free(memory);
    }
    ck_assert(isfinite(wanted) && failures > 0);
}

TEST(a_context_is_small_and_leaves_the_buffer_whole) {
    static char memory[5 * 1024 + 512];
    const gt_options options = {.allocator = gt_buffer_allocator(memory, sizeof memory)};
    const size_t capacity = largest_block(options.allocator, sizeof memory);
    for (int round = 0; round < 2; round++) {
        gt_context *own = gt_context_new(&options);
        ck_assert(own);
        gt_context_free(own);
        ck_assert_uint_eq(largest_block(options.allocator, sizeof memory), capacity);
    }
}

/* ---- Steps of varying shapes */

enum { FEATURES = 8, WIDTH = 32, CLASSES = 4, KEPT = 16 };

typedef struct {
    gt_context *ctx;
    gt_tensor first, square, last, scale;
    gt_tensor kept[KEPT];
} learner;

static gt_tensor filled(gt_context *context, gt_dims shape) { return gt_full(context, GT_F32, shape, 0.01); }

static gt_tensor dense(gt_tensor x, gt_tensor weight) { return gt_relu(gt_linear(x, weight, GT_NONE)); }

static void replace_a_kept_tensor(learner *l, int64_t longest) {
    gt_tensor *old = &l->kept[draw(KEPT) - 1];
    gt_release(*old);
    *old = gt_keep(filled(l->ctx, GT_DIMS(draw(longest))));
}

static gt_tensor varying_batch(learner *l) {
    const int64_t batch = draw(128);
    const gt_tensor hidden = dense(dense(filled(l->ctx, GT_DIMS(batch, FEATURES)), l->first), l->square);
    return gt_cross_entropy(gt_linear(hidden, l->last, GT_NONE), gt_full(l->ctx, GT_I64, GT_DIMS(batch), 1));
}

static gt_tensor varying_sequence(learner *l) {
    const gt_tensor x = dense(filled(l->ctx, GT_DIMS(draw(100), FEATURES)), l->first);
    return total(gt_matmul(gt_softmax(gt_linear(x, x, GT_NONE), 1), x));
}

static gt_tensor varying_depth(learner *l) {
    gt_tensor x = filled(l->ctx, GT_DIMS(draw(16), WIDTH));
    for (int64_t layers = draw(12); layers > 0; layers--)
        x = dense(x, l->square);
    return total(x);
}

static gt_tensor one_large_tensor(learner *l) { return total(gt_mul(filled(l->ctx, GT_DIMS(draw(30000))), l->scale)); }

static gt_tensor tensors_that_outlive_steps(learner *l) {
    const gt_tensor loss = varying_batch(l);
    replace_a_kept_tensor(l, 1000);
    return loss;
}

static gt_tensor sizes_of_every_order(learner *l) {
    gt_tensor sum = l->scale;
    for (int64_t terms = draw(6); terms > 0; terms--)
        sum = gt_add(sum, total(gt_mul(filled(l->ctx, GT_DIMS(draw_any_size(15))), l->scale)));
    replace_a_kept_tensor(l, 100);
    gt_empty(l->ctx, GT_F32, GT_DIMS(draw_any_size(17)));
    return sum;
}

static gt_tensor (*const losses[])(learner *l) = {
    varying_batch, varying_sequence, varying_depth, one_large_tensor, tensors_that_outlive_steps, sizes_of_every_order,
};

/* Returns the peak. */
static size_t train(gt_context *context, gt_tensor (*loss_of)(learner *l)) {
    const char *asked = getenv("GRADTAPE_TEST_STEPS");
    const int64_t steps = asked ? strtoll(asked, NULL, 10) : 200;
    random_state = 7;
    learner l = {.ctx = context};
    l.first = gt_require_grad(filled(context, GT_DIMS(WIDTH, FEATURES)));
    l.square = gt_require_grad(filled(context, GT_DIMS(WIDTH, WIDTH)));
    l.last = gt_require_grad(filled(context, GT_DIMS(CLASSES, WIDTH)));
    l.scale = gt_require_grad(filled(context, GT_DIMS(1)));
    gt_optimizer *adam = gt_adam_new(TENSORS(l.first, l.square, l.last, l.scale), gt_adam_defaults(0));
    for (int64_t step = 0; step < steps; step++) {
        const gt_scope scope = gt_scope_begin(context);
        gt_optimizer_zero_grad(adam);
        gt_backward(loss_of(&l));
        gt_optimizer_step(adam);
        gt_scope_end(scope);
    }
    return gt_memory_usage(context).peak_bytes;
}

/* Runs a job in a buffer of this size, which starts at an address that depends on it. Returns the size that it needed,
 * or 0 if it was refused. */
static size_t needed_in(size_t size, void (*job)(gt_context *context, int which), int which) {
    char *memory = malloc(size + ALIGNMENT);
    gt_context *own = context_in(memory + size % 61, size);
    job(own, which);
    ck_assert(gt_error(own) == GT_OK || gt_error(own) == GT_ERROR_MEMORY);
    const size_t needed = gt_error(own) ? 0 : gt_memory_usage(own).buffer_bytes;
    gt_context_free(own);
    free(memory);
    return needed;
}

/* Returns that size. */
static size_t expect_exact_size(void (*job)(gt_context *context, int which), int which) {
    const size_t needed = needed_in(1 << 24, job, which);
    ck_assert_uint_gt(needed, 0);
    ck_assert_uint_eq(needed_in(needed - 1, job, which), 0);
    for (size_t extra = 0; extra < needed; extra = 16 * extra + 100)
        ck_assert_uint_eq(needed_in(needed + extra, job, which), needed);
    return needed;
}

static void train_with_loss(gt_context *context, int which) { train(context, losses[which]); }

TEST_EACH(varying_shapes_need_the_reported_size_which_is_under_twice_their_peak, sizeof losses / sizeof *losses) {
    const size_t peak = train(ctx, losses[_i]);
    ck_assert(!gt_error(ctx) && gt_memory_usage(ctx).buffer_bytes == 0);
    ck_assert_uint_le(expect_exact_size(train_with_loss, _i), 2 * peak);
}

/* ---- Many small ops, whose handles and plan take more than their tensors */

enum { MOST_LAYERS = 300, OPS_PER_LAYER = 3 };

typedef struct {
    int layers, weight_count;
    gt_tensor x, weights[MOST_LAYERS];
    gt_optimizer *adam;
} tower;

static void step_tower(void *user) {
    const tower *t = user;
    gt_tensor x = t->x;
    for (int i = 0; i < t->layers; i++)
        x = gt_add(x, dense(x, t->weights[i % t->weight_count]));
    gt_optimizer_zero_grad(t->adam);
    gt_backward(total(x));
    gt_clip_grad_norm_tensor(t->weights, t->weight_count, 1);
    gt_optimizer_step(t->adam);
}

/* Returns the peak. */
static size_t train_tower(gt_context *context, tower t, bool replays) {
    t.x = filled(context, GT_DIMS(1, 4));
    for (int i = 0; i < t.weight_count; i++)
        t.weights[i] = gt_require_grad(filled(context, GT_DIMS(4, 4)));
    t.adam = gt_adam_new(t.weights, t.weight_count, gt_adam_defaults(0));
    gt_plan *plan = replays ? gt_capture(context, step_tower, &t) : NULL;
    for (int step = 0; step < 3; step++) {
        const gt_scope scope = gt_scope_begin(context);
        if (replays) {
            gt_replay(plan, &t);
        } else {
            step_tower(&t);
        }
        gt_scope_end(scope);
    }
    return gt_memory_usage(context).peak_bytes;
}

static const struct {
    int layers, weight_count;
} towers[] = {{1, 1}, {6, 6}, {30, 1}, {MOST_LAYERS, 1}, {MOST_LAYERS, MOST_LAYERS}};

static tower tower_at(int which) {
    return (tower){.layers = towers[which / 2].layers, .weight_count = towers[which / 2].weight_count};
}

static void train_tower_at(gt_context *context, int which) { train_tower(context, tower_at(which), which % 2); }

TEST_EACH(fixed_shapes_need_the_reported_size_which_is_near_their_peak, 2 * (sizeof towers / sizeof *towers)) {
    const tower t = tower_at(_i);
    const bool replays = _i % 2;
    const size_t ops = (size_t)t.layers * OPS_PER_LAYER + 2;
    const size_t weights = (size_t)t.weight_count;
    const size_t peak = train_tower(ctx, t, replays);
    size_t most = peak + peak / 10 + 16000 + 100 * (ops + weights);
    if (replays) most += 1500 * ops + 4000 * weights;
    ck_assert_uint_le(expect_exact_size(train_tower_at, _i), most);
}

/* ---- The cache, and refusals */

TEST(the_cache_does_not_add_to_the_size) {
    enum { SIZE = 1 << 20, LARGEST = SIZE / 4 };
    void *memory = malloc(SIZE);
    gt_context *own = context_in(memory, SIZE);
    for (int64_t size = 1000; size < LARGEST; size += size / 9)
        gt_release(gt_empty(own, GT_U8, GT_DIMS(size)));
    ck_assert(!gt_error(own) && gt_memory_usage(own).buffer_bytes < LARGEST + 16000);
    gt_context_free(own);
    free(memory);
}

TEST(the_next_context_in_a_buffer_reports_its_own_size) {
    static char memory[100000];
    const gt_options options = {.allocator = gt_buffer_allocator(memory, sizeof memory)};
    gt_context *own = gt_context_new(&options);
    const size_t at_first = gt_memory_usage(own).buffer_bytes;
    gt_empty(own, GT_U8, GT_DIMS(50000));
    ck_assert_uint_gt(gt_memory_usage(own).buffer_bytes, at_first + 50000);
    gt_context_free(own);
    own = gt_context_new(&options);
    ck_assert_uint_eq(gt_memory_usage(own).buffer_bytes, at_first);
    gt_context_free(own);
}

TEST(a_refusal_gives_the_size_and_the_largest_gap) {
    static char memory[100000];
    const gt_allocator a = gt_buffer_allocator(memory, sizeof memory);
    gt_context *own = gt_context_new(&(gt_options){.allocator = a});
    gt_empty(own, GT_U8, GT_DIMS(60000));
    gt_empty(own, GT_U8, GT_DIMS(60000));
    char wanted[100];
    (void)snprintf(wanted, sizeof wanted, "a buffer of 100000, whose largest gap is %zu",
                   largest_block(a, sizeof memory));
    log_message(gt_error_message(own));
    ck_assert_msg(strstr(gt_error_message(own), wanted), "%s", gt_error_message(own));
    gt_context_free(own);
}
