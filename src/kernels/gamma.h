/* The logarithm of the gamma function, and its derivatives. */
#ifndef GT_KERNELS_GAMMA_H
#define GT_KERNELS_GAMMA_H

/* log |gamma(x)|. The second argument is not used. */
double gt__log_gamma(double x, double unused);

/* Derivative number `order` of digamma, which is itself the first derivative of the above. */
double gt__polygamma(double x, double order);

#endif
