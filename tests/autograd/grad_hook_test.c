/* Users' hooks on gradients. */
#include "support.h"

typedef struct {
    double factor; /* 0: only look */
    double seen;
    int calls, releases;
} probe;

static gt_tensor watch(gt_tensor grad, void *user) {
    probe *p = user;
    p->calls++;
    p->seen = gt_item(total(grad));
    gt_scope_begin(ctx); /* left open, with the result inside */
    return p->factor == 0 ? GT_NONE : gt_scale(grad, p->factor);
}

static void count_release(void *user) { ((probe *)user)->releases++; }

TEST(a_hook_sees_the_sum_of_all_paths_once) {
    static probe p;
    const gt_tensor x = LEAF(1, 2);
    const gt_tensor h = gt_scale(x, 2);
    const gt_tensor before = gt_scale(h, 3);
    gt_add_grad_hook(h, watch, &p, NULL);
    gt_backward(total(gt_add(before, gt_select(h, 0, 1))));
    ck_assert(p.calls == 1 && p.seen == 3 + 5);
    expect_values(gt_grad(x), 6, 10);
}

TEST(hooks_replace_a_gradient_in_their_order) {
    static probe first = {.factor = -2};
    static probe second = {.factor = 10};
    const gt_tensor x = LEAF(3);
    gt_add_grad_hook(x, watch, &first, count_release);
    gt_add_grad_hook(x, watch, &second, count_release);
    gt_backward(gt_mul(x, x));
    gt_backward(gt_mul(x, x));
    ck_assert(first.seen == 6 && second.seen == -12);
    expect_values(gt_grad(x), -240);
    expect_values(gradient_of_sum(gt_mul(x, x), x), -120);
    gt_remove_grad_hooks(x);
    ck_assert(first.releases == 1 && second.releases == 1);
    expect_values(gradient_of_sum(gt_mul(x, x), x), 6);
}

TEST(what_a_hook_computes_is_recorded) {
    static probe reverse = {.factor = -1};
    const gt_tensor x = LEAF(3);
    const gt_tensor h = gt_clone(x);
    gt_add_grad_hook(h, watch, &reverse, NULL);
    const gt_tensor slope = recorded_gradient(gt_mul(h, h), GT_NONE, x);
    gt_remove_grad_hooks(h);
    expect_values(gradient_of_sum(slope, x), -2);
}

static gt_tensor square_with_hook(const gt_tensor *x, void *user) {
    gt_add_grad_hook(x[0], watch, user, count_release);
    return gt_mul(x[0], x[0]);
}

TEST(a_checkpointed_functions_hook_on_its_input_runs_once) {
    static probe p = {.factor = 10};
    const gt_tensor x = LEAF(3);
    gt_backward(gt_checkpoint(square_with_hook, &x, 1, &p));
    expect_values(gt_grad(x), 60);
    ck_assert(p.calls == 1 && p.releases == 2);
}

TEST(a_hook_ends_with_its_node) {
    probe p = {0};
    const gt_scope scope = gt_scope_begin(ctx);
    const gt_tensor h = gt_exp(LEAF(1));
    gt_add_grad_hook(h, watch, &p, count_release);
    const gt_tensor later = gt_escape(scope, gt_neg(h));
    gt_scope_end(scope);
    ck_assert_int_eq(p.releases, 0);
    gt_release(later);
    ck_assert_int_eq(p.releases, 1);
    expect_error(gt_add_grad_hook(VECTOR(1), watch, &p, count_release), GT_ERROR_GRAPH, "gets no gradient");
    expect_error(gt_add_grad_hook(LEAF(1), NULL, &p, count_release), GT_ERROR_ARGUMENT, "the hook is NULL");
    ck_assert_int_eq(p.releases, 3);
}

static gt_tensor victim;

static gt_tensor give_another_shape(gt_tensor grad, void *user) {
    (void)user;
    return gt_unsqueeze(grad, 0);
}

static gt_tensor write_to_it(gt_tensor grad, void *user) {
    (void)user;
    gt_copy(grad, gt_neg(grad));
    return GT_NONE;
}

static gt_tensor remove_hooks(gt_tensor grad, void *user) {
    (void)user;
    gt_remove_grad_hooks(victim);
    return grad;
}

TEST_EACH(a_hook_that_misbehaves_fails_the_pass, 3) {
    const struct {
        gt_grad_hook hook;
        gt_status status;
        const char *message;
    } cases[] = {
        {give_another_shape, GT_ERROR_SHAPE, "a hook's gradient has shape [1, 1] where [1] is needed"},
        {write_to_it, GT_ERROR_GRAPH, "was written to"},
        {remove_hooks, GT_ERROR_GRAPH, "cannot be removed during a backward pass"},
    };
    victim = LEAF(1);
    gt_add_grad_hook(victim, cases[_i].hook, NULL, NULL);
    expect_error(gt_backward(gt_exp(victim)), cases[_i].status, cases[_i].message);
    ck_assert(!gt_has_grad(victim));
}

static gt_tensor doubled(gt_tensor grad, void *user) {
    (void)user;
    return gt_add(grad, grad);
}

static void make_victim(void) { victim = LEAF(1, 2); }

static gt_tensor hooked_gradient(void) {
    const gt_tensor h = gt_exp(victim);
    gt_add_grad_hook(h, doubled, NULL, NULL);
    return gradient_of_sum(gt_sin(h), victim);
}

TEST(hooks_survive_each_failed_allocation) { fail_each_allocation(make_victim, hooked_gradient, NULL); }

TEST(many_hooks_run_in_their_order) {
    enum { HOOKS = 30000 };
    static probe p = {.factor = -1};
    const gt_tensor x = LEAF(1);
    for (int i = 0; i < HOOKS; i++) {
        gt_add_grad_hook(x, watch, &p, count_release);
    }
    gt_backward(x);
    gt_remove_grad_hooks(x);
    ck_assert(p.calls == HOOKS && p.releases == HOOKS && p.seen == -1);
}
