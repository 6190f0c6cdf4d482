/* Calls of the family of tests/ops/products.c, with any options. */
#include "api.h"

FUZZED_FAMILY(products) {
    switch (byte() % 3) {
    case 0: return gt_matmul(tensor(), tensor());
    case 1: return gt_linear(tensor(), tensor(), optional());
    default:
        return gt_attention(tensor(), tensor(), tensor(), (gt_attention_options){optional(), flag(), real(), real()});
    }
}
