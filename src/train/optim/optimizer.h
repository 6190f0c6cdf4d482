/* The inside of an optimizer, for parameter sets, which make optimizers and choose their groups. */
#ifndef GT_TRAIN_OPTIM_OPTIMIZER_H
#define GT_TRAIN_OPTIM_OPTIMIZER_H

#include "autograd/leaf.h"
#include "core/call.h"
#include "kernels/optim/update.h"
#include "train/optim/lasting.h"

#include <gradtape/optim.h>
#include <gradtape/params.h>

typedef enum { STEP_COUNT, MEAN, MEAN_SQUARE, VELOCITY, STATE_KINDS } state_kind;

/* One parameter. Its handles are kept, and users see none of them. */
typedef struct {
    gt_tensor param;
    gt_tensor state[STATE_KINDS]; /* GT_NONE where the rule has no use for one */
    gt_tensor staged;             /* during a step: room for a contiguous copy of a strided parameter */
    leaf_gradient grad;           /* during a step */
    group_settings group;
    int member; /* its place in the optimizer's set, if there is one */
    char names[STATE_KINDS][sizeof "optimizer.2147483647.momentum_buffer"];
} optimizer_entry;

typedef enum { SGD, ADAM } rule_kind;

/* Steps one parameter. `param` is the entry's, or a contiguous copy of it. */
typedef void rule_function(gt_context *ctx, const gt_optimizer *optimizer, const optimizer_entry *e,
                           const tensor *param);

/* The options that all parameters share. */
typedef struct {
    rule_kind kind;
    rule_function *apply; /* not chosen by the kind, so that a static program links only the rule that it uses */
    union {
        gt_sgd_options sgd;
        gt_adam_options adam;
    };
} update_rule;

/* In permanent memory. All that a resumed run needs is in tensors, so that it can be saved and loaded by name. */
struct gt_optimizer {
    gt_context *ctx;
    update_rule rule;   /* its lr and weight_decay are only those of the start */
    gt_tensor lr;       /* a kept F64 scalar */
    owned_block memory; /* holds `entries` */
    optimizer_entry *entries;
    int count;
    uint64_t decay_changes; /* how often a group's weight decay has become or ceased to be 0 */

    /* For one that was made from a set; see params/train.c. */
    const gt_params *set;                             /* which may have been freed */
    owned_block pattern;                              /* a string */
    int members_seen;                                 /* how many the set had then */
    void (*check_set)(const gt_optimizer *optimizer); /* before each step; a pointer, so that others link no sets */
};

static inline bool has_ended(const gt_optimizer *optimizer) { return !optimizer || !is_live(optimizer->memory.owner); }

/* gt__enter_op for a list of parameters, which may not be empty. */
gt_context *gt__enter_parameters(call *c, const char *function, const gt_tensor *params, int count);

/* `enter` for an optimizer. While the context is ok after it, the optimizer may be used. */
gt_context *gt__enter_optimizer(call *c, const char *function, const gt_optimizer *optimizer);

/* gt_clip_grad_norm_tensor and gt_clip_grad_norm for live handles, of which there may be none. */
gt_tensor gt__clip_grad_norm_tensor(gt_context *ctx, const gt_tensor *params, int count, double max_norm);
double gt__clip_grad_norm(gt_context *ctx, const gt_tensor *params, int count, double max_norm);

#endif
