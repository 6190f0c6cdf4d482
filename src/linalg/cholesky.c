/* a = L L^T. The work is done on U = L^T, so that its triangular solves run along rows. */
#include "linalg/operands.h"
#include "linalg/triangular.h"

#include <assert.h>
#include <gradtape/linalg.h>
#include <inttypes.h>
#include <lapack.h>
#include <math.h>
#include <string.h>

enum { LAPACK_ROWS = 32 }; /* blocks up to this size go to LAPACK */

/* Factors m's upper triangle, by way of `room`. Returns the first pivot that is not positive, or n. */
static int64_t factor_block(matrix m, int64_t n, double *room) {
    for (int64_t i = 0; i < n; i++) {
        memcpy(room + i * n, at(m, i, 0), (size_t)n * sizeof *room);
    }
    /* LAPACK is column-major, so this is its lower triangle. */
    const lapack_int order = (lapack_int)n;
    lapack_int info = 0;
    LAPACK_dpotf2("L", &order, room, &order, &info);
    assert(info >= 0);
    for (int64_t i = 0; i < n; i++) {
        memcpy(at(m, i, 0), room + i * n, (size_t)n * sizeof *room);
        /* Not every LAPACK stops at a NaN. */
        if (i + 1 == info || isnan(*at(m, i, i))) return i;
    }
    return n;
}

static void factor_on_lapack(gt_tensor u, int64_t first_pivot) {
    gt_context *ctx = gt_context_of(u);
    double *room = gt__lapack_room(ctx, (int64_t)LAPACK_ROWS * LAPACK_ROWS);
    const batch blocks = gt__batch_of(u);
    const matrix first = gt__first_matrix(u);
    for (int64_t entry = 0; entry < blocks.count; entry++) {
        const matrix m = matrix_at(first, &blocks, entry);
        const int64_t bad = factor_block(m, blocks.rows, room);
        if (bad == blocks.rows) continue;
        const double pivot = *at(m, bad, bad);
        const char *advice = isfinite(pivot) ? "if rounding is the cause, add a little to the diagonal"
                                             : "look for a NaN, an infinity or a huge value in it";
        gt_fail(ctx, GT_ERROR_ARGUMENT, "gt_cholesky: %s is not positive definite: pivot %" PRId64 " is %g; %s",
                gt__entry_name(&blocks, entry).text, first_pivot + bad, pivot, advice);
        return;
    }
}

/* Turns the upper triangle into U, and leaves rubbish below it. `first_pivot` is the block's place in the whole. */
static void factor(gt_tensor u, int64_t first_pivot) {
    const batch blocks = gt__batch_of(u);
    if (blocks.count == 0) return;
    const gt_scope scope = gt_scope_begin(gt_context_of(u));
    if (blocks.rows <= LAPACK_ROWS) {
        factor_on_lapack(u, first_pivot);
    } else {
        const int64_t cut = gt__halfway(blocks.rows);
        const quarters q = gt__quarters_of(u, cut);
        factor(q.top_left, first_pivot);
        gt__substitute(transposed(q.top_left), (triangle){.upper = false}, q.top_right);
        gt__subtract_product(q.bottom_right, transposed(q.top_right), q.top_right);
        factor(q.bottom_right, first_pivot + cut);
    }
    gt_scope_end(scope);
}

static void cholesky_kernel(const gt_tensor *outputs, const gt_tensor *inputs, const void *state) {
    (void)state;
    gt__copy_into(outputs[0], transposed(inputs[0]));
    factor(outputs[0], 0);
}

/* grad a is the symmetric part of L^-T P L^-1, where P is the lower triangle of L^T grad, with half its diagonal. */
static void cholesky_backward(const gt_backward_args *args, gt_tensor *grads) {
    const gt_tensor u = transposed(args->saved[0]);
    const gt_tensor product = gt_matmul(u, args->grad);
    const gt_tensor p = gt_scale(gt_add(gt_tril(product, 0), gt_tril(product, -1)), 0.5);
    const triangle upper = {.upper = true};
    grads[0] = symmetric_part(gt__solve_triangle(u, upper, transposed(gt__solve_triangle(u, upper, p))));
}

gt_tensor gt_cholesky(gt_tensor a) {
    gt_context *ctx = gt_context_of(a);
    if (!gt__check_square(ctx, __func__, a)) return failed(ctx);
    const gt_scope scope = gt_scope_begin(ctx);
    const gt_tensor u = gt__working_room(a);
    gt_run_raw_kernel(ctx, &(gt_raw_kernel){.run = cholesky_kernel, OUTPUTS(u), INPUTS(a)});
    const gt_tensor l = gt__rounded_to(gt_tril(transposed(u), 0), gt_dtype_of(a));
    const gt_closure closure = {
        .name = __func__,
        .backward = cholesky_backward,
        .inputs = &a,
        .input_count = 1,
        .saved = &l,
        .saved_count = 1,
        .higher_order = true,
    };
    return gt_scope_return(scope, gt_record(l, &closure));
}
