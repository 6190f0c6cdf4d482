/* Calls of this family for the fuzzer, with any options. */
#include "api.h"

static gt_tensor sorted(void) {
    gt_tensor indices = GT_NONE;
    gt_tensor *wanted = flag() ? &indices : NULL;
    const gt_tensor values =
        flag() ? gt_sort(tensor(), axis(), flag(), wanted) : gt_topk(tensor(), integer(), axis(), flag(), wanted);
    if (wanted) put(indices);
    return values;
}

FUZZED_FAMILY(index) {
    switch (byte() % 5) {
    case 0: return gt_index_select(tensor(), axis(), tensor());
    case 1: return gt_embedding(tensor(), tensor());
    case 2: return gt_gather(tensor(), axis(), tensor());
    case 3: return sorted();
    default: return gt_scatter_add(tensor(), axis(), tensor(), tensor());
    }
}
