/* Calls of the family of tests/ops/window.c, with any options. */
#include "api.h"

FUZZED_FAMILY(window) {
    gt_tensor indices = GT_NONE;
    switch (byte() % 6) {
    case 0: return (flag() ? gt_global_avg_pool : gt_global_max_pool)(tensor());
    case 1: use(gt_max_pool(tensor(), window(), flag() ? &indices : NULL)); return indices;
    case 2: return gt_max_unpool(tensor(), tensor(), dims(), (gt_unpool_mode)(byte() % 3));
    case 3: return gt_avg_pool(tensor(), window(), flag());
    case 4: return gt_conv(tensor(), tensor(), optional(), conv_options());
    default: return gt_conv_transpose(tensor(), tensor(), optional(), conv_options(), extents());
    }
}
