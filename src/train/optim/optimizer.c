/* SGD and Adam. */
#include "train/optim/optimizer.h"

#include "autograd/leaf.h"
#include "kernels/elementwise/copy.h"

#include <gradtape/optim.h>
#include <math.h>

static rule_function apply_sgd, apply_adam;

gt_context *gt__enter_parameters(call *c, const char *function, const gt_tensor *params, int count) {
    if (count > 0) return gt__enter_op(c, function, params, count);
    gt_context *ctx = enter(c, function, context_among(params, 1));
    gt__report(ctx, GT_ERROR_ARGUMENT, "needs at least one parameter, but the count is %d", count);
    return ctx;
}

gt_context *gt__enter_optimizer(call *c, const char *function, const gt_optimizer *optimizer) {
    gt_context *ctx = enter(c, function, optimizer ? optimizer->ctx : NULL);
    if (has_ended(optimizer)) {
        gt__report(ctx, GT_ERROR_EXPIRED, "the optimizer has been freed");
    } else {
        note_dependency(ctx, &slot_of(optimizer->memory.owner)->generation);
    }
    return ctx;
}

static bool check_not_negative(gt_context *ctx, const char *what, double number) {
    return gt__check_range(ctx, what, number, 0, INFINITY);
}

static bool uses_state(const update_rule *rule, state_kind kind) {
    if (rule->kind == ADAM) return kind != VELOCITY;
    return kind == VELOCITY && rule->sgd.momentum > 0;
}

/* ---- Making and ending */

static bool check_params(gt_context *ctx, const gt_tensor *params, int count) {
    for (int i = 0; i < count && ok(ctx); i++) {
        if (gt__leaf(ctx, params[i])) gt__check_writable(ctx, params[i]);
    }
    return ok(ctx) && gt__check_distinct(ctx, params, count);
}

static void add_state(gt_context *ctx, const update_rule *rule, optimizer_entry *e, int number) {
    static const char *const names[STATE_KINDS] = {
        [STEP_COUNT] = "step", [MEAN] = "exp_avg", [MEAN_SQUARE] = "exp_avg_sq", [VELOCITY] = "momentum_buffer"};
    for (state_kind kind = 0; kind < STATE_KINDS && ok(ctx); kind++) {
        if (!uses_state(rule, kind)) continue;
        const tensor *t = tensor_of(e->param);
        e->state[kind] = kind == STEP_COUNT ? zeros(ctx, GT_I64, 0, NULL) : zeros(ctx, t->dtype, t->rank, t->shape);
        (void)snprintf(e->names[kind], sizeof e->names[kind], "optimizer.%d.%s", number, names[kind]);
    }
}

static void for_each_handle(const gt_optimizer *optimizer, void (*action)(gt_tensor t)) {
    for (int i = 0; i < optimizer->count; i++) {
        const optimizer_entry *e = &optimizer->entries[i];
        action(e->param);
        for (state_kind kind = 0; kind < STATE_KINDS; kind++) {
            if (!is_none(e->state[kind])) action(e->state[kind]);
        }
    }
    if (optimizer->set) action(optimizer->pattern.owner);
    action(optimizer->lr);
    action(optimizer->memory.owner);
}

/* It is built in the innermost scope, and its handles are kept only once it is complete. */
static gt_optimizer *new_optimizer(gt_context *ctx, const gt_tensor *params, int count, const update_rule *rule) {
    const double lr = rule->kind == ADAM ? rule->adam.lr : rule->sgd.lr;
    const double weight_decay = rule->kind == ADAM ? rule->adam.weight_decay : rule->sgd.weight_decay;
    if (!check_not_negative(ctx, "lr", lr) || !check_not_negative(ctx, "weight_decay", weight_decay) ||
        !check_params(ctx, params, count)) {
        return NULL;
    }
    gt_optimizer draft = {.ctx = ctx, .rule = *rule, .count = count};
    draft.lr = gt_full(ctx, GT_F64, GT_NO_DIMS, lr);
    draft.memory = new_owned_block(ctx, count, sizeof(optimizer_entry));
    draft.entries = draft.memory.data;
    for (int i = 0; i < count && ok(ctx); i++) {
        draft.entries[i] = (optimizer_entry){.param = gt__new_handle(ctx, value_of(params[i])),
                                             .group = {.lr_scale = 1, .weight_decay = weight_decay}};
        add_state(ctx, rule, &draft.entries[i], i);
    }
    gt_optimizer *optimizer = ok(ctx) ? gt__take_permanent(ctx, sizeof *optimizer) : NULL;
    if (!optimizer) return NULL;
    *optimizer = draft;
    for_each_handle(optimizer, keep_handle);
    return optimizer;
}

gt_optimizer *gt_sgd_new(const gt_tensor *params, int count, gt_sgd_options options) {
    call c;
    gt_context *ctx = gt__enter_parameters(&c, __func__, params, count);
    if (check_not_negative(ctx, "momentum", options.momentum) && options.nesterov && options.momentum == 0) {
        gt__report(ctx, GT_ERROR_ARGUMENT, "nesterov needs a momentum");
    }
    const update_rule rule = {.kind = SGD, .apply = apply_sgd, .sgd = options};
    gt_optimizer *optimizer = new_optimizer(ctx, params, count, &rule);
    leave_with_status(&c);
    return optimizer;
}

gt_adam_options gt_adam_defaults(double lr) {
    return (gt_adam_options){.lr = lr, .beta1 = 0.9, .beta2 = 0.999, .eps = 1e-8, .literal = true};
}

static gt_adam_options with_defaults(gt_context *ctx, gt_adam_options options) {
    if (options.literal) return options;
    if (options.beta1 == 0 && options.beta2 != 0) {
        gt__report(
            ctx, GT_ERROR_ARGUMENT,
            "beta2 is given, and beta1 is 0: set .beta1 = 0.9 for the usual one, or .literal = true if 0 is meant");
    }
    const gt_adam_options usual = gt_adam_defaults(options.lr);
    if (options.beta1 == 0) options.beta1 = usual.beta1;
    if (options.beta2 == 0) options.beta2 = usual.beta2;
    if (options.eps == 0) options.eps = usual.eps;
    return options;
}

static bool is_fraction(double beta) { return beta >= 0 && beta < 1; }

gt_optimizer *gt_adam_new(const gt_tensor *params, int count, gt_adam_options options) {
    call c;
    gt_context *ctx = gt__enter_parameters(&c, __func__, params, count);
    options = with_defaults(ctx, options);
    if (!(options.eps > 0) || !isfinite(options.eps) || !is_fraction(options.beta1) || !is_fraction(options.beta2)) {
        gt__report(ctx, GT_ERROR_ARGUMENT, "eps is %g and must be above 0, and betas %g and %g must be in [0, 1)",
                   options.eps, options.beta1, options.beta2);
    }
    const update_rule rule = {.kind = ADAM, .apply = apply_adam, .adam = options};
    gt_optimizer *optimizer = new_optimizer(ctx, params, count, &rule);
    leave_with_status(&c);
    return optimizer;
}

void gt_optimizer_free(gt_optimizer *optimizer) {
    call c;
    gt__enter_optimizer(&c, __func__, optimizer);
    if (!has_ended(optimizer)) for_each_handle(optimizer, gt__end_handle);
    leave_with_status(&c);
}

/* ---- Steps */

gt_status gt_optimizer_set_lr(gt_optimizer *optimizer, double lr) {
    call c;
    gt_context *ctx = gt__enter_optimizer(&c, __func__, optimizer);
    if (ok(ctx)) note_crossing(ctx, TAKES_SETTING);
    if (ok(ctx) && check_not_negative(ctx, "lr", lr)) gt_write(optimizer->lr, GT_F64, &lr, 1);
    return leave_with_status(&c);
}

/* A tensor that the step is about to write to; NULL for GT_NONE. */
static const tensor *written(gt_tensor t) {
    if (is_none(t)) return NULL;
    note_write(context_of(t), view_of(t));
    return tensor_of(t);
}

static void apply_sgd(gt_context *ctx, const gt_optimizer *optimizer, const optimizer_entry *e, const tensor *param) {
    const update_rule *rule = &optimizer->rule;
    SOLVE(ctx, VARIANT_FOR(ctx, sgd, param->dtype), sgd_problem,
          {.param = param,
           .velocity = written(e->state[VELOCITY]),
           .grad = &e->grad.values->tensor,
           .lr = tensor_of(optimizer->lr),
           .rows = e->grad.rows ? &e->grad.rows->tensor : NULL,
           .group = &e->group,
           .momentum = rule->sgd.momentum,
           .nesterov = rule->sgd.nesterov});
}

static void apply_adam(gt_context *ctx, const gt_optimizer *optimizer, const optimizer_entry *e, const tensor *param) {
    const update_rule *rule = &optimizer->rule;
    SOLVE(ctx, VARIANT_FOR(ctx, adam, param->dtype), adam_problem,
          {.param = param,
           .steps = written(e->state[STEP_COUNT]),
           .mean = written(e->state[MEAN]),
           .mean_square = written(e->state[MEAN_SQUARE]),
           .grad = &e->grad.values->tensor,
           .lr = tensor_of(optimizer->lr),
           .group = &e->group,
           .beta1 = rule->adam.beta1,
           .beta2 = rule->adam.beta2,
           .eps = rule->adam.eps,
           .decoupled = rule->adam.decoupled});
}

static void update(gt_context *ctx, const gt_optimizer *optimizer, const optimizer_entry *e) {
    const tensor *param = written(e->param);
    if (param->contiguous) {
        optimizer->rule.apply(ctx, optimizer, e, param);
        return;
    }
    /* It is copied only now, as an earlier parameter may share its storage. */
    const tensor *staged = tensor_of(e->staged);
    SOLVE(ctx, gt__copy, copy_problem, {.out = staged, .x = param});
    optimizer->rule.apply(ctx, optimizer, e, staged);
    SOLVE(ctx, gt__copy, copy_problem, {.out = param, .x = staged});
}

/* Whether the step leaves alone the elements whose gradient is 0. */
static bool skips_zeros(const update_rule *rule, const optimizer_entry *e) {
    return rule->kind == SGD && rule->sgd.momentum == 0 && e->group.weight_decay == 0;
}

gt_status gt_optimizer_step(gt_optimizer *optimizer) {
    call c;
    gt_context *ctx = gt__enter_optimizer(&c, __func__, optimizer);
    if (ok(ctx) && optimizer->rule.kind == SGD) note_dependency(ctx, &optimizer->decay_changes);
    /* All that can fail comes before the first write. */
    if (ok(ctx) && optimizer->check_set) optimizer->check_set(optimizer);
    for (int i = 0; ok(ctx) && i < optimizer->count; i++) {
        optimizer_entry *e = &optimizer->entries[i];
        const leaf_action form = skips_zeros(&optimizer->rule, e) ? READS_ROWS_OR_WHOLE : READS_WHOLE;
        e->grad = gt__gradient_of(ctx, leaf_of(e->param), form);
        /* A replay takes a tensor's memory where it is first written, so this one is written now. */
        const tensor *param = tensor_of(e->param);
        if (!param->contiguous && e->grad.values) e->staged = zeros(ctx, param->dtype, param->rank, param->shape);
    }
    for (int i = 0; ok(ctx) && i < optimizer->count; i++) {
        const optimizer_entry *e = &optimizer->entries[i];
        if (e->grad.values) update(ctx, optimizer, e);
    }
    return leave_with_status(&c);
}

void gt_optimizer_zero_grad(gt_optimizer *optimizer) {
    call c;
    gt_context *ctx = gt__enter_optimizer(&c, __func__, optimizer);
    for (int i = 0; !has_ended(optimizer) && i < optimizer->count; i++) {
        gt__zero_gradient(ctx, leaf_of(optimizer->entries[i].param));
    }
    leave_with_status(&c);
}

/* ---- State */

static int count_state(const gt_optimizer *optimizer) {
    int count = 1; /* the rate */
    for (state_kind kind = 0; kind < STATE_KINDS; kind++) {
        if (uses_state(&optimizer->rule, kind)) count += optimizer->count;
    }
    return count;
}

static void list_state(gt_context *ctx, const gt_optimizer *optimizer, gt_named *state) {
    int listed = 0;
    state[listed++] = (gt_named){.name = "optimizer.lr", .tensor = alias(ctx, view_of(optimizer->lr))};
    for (int i = 0; i < optimizer->count; i++) {
        const optimizer_entry *e = &optimizer->entries[i];
        for (state_kind kind = 0; kind < STATE_KINDS; kind++) {
            if (is_none(e->state[kind])) continue;
            state[listed++] = (gt_named){.name = e->names[kind], .tensor = alias(ctx, view_of(e->state[kind]))};
        }
    }
}

int gt_optimizer_state(gt_optimizer *optimizer, gt_named *state, int capacity) {
    call c;
    gt_context *ctx = gt__enter_optimizer(&c, __func__, optimizer);
    int count = ok(ctx) ? count_state(optimizer) : 0;
    if (state && capacity < count) {
        gt__report(ctx, GT_ERROR_ARGUMENT, "there are %d tensors, but room for %d", count, capacity);
    }
    if (state && ok(ctx)) list_state(ctx, optimizer, state);
    if (!ok(ctx)) count = 0;
    for (int i = 0; state && i < count; i++) {
        escape(&c.scope, state[i].tensor);
    }
    for (int i = 0; state && !ok(ctx) && i < capacity; i++) {
        state[i] = (gt_named){.name = "", .tensor = failed(ctx)};
    }
    leave_with_status(&c);
    return count;
}
