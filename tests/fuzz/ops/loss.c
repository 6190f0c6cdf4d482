/* Calls of the family of tests/ops/loss.c, with any options. */
#include "api.h"

FUZZED_FAMILY(loss) {
    if (flag()) return (flag() ? gt_mse_loss : gt_bce_with_logits)(tensor(), tensor());
    return gt_cross_entropy_with(tensor(), tensor(), (gt_cross_entropy_options){flag(), extents(), real()});
}
