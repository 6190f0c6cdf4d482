/* LSTMs and GRUs: rows of the op table. */
#include "op_table.h"

#define STEPS SIZED(3, 8, 64)
#define BATCH SIZED(2, 4, 32)
#define IN SIZED(3, 16, 32)
#define HIDDEN SIZED(2, 32, 128)
#define SCALE (1.0 / SIZED(2, 8, 16))
#define WEIGHT(gates, columns)                                                                                         \
    { REAL((gates)*HIDDEN, columns), .scale = SCALE }
#define BIAS(gates)                                                                                                    \
    { REAL((gates)*HIDDEN), .scale = SCALE }
#define STATE                                                                                                          \
    { REAL(BATCH, HIDDEN) }
#define LENGTHS                                                                                                        \
    { LISTED(GT_DIMS(1, 3), BATCH) }

/* PyTorch runs backwards only as the second half of a bidirectional layer. */
#define PACKED "p := torch.nn.utils.rnn.pack_padded_sequence(x, n, enforce_sorted=False)"
#define PADDED "torch.nn.utils.rnn.pad_packed_sequence(p._replace(data=y[0]), total_length=len(x))[0]"

/* The output, and then the final states, along the first axis. */
static gt_tensor joined(gt_recurrent_result result, bool with_c) {
    const gt_tensor parts[] = {
        temporary(result.output),
        temporary(gt_unsqueeze(temporary(result.h), 0)),
        with_c ? temporary(gt_unsqueeze(temporary(result.c), 0)) : GT_NONE,
    };
    return gt_cat(parts, with_c ? 3 : 2, 0);
}

static gt_tensor output_of(gt_recurrent_result result) {
    temporary(result.h);
    temporary(result.c);
    return result.output;
}

static gt_recurrent_weights with_biases(const gt_tensor *x) {
    return (gt_recurrent_weights){.weight_ih = x[0], .weight_hh = x[1], .bias_ih = x[2], .bias_hh = x[3]};
}

static gt_recurrent_weights without_biases(const gt_tensor *x) {
    return (gt_recurrent_weights){.weight_ih = x[0], .weight_hh = x[1]};
}

OP(lstm, "lambda x, h, c, *w: torch.cat(torch.lstm(x, (h[None], c[None]), w, True, 1, 0, True, False, False))",
   INPUTS({REAL(STEPS, BATCH, IN)}, STATE, STATE, WEIGHT(4, IN), WEIGHT(4, HIDDEN), BIAS(4), BIAS(4))) {
    return joined(gt_lstm(x[0], with_biases(x + 3), (gt_recurrent_options){.h0 = x[1], .c0 = x[2]}), true);
}

OP(gru, "lambda x, h, *w: torch.cat(torch.gru(x, h[None], w, True, 1, 0, True, False, False))",
   INPUTS({REAL(STEPS, BATCH, IN)}, STATE, WEIGHT(3, IN), WEIGHT(3, HIDDEN), BIAS(3), BIAS(3))) {
    return joined(gt_gru(x[0], with_biases(x + 2), (gt_recurrent_options){.h0 = x[1]}), false);
}

OP(gru_batch_first,
   "lambda x, *w: torch.gru(x, x.new_zeros(1, len(x), w[1].shape[1]), w, False, 1, 0, True, False, True)[0]",
   INPUTS({REAL(BATCH, STEPS, IN)}, WEIGHT(3, IN), WEIGHT(3, HIDDEN))) {
    return output_of(gt_gru(x[0], without_biases(x + 1), (gt_recurrent_options){.batch_first = true}));
}

OP(lstm_reversed_with_lengths,
   "lambda x, n, *w: [" PACKED ", h := x.new_zeros(2, len(n), w[1].shape[1]), "
   "y := torch.lstm(p.data, p.batch_sizes, (h, h), w + w, False, 1, 0, True, True), "
   "torch.cat([" PADDED ".chunk(2, -1)[1], *(s[1:, p.unsorted_indices] for s in y[1:])])][-1]",
   INPUTS({REAL(STEPS, BATCH, IN)}, LENGTHS, WEIGHT(4, IN), WEIGHT(4, HIDDEN))) {
    return joined(gt_lstm(x[0], without_biases(x + 2), (gt_recurrent_options){.lengths = x[1], .reverse = true}), true);
}
