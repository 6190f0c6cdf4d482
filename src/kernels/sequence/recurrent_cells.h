/* One step of one sample, after or before its product with weight_hh. include/gradtape/recurrent.h has the formulas. */
#ifndef GT_KERNELS_SEQUENCE_RECURRENT_CELLS_H
#define GT_KERNELS_SEQUENCE_RECURRENT_CELLS_H

#include "kernels/sequence/recurrent.h"
#include "kernels/simd/vector_math.h"

/* Which lanes of a sample's rows are being worked on. */
typedef struct {
    int64_t hidden, first;
} units;

/* Of a row of `hidden` elements, or of one gate in a row of several. */
ALWAYS_INLINE vec read_gate(const real *row, int gate, units u) {
    return load(row + gate * u.hidden + u.first, u.hidden - u.first);
}

ALWAYS_INLINE void write_gate(real *row, int gate, units u, vec v) {
    store(row + gate * u.hidden + u.first, v, u.hidden - u.first);
}

ALWAYS_INLINE vec read_units(const real *row, units u) { return read_gate(row, 0, u); }
ALWAYS_INLINE void write_units(real *row, units u, vec v) { write_gate(row, 0, u, v); }

/* ---- Forward */

typedef struct {
    real *gates;   /* a on entry */
    const real *b; /* weight_hh h + bias_hh */
    real *h, *c;   /* updated */
    real *output;
    real *previous, *inner; /* may be NULL, together */
} forward_rows;

ALWAYS_INLINE vec before_activation(const forward_rows *rows, int gate, units u) {
    return read_gate(rows->gates, gate, u) + read_gate(rows->b, gate, u);
}

ALWAYS_INLINE void finish_step(const forward_rows *rows, units u, vec h, vec inner) {
    if (rows->previous) {
        write_units(rows->previous, u, read_units(rows->h, u));
        write_units(rows->inner, u, inner);
    }
    write_units(rows->h, u, h);
    write_units(rows->output, u, h);
}

/* A step is two passes over the row, as one long chain of dependent exponentials would leave the processor idle. */

ALWAYS_INLINE void activate_by_sigmoid(const forward_rows *rows, int gate, units u) {
    write_gate(rows->gates, gate, u, vec_sigmoid(before_activation(rows, gate, u)));
}

ALWAYS_INLINE void lstm_gates(const forward_rows *rows, units u) {
    activate_by_sigmoid(rows, INPUT_GATE, u);
    activate_by_sigmoid(rows, FORGET_GATE, u);
    write_gate(rows->gates, CELL_GATE, u, vec_tanh(before_activation(rows, CELL_GATE, u)));
    activate_by_sigmoid(rows, OUTPUT_GATE, u);
}

ALWAYS_INLINE void lstm_states(const forward_rows *rows, units u) {
    const vec i = read_gate(rows->gates, INPUT_GATE, u);
    const vec f = read_gate(rows->gates, FORGET_GATE, u);
    const vec g = read_gate(rows->gates, CELL_GATE, u);
    const vec o = read_gate(rows->gates, OUTPUT_GATE, u);
    const vec old_c = read_units(rows->c, u);
    const vec c = f * old_c + i * g;
    write_units(rows->c, u, c);
    finish_step(rows, u, o * vec_tanh(c), old_c);
}

ALWAYS_INLINE void gru_gates(const forward_rows *rows, units u) {
    activate_by_sigmoid(rows, RESET_GATE, u);
    activate_by_sigmoid(rows, UPDATE_GATE, u);
}

ALWAYS_INLINE void gru_states(const forward_rows *rows, units u) {
    const vec r = read_gate(rows->gates, RESET_GATE, u);
    const vec z = read_gate(rows->gates, UPDATE_GATE, u);
    const vec b_n = read_gate(rows->b, NEW_GATE, u);
    const vec n = vec_tanh(read_gate(rows->gates, NEW_GATE, u) + r * b_n);
    write_gate(rows->gates, NEW_GATE, u, n);
    finish_step(rows, u, n + z * (read_units(rows->h, u) - n), b_n);
}

ALWAYS_INLINE void forward_pass(void (*formula)(const forward_rows *, units), const forward_rows *rows,
                                int64_t hidden) {
    for (int64_t first = 0; first < hidden; first += LANES) {
        formula(rows, (units){.hidden = hidden, .first = first});
    }
}

/* ---- Backward */

typedef struct {
    real *grad_a, *grad_b;
    real *grad_h, *grad_c; /* of the states after the step; they become those before it, less what goes through b */
    const real *grad_output;
    const real *gates, *previous, *inner;
} backward_rows;

/* Derivatives, from the function's result. */
ALWAYS_INLINE vec sigmoid_slope(vec y) { return y * (1 - y); }
ALWAYS_INLINE vec tanh_slope(vec y) { return 1 - y * y; }

ALWAYS_INLINE void lstm_backward(const backward_rows *rows, units u) {
    const vec i = read_gate(rows->gates, INPUT_GATE, u);
    const vec f = read_gate(rows->gates, FORGET_GATE, u);
    const vec g = read_gate(rows->gates, CELL_GATE, u);
    const vec o = read_gate(rows->gates, OUTPUT_GATE, u);
    const vec old_c = read_units(rows->inner, u);
    const vec tanh_c = vec_tanh(f * old_c + i * g);
    const vec dh = read_units(rows->grad_h, u) + read_units(rows->grad_output, u);
    const vec dc = read_units(rows->grad_c, u) + dh * o * tanh_slope(tanh_c);
    write_gate(rows->grad_a, INPUT_GATE, u, dc * g * sigmoid_slope(i));
    write_gate(rows->grad_a, FORGET_GATE, u, dc * old_c * sigmoid_slope(f));
    write_gate(rows->grad_a, CELL_GATE, u, dc * i * tanh_slope(g));
    write_gate(rows->grad_a, OUTPUT_GATE, u, dh * tanh_c * sigmoid_slope(o));
    write_units(rows->grad_c, u, dc * f);
    write_units(rows->grad_h, u, splat(0));
}

ALWAYS_INLINE void gru_backward(const backward_rows *rows, units u) {
    const vec r = read_gate(rows->gates, RESET_GATE, u);
    const vec z = read_gate(rows->gates, UPDATE_GATE, u);
    const vec n = read_gate(rows->gates, NEW_GATE, u);
    const vec dh = read_units(rows->grad_h, u) + read_units(rows->grad_output, u);
    const vec da_n = dh * (1 - z) * tanh_slope(n);
    const vec da_r = da_n * read_units(rows->inner, u) * sigmoid_slope(r);
    const vec da_z = dh * (read_units(rows->previous, u) - n) * sigmoid_slope(z);
    write_gate(rows->grad_a, RESET_GATE, u, da_r);
    write_gate(rows->grad_a, UPDATE_GATE, u, da_z);
    write_gate(rows->grad_a, NEW_GATE, u, da_n);
    write_gate(rows->grad_b, RESET_GATE, u, da_r);
    write_gate(rows->grad_b, UPDATE_GATE, u, da_z);
    write_gate(rows->grad_b, NEW_GATE, u, da_n * r);
    write_units(rows->grad_h, u, dh * z);
}

#endif
