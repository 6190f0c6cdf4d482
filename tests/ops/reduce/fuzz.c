/* Calls of this family for the fuzzer, with any options. */
#include "api.h"

FUZZED_FAMILY(reduce) {
    switch (byte() % 5) {
    case 0: return gt_sum(tensor(), GT_ALL_AXES, false);
    case 1: return gt_reduce(tensor(), (gt_reduction)(byte() % 12), dims(), flag(), real());
    case 2: return gt_var(tensor(), dims(), flag(), real());
    case 3: return (flag() ? gt_argmax : gt_argmin)(tensor(), axis(), flag());
    default: return gt_cumsum(tensor(), axis());
    }
}
