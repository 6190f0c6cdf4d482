/* Calls of this family for the fuzzer, with any options. */
#include "api.h"

static gt_attention_options attention_options(void) {
    return (gt_attention_options){
        .mask = optional(),
        .causal = flag(),
        .scale = real(),
        .dropout = flag() ? real() : 0,
        .causal_offset = flag() ? integer() : 0,
        .grouped = flag(),
    };
}

FUZZED_FAMILY(products) {
    switch (byte() % 4) {
    case 0: return gt_matmul(tensor(), tensor());
    case 1: return gt_linear(tensor(), tensor(), optional());
    case 2: return gt_rope(tensor(), (gt_rope_options){.base = real(), .offset = integer(), .interleaved = flag()});
    default: return gt_attention(tensor(), tensor(), tensor(), attention_options());
    }
}
