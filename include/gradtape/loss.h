/* Losses. Each gives the mean as a 0-d tensor, which is NaN for an empty batch. */
#ifndef GRADTAPE_LOSS_H
#define GRADTAPE_LOSS_H

#include <gradtape/tensor.h>

GT_BEGIN_DECLS

/* (prediction - target)^2; shapes must be equal. */
GT_API gt_tensor gt_mse_loss(gt_tensor prediction, gt_tensor target);

/* With e = |prediction - target|: e^2 / 2 up to delta, and delta * (e - delta / 2) beyond it; shapes must be equal.
 * delta must be above 0. PyTorch's is 1, with which this is also its smooth_l1_loss. */
GT_API gt_tensor gt_huber_loss(gt_tensor prediction, gt_tensor target, double delta);

/* -target * log(sigmoid(logits)) - (1 - target) * log(1 - sigmoid(logits)); shapes must be equal.
 * An infinite logit has a loss of 0 if its target agrees with it wholly, and otherwise an infinite one. */
GT_API gt_tensor gt_bce_with_logits(gt_tensor logits, gt_tensor target);

/* -log_softmax(logits)[label] for logits [N, C] and I64 labels [N]. A label outside [0, C) is GT_ERROR_ARGUMENT.
 * In all forms, a class with a logit of -inf adds nothing to the loss, unless the target has a share in it. */
GT_API gt_tensor gt_cross_entropy(gt_tensor logits, gt_tensor labels);

typedef struct {
    bool per_sample; /* give the [N] losses instead of their mean */
    /* Samples with one of these labels have loss 0, and do not count in the mean. Write GT_DIMS(-100), or GT_DIMS(0)
     * for a padding of 0: a bare {0} is the empty list. */
    gt_dims ignored_labels;
    double label_smoothing; /* in [0, 1]: the share of the target that is spread evenly over all classes */
    gt_tensor weight; /* optional: [C], of the logits' dtype. Each class's term of the loss is multiplied by its own */
} gt_cross_entropy_options;

/* -weight[label] * log_softmax(logits)[label]. As in PyTorch, the mean divides by the sum of the labels' weights, and
 * the weight must not require a gradient. */
GT_API gt_tensor gt_cross_entropy_with(gt_tensor logits, gt_tensor labels, gt_cross_entropy_options options);

/* -sum(weight * probabilities * log_softmax(logits)) over the classes, for one-hot or soft targets [N, C] of the
 * logits' dtype. They need not sum to 1. The mean divides by N. The probabilities and the weight get gradients too. */
GT_API gt_tensor gt_cross_entropy_probabilities(gt_tensor logits, gt_tensor probabilities,
                                                gt_cross_entropy_options options);

GT_END_DECLS

#endif
