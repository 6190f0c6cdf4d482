/* Losses. Each gives the mean as a 0-d tensor, which is NaN for an empty batch. */
#ifndef GRADTAPE_LOSS_H
#define GRADTAPE_LOSS_H

#include <gradtape/tensor.h>

GT_BEGIN_DECLS

/* (prediction - target)^2; shapes must be equal. */
GT_API gt_tensor gt_mse_loss(gt_tensor prediction, gt_tensor target);

/* -target * log(sigmoid(logits)) - (1 - target) * log(1 - sigmoid(logits)), without overflow; shapes must be equal. */
GT_API gt_tensor gt_bce_with_logits(gt_tensor logits, gt_tensor target);

/* -log_softmax(logits)[label] for logits [N, C] and I64 labels [N]. A label outside [0, C) is GT_ERROR_ARGUMENT. */
GT_API gt_tensor gt_cross_entropy(gt_tensor logits, gt_tensor labels);

typedef struct {
    bool per_sample;        /* give the [N] losses instead of their mean */
    gt_dims ignored_labels; /* as GT_DIMS(-100): samples with one of these have loss 0, and do not count in the mean */
    double label_smoothing; /* in [0, 1]: the share of the target that is spread evenly over all classes */
} gt_cross_entropy_options;

GT_API gt_tensor gt_cross_entropy_with(gt_tensor logits, gt_tensor labels, gt_cross_entropy_options options);

GT_END_DECLS

#endif
