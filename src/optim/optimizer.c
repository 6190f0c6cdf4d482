/* SGD and Adam. All their state is kept tensors, so it ends with the context and can be saved by name. */
#include "ops/op.h"

enum { STEP, FIRST, SECOND, STATES };

typedef struct {
    gt_tensor param;
    gt_tensor state[STATES]; /* GT_NONE where the rule has no use for one */
    gt_tensor staged;        /* during a step: a contiguous copy of a strided parameter */
    char names[STATES][40];
} entry;

typedef struct {
    gt_adam_options options; /* SGD's momentum is beta1; the current rate is `lr` below */
    bool adam, nesterov;
    gt_tensor lr;
    int count;
    entry entries[];
} rule;

/* This much outlives gt_optimizer_free, so that a stale pointer finds an ended handle. */
struct gt_optimizer {
    gt_tensor memory; /* holds the rule */
};

/* NULL, and a report, for one that has ended. */
static rule *enter_optimizer(call *c, const char *op, gt_optimizer *optimizer, gt_context **ctx) {
    *ctx = enter(c, op, optimizer ? context_of(optimizer->memory) : NULL);
    if (optimizer && is_live(optimizer->memory)) return (rule *)tensor_of(optimizer->memory)->data;
    gt__report(*ctx, GT_ERROR_EXPIRED, "the optimizer has been freed");
    return NULL;
}

static bool check_rate(gt_context *ctx, double lr) { return gt__check_range(ctx, "lr", lr, 0, INFINITY); }

static bool check_params(gt_context *ctx, const gt_tensor *params, int count) {
    for (int i = 0; i < count && ok(ctx); i++)
        if (gt__leaf(ctx, params[i])) gt__check_writable(ctx, params[i]);
    return ok(ctx) && gt__check_distinct(ctx, params, count);
}

static void fill_entry(gt_context *ctx, const rule *r, entry *e, gt_tensor param, int i) {
    static const char *const suffixes[2][STATES] = {{NULL, "momentum_buffer", NULL}, {"step", "exp_avg", "exp_avg_sq"}};
    const tensor *t = tensor_of(param);
    *e = (entry){.param = gt__new_handle(ctx, value_of(param))};
    for (int s = 0; s < STATES && (r->adam || r->options.beta1 > 0); s++) {
        if (!suffixes[r->adam][s]) continue;
        e->state[s] = s == STEP ? zeros(ctx, GT_I64, 0, NULL) : zeros(ctx, t->dtype, t->rank, t->shape);
        (void)snprintf(e->names[s], sizeof e->names[s], "optimizer.%d.%s", i, suffixes[r->adam][s]);
    }
}

/* Builds in the open scope, which it closes. Only a complete optimizer's tensors are kept. */
static gt_optimizer *finish_optimizer(call *c, const gt_tensor *params, int count, const rule *settings) {
    gt_context *ctx = c->ctx;
    gt_optimizer *optimizer = NULL;
    const int64_t size = (int64_t)(sizeof(rule) + (size_t)count * sizeof(entry));
    const bool valid = ok(ctx) && check_rate(ctx, settings->options.lr) &&
                       gt__check_range(ctx, "weight_decay", settings->options.weight_decay, 0, INFINITY) &&
                       check_params(ctx, params, count);
    const gt_tensor memory = gt__new(ctx, GT_U8, 1, &size);
    if (valid && ok(ctx)) {
        rule *r = (rule *)tensor_of(memory)->data;
        *r = *settings;
        r->count = count;
        r->lr = gt_full(ctx, GT_F64, GT_NO_DIMS, r->options.lr);
        for (int i = 0; i < count; i++)
            fill_entry(ctx, r, &r->entries[i], params[i], i);
        optimizer = ok(ctx) ? gt__take_permanent(ctx, sizeof *optimizer) : NULL;
    }
    if (optimizer) optimizer->memory = memory;
    while (optimizer && c->scope.slots)
        move_slot(c->scope.slots, ctx->handles.kept);
    leave_with_status(c);
    return optimizer;
}

gt_optimizer *gt_sgd_new(const gt_tensor *params, int count, gt_sgd_options options) {
    call c;
    gt_context *ctx = gt__enter_op(&c, __func__, params, count);
    if (!ctx) return NULL;
    if (gt__check_range(ctx, "momentum", options.momentum, 0, INFINITY) && options.nesterov && options.momentum == 0)
        gt__report(ctx, GT_ERROR_ARGUMENT, "nesterov needs a momentum");
    return finish_optimizer(
        &c, params, count,
        &(rule){.options = {.lr = options.lr, .beta1 = options.momentum, .weight_decay = options.weight_decay},
                .nesterov = options.nesterov});
}

gt_adam_options gt_adam_defaults(double lr) {
    return (gt_adam_options){.lr = lr, .beta1 = 0.9, .beta2 = 0.999, .eps = 1e-8};
}

static bool is_fraction(double beta) { return beta >= 0 && beta < 1; }

gt_optimizer *gt_adam_new(const gt_tensor *params, int count, gt_adam_options options) {
    call c;
    gt_context *ctx = gt__enter_op(&c, __func__, params, count);
    if (!ctx) return NULL;
    if (!(options.eps > 0) || !isfinite(options.eps) || !is_fraction(options.beta1) || !is_fraction(options.beta2))
        gt__report(ctx, GT_ERROR_ARGUMENT,
                   "eps is %g and must be above 0, and betas %g and %g must be in [0, 1); start from "
                   "gt_adam_defaults",
                   options.eps, options.beta1, options.beta2);
    return finish_optimizer(&c, params, count, &(rule){.options = options, .adam = true});
}

gt_status gt_optimizer_set_lr(gt_optimizer *optimizer, double lr) {
    call c;
    gt_context *ctx;
    const rule *r = enter_optimizer(&c, __func__, optimizer, &ctx);
    if (r && ok(ctx) && check_rate(ctx, lr)) gt_write(r->lr, GT_F64, &lr, 1);
    return leave_with_status(&c);
}

static const tensor *gradient(const entry *e) { return (const tensor *)gradient_of(state_of(view_of(e->param)->leaf)); }

/* The data of a state tensor that the step is about to write to, or NULL. */
static void *writing(gt_tensor t) {
    if (is_none(t)) return NULL;
    note_write(view_of(t));
    return tensor_of(t)->data;
}

static void update(gt_context *ctx, const rule *r, const entry *e) {
    const tensor *param = tensor_of(e->param);
    const gt_adam_options *o = &r->options;
    const double lr = *(const double *)tensor_of(r->lr)->data;
    step_job s = {{param->count, (r->adam ? 4 : 1) * (double)param->count},
                  writing(e->param),
                  writing(e->state[FIRST]),
                  writing(e->state[SECOND]),
                  gradient(e)->data,
                  lr,
                  o->beta1,
                  o->beta2,
                  o->eps,
                  o->decoupled ? 0 : o->weight_decay,
                  o->decoupled ? 1 - lr * o->weight_decay : 1,
                  1,
                  r->nesterov};
    if (r->adam) {
        int64_t *steps = writing(e->state[STEP]);
        *steps = wrapping_add(*steps, 1);
        s.rate /= 1 - pow(o->beta1, (double)*steps);
        s.second_correction = 1 / sqrt(1 - pow(o->beta2, (double)*steps));
    }
    if (!param->contiguous) { /* only now, as an earlier parameter may share its storage */
        copy_into(ctx, tensor_of(e->staged), param);
        s.param = tensor_of(e->staged)->data;
    }
    gt__run(ctx, r->adam ? &kernels_for(ctx, param)->adam : &kernels_for(ctx, param)->sgd, &s.base);
    if (!param->contiguous) copy_into(ctx, param, tensor_of(e->staged));
}

gt_status gt_optimizer_step(gt_optimizer *optimizer) {
    call c;
    gt_context *ctx;
    rule *r = enter_optimizer(&c, __func__, optimizer, &ctx);
    if (!r || !ok(ctx)) return leave_with_status(&c);
    /* All that can fail comes before the first write. */
    for (entry *e = r->entries; e < r->entries + r->count; e++) {
        const tensor *param = tensor_of(e->param);
        if (!param->contiguous && gradient(e)) e->staged = new_like(ctx, param, param->dtype);
    }
    for (entry *e = r->entries; e < r->entries + r->count; e++) {
        if (ok(ctx) && gradient(e)) update(ctx, r, e);
        if (is_live(e->staged)) gt__end_handle(e->staged);
    }
    return leave_with_status(&c);
}

void gt_optimizer_zero_grad(gt_optimizer *optimizer) {
    call c;
    gt_context *ctx;
    const rule *r = enter_optimizer(&c, __func__, optimizer, &ctx);
    for (int i = 0; r && is_live(optimizer->memory) && i < r->count; i++)
        replace_gradient(ctx, state_of(view_of(r->entries[i].param)->leaf), (value){0});
    leave_with_status(&c);
}

static void list_state(gt_context *ctx, const rule *r, gt_named *state) {
    *state++ = (gt_named){"optimizer.lr", alias(ctx, view_of(r->lr))};
    for (const entry *e = r->entries; e < r->entries + r->count; e++)
        for (int s = 0; s < STATES; s++)
            if (!is_none(e->state[s])) *state++ = (gt_named){e->names[s], alias(ctx, view_of(e->state[s]))};
}

int gt_optimizer_state(gt_optimizer *optimizer, gt_named *state, int capacity) {
    call c;
    gt_context *ctx;
    const rule *r = enter_optimizer(&c, __func__, optimizer, &ctx);
    const int count = r ? 1 + r->count * (r->adam ? STATES : r->options.beta1 > 0) : 0;
    if (r && state && capacity < count)
        gt__report(ctx, GT_ERROR_ARGUMENT, "there are %d tensors, but room for %d", count, capacity);
    const bool lists = r && state && ok(ctx);
    if (lists) list_state(ctx, r, state);
    const bool good = ok(ctx);
    for (int i = 0; state && i < (good ? count : capacity); i++)
        state[i] = good ? (gt_named){state[i].name, escape(&c.scope, state[i].tensor)} : (gt_named){"", failed(ctx)};
    leave_with_status(&c);
    return good ? count : 0;
}

void gt_optimizer_free(gt_optimizer *optimizer) {
    call c;
    gt_context *ctx;
    const rule *r = enter_optimizer(&c, __func__, optimizer, &ctx);
    if (!r) {
        leave_with_status(&c);
        return;
    }
    /* It counts as freed from here on, as ending a parameter may run a release hook. */
    const gt_tensor memory = optimizer->memory;
    optimizer->memory = failed(ctx);
    for (const entry *e = r->entries; e < r->entries + r->count; e++) {
        gt__end_handle(e->param);
        for (int s = 0; s < STATES; s++)
            gt__end_handle(e->state[s]);
    }
    gt__end_handle(r->lr);
    gt__end_handle(memory);
    leave_with_status(&c);
}
