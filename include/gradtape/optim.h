/* Optimizers, with the update rules of PyTorch. The context owns them, and they keep their parameters alive.
 * Every call accepts NULL, the result of a failed constructor, and then fails or does nothing.
 * params.h makes an optimizer from a parameter set, and gives groups of parameters their own rate and decay. */
#ifndef GRADTAPE_OPTIM_H
#define GRADTAPE_OPTIM_H

#include <gradtape/tensor.h>

GT_BEGIN_DECLS

typedef struct gt_optimizer gt_optimizer;

typedef struct {
    double lr, momentum, weight_decay;
    bool nesterov; /* needs a momentum */
} gt_sgd_options;

/* (gt_adam_options){.lr = 1e-3} is PyTorch's Adam: betas and an eps that are left at 0 are 0.9, 0.999 and 1e-8.
 * A beta2 beside a beta1 of 0 is GT_ERROR_ARGUMENT, as that 0 may be left out or meant. Give beta1, or set `literal`.
 */
typedef struct {
    double lr, beta1, beta2, eps, weight_decay;
    bool decoupled; /* AdamW: decay the weights directly, not through the gradient */
    bool literal;   /* a 0 is meant, and stands for no default */
} gt_adam_options;

/* The defaults written out, with `literal` set: a beta that you then set to 0 is 0. */
GT_API gt_adam_options gt_adam_defaults(double lr);

/* `params` are one or more distinct, writable leaves, frozen or not; a tensor that is no leaf is GT_ERROR_GRAPH.
 * A count below 1 is reported to the context of params[0], so pass NULL if there is no such element.
 * Options must be finite and not negative, betas below 1 and eps above 0, else GT_ERROR_ARGUMENT. */
GT_API gt_optimizer *gt_sgd_new(const gt_tensor *params, int count, gt_sgd_options options);
GT_API gt_optimizer *gt_adam_new(const gt_tensor *params, int count, gt_adam_options options);

/* A group's rate is this one times the group's scale. */
GT_API gt_status gt_optimizer_set_lr(gt_optimizer *optimizer, double lr);

/* Updates the parameters that have a gradient. A failed step changes nothing. A moment or a momentum that is
 * subnormal becomes 0 within 16 steps, as it would slow every later step. */
GT_API gt_status gt_optimizer_step(gt_optimizer *optimizer);

/* gt_zero_grad for each parameter. */
GT_API void gt_optimizer_zero_grad(gt_optimizer *optimizer);

/* What a resumed run needs: "optimizer.lr", and for parameter i "optimizer.i.step", ".exp_avg" and ".exp_avg_sq"
 * (Adam) or ".momentum_buffer" (SGD with momentum). Returns their number, or 0 on an error, and fills `state` unless it
 * is NULL; too small a `capacity` is GT_ERROR_ARGUMENT. The tensors are new handles on the live state, so loading into
 * them restores it. The names last as long as the optimizer. To save two optimizers in one file, give one's
 * entries names of your own. gt_save_training also stores which parameter each number is, and its group.
 * Where Adam's mean square does not fit the dtype, and is not lost beside eps, exp_avg_sq holds minus its root. */
GT_API int gt_optimizer_state(gt_optimizer *optimizer, gt_named *state, int capacity);

/* Ends an optimizer early. Using it afterwards is GT_ERROR_EXPIRED. */
GT_API void gt_optimizer_free(gt_optimizer *optimizer);

/* Scales the gradients of distinct leaves so that their joint L2 norm is at most `max_norm`, which must not be
 * negative, and returns the norm that they had; NaN on an error, which changes no gradient. A gradient that was
 * recorded under GT_CREATE_GRAPH is GT_ERROR_GRAPH. The count is as for gt_sgd_new. */
GT_API double gt_clip_grad_norm(const gt_tensor *params, int count, double max_norm);

/* The same for a step that is captured, which may read no value into C: the norm comes as an F64 scalar. Like gt_grad,
 * it makes a large table's gradient whole. */
GT_API gt_tensor gt_clip_grad_norm_tensor(const gt_tensor *params, int count, double max_norm);

GT_END_DECLS

#endif
