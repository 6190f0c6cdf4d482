/* Samples do not depend on each other, so each thread takes some through all of the steps, and never waits. A step
 * multiplies just the samples that have it by weight_hh, which is packed once. */
#include "kernels/elementwise/copy.h"
#include "kernels/elementwise/copy_matrix.h"
#include "kernels/matmul/tile.h"
#include "kernels/sequence/recurrent_cells.h"

enum {
    STRIP_WIDTH = 4 * LANES, /* whole tiles of a product */
    COST_OF_GATE = 4,
};

/* ---- What forward and backward share */

typedef struct {
    job base; /* items: samples */
    int64_t steps, batch, hidden, width;
    recurrence form;
    const int64_t *lengths; /* may be NULL */

    strided_matrix factor; /* the right one of each step's product */
    int64_t depth, cols;

    /* The factor as one strip of columns after another, or NULL with the rest where packing would not pay. */
    real *packed;
    int64_t *a_cols;          /* [depth] */
    int64_t *a_rows, *c_rows; /* [batch]; a thread uses the entries of its own samples */
} time_loop;

static time_loop loop_over(gt_context *ctx, const tensor *gates, const tensor *lengths, recurrence form) {
    const int64_t hidden = gates->shape[2] / gate_count(form.cell);
    const double cost = (double)gates->count * ((double)hidden / PRODUCTS_PER_COST + COST_OF_GATE);
    return (time_loop){
        .base = {.items = gates->shape[1], .cost = cost},
        .steps = gates->shape[0],
        .batch = gates->shape[1],
        .hidden = hidden,
        .width = gates->shape[2],
        .form = form,
        .lengths = gt__dense(ctx, lengths),
    };
}

static void pack_factor(gt_context *ctx, time_loop *loop, strided_matrix factor, int64_t depth, int64_t cols) {
    loop->factor = factor;
    loop->depth = depth;
    loop->cols = cols;
    if (loop->steps == 1 && !loop->lengths) { /* as in generating text */
        loop->base.scratch_bytes = multiply_scratch(depth);
        return;
    }
    loop->packed = gt__scratch(ctx, depth * round_up(cols, LANES), sizeof(real));
    loop->a_cols = gt__scratch(ctx, depth + 2 * loop->batch, sizeof(int64_t));
    if (!ok(ctx)) return;
    loop->a_rows = loop->a_cols + depth;
    loop->c_rows = loop->a_rows + loop->batch;
    for (int64_t l = 0; l < depth; l++) {
        loop->a_cols[l] = l;
    }
    for (int64_t col = 0; col < cols; col += STRIP_WIDTH) {
        const int64_t n = min64(STRIP_WIDTH, cols - col);
        const strided_matrix strip = submatrix(factor, 0, col);
        copy_matrix(depth, n, &strip, loop->packed + col * depth, round_up(n, LANES), true);
    }
}

/* The step that forward takes on this turn. */
static int64_t step_of_turn(const time_loop *loop, int64_t turn) {
    return loop->form.reverse ? loop->steps - 1 - turn : turn;
}

static bool has_step(const time_loop *loop, int64_t sample, int64_t step) {
    return !loop->lengths || step < loop->lengths[sample];
}

static void multiply_unpacked(const time_loop *loop, const span *share, const panel *whole) {
    const product own = {
        .m = share->end - share->begin,
        .n = loop->cols,
        .k = loop->depth,
        .a = {.data = whole->a + share->begin * whole->a_step, .row_step = whole->a_step, .col_step = 1},
        .b = loop->factor,
        .bias = whole->bias,
        .c = whole->c + share->begin * whole->c_step,
        .c_step = whole->c_step,
        .accumulate = whole->accumulate,
    };
    multiply(&own, share->scratch);
}

/* Multiplies by the factor, for the samples that have this step. `whole` gives a, c and the bias, with a row for each
 * sample of the batch. */
static void multiply_samples(const time_loop *loop, const span *share, int64_t step, const panel *whole) {
    if (!loop->packed) {
        multiply_unpacked(loop, share, whole);
        return;
    }
    int64_t *a_rows = loop->a_rows + share->begin;
    int64_t *c_rows = loop->c_rows + share->begin;
    panel strip = *whole;
    strip.m = 0;
    for (int64_t sample = share->begin; sample < share->end; sample++) {
        if (!has_step(loop, sample, step)) continue;
        a_rows[strip.m] = sample * whole->a_step;
        c_rows[strip.m] = sample * whole->c_step;
        strip.m++;
    }
    if (strip.m == 0) return;
    strip.k = loop->depth;
    strip.a_rows = a_rows;
    strip.a_cols = loop->a_cols;
    strip.c_rows = c_rows;
    for (int64_t col = 0; col < loop->cols; col += STRIP_WIDTH) {
        strip.n = min64(STRIP_WIDTH, loop->cols - col);
        strip.b = loop->packed + col * loop->depth;
        strip.b_step = round_up(strip.n, LANES);
        strip.bias = whole->bias ? whole->bias + col : NULL;
        strip.c = whole->c + col;
        multiply_panel(&strip);
    }
}

/* Row `index` of a contiguous tensor whose rows have this length; NULL for a NULL tensor. */
static real *row_of(const tensor *t, int64_t index, int64_t length) {
    return t ? (real *)t->data + index * length : NULL;
}

static void clear(real *row, int64_t length) { memset(row, 0, (size_t)length * sizeof(real)); }

/* A NULL `from` stands for zeros. */
static void set_state(const time_loop *loop, real *state, const real *from) {
    if (from) {
        memcpy(state, from, (size_t)(loop->batch * loop->hidden) * sizeof(real));
    } else {
        clear(state, loop->batch * loop->hidden);
    }
}

/* ---- Forward */

typedef struct {
    time_loop loop;
    const recurrent_problem *problem;
    const real *bias;
    real *h, *c; /* [batch, hidden], where the result has the final states */
    real *b;     /* [batch, width] */
} forward_job;

static void step_forward(const forward_job *j, int64_t step, int64_t sample) {
    const recurrent_problem *p = j->problem;
    const int64_t hidden = j->loop.hidden;
    const int64_t row = step * j->loop.batch + sample;
    const forward_rows rows = {
        .gates = row_of(p->gates, row, j->loop.width),
        .b = j->b + sample * j->loop.width,
        .h = j->h + sample * hidden,
        .c = j->c ? j->c + sample * hidden : NULL,
        .output = row_of(p->out, row, hidden),
        .previous = row_of(p->previous, row, hidden),
        .inner = row_of(p->inner, row, hidden),
    };
    if (!has_step(&j->loop, sample, step)) {
        clear(rows.output, hidden);
        if (rows.previous) clear(rows.previous, hidden);
        if (rows.inner) clear(rows.inner, hidden); /* which only a checkpoint's digest reads */
    } else if (rows.c) {
        forward_pass(lstm_gates, &rows, hidden);
        forward_pass(lstm_states, &rows, hidden);
    } else {
        forward_pass(gru_gates, &rows, hidden);
        forward_pass(gru_states, &rows, hidden);
    }
}

static void run_forward(const job *work, const span *share) {
    const forward_job *j = (const forward_job *)work;
    const time_loop *loop = &j->loop;
    const panel to_b = {.a = j->h, .a_step = loop->hidden, .bias = j->bias, .c = j->b, .c_step = loop->width};
    for (int64_t turn = 0; turn < loop->steps; turn++) {
        const int64_t step = step_of_turn(loop, turn);
        multiply_samples(loop, share, step, &to_b);
        for (int64_t sample = share->begin; sample < share->end; sample++) {
            step_forward(j, step, sample);
        }
    }
}

static bool check_lengths(gt_context *ctx, const time_loop *loop) {
    for (int64_t sample = 0; loop->lengths && sample < loop->batch; sample++) {
        const int64_t length = loop->lengths[sample];
        if (length >= 0 && length <= loop->steps) continue;
        return REJECT(ctx, GT_ERROR_ARGUMENT,
                      "sample %" PRId64 " has the length %" PRId64 ", which is not from 0 to the %" PRId64
                      " steps of x",
                      sample, length, loop->steps);
    }
    return true;
}

void VARIANT(recurrent)(gt_context *ctx, const recurrent_problem *p) {
    if (p->out->count == 0) return;
    forward_job j = {.loop = loop_over(ctx, p->gates, p->lengths, p->form), .problem = p};
    time_loop *loop = &j.loop;
    if (!check_lengths(ctx, loop)) return;
    const int64_t state_size = loop->batch * loop->hidden;
    j.h = row_of(p->out, loop->steps, state_size);
    set_state(loop, j.h, gt__dense(ctx, p->h0));
    if (p->form.cell == LSTM_CELL) {
        j.c = j.h + state_size;
        set_state(loop, j.c, gt__dense(ctx, p->c0));
    }
    j.bias = gt__dense(ctx, p->bias);
    j.b = gt__scratch(ctx, loop->batch * loop->width, sizeof(real));
    pack_factor(ctx, loop, transposed(matrix_of(p->weight)), loop->hidden, loop->width);
    loop->base.run = run_forward;
    gt__run_job(ctx, &loop->base);
}

/* ---- Backward */

typedef struct {
    time_loop loop;
    const recurrent_backward_problem *problem;
    const real *grad;
} backward_job;

static void step_backward(const backward_job *j, int64_t step, int64_t sample) {
    const recurrent_backward_problem *p = j->problem;
    const int64_t hidden = j->loop.hidden;
    const int64_t row = step * j->loop.batch + sample;
    const backward_rows rows = {
        .grad_a = row_of(p->grad_a, row, j->loop.width),
        .grad_b = row_of(p->grad_b, row, j->loop.width),
        .grad_h = row_of(p->grad_h0, sample, hidden),
        .grad_c = row_of(p->grad_c0, sample, hidden),
        .grad_output = j->grad + row * hidden,
        .gates = row_of(p->gates, row, j->loop.width),
        .previous = row_of(p->previous, row, hidden),
        .inner = row_of(p->inner, row, hidden),
    };
    if (!has_step(&j->loop, sample, step)) {
        clear(rows.grad_a, j->loop.width);
        clear(rows.grad_b, j->loop.width);
    } else if (rows.grad_c) {
        for (int64_t first = 0; first < hidden; first += LANES) {
            lstm_backward(&rows, (units){.hidden = hidden, .first = first});
        }
    } else {
        for (int64_t first = 0; first < hidden; first += LANES) {
            gru_backward(&rows, (units){.hidden = hidden, .first = first});
        }
    }
}

static void run_backward(const job *work, const span *share) {
    const backward_job *j = (const backward_job *)work;
    const time_loop *loop = &j->loop;
    panel to_h = {
        .a_step = loop->width,
        .c = (real *)j->problem->grad_h0->data,
        .c_step = loop->hidden,
        .accumulate = true,
    };
    for (int64_t turn = loop->steps - 1; turn >= 0; turn--) {
        const int64_t step = step_of_turn(loop, turn);
        for (int64_t sample = share->begin; sample < share->end; sample++) {
            step_backward(j, step, sample);
        }
        to_h.a = row_of(j->problem->grad_b, step * loop->batch, loop->width);
        multiply_samples(loop, share, step, &to_h);
    }
}

void VARIANT(recurrent_backward)(gt_context *ctx, const recurrent_backward_problem *p) {
    INVARIANT((p->form.cell == LSTM_CELL) == (p->grad_c0 != NULL));
    if (p->grad->count == 0) return;
    backward_job j = {
        .loop = loop_over(ctx, p->gates, p->lengths, p->form),
        .problem = p,
        .grad = gt__dense(ctx, p->grad),
    };
    time_loop *loop = &j.loop;
    pack_factor(ctx, loop, matrix_of(p->weight), loop->width, loop->hidden);
    if (!ok(ctx)) return;
    const int64_t state_size = loop->batch * loop->hidden;
    const real *grad_h = j.grad + loop->steps * state_size;
    set_state(loop, (real *)p->grad_h0->data, grad_h);
    if (p->grad_c0) set_state(loop, (real *)p->grad_c0->data, grad_h + state_size);
    loop->base.run = run_backward;
    gt__run_job(ctx, &loop->base);
}
