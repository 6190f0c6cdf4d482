/* Random calls inside a step, and random calls and changes between its replays. A plan may call its step, but may never
 * differ from it: not in a bit, and not by an error. */
#include "twins.h"

enum { BATCHES = 10, PROGRAMS = 150, LARGE_TABLE = 1 << 14, CROWD = 70 };

static uint64_t program;
static double hook_factor = 0.5;
static gt_params *set;
static gt_tensor leaves[2], factor, indices, seen;
static gt_tensor older; /* a graph from before the capture */
static gt_optimizer *optimizer, *late_optimizer;

static void build(void) {
    const gt_dims shape = GT_DIMS(program % 25 == 0 ? LARGE_TABLE : 4, 1);
    set = gt_params_new(ctx, GT_F64);
    for (int i = 0; i < 2; i++) {
        leaves[i] = compared(gt_params_add(set, noise(GT_F64, shape), "%d", i));
    }
    factor = compared(noise(GT_F64, GT_DIMS(1)));
    indices = INDICES(2, 0, 2);
    seen = compared(noise(GT_F64, shape));
    older = gt_add(gt_scale(leaves[0], 2), leaves[1]);
    optimizer = gt_params_sgd(set, NULL, (gt_sgd_options){.lr = 0.1});
    late_optimizer = NULL;
    if (program % 3 == 0) compared(gt_params_add(set, VECTOR(1), "late"));
}

static gt_tensor noisy(const gt_tensor *inputs, void *unused CK_ATTRIBUTE_UNUSED) {
    return gt_dropout(gt_sin(inputs[0]), 0.5, true);
}

static void differentiate_own_leaf(gt_tensor w) {
    const gt_tensor own = gt_require_grad(gt_clone(seen));
    const gt_tensor slope = recorded_gradient(total(gt_sin(gt_mul(own, w))), GT_NONE, own);
    gt_backward(total(gt_mul(slope, slope)));
    gt_copy(seen, gt_grad(own));
}

static void write_gradient_after_update(gt_tensor w) {
    const gt_tensor grad = gt_grad(w);
    gt_optimizer_step(optimizer);
    gt_copy(grad, seen);
}

static void freeze_for_a_pass(gt_tensor w, gt_tensor other) {
    const bool thaws = pick(2) || gt_requires_grad(w);
    gt_freeze(w);
    gt_backward(total(gt_mul(w, other)));
    if (thaws) gt_require_grad(w);
}

static void random_call(void) {
    const int which = pick(2);
    const gt_tensor w = leaves[which];
    const gt_tensor other = leaves[1 - which];
    switch (pick(20)) {
    case 0: gt_zero_grad(w); break;
    case 1: gt_optimizer_zero_grad(optimizer); break;
    case 2: gt_backward(total(gt_sin(gt_mul(w, factor)))); break;
    case 3: gt_backward(total(gt_sin(gt_embedding(w, indices)))); break;
    case 4: gt_backward(total(gt_mul(gt_add(w, other), factor))); break;
    case 5: gt_backward_with(gt_clone(w), gt_grad(other), 0); break;
    case 6:
    case 7: gt_optimizer_step(optimizer); break;
    case 8: gt_params_clip_grad_norm_tensor(set, 0.3); break;
    case 9: gt_copy(factor, gt_has_grad(w) ? gt_cos(factor) : factor); break;
    case 10: gt_set_grad(w, gt_detach(other)); break;
    case 11: gt_copy(gt_grad(w), gt_scale(gt_grad(w), 0.5)); break;
    case 12: gt_copy(seen, gt_grad(w)); break;
    case 13: gt_backward_with(total(gt_sin(older)), GT_NONE, GT_RETAIN_GRAPH); break;
    case 14: gt_backward(total(gt_checkpoint(noisy, &w, 1, NULL))); break;
    case 15: differentiate_own_leaf(w); break;
    case 16: write_gradient_after_update(w); break;
    case 17: gt_require_grad(w); break;
    case 18: gt_copy(seen, gradient_of_sum(gt_mul(gt_exp(w), other), w)); break;
    default: freeze_for_a_pass(w, other); break;
    }
}

static void random_calls(int part, int fewest) {
    start_picking(program * (ROUNDS + 1) + (uint64_t)part);
    for (int left = fewest + pick(4); left > 0; left--) {
        random_call();
    }
}

STEP(step) { random_calls(ROUNDS, 1); }

static gt_tensor scale_gradient(gt_tensor grad, void *number) { return gt_scale(grad, *(double *)number); }

static void give_or_take_late_optimizer(void) {
    if (late_optimizer) gt_optimizer_free(late_optimizer);
    late_optimizer = late_optimizer ? NULL : gt_params_sgd(set, "late", (gt_sgd_options){.lr = 1});
}

/* More leaves than the tape has bits to tell apart. */
static void add_crowd(void) {
    for (int i = 0; i < CROWD; i++) {
        ck_assert(gt_requires_grad(gt_keep(LEAF(1))));
    }
}

static void random_change(int round) {
    const gt_tensor w = leaves[pick(2)];
    switch (pick(20)) {
    case 0: gt_freeze(w); break;
    case 1: gt_require_grad(w); break;
    case 2: gt_add_grad_hook(w, scale_gradient, &hook_factor, NULL); break;
    case 3: gt_add_grad_hook(older, scale_gradient, &hook_factor, NULL); break;
    case 4: gt_remove_grad_hooks(w); break;
    case 5: gt_optimizer_set_weight_decay(optimizer, NULL, pick(2) * 0.1); break;
    case 6: gt_set_grad(compared(gt_params_add(set, gt_keep(VECTOR(1)), "later%d", round)), VECTOR(2)); break;
    case 7: gt_require_grad(factor); break;
    case 8: gt_freeze(factor); break;
    case 9:
        gt_release(indices);
        indices = gt_keep(INDICES(1, pick(4)));
        break;
    case 10:
        if (gt_has_grad(w)) compared(gt_keep(gt_grad(w)));
        break;
    case 11: gt_set_grad(gt_params_get(set, "late"), VECTOR(2)); break;
    case 12: give_or_take_late_optimizer(); break;
    case 13: gt_zero_grad(w); break;
    case 14: gt_backward(total(older)); break;
    case 15: gt_backward(total(gt_embedding(w, gt_full(ctx, GT_I64, GT_DIMS(1 + pick(12)), 1)))); break;
    case 16: gt_copy(indices, INDICES(-9)); break;
    case 17: gt_copy(factor, total(gt_exp(w))); break;
    case 18: add_crowd(); break;
    default: gt_backward_with(total(gt_exp(w)), GT_NONE, GT_CREATE_GRAPH); break;
    }
}

/* Most programs make the same calls before each step, so that a change meets a plan that is in use. The calls may fail,
 * as on a frozen leaf, and so may the step after them. */
static void before(int round) {
    random_calls(program % 4 == 1 ? round : 0, 0);
    gt_clear_error(ctx);
    start_picking(~(program * ROUNDS + (uint64_t)round));
    if (round > 0 && pick(3) == 0) random_change(round);
    gt_clear_error(ctx);
}

TEST_EACH(random_programs_give_the_same_bits, BATCHES) {
    int replays = 0;
    for (int i = 0; i < PROGRAMS; i++) {
        program = (uint64_t)_i * PROGRAMS + (uint64_t)i;
        name_case("program %d", (int)program);
        expect_same_replayed(
            (scenario){.build = build, .step = step, .before = before, .may_fail = true, .replays = &replays});
    }
    ck_assert_int_gt(replays, PROGRAMS);
}
