/* Calls of the family of tests/ops/index.c, with any options. */
#include "api.h"

FUZZED_FAMILY(index) {
    switch (byte() % 4) {
    case 0: return gt_index_select(tensor(), axis(), tensor());
    case 1: return gt_embedding(tensor(), tensor());
    case 2: return gt_gather(tensor(), axis(), tensor());
    default: return gt_scatter_add(tensor(), axis(), tensor(), tensor());
    }
}
