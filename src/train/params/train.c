/* Training a set: freezing, optimizers, and gradients. */
#include "train/optim/optimizer.h"
#include "train/params/pattern.h"
#include "train/params/set.h"

#include <gradtape/autograd.h>
#include <gradtape/optim.h>
#include <gradtape/params.h>
#include <stdlib.h>

/* Parameters of a set, each once, in the order of adding. The arrays end with the innermost scope. */
typedef struct {
    gt_tensor *tensors;
    int *members; /* where each is in the set */
    int count;    /* 0 on an error */
} parameter_list;

static parameter_list new_list(gt_context *ctx, int capacity) {
    parameter_list list = {0};
    list.tensors = gt__temporary(ctx, capacity, sizeof *list.tensors);
    list.members = gt__temporary(ctx, capacity, sizeof *list.members);
    return list;
}

/* There may be none. */
static parameter_list list_parameters(gt_context *ctx, gt_params *set) {
    if (!ok(ctx) || !gt__check_apart(set)) return (parameter_list){0};
    parameter_list list = new_list(ctx, set->count);
    for (int i = 0; i < set->count && ok(ctx); i++) {
        if (!is_parameter(set, i)) continue;
        list.tensors[list.count] = set->members[i].tensor;
        list.members[list.count] = i;
        list.count++;
    }
    return list;
}

static int compare_indices(const void *left, const void *right) { return *(const int *)left - *(const int *)right; }

static parameter_list list_matches(gt_context *ctx, gt_params *set, const char *pattern) {
    if (!ok(ctx) || !gt__check_apart(set)) return (parameter_list){0};
    const int first = gt__select_parameters(set, pattern);
    if (!pattern) return list_parameters(ctx, set);
    int count = 0;
    for (int i = first; i != NO_MEMBER; i = set->members[i].next_selected) {
        count++;
    }
    parameter_list list = new_list(ctx, count);
    if (!ok(ctx)) return list;
    for (int i = first; i != NO_MEMBER; i = set->members[i].next_selected) {
        list.members[list.count] = i;
        list.count++;
    }
    qsort(list.members, (size_t)count, sizeof *list.members, compare_indices);
    for (int i = 0; i < count; i++) {
        list.tensors[i] = set->members[list.members[i]].tensor;
    }
    return list;
}

/* ---- Freezing. The tensors are leaves already, so only the first call can fail. */

static gt_status set_frozen(const char *function, const gt_params *set, const char *pattern, bool frozen) {
    call c;
    const gt_context *ctx = gt__enter_set(&c, function, set);
    const int first = ok(ctx) ? gt__select_parameters(set, pattern) : NO_MEMBER;
    for (int i = first; i != NO_MEMBER; i = set->members[i].next_selected) {
        if (frozen) {
            gt_freeze(set->members[i].tensor);
        } else {
            gt_require_grad(set->members[i].tensor);
        }
    }
    return leave_with_status(&c);
}

gt_status gt_params_freeze(gt_params *params, const char *pattern) {
    return set_frozen(__func__, params, pattern, true);
}
gt_status gt_params_thaw(gt_params *params, const char *pattern) {
    return set_frozen(__func__, params, pattern, false);
}

/* ---- Optimizers */

/* Taking such a parameter in would train it twice in a program that is about to give it an optimizer of its own. */
static void refuse_untrained_latecomers(const gt_optimizer *optimizer) {
    const gt_params *set = optimizer->set;
    note_dependency(set->ctx, &set->changes);
    for (int i = optimizer->members_seen; i < set->count; i++) {
        const member *m = &set->members[i];
        if (m->is_buffer || m->first < optimizer->members_seen) continue;
        const gt_optimizer *own = set->members[m->first].optimizer;
        if (!has_ended(own)) {
            note_dependency(set->ctx, &slot_of(own->memory.owner)->generation);
            continue;
        }
        if (!gt_has_grad(m->tensor) || !pattern_matches(optimizer->pattern.data, name_of(m))) continue;
        gt__report(set->ctx, GT_ERROR_ARGUMENT,
                   "'%s' joined the set after the optimizer was made, and would never be trained; make the optimizer "
                   "later, make another for it from the set, or give a pattern that leaves it out",
                   name_of(m));
    }
}

static owned_block copy_of_pattern(gt_context *ctx, const char *pattern) {
    if (!pattern) pattern = "*";
    const size_t size = strlen(pattern) + 1;
    const owned_block copy = new_owned_block(ctx, 1, size);
    if (copy.data) memcpy(copy.data, pattern, size);
    return copy;
}

static void attach_to_set(gt_optimizer *optimizer, gt_params *set, const parameter_list *list, owned_block pattern) {
    keep_handle(pattern.owner);
    set->changes++;
    optimizer->set = set;
    optimizer->pattern = pattern;
    optimizer->members_seen = set->count;
    optimizer->check_set = refuse_untrained_latecomers;
    for (int i = 0; i < list->count; i++) {
        optimizer->entries[i].member = list->members[i];
        set->members[list->members[i]].optimizer = optimizer;
    }
}

gt_optimizer *gt_params_sgd(gt_params *params, const char *pattern, gt_sgd_options options) {
    call c;
    gt_context *ctx = gt__enter_set(&c, __func__, params);
    const parameter_list list = list_matches(ctx, params, pattern);
    const owned_block kept_pattern = copy_of_pattern(ctx, pattern);
    gt_optimizer *optimizer = ok(ctx) ? gt_sgd_new(list.tensors, list.count, options) : NULL;
    if (optimizer) attach_to_set(optimizer, params, &list, kept_pattern);
    leave_with_status(&c);
    return optimizer;
}

gt_optimizer *gt_params_adam(gt_params *params, const char *pattern, gt_adam_options options) {
    call c;
    gt_context *ctx = gt__enter_set(&c, __func__, params);
    const parameter_list list = list_matches(ctx, params, pattern);
    const owned_block kept_pattern = copy_of_pattern(ctx, pattern);
    gt_optimizer *optimizer = ok(ctx) ? gt_adam_new(list.tensors, list.count, options) : NULL;
    if (optimizer) attach_to_set(optimizer, params, &list, kept_pattern);
    leave_with_status(&c);
    return optimizer;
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
    const parameter_list list = list_parameters(ctx, params);
    const double norm = gt__clip_grad_norm(ctx, list.tensors, list.count, max_norm);
    leave_with_status(&c);
    return norm;
}

gt_tensor gt_params_clip_grad_norm_tensor(gt_params *params, double max_norm) {
    call c;
    gt_context *ctx = gt__enter_set(&c, __func__, params);
    const parameter_list list = list_parameters(ctx, params);
    return gt__leave(&c, gt__clip_grad_norm_tensor(ctx, list.tensors, list.count, max_norm));
}
