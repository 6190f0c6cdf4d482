/* Calls of this family for the fuzzer, with any options. */
#include "api.h"

static gt_cross_entropy_options class_options(void) {
    return (gt_cross_entropy_options){
        .weight = optional(),
        .per_sample = flag(),
        .ignored_labels = flag() ? extents() : GT_NO_DIMS,
        .label_smoothing = real(),
    };
}

FUZZED_FAMILY(loss) {
    switch (byte() % 4) {
    case 0: return (flag() ? gt_mse_loss : gt_bce_with_logits)(tensor(), tensor());
    case 1: return gt_huber_loss(tensor(), tensor(), real());
    case 2: return gt_cross_entropy_with(tensor(), tensor(), class_options());
    default: return gt_cross_entropy_probabilities(tensor(), tensor(), class_options());
    }
}
