/* The maps of activations. A `_backward` map takes the gradient, then the input or the result that the op saves. */
#ifndef GT_KERNELS_ELEMENTWISE_ACTIVATION_H
#define GT_KERNELS_ELEMENTWISE_ACTIVATION_H

#include "kernels/elementwise/map.h"

extern const map gt__clamp_map, gt__clamp_backward_map; /* between p and q */
extern const map gt__relu_map, gt__relu_backward_map;
extern const map gt__relu6_backward_map; /* as the clamp's, but 0 at the bounds */
extern const map gt__leaky_relu_map, gt__leaky_relu_backward_map;
extern const map gt__hardsigmoid_map, gt__hardsigmoid_backward_map;
extern const map gt__hardswish_map, gt__hardswish_backward_map;
extern const map gt__tanh_map, gt__tanh_backward_map;
extern const map gt__sigmoid_map, gt__sigmoid_backward_map;
extern const map gt__product_of_three_map; /* x * y * z * p, for the higher orders of those two */
extern const map gt__elu_map, gt__elu_backward_map;
extern const map gt__softplus_map, gt__softplus_backward_map; /* x itself above p */
extern const map gt__silu_map, gt__silu_backward_map;
extern const map gt__gelu_map, gt__gelu_backward_map;
extern const map gt__gelu_tanh_map, gt__gelu_tanh_backward_map;

enum { HARD_EDGE = 3 };  /* the hard sigmoid rises from 0 to 1 between minus this and this */
enum { GELU_FLAT = 60 }; /* further from 0, either GELU is straight for any gradient, and powers of x could overflow */

/* GELU is x * cdf(x). Its tanh form has cdf(x) = sigmoid(LINEAR x + CUBIC x^3), as (1 + tanh(u)) / 2 = sigmoid(2u). */
#define GELU_TANH_LINEAR 1.5957691216057308 /* 2 sqrt(2 / pi) */
#define GELU_TANH_CUBIC (0.044715 * GELU_TANH_LINEAR)

#endif
