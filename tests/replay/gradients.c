/* Random calls on gradients, inside a step and between replays. A plan may call its step, but may never differ. */
#include "twins.h"

enum { BATCHES = 10, PROGRAMS = 40, LARGE_TABLE = 1 << 14 };

static uint64_t program;
static double hook_factor = 0.5;
static gt_params *set;
static gt_tensor leaves[2], factor, indices, seen;
static gt_optimizer *optimizer;

static void build(void) {
    const gt_dims shape = GT_DIMS(program % 20 == 0 ? LARGE_TABLE : 4, 1);
    set = gt_params_new(ctx, GT_F64);
    for (int i = 0; i < 2; i++) {
        leaves[i] = compared(gt_params_add(set, noise(GT_F64, shape), "%d", i));
    }
    factor = compared(noise(GT_F64, GT_DIMS(1)));
    indices = INDICES(2, 0, 2);
    seen = compared(noise(GT_F64, shape));
    optimizer = gt_sgd_new(leaves, 2, (gt_sgd_options){.lr = 0.1});
}

static void random_call(void) {
    const int which = pick(2);
    const gt_tensor w = leaves[which];
    const gt_tensor other = leaves[1 - which];
    switch (pick(13)) {
    case 0: gt_zero_grad(w); break;
    case 1: gt_optimizer_zero_grad(optimizer); break;
    case 2: gt_backward(total(gt_sin(gt_mul(w, factor)))); break;
    case 3: gt_backward(total(gt_sin(gt_embedding(w, indices)))); break;
    case 4: gt_backward(total(gt_mul(gt_add(w, other), factor))); break;
    case 5: gt_backward_with(gt_clone(w), gt_grad(other), 0); break;
    case 6: gt_optimizer_step(optimizer); break;
    case 7: gt_params_clip_grad_norm_tensor(set, 0.3); break;
    case 8: gt_copy(factor, gt_has_grad(w) ? gt_cos(factor) : factor); break;
    case 9: gt_set_grad(w, gt_detach(other)); break;
    case 10: gt_copy(gt_grad(w), gt_scale(gt_grad(w), 0.5)); break;
    case 11: gt_copy(seen, gt_grad(w)); break;
    default:
        gt_freeze(w);
        gt_backward(total(gt_mul(w, other)));
        gt_require_grad(w);
        break;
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

static void random_change(int round) {
    const gt_tensor w = leaves[pick(2)];
    switch (pick(24)) {
    case 0: gt_freeze(w); break;
    case 1:
    case 2: gt_require_grad(w); break;
    case 3: gt_add_grad_hook(w, scale_gradient, &hook_factor, NULL); break;
    case 4: gt_remove_grad_hooks(w); break;
    case 5: gt_optimizer_set_weight_decay(optimizer, NULL, pick(2) * 0.1); break;
    case 6: gt_set_grad(compared(gt_params_add(set, gt_keep(VECTOR(1)), "late%d", round)), VECTOR(2)); break;
    case 7: gt_require_grad(factor); break;
    case 8: gt_freeze(factor); break;
    case 9:
        gt_release(indices);
        indices = gt_keep(INDICES(1, pick(4)));
        break;
    case 10:
        if (gt_has_grad(w)) compared(gt_keep(gt_grad(w)));
        break;
    default: break;
    }
}

/* The calls may fail, as on a frozen leaf, and so may the step after them. */
static void before(int round) {
    random_calls(round, 0);
    gt_clear_error(ctx);
    if (round > 0 && program % 2) random_change(round);
    gt_clear_error(ctx);
}

TEST_EACH(random_calls_on_gradients_give_the_same_bits, BATCHES) {
    int replays = 0;
    for (int i = 0; i < PROGRAMS; i++) {
        program = (uint64_t)_i * PROGRAMS + (uint64_t)i;
        name_case("program %d", (int)program);
        expect_same_replayed(
            (scenario){.build = build, .step = step, .before = before, .may_fail = true, .replays = &replays});
    }
    ck_assert_int_gt(replays, PROGRAMS);
}
