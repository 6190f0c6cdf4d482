/* Training a set: freezing, optimizers and their groups, and gradients. */
#include "train/optim/optimizer.h"
#include "train/params/set.h"

#include <gradtape/optim.h>
#include <gradtape/params.h>
#include <math.h>

/* Parameters of a set, each once. The arrays end with the innermost scope. */
typedef struct {
    gt_tensor *tensors;
    int *members; /* where each is in the set */
    int count;    /* 0 on an error */
} parameter_list;

/* A NULL `selected` takes all of them, which may be none. */
static parameter_list list_parameters(gt_context *ctx, const gt_params *set, const bool *selected) {
    parameter_list list = {0};
    if (!ok(ctx)) return list;
    list.tensors = gt__temporary(ctx, set->count, sizeof *list.tensors);
    list.members = gt__temporary(ctx, set->count, sizeof *list.members);
    for (int i = 0; i < set->count && ok(ctx); i++) {
        if (selected ? !selected[i] : !is_parameter(set, i)) continue;
        list.tensors[list.count] = set->members[i].tensor;
        list.members[list.count] = i;
        list.count++;
    }
    return list;
}

static parameter_list list_matches(gt_context *ctx, const gt_params *set, const char *pattern) {
    return list_parameters(ctx, set, ok(ctx) ? gt__select_parameters(set, pattern) : NULL);
}

/* ---- Freezing. The tensors are leaves already, so only the first call can fail. */

gt_status gt_params_freeze(gt_params *params, const char *pattern) {
    call c;
    const parameter_list list = list_matches(gt__enter_set(&c, __func__, params), params, pattern);
    for (int i = 0; i < list.count; i++) {
        gt_freeze(list.tensors[i]);
    }
    return leave_with_status(&c);
}

gt_status gt_params_thaw(gt_params *params, const char *pattern) {
    call c;
    const parameter_list list = list_matches(gt__enter_set(&c, __func__, params), params, pattern);
    for (int i = 0; i < list.count; i++) {
        gt_require_grad(list.tensors[i]);
    }
    return leave_with_status(&c);
}

/* ---- Optimizers */

static gt_optimizer *with_names(gt_optimizer *optimizer, const gt_params *set, const parameter_list *list) {
    if (!optimizer) return NULL;
    optimizer->set = set;
    for (int i = 0; i < list->count; i++) {
        optimizer->entries[i].member = list->members[i];
    }
    return optimizer;
}

gt_optimizer *gt_params_sgd(gt_params *params, const char *pattern, gt_sgd_options options) {
    call c;
    const parameter_list list = list_matches(gt__enter_set(&c, __func__, params), params, pattern);
    gt_optimizer *optimizer = with_names(gt_sgd_new(list.tensors, list.count, options), params, &list);
    leave_with_status(&c);
    return optimizer;
}

gt_optimizer *gt_params_adam(gt_params *params, const char *pattern, gt_adam_options options) {
    call c;
    const parameter_list list = list_matches(gt__enter_set(&c, __func__, params), params, pattern);
    gt_optimizer *optimizer = with_names(gt_adam_new(list.tensors, list.count, options), params, &list);
    leave_with_status(&c);
    return optimizer;
}

/* For each member of the optimizer's set, whether the pattern selects it. */
static const bool *select_group(gt_context *ctx, const gt_optimizer *optimizer, const char *pattern) {
    if (!optimizer->set) {
        gt__report(ctx, GT_ERROR_ARGUMENT, "a pattern needs an optimizer from gt_params_sgd or gt_params_adam");
        return NULL;
    }
    const bool *selected = gt__check_set(ctx, optimizer->set) ? gt__select_parameters(optimizer->set, pattern) : NULL;
    for (int i = 0; selected && i < optimizer->count; i++) {
        if (selected[optimizer->entries[i].member]) return selected;
    }
    gt__report(ctx, GT_ERROR_ARGUMENT, "the optimizer has none of the parameters that match '%.300s'", pattern);
    return NULL;
}

typedef enum { LR_SCALE, WEIGHT_DECAY } group_option;

static gt_status set_for_group(const char *function, gt_optimizer *optimizer, const char *pattern, group_option option,
                               double number) {
    call c;
    gt_context *ctx = gt__enter_optimizer(&c, function, optimizer);
    gt__check_range(ctx, option == LR_SCALE ? "scale" : "weight_decay", number, 0, INFINITY);
    const bool *selected = ok(ctx) && pattern ? select_group(ctx, optimizer, pattern) : NULL;
    if (ok(ctx)) note_crossing(ctx, TAKES_SETTING);
    for (int i = 0; ok(ctx) && i < optimizer->count; i++) {
        optimizer_entry *e = &optimizer->entries[i];
        if (selected && !selected[e->member]) continue;
        if (option == LR_SCALE) {
            e->group.lr_scale = number;
        } else {
            optimizer->decay_changes += number != e->group.weight_decay;
            e->group.weight_decay = number;
        }
    }
    return leave_with_status(&c);
}

gt_status gt_optimizer_set_lr_scale(gt_optimizer *optimizer, const char *pattern, double scale) {
    return set_for_group(__func__, optimizer, pattern, LR_SCALE, scale);
}

gt_status gt_optimizer_set_weight_decay(gt_optimizer *optimizer, const char *pattern, double weight_decay) {
    return set_for_group(__func__, optimizer, pattern, WEIGHT_DECAY, weight_decay);
}

/* ---- Gradients */

void gt_params_zero_grad(gt_params *params) {
    call c;
    gt__enter_set(&c, __func__, params);
    for (int i = 0; params && is_live(params->memory.owner) && i < params->count; i++) {
        if (is_parameter(params, i)) gt_zero_grad(params->members[i].tensor);
    }
    leave_with_status(&c);
}

double gt_params_clip_grad_norm(gt_params *params, double max_norm) {
    call c;
    gt_context *ctx = gt__enter_set(&c, __func__, params);
    const parameter_list list = list_parameters(ctx, params, NULL);
    const double norm = gt__clip_grad_norm(ctx, list.tensors, list.count, max_norm);
    leave_with_status(&c);
    return norm;
}

gt_tensor gt_params_clip_grad_norm_tensor(gt_params *params, double max_norm) {
    call c;
    gt_context *ctx = gt__enter_set(&c, __func__, params);
    const parameter_list list = list_parameters(ctx, params, NULL);
    return gt__leave(&c, gt__clip_grad_norm_tensor(ctx, list.tensors, list.count, max_norm));
}
