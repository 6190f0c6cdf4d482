/* Calls of this family for the fuzzer, with any options. */
#include "api.h"

static gt_interpolate_options interpolate_options(void) {
    gt_interpolate_options options = {.size = extents()};
    for (unsigned i = byte() % (LENGTH(options.scale_factor) + 1); i > 0; i--) {
        options.scale_factor[i - 1] = real();
    }
    options.mode = (gt_interpolate_mode)(byte() % 3);
    options.align_corners = flag();
    return options;
}

FUZZED_FAMILY(window) {
    gt_tensor indices = GT_NONE;
    switch (byte() % 7) {
    case 0: return (flag() ? gt_global_avg_pool : gt_global_max_pool)(tensor());
    case 1: use(gt_max_pool(tensor(), window(), flag() ? &indices : NULL)); return indices;
    case 2: return gt_max_unpool(tensor(), tensor(), dims(), (gt_unpool_mode)(byte() % 3));
    case 3: return gt_avg_pool(tensor(), window(), flag());
    case 4: return gt_conv(tensor(), tensor(), optional(), conv_options());
    case 5: return gt_interpolate(tensor(), interpolate_options());
    default: return gt_conv_transpose(tensor(), tensor(), optional(), conv_options(), extents());
    }
}
