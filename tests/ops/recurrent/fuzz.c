/* Calls of this family for the fuzzer, with any options. */
#include "api.h"

/* Seven shapes would hardly ever fit by chance. So mostly this is any tensor's mean, spread over the shape that fits.
 */
static gt_tensor shaped(gt_dims shape) {
    if (rarely()) return optional();
    return gt_expand(gt_mean(tensor(), GT_ALL_AXES, false), shape);
}

static gt_tensor optional_shaped(gt_dims shape) { return flag() ? shaped(shape) : GT_NONE; }

FUZZED_FAMILY(recurrent) {
    const bool is_lstm = flag();
    const int64_t hidden = 1 + byte() % 20;
    const int64_t width = (is_lstm ? 4 : 3) * hidden;
    gt_recurrent_options options = {.reverse = flag(), .batch_first = flag()};
    const gt_tensor x = flag() ? tensor() : shaped(GT_DIMS(count(), count(), count()));
    const gt_dims shape = gt_shape(x);
    const int64_t in = shape.count > 0 ? shape.at[shape.count - 1] : 0;
    const int64_t batch = shape.at[options.batch_first ? 0 : 1];
    const gt_dims state = shape.count == 3 ? GT_DIMS(batch, hidden) : GT_DIMS(hidden);
    const gt_recurrent_weights weights = {
        .weight_ih = shaped(GT_DIMS(width, in)),
        .weight_hh = shaped(GT_DIMS(width, hidden)),
        .bias_ih = optional_shaped(GT_DIMS(width)),
        .bias_hh = optional_shaped(GT_DIMS(width)),
    };
    options.h0 = optional_shaped(state);
    if (is_lstm || rarely()) options.c0 = optional_shaped(state);
    if (flag()) {
        const gt_dims samples = shape.count == 3 ? GT_DIMS(batch) : GT_NO_DIMS;
        options.lengths =
            flag() ? tensor() : gt_uniform(gt_context_of(x), GT_I64, samples, -(int)rarely(), 1 + count());
    }
    const gt_recurrent_result result = (is_lstm ? gt_lstm : gt_gru)(x, weights, options);
    put(result.c);
    use(result.h);
    return result.output;
}
