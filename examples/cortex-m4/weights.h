/* Written by gradtape-to-c. Do not edit. */
#ifndef GRADTAPE_TO_C_weights
#define GRADTAPE_TO_C_weights

#include <gradtape/constant.h>

GT_BEGIN_DECLS

extern const gt_constant weights_conv1_weight_constant; /* "conv1.weight": F32 [8, 1, 3] */
extern const gt_constant weights_conv1_bias_constant;   /* "conv1.bias": F32 [8] */
extern const gt_constant weights_conv2_weight_constant; /* "conv2.weight": F32 [12, 8, 3] */
extern const gt_constant weights_conv2_bias_constant;   /* "conv2.bias": F32 [12] */
extern const gt_constant weights_fc1_weight_constant;   /* "fc1.weight": F32 [12, 12] */
extern const gt_constant weights_fc1_bias_constant;     /* "fc1.bias": F32 [12] */
extern const gt_constant weights_fc2_weight_constant;   /* "fc2.weight": F32 [4, 12] */
extern const gt_constant weights_fc2_bias_constant;     /* "fc2.bias": F32 [4] */

/* All of them, and then NULL. */
extern const gt_constant *const weights_constants[9];

GT_END_DECLS

#endif
