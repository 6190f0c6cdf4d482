/* Calls of this family for the fuzzer, with any options. The rows of the table need no line here, as their
 * parameters are fuzzed too. */
#include "api.h"

FUZZED_FAMILY(elementwise) {
    if (flag()) return gt_scalar_like(tensor(), real());
    return gt_where(tensor(), tensor(), tensor());
}
