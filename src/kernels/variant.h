/* What the kernel files of one variant offer each other. */
#ifndef GT_KERNELS_VARIANT_H
#define GT_KERNELS_VARIANT_H

#include "kernels/copy_matrix.h"
#include "kernels/kernels.h"
#include "kernels/softmax_row.h"
#include "kernels/sum.h"

/* Each file enters its kernels in the set. */
void VARIANT(install)(kernel_set *set);
void VARIANT(install_step)(kernel_set *set);

#endif
