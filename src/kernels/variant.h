/* What the kernel files of one variant offer each other. */
#ifndef GT_KERNELS_VARIANT_H
#define GT_KERNELS_VARIANT_H

#include "kernels/copy_matrix.h"
#include "kernels/kernels.h"
#include "kernels/multiply.h"
#include "kernels/sum.h"

/* Each file enters its kernels in the set. */
void VARIANT(install)(kernel_set *set);
void VARIANT(install_attention)(kernel_set *set);
void VARIANT(install_conv)(kernel_set *set);
void VARIANT(install_depthwise)(kernel_set *set);
void VARIANT(install_fold)(kernel_set *set);
void VARIANT(install_max_pool)(kernel_set *set);
void VARIANT(install_norm)(kernel_set *set);
void VARIANT(install_product)(kernel_set *set);
void VARIANT(install_softmax)(kernel_set *set);
void VARIANT(install_step)(kernel_set *set);

/* out = form(x), and out = the gradient of x times `factor`, from that of y = softmax(x). `out` may be an input. */
#define softmax_row VARIANT(softmax_row)
#define softmax_backward_row VARIANT(softmax_backward_row)
void softmax_row(softmax_form form, int64_t length, const real *x, real *out);
void softmax_backward_row(int64_t length, const real *y, const real *grad, real factor, real *out);

#endif
