/* Checking a set's gradients. */
#include "core/make.h"
#include "train/params/set.h"

#include <gradtape/gradcheck.h>
#include <gradtape/params.h>
#include <string.h>

typedef struct {
    gt_named *tensors;
    int count;
} model_check;

/* With names and handles of the check's own, as the loss may free the set. */
static void list_for_check(gt_context *ctx, const gt_params *set, model_check *check) {
    check->tensors = gt__temporary(ctx, set->count, sizeof *check->tensors);
    for (int i = 0; i < set->count && ok(ctx); i++) {
        const member *m = &set->members[i];
        if (m->first != i) continue;
        const size_t size = strlen(name_of(m)) + 1;
        char *name = gt__temporary(ctx, 1, size);
        if (!name) return;
        memcpy(name, name_of(m), size);
        check->tensors[check->count] = (gt_named){.name = name, .tensor = gt__new_handle(ctx, value_of(m->tensor))};
        check->count++;
    }
}

gt_gradcheck_report gt_params_gradcheck(gt_params *params, gt_tensor (*loss)(void *user), void *user,
                                        const gt_gradcheck_options *options) {
    call c;
    gt_context *ctx = gt__enter_set(&c, __func__, params);
    model_check check = {0};
    if (ok(ctx) && gt__select_parameters(params, NULL)) list_for_check(ctx, params, &check);
    /* The check reports a standing error too, but needs a tensor to find the context by. */
    const gt_named failure = {.tensor = failed(ctx)};
    const gt_gradcheck_report report =
        gt_gradcheck_model(loss, ok(ctx) ? check.tensors : &failure, ok(ctx) ? check.count : 1, user, options);
    leave_with_status(&c);
    return report;
}
