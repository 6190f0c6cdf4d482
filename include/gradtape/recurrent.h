/* Recurrent layers over whole sequences, with the weights and meanings of PyTorch's nn.LSTM and nn.GRU. A call runs
 * one layer in one direction. A bidirectional layer is two calls, and its output is the next layer's input:
 *
 *     const gt_tensor both[] = {
 *         gt_lstm(x, forward, (gt_recurrent_options){.lengths = lengths}).output,
 *         gt_lstm(x, backward, (gt_recurrent_options){.lengths = lengths, .reverse = true}).output,
 *     };
 *     x = gt_cat(both, 2, -1);
 *
 * x is [steps, batch, in], or [batch, steps, in] with `batch_first`. One sequence may be [steps, in]; the batch axis is
 * then left out of every other shape too. */
#ifndef GRADTAPE_RECURRENT_H
#define GRADTAPE_RECURRENT_H

#include <gradtape/tensor.h>

GT_BEGIN_DECLS

/* Each holds the rows of its gates one after another: i, f, g, o for an LSTM, and r, z, n for a GRU.
 * gt_params_lstm and gt_params_gru make them. */
typedef struct {
    gt_tensor weight_ih;        /* [gates * hidden, in] */
    gt_tensor weight_hh;        /* [gates * hidden, hidden], where hidden is at least 1 */
    gt_tensor bias_ih, bias_hh; /* [gates * hidden]; either may be GT_NONE */
} gt_recurrent_weights;

typedef struct {
    gt_tensor h0, c0; /* the initial states, [batch, hidden]; GT_NONE: zeros. A c0 for a GRU is GT_ERROR_ARGUMENT */

    /* Optional: I64 [batch], in any order. As in a packed sequence, a sample has only its first `length` steps, in
     * either direction. Its later outputs are 0, and what x holds there reaches no result and no gradient, even NaN.
     * A length of 0 hands on the initial states. One that is negative or above `steps` is GT_ERROR_ARGUMENT. */
    gt_tensor lengths;

    bool reverse;     /* runs from each sample's last step to its first; outputs stay in the order of x */
    bool batch_first; /* of x and the output */
} gt_recurrent_options;

/* Three views of one tensor. After an error, all are failed tensors. */
typedef struct {
    gt_tensor output; /* h after each step, in the shape of x with `hidden` for `in`; transposed if `batch_first` */
    gt_tensor h, c;   /* the final states, [batch, hidden]. A GRU's c is GT_NONE */
} gt_recurrent_result;

/* With a = weight_ih x + bias_ih + weight_hh h + bias_hh, each step is
 *     c = sigmoid(a_f) * c + sigmoid(a_i) * tanh(a_g)
 *     h = sigmoid(a_o) * tanh(c) */
GT_API gt_recurrent_result gt_lstm(gt_tensor x, gt_recurrent_weights weights, gt_recurrent_options options);

/* With a = weight_ih x + bias_ih and b = weight_hh h + bias_hh, each step is
 *     r = sigmoid(a_r + b_r),  z = sigmoid(a_z + b_z),  n = tanh(a_n + r * b_n)
 *     h = (1 - z) * n + z * h */
GT_API gt_recurrent_result gt_gru(gt_tensor x, gt_recurrent_weights weights, gt_recurrent_options options);

GT_END_DECLS

#endif
