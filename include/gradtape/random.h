/* Draws from the random stream of a context, which gt_options.seed starts. They do not depend on the thread count.
 * The last bits of normal draws may depend on the instruction set.
 * A parameter that is not finite or is out of its range is GT_ERROR_ARGUMENT. */
#ifndef GRADTAPE_RANDOM_H
#define GRADTAPE_RANDOM_H

#include <gradtape/tensor.h>

GT_BEGIN_DECLS

/* In [low, high). An integer dtype takes whole bounds that are at most 2^53 apart, and draws whole numbers. */
GT_API gt_tensor gt_uniform(gt_context *ctx, gt_dtype dtype, gt_dims shape, double low, double high);

GT_API gt_tensor gt_normal(gt_context *ctx, gt_dtype dtype, gt_dims shape, double mean, double std);

/* Initial weights of shape [out, in, window...], so fan_in = in * window and fan_out = out * window.
 * Their standard deviation is gain / sqrt(fan_in) for Kaiming (a gain of sqrt(2) suits ReLU; sqrt(1/3) is what
 * PyTorch's layers use), and gain * sqrt(2 / (fan_in + fan_out)) for Xavier. */
GT_API gt_tensor gt_kaiming_uniform(gt_context *ctx, gt_dtype dtype, gt_dims shape, double gain);
GT_API gt_tensor gt_kaiming_normal(gt_context *ctx, gt_dtype dtype, gt_dims shape, double gain);
GT_API gt_tensor gt_xavier_uniform(gt_context *ctx, gt_dtype dtype, gt_dims shape, double gain);
GT_API gt_tensor gt_xavier_normal(gt_context *ctx, gt_dtype dtype, gt_dims shape, double gain);

/* I64 [count]: 0 to count - 1 in random order. */
GT_API gt_tensor gt_randperm(gt_context *ctx, int64_t count);

/* I64 [count] or [N, count]: classes drawn in proportion to `weights`, [C] or [N, C]. Weights are not negative, and
 * each row needs one above 0 or, without replacement, `count` of them. */
GT_API gt_tensor gt_multinomial(gt_tensor weights, int64_t count, bool replacement);

/* The stream's position as an I64 [1] named "random.state". It is live: draws change it, and writing or loading into
 * it moves the stream. gt_clone takes a snapshot. */
GT_API gt_named gt_random_state(gt_context *ctx);

GT_END_DECLS

#endif
