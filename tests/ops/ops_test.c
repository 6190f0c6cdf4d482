/* What every row of the op table must pass. */
#include "op_table.h"
#include "support.h"

#include <string.h>

static op_row row;
static gt_tensor inputs[MAX_INPUTS], expected; /* `expected` is flat: the result, then each gradient */
static gt_tensor expected_result;
static int count;

static bool is_float(gt_tensor t) { return gt_dtype_of(t) <= GT_F64; }

static gt_tensor evaluate(bool alone, unsigned flags);

/* Returns whether the row has a fixture. If not, the plain way of running it is the reference for the other ways. */
static bool load(int index, gt_dtype real) {
    row = op_at(index, SIZE_TEST);
    count = op_input_count(&row);
    name_case("%s", row.name);
    op_fixture fixture;
    const bool has_fixture = op_read_fixture(ctx, OP_FAMILIES, &row, real, &fixture);
    if (has_fixture) {
        if (gt_error(ctx)) fail_case("%s: run ./dev fixtures %s", gt_error_message(ctx), op_family(&row));
        memcpy(inputs, fixture.inputs, sizeof inputs);
        expected_result = fixture.result;
        expected = gt_flatten(fixture.result, 0, -1);
        for (int i = 0; i < count; i++) {
            if (is_float(expected) && is_float(inputs[i])) expected = append(expected, fixture.gradients[i]);
        }
    } else {
        for (int i = 0; i < count; i++) {
            inputs[i] = op_draw(ctx, &row.inputs[i], real);
        }
        expected = evaluate(false, 0);
    }
    name_case("%s of %s", row.name, tensor_text(inputs[0]));
    if (gt_error(ctx)) fail_case("%s", gt_error_message(ctx));
    /* An empty result would agree with anything, and NaN with NaN. */
    if (gt_numel(expected) == 0 || !isfinite(gt_item(total(expected)))) fail_case("its values are none, or not finite");
    return has_fixture;
}

static gt_tensor seed_for(gt_tensor y) {
    const gt_tensor angles = gt_arange(ctx, GT_F64, 1, (double)gt_numel(y) + 1, 1);
    return gt_reshape(gt_cast(gt_cos(angles), gt_dtype_of(y)), gt_shape(y));
}

/* In the form of `expected`. With `alone`, each gradient comes from a graph in which only its input requires one. */
static gt_tensor evaluate(bool alone, unsigned flags) {
    const gt_scope scope = gt_scope_begin(ctx);
    gt_tensor flat = gt_flatten(op_call(&row, inputs), 0, -1);
    for (int i = 0; i < count && is_float(flat); i++) {
        if (!is_float(inputs[i])) continue;
        gt_tensor x[MAX_INPUTS], grad;
        for (int j = 0; j < count; j++) {
            x[j] = gt_detach(inputs[j]);
            if (is_float(x[j]) && (j == i || !alone)) gt_require_grad(x[j]);
        }
        const gt_tensor y = op_call(&row, x);
        const gt_tensor seed = seed_for(y);
        if (alone) {
            gt_gradients(y, seed, &x[i], 1, &grad, flags);
        } else {
            gt_backward_with(y, seed, flags);
            grad = gt_grad(x[i]);
        }
        flat = append(flat, gt_detach(grad));
    }
    return gt_scope_return(scope, flat);
}

#define expect_row(actual, wanted, real)                                                                               \
    expect_close_at(__FILE__, __LINE__, #actual, actual, wanted, (real) == GT_F64 ? 1e-12 : 1e-5)

TEST_EACH(matches_pytorch, EACH_OP) {
    for (int isa = 0; isa < INSTRUCTION_SETS; isa++)
        for (gt_dtype real = GT_F32; real <= GT_F64; real++) {
            if (!restart_on(isa, 1)) continue;
            if (!load(_i, real)) {
                skip_test("%s has no fixture; ./dev fixtures %s makes it", row.name, op_family(&row));
                return;
            }
            expect_row(op_call(&row, inputs), expected_result, real);
            expect_row(evaluate(false, 0), expected, real);
            expect_row(evaluate(true, 0), expected, real);
            expect_row(evaluate(false, GT_CREATE_GRAPH), expected, real);
        }
}

/* With a fixture, matches_pytorch shows this too. */
TEST_EACH(gives_one_gradient_by_every_way, EACH_OP) {
    load(_i, GT_F64);
    expect_row(evaluate(true, 0), expected, GT_F64);
    expect_row(evaluate(false, GT_CREATE_GRAPH), expected, GT_F64);
}

static gt_function plain_function;

static gt_tensor on_other_memory(const gt_tensor *x, void *user) {
    static unsigned char filling;
    gt_release_cache(ctx);
    fill_fresh_memory_with(++filling);
    return plain_function(x, user);
}

static gt_tensor in_checkpoint(const gt_tensor *x, void *user) {
    return gt_checkpoint(on_other_memory, x, count, user);
}

/* A checkpoint compares all that its two runs saved. They get memory with other contents, so it would refuse an op
 * that saves bytes which it never wrote. */
TEST_EACH(gives_the_same_gradient_in_a_checkpoint, EACH_OP) {
    for (gt_dtype real = GT_F32; real <= GT_F64; real++) {
        load(_i, real);
        plain_function = row.f;
        row.f = in_checkpoint;
        expect_row(evaluate(false, 0), expected, real);
        expect_row(evaluate(true, GT_CREATE_GRAPH), expected, real);
    }
}

TEST_EACH(passes_gradcheck_of_order_two, EACH_OP) {
    load(_i, GT_F64);
    if (!is_float(expected)) {
        for (int i = 0; i < count; i++)
            if (is_float(inputs[i])) gt_require_grad(inputs[i]);
        ck_assert(!gt_requires_grad(op_call(&row, inputs)));
        return;
    }
    const gt_gradcheck_report report = gt_gradcheck(row.f, inputs, count, row.parameters,
                                                    &(gt_gradcheck_options){.order = 2, .atol = 1e-6, .rtol = 1e-5});
    ck_assert_msg(report.passed, "%s: %s", row.name, report.message);
}

TEST_EACH(takes_views_that_end_at_a_guard_page, EACH_OP) {
    for (int form = 0; form < 4; form++) {
        const gt_dtype real = form & 1 ? GT_F64 : GT_F32;
        load(_i, real);
        for (int i = 0; i < count; i++)
            inputs[i] = guarded(inputs[i], form & 2);
        expect_row(evaluate(false, 0), expected, real);
    }
}

/* Other values, most of which are still valid: floats keep their signs, and integers their range. */
static gt_tensor other_values(gt_tensor t) {
    const gt_tensor rolled = gt_roll(gt_detach(t), GT_DIMS(1), GT_NO_DIMS);
    return is_float(t) ? gt_scale(rolled, 0.7) : rolled;
}

/* Input `wanted`'s gradient, where only it requires one. In between, it overwrites input `victim`, or the result if
 * that is `count`, or nothing if that is -1. */
static gt_tensor gradient_after_overwriting(int victim, int wanted, unsigned flags) {
    gt_tensor x[MAX_INPUTS + 1];
    for (int i = 0; i < count; i++) {
        x[i] = gt_clone(inputs[i]);
    }
    gt_require_grad(x[wanted]);
    const gt_tensor y = x[count] = op_call(&row, x);
    if (victim >= 0 && gt_copy(gt_detach(x[victim]), other_values(x[victim])) != GT_OK) {
        ck_assert_int_eq(victim, count);
        expect_error(0, GT_ERROR_ARGUMENT, "overlap"); /* an expanded result cannot be written */
    }
    gt_tensor grad;
    gt_gradients(y, seed_for(y), &x[wanted], 1, &grad, flags);
    return grad;
}

TEST_EACH(notices_an_overwritten_tensor_that_it_needs, EACH_OP) {
    load(_i, GT_F64);
    for (int wanted = 0; wanted < count && is_float(expected); wanted++) {
        if (!is_float(inputs[wanted])) continue;
        const gt_tensor right = gradient_after_overwriting(-1, wanted, 0);
        for (int victim = 0; victim <= count; victim++) {
            for (int composed = 0; composed < 2; composed++) {
                name_case("%s, input %d's %s gradient, after a write to %s %d", row.name, wanted,
                          composed ? "composed" : "fused", victim < count ? "input" : "result", victim % count);
                const gt_tensor grad = gradient_after_overwriting(victim, wanted, composed ? GT_CREATE_GRAPH : 0);
                if (gt_error(ctx)) {
                    expect_error(0, GT_ERROR_GRAPH, "written to");
                } else {
                    expect_row(grad, right, GT_F64);
                }
            }
        }
    }
}

static void expect_refusal(int i, gt_tensor bad, gt_status status, const char *text) {
    gt_tensor x[MAX_INPUTS];
    memcpy(x, inputs, sizeof x);
    x[i] = bad;
    const size_t live = gt_memory_usage(ctx).live_bytes;
    if (!gt_is_failed(op_call_tidily(&row, x))) fail_case("it takes a bad input %d", i);
    expect_error(0, status, text);
    ck_assert_uint_eq(gt_memory_usage(ctx).live_bytes, live);
}

TEST_EACH(refuses_bad_inputs, EACH_OP) {
    load(_i, GT_F64);
    gt_context *other = gt_context_new(NULL);
    const gt_tensor failed = gt_fail(ctx, GT_ERROR_IO, "standing");
    expect_refusal(0, inputs[0], GT_ERROR_IO, "standing");
    for (int i = 0; i < count; i++) {
        const gt_tensor ended = gt_clone(inputs[i]);
        gt_release(ended);
        expect_refusal(i, ended, GT_ERROR_EXPIRED, "was released");
        expect_refusal(i, failed, GT_ERROR_ARGUMENT, "a call that failed");
        if (i == 0) continue;
        expect_refusal(i, gt_full(other, gt_dtype_of(inputs[i]), gt_shape(inputs[i]), 0), GT_ERROR_ARGUMENT,
                       "another context");
        expect_refusal(i, gt_cast(inputs[i], GT_F32), GT_ERROR_DTYPE, "F32");
    }
    gt_context_free(other);
}

/* Inputs are borrowed, so that making them leaves nothing in the pool for the op to reuse. */
static gt_tensor originals[MAX_INPUTS];

static void borrow_inputs(void) {
    for (int i = 0; i < count; i++) {
        const gt_dtype dtype = gt_dtype_of(originals[i]);
        inputs[i] = gt_wrap(ctx, dtype, gt_shape(originals[i]), gt_mutable_data(originals[i], dtype), NULL, NULL);
    }
}

static gt_tensor both_ways(void) { return append(evaluate(false, 0), evaluate(true, GT_CREATE_GRAPH)); }

/* Loads the row into `originals`, in a context that it returns and that outlasts restarts. */
static gt_context *load_originals(int index, gt_dtype real) {
    gt_context *own = ctx;
    gt_context *keeper = gt_context_new(NULL);
    ctx = keeper;
    load(index, real);
    memcpy(originals, inputs, sizeof inputs);
    ctx = own;
    return keeper;
}

TEST_EACH(survives_each_failed_allocation, EACH_OP) {
    gt_context *keeper = load_originals(_i, GT_F64);
    fail_each_allocation(borrow_inputs, both_ways, NULL);
    gt_context_free(keeper);
}

typedef struct {
    bool recording, strided;
    int64_t grants; /* calls of the allocator before it refuses */
} circumstances;

/* Once the result and the inputs are released, nothing may be live, though the caller's scope is still open. A leaked
 * handle would keep bytes of its own, or those of an input or the result. Returns whether the op succeeded. */
static bool expect_only_results(circumstances how) {
    restart((gt_options){.threads = 1}, NULL);
    const gt_scope caller = how.recording ? gt_scope_begin(ctx) : gt_no_grad_begin(ctx);
    const size_t before = gt_memory_usage(ctx).live_bytes;
    const gt_scope making = gt_scope_begin(ctx);
    borrow_inputs();
    for (int i = 0; i < count; i++) {
        if (how.strided) inputs[i] = guarded(inputs[i], true);
        if (is_float(inputs[i])) gt_require_grad(inputs[i]);
        gt_escape(making, inputs[i]);
    }
    gt_scope_end(making);

    grant_allocations(how.grants);
    gt_release(op_call_tidily(&row, inputs));
    grant_allocations(INT64_MAX);
    const bool succeeded = gt_error(ctx) == GT_OK;
    if (!succeeded) expect_error(0, GT_ERROR_MEMORY, "out of memory");
    if (gt_is_recording(ctx) != how.recording) fail_case("it switches recording");

    for (int i = 0; i < count; i++) {
        gt_release(inputs[i]);
    }
    const size_t left = gt_memory_usage(ctx).live_bytes - before;
    if (left != 0)
        fail_case("it leaves %zu bytes in its caller's scope (recording: %d, strided: %d, succeeded: %d)", left,
                  how.recording, how.strided, succeeded);
    gt_scope_end(caller);
    return succeeded;
}

TEST_EACH(leaves_only_its_result, EACH_OP) {
    for (gt_dtype real = GT_F32; real <= GT_F64; real++) {
        gt_context *keeper = load_originals(_i, real);
        for (int form = 0; form < 4; form++) {
            circumstances how = {.recording = form & 1, .strided = form & 2};
            while (!expect_only_results(how)) {
                how.grants++;
            }
        }
        gt_context_free(keeper);
    }
}
