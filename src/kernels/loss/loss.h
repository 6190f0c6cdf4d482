/* The losses. A mean is right even where the sum of its terms would overflow. */
#ifndef GT_KERNELS_LOSS_LOSS_H
#define GT_KERNELS_LOSS_LOSS_H

#include "kernels/elementwise/map.h"

/* A sum that has overflowed is taken again with each term times this, which makes room for MAX_ELEMENTS of them. */
#define LOSS_SHRINK 0x1p-64

/* ---- The mean of a function of each prediction and its target */

typedef enum { SQUARED_ERROR, HUBER, BINARY_CROSS_ENTROPY } pointwise_loss;

typedef struct {
    WRITES(loss);
    READS(x, target); /* of one shape */
    pointwise_loss kind;
    double delta; /* Huber's */
} mean_loss_problem;
FORM(mean_loss_problem, NO_EFFECT, kind, delta);

typedef void mean_loss_kernel(gt_context *ctx, const mean_loss_problem *p);
DECLARE_VARIANTS(mean_loss_kernel, mean_loss);

/* x's gradient, of (grad, x, target). The parameters are 1 over the number of elements, and delta. */
extern const map gt__huber_gradient_map, gt__bce_gradient_map;

/* ---- Cross entropy of [N, C]. A sample's loss is -sum(t * log_p), where
 *
 *     t = weights * ((1 - smoothing) * q + smoothing / C)
 *
 * and q is its probabilities, or its label in one-hot form. A term whose t is 0 is 0, also where log_p is -inf. */

enum { IGNORED_CLASS = -1 };

/* Checks the labels. `classes` becomes a copy, with IGNORED_CLASS for the ignored ones. */
typedef struct {
    WRITES(classes);
    READS(labels);
    int64_t class_count;
    gt_dims ignored;
} read_labels_problem;
FORM(read_labels_problem, CHECKS_VALUES, class_count, ignored.at, ignored.count);

void gt__read_labels(gt_context *ctx, const read_labels_problem *p);

/* The mean divides by N for probabilities, and otherwise by the sum of the labels' weights. */
typedef struct {
    WRITES(loss,         /* [N], or 0-d for the mean */
           share);       /* 0-d: what the mean multiplies each sample's loss by; 1 for [N] */
    READS(logits, log_p, /* log_p: contiguous */
          targets,       /* contiguous classes [N], or probabilities [N, C] */
          weights);      /* optional */
    double smoothing;
} cross_entropy_problem;
FORM(cross_entropy_problem, NO_EFFECT, smoothing);

typedef void cross_entropy_kernel(gt_context *ctx, const cross_entropy_problem *p);
DECLARE_VARIANTS(cross_entropy_kernel, cross_entropy);

/* out = the logits' gradient, grad * share * (exp(log_p) * sum(t) - t). */
typedef struct {
    WRITES(out);
    READS(grad, share, log_p, targets, weights); /* as above */
    double smoothing;
} cross_entropy_gradient_problem;
FORM(cross_entropy_gradient_problem, NO_EFFECT, smoothing);

typedef void cross_entropy_gradient_kernel(gt_context *ctx, const cross_entropy_gradient_problem *p);
DECLARE_VARIANTS(cross_entropy_gradient_kernel, cross_entropy_gradient);

#endif
