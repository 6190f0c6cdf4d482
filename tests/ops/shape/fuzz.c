/* Calls of this family for the fuzzer, with any options. */
#include "api.h"

FUZZED_FAMILY(shape) {
    gt_tensor parts[FEW] = {{0}};
    switch (byte() % 24) {
    case 0: return gt_cast(tensor(), dtype());
    case 1: return gt_narrow(tensor(), axis(), integer(), integer());
    case 2: return gt_squeeze(tensor(), axis());
    case 3: return gt_unsqueeze(tensor(), axis());
    case 4: gt_unbind(tensor(), axis(), rarely() ? NULL : parts, count()); break;
    case 5:
        gt_split(tensor(), axis(), flag() ? NULL : (int64_t[FEW]){integer(), integer(), integer()}, parts, count());
        break;
    case 6: return gt_permute(tensor(), dims());
    case 7: return gt_transpose(tensor(), axis(), axis());
    case 8: return gt_expand(tensor(), dims());
    case 9: return gt_reshape(tensor(), dims());
    case 10: return gt_flatten(tensor(), axis(), axis());
    case 11: return gt_cat(LIST, count(), axis());
    case 12: return gt_stack(LIST, count(), axis());
    case 13: return gt_pad(tensor(), dims(), dims(), real());
    case 14: return gt_pad_with(tensor(), dims(), dims(), (gt_pad_mode)(byte() % 5));
    case 15: return gt_slice(tensor(), axis(), integer(), integer(), integer());
    case 16: return gt_select(tensor(), axis(), integer());
    case 17: return gt_slice_scatter(tensor(), tensor(), axis(), integer(), integer(), integer());
    case 18: return gt_select_scatter(tensor(), tensor(), axis(), integer());
    case 19: return flag() ? gt_flip(tensor(), dims()) : gt_roll(tensor(), dims(), dims());
    case 20: return gt_diagonal(tensor(), integer(), axis(), axis());
    case 21: return (flag() ? gt_tril : gt_triu)(tensor(), integer());
    case 22: return gt_eye(context(), dtype(), gt_size(tensor(), axis()), integer());
    default: return (flag() ? gt_contiguous : gt_clone)(tensor());
    }
    put(parts[1]);
    return parts[0];
}
