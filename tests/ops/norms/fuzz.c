/* Calls of this family for the fuzzer, with any options. */
#include "api.h"

FUZZED_FAMILY(norms) {
    switch (byte() % 6) {
    case 0: return gt_layer_norm(tensor(), dims(), optional(), optional(), real());
    case 1: return gt_rms_norm(tensor(), dims(), optional(), real());
    case 2: return gt_batch_norm(tensor(), optional(), optional(), optional(), optional(), flag(), real(), real());
    case 3: return gt_dropout(tensor(), real(), flag());
    case 4: return gt_group_norm(tensor(), integer(), optional(), optional(), real());
    default: return (flag() ? gt_softmax : gt_log_softmax)(tensor(), axis());
    }
}
