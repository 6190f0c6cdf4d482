/* The time loop of an LSTM or a GRU, forward and backward. Products over all steps at once are left to the op. */
#ifndef GT_KERNELS_SEQUENCE_RECURRENT_H
#define GT_KERNELS_SEQUENCE_RECURRENT_H

#include "kernels/kernel.h"

typedef enum { LSTM_CELL, GRU_CELL } cell_kind;

/* The gates, in the order of the weights' rows. */
enum { INPUT_GATE, FORGET_GATE, CELL_GATE, OUTPUT_GATE, GATES_OF_LSTM };
enum { RESET_GATE, UPDATE_GATE, NEW_GATE, GATES_OF_GRU };

static inline int gate_count(cell_kind cell) { return cell == LSTM_CELL ? GATES_OF_LSTM : GATES_OF_GRU; }
static inline int state_count(cell_kind cell) { return cell == LSTM_CELL ? 2 : 1; }

typedef struct {
    cell_kind cell;
    bool reverse;
} recurrence;

/* Below, width is gate_count * hidden. Three contiguous tensors carry what backward needs from forward:
 *
 *     gates     [steps, batch, width]   after their activations
 *     previous  [steps, batch, hidden]  h before the step; 0 past a sample's length
 *     inner     [steps, batch, hidden]  an LSTM's c before the step, or a GRU's b_n */

typedef struct {
    WRITES(out,                   /* [steps + state_count, batch, hidden]: each step's h, the final h, the final c */
           gates,                 /* comes in as weight_ih x + bias_ih */
           previous, inner);      /* optional, together */
    READS(weight,                 /* weight_hh */
          bias, h0, c0, lengths); /* optional */
    recurrence form;
} recurrent_problem;
FORM(recurrent_problem, CHECKS_VALUES, form.cell, form.reverse);

typedef void recurrent_kernel(gt_context *ctx, const recurrent_problem *p);
DECLARE_VARIANTS(recurrent_kernel, recurrent);

typedef struct {
    /* The gradients of weight_ih x + bias_ih and of weight_hh h + bias_hh, 0 past a sample's length. Each is
     * [steps * batch, width]. For an LSTM they are one tensor. The first may be written over `gates`. */
    WRITES(grad_a, grad_b, grad_h0, grad_c0);       /* a GRU has no grad_c0 */
    READS(grad,                                     /* of `out` */
          gates, previous, inner, weight, lengths); /* lengths: optional; forward has checked them */
    recurrence form;
} recurrent_backward_problem;
FORM(recurrent_backward_problem, NO_EFFECT, form.cell, form.reverse);

typedef void recurrent_backward_kernel(gt_context *ctx, const recurrent_backward_problem *p);
DECLARE_VARIANTS(recurrent_backward_kernel, recurrent_backward);

#endif
