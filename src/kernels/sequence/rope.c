/* A pair (a, b) becomes (a cos - b sin, b cos + a sin). So each element becomes itself times a cosine plus its partner
 * times a signed sine, and both come from tables [L, E] that all heads share. */
#include "kernels/sequence/rope.h"

#include "base/error.h"
#include "kernels/batch.h"
#include "kernels/elementwise/copy_matrix.h"
#include "kernels/matmul/tile.h"

#include <inttypes.h>

enum { PERIOD = 16 }; /* positions from one call of cos and sin to the next */

typedef struct {
    job base; /* items: rows */
    const rope_problem *p;
    int64_t length, width; /* L and E */
    int64_t first_position;
    real *cosines, *sines;
} rope_job;

typedef struct {
    double cosine, sine;
} turn;

static turn turn_by(double angle) { return (turn){.cosine = cos(angle), .sine = sin(angle)}; }

static turn combined(turn a, turn b) {
    return (turn){.cosine = a.cosine * b.cosine - a.sine * b.sine, .sine = a.sine * b.cosine + a.cosine * b.sine};
}

/* Angles are doubles for either dtype, as a float's would be off by 0.01 at position 100,000. A position's turn is
 * that of a multiple of PERIOD and that of the rest, so it has the same bits whatever the offset is. */
static void tabulate_pair(const rope_job *j, int64_t pair) {
    const rotation *r = &j->p->rotation;
    const double frequency = pow(r->base, -2 * (double)pair / (double)j->width) * (r->backwards ? -1 : 1);
    const int64_t first = r->interleaved ? 2 * pair : pair;
    const int64_t second = r->interleaved ? first + 1 : first + j->width / 2;
    turn of_rest[PERIOD];
    turn of_multiple = {0};
    for (int64_t row = 0; row < j->length; row++) {
        const int64_t position = j->first_position + row;
        const int64_t rest = position & (PERIOD - 1);
        if (row < PERIOD) of_rest[rest] = turn_by((double)rest * frequency);
        if (row == 0 || rest == 0) of_multiple = turn_by((double)(position - rest) * frequency);
        const turn whole = combined(of_multiple, of_rest[rest]);
        j->cosines[row * j->width + first] = (real)whole.cosine;
        j->cosines[row * j->width + second] = (real)whole.cosine;
        j->sines[row * j->width + first] = (real)-whole.sine;
        j->sines[row * j->width + second] = (real)whole.sine;
    }
}

/* In these two, x and out may be the same. */
static void turn_neighbours(const real *x, const real *cosines, const real *sines, int64_t width, real *out) {
#if LANES == 1
    for (int64_t i = 0; i < width; i += 2) {
        const real a = x[i];
        const real b = x[i + 1];
        out[i] = a * cosines[i] + b * sines[i];
        out[i + 1] = b * cosines[i + 1] + a * sines[i + 1];
    }
#else
    for (int64_t i = 0; i < width; i += LANES) {
        const int64_t left = width - i;
        const vec own = load(x + i, left);
        store(out + i, own * load(cosines + i, left) + SHUFFLE(own, own, PARTNER, 1) * load(sines + i, left), left);
    }
#endif
}

static void turn_halves(const real *x, const real *cosines, const real *sines, int64_t width, real *out) {
    const int64_t half = width / 2;
    for (int64_t i = 0; i < half; i += LANES) {
        const int64_t left = half - i;
        const vec a = load(x + i, left);
        const vec b = load(x + half + i, left);
        const vec cosine = load(cosines + i, left);
        store(out + i, a * cosine + b * load(sines + i, left), left);
        store(out + half + i, b * cosine + a * load(sines + half + i, left), left);
    }
}

static void turn_row(const rope_job *j, strided_matrix from, int64_t row, real *out) {
    const strided_matrix own = submatrix(from, row, 0);
    const real *x = own.data;
    if (own.col_step != 1) {
        copy_matrix(1, j->width, &own, out, j->width, false);
        x = out;
    }
    const real *cosines = j->cosines + row * j->width;
    const real *sines = j->sines + row * j->width;
    if (j->p->rotation.interleaved) {
        turn_neighbours(x, cosines, sines, j->width, out);
    } else {
        turn_halves(x, cosines, sines, j->width, out);
    }
}

static void run_rows(const job *work, const span *share) {
    const rope_job *j = (const rope_job *)work;
    const tensor *x = j->p->x;
    const gt_dims batch = gt__dims(leading_axes(x), x->shape);
    batch_entry entry = {0};
    for (int64_t index = share->begin / j->length; index * j->length < share->end; index++) {
        move_entry(&entry, &batch, EVERY_AXIS, index);
        const strided_matrix from = matrix_of_entry(x, &batch, &entry);
        const int64_t rows_before = index * j->length;
        const int64_t end = min64(share->end - rows_before, j->length);
        for (int64_t row = max64(share->begin - rows_before, 0); row < end; row++) {
            turn_row(j, from, row, (real *)j->p->out->data + (rows_before + row) * j->width);
        }
    }
}

void VARIANT(rope)(gt_context *ctx, const rope_problem *p) {
    const int64_t offset = p->rotation.offset;
    const int64_t position = p->position ? *(const int64_t *)p->position->data : 0;
    if (position < -LARGEST_OFFSET - offset || position > LARGEST_OFFSET - offset) {
        gt__report(ctx, GT_ERROR_ARGUMENT,
                   "the position is %" PRId64 ", which with the offset is more than 2^52 from 0", position);
        return;
    }
    if (p->x->count == 0) return;
    rope_job j = {
        .base = {.run = run_rows, .items = p->x->count / cols_of(p->x), .cost = (double)p->x->count},
        .p = p,
        .length = rows_of(p->x),
        .width = cols_of(p->x),
        .first_position = offset + position,
    };
    j.cosines = gt__scratch(ctx, 2 * j.length * j.width, sizeof(real));
    if (!j.cosines) return;
    j.sines = j.cosines + j.length * j.width;
    for (int64_t pair = 0; pair < j.width / 2; pair++) {
        tabulate_pair(&j, pair);
    }
    gt__run_job(ctx, &j.base);
}
