/* The rate's scale and the weight decay of each of an optimizer's parameters. */
#include "train/optim/optimizer.h"
#include "train/params/set.h"

#include <gradtape/params.h>
#include <math.h>
#include <stdlib.h>

typedef enum { LR_SCALE, WEIGHT_DECAY } group_option;

static bool check_option(gt_context *ctx, group_option option, double number) {
    return gt__check_range(ctx, option == LR_SCALE ? "scale" : "weight_decay", number, 0, INFINITY);
}

static void set_option(gt_optimizer *optimizer, optimizer_entry *e, group_option option, double number) {
    if (option == LR_SCALE) {
        e->group.lr_scale = number;
    } else {
        optimizer->decay_changes += (number == 0) != (e->group.weight_decay == 0);
        e->group.weight_decay = number;
    }
}

static gt_context *enter_to_change(call *c, const char *function, const gt_optimizer *optimizer) {
    gt_context *ctx = gt__enter_optimizer(c, function, optimizer);
    if (ok(ctx)) note_crossing(ctx, TAKES_SETTING);
    return ctx;
}

/* ---- By pattern */

/* Entries are in the order of their members. */
static int compare_to_entry(const void *index, const void *entry) {
    return *(const int *)index - ((const optimizer_entry *)entry)->member;
}

static void set_for_matches(gt_optimizer *optimizer, const char *pattern, group_option option, double number) {
    gt_context *ctx = optimizer->ctx;
    const gt_params *set = optimizer->set;
    if (!set) {
        gt__report(ctx, GT_ERROR_ARGUMENT, "a pattern needs an optimizer from gt_params_sgd or gt_params_adam");
        return;
    }
    if (!gt__check_set(ctx, set)) return;
    bool found = false;
    for (int i = gt__select_parameters(set, pattern); i != NO_MEMBER; i = set->members[i].next_selected) {
        optimizer_entry *e = bsearch(&i, optimizer->entries, (size_t)optimizer->count, sizeof *e, compare_to_entry);
        if (!e) continue;
        set_option(optimizer, e, option, number);
        found = true;
    }
    if (!found)
        gt__report(ctx, GT_ERROR_ARGUMENT, "the optimizer has none of the parameters that match '%.300s'", pattern);
}

static gt_status set_for_group(const char *function, gt_optimizer *optimizer, const char *pattern, group_option option,
                               double number) {
    call c;
    gt_context *ctx = enter_to_change(&c, function, optimizer);
    if (!ok(ctx) || !check_option(ctx, option, number)) return leave_with_status(&c);
    if (pattern) {
        set_for_matches(optimizer, pattern, option, number);
    } else {
        for (int i = 0; i < optimizer->count; i++) {
            set_option(optimizer, &optimizer->entries[i], option, number);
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

/* ---- By number */

static void report_count(const gt_optimizer *optimizer, int count) {
    gt__report(optimizer->ctx, GT_ERROR_ARGUMENT, "the optimizer has %d parameters, but the array %d groups",
               optimizer->count, count);
}

int gt_optimizer_read_groups(gt_optimizer *optimizer, gt_params *params, gt_optimizer_group *groups, int capacity) {
    call c;
    gt_context *ctx = gt__enter_optimizer(&c, __func__, optimizer);
    if (ok(ctx) && params) gt__check_set(ctx, params);
    if (ok(ctx) && groups && capacity < optimizer->count) report_count(optimizer, capacity);
    const int count = ok(ctx) ? optimizer->count : 0;
    for (int i = 0; groups && i < count; i++) {
        const optimizer_entry *e = &optimizer->entries[i];
        groups[i] = (gt_optimizer_group){
            .lr_scale = e->group.lr_scale,
            .weight_decay = e->group.weight_decay,
            .entry = params ? gt__find_tensor(params, e->param) : NO_MEMBER,
        };
    }
    leave_with_status(&c);
    return count;
}

gt_status gt_optimizer_write_groups(gt_optimizer *optimizer, const gt_optimizer_group *groups, int count) {
    call c;
    gt_context *ctx = enter_to_change(&c, __func__, optimizer);
    if (ok(ctx) && gt__check_pointer(ctx, groups, "the array") && count != optimizer->count)
        report_count(optimizer, count);
    for (int i = 0; i < count && ok(ctx); i++) {
        check_option(ctx, LR_SCALE, groups[i].lr_scale);
        check_option(ctx, WEIGHT_DECAY, groups[i].weight_decay);
    }
    for (int i = 0; i < count && ok(ctx); i++) {
        set_option(optimizer, &optimizer->entries[i], LR_SCALE, groups[i].lr_scale);
        set_option(optimizer, &optimizer->entries[i], WEIGHT_DECAY, groups[i].weight_decay);
    }
    return leave_with_status(&c);
}
