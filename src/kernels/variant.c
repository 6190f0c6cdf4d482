/* Gathers the kernels of one variant. */
#include "kernels/variant.h"

void VARIANT(install)(kernel_set *set) {
    set->lanes = LANES;
}
