/* a = L L^T. The work is done on U = L^T, so that its triangular solves run along rows. */
#include "linalg/operands.h"
#include "linalg/scaling.h"
#include "linalg/triangular.h"

#include <gradtape/linalg.h>
#include <inttypes.h>
#include <math.h>

enum { DIRECT_ROWS = 32 }; /* blocks up to this size are not halved */

/* Factors m's upper triangle. Returns the first pivot that is not positive, or n. */
static int64_t factor_rows(matrix m, int64_t n) {
    INVARIANT(m.col_step == 1 || n == 1);
    for (int64_t i = 0; i < n; i++) {
        double *row = at(m, i, 0);
        for (int64_t done = 0; done < i; done++) {
            const double *known = at(m, done, 0);
            const double factor = known[i];
#pragma omp simd
            for (int64_t j = i; j < n; j++) {
                row[j] -= factor * known[j];
            }
        }
        if (!(row[i] > 0)) return i;
        const double root = sqrt(row[i]);
        row[i] = root;
#pragma omp simd
        for (int64_t j = i + 1; j < n; j++) {
            row[j] /= root;
        }
    }
    return n;
}

/* Where a block lies in the whole, for messages. */
typedef struct {
    int64_t first_pivot;
    gt_tensor exponents; /* by which the whole's rows and columns were scaled */
} block_origin;

static void factor_directly(gt_tensor u, block_origin origin) {
    const batch blocks = gt__batch_of(u);
    const matrix first = gt__first_matrix(u);
    for (int64_t entry = 0; entry < blocks.count; entry++) {
        const matrix m = matrix_at(first, &blocks, entry);
        const int64_t bad = factor_rows(m, blocks.rows);
        if (bad == blocks.rows) continue;
        const int64_t place = origin.first_pivot + bad;
        const exponent_lists lists = gt__exponent_lists(origin.exponents, u);
        const double pivot = times_power_of_two(*at(m, bad, bad), -2 * exponent_at(list_at(&lists, entry), place));
        const char *advice = isfinite(pivot) ? "if rounding is the cause, add a little to the diagonal"
                                             : "look for a NaN, an infinity or a huge value in it";
        gt_fail(gt_context_of(u), GT_ERROR_ARGUMENT,
                "gt_cholesky: %s is not positive definite: pivot %" PRId64 " is %g; %s",
                gt__entry_name(&blocks, entry).text, place, pivot, advice);
        return;
    }
}

/* Turns the upper triangle into U, and leaves rubbish below it. */
static void factor(gt_tensor u, block_origin origin) {
    const batch blocks = gt__batch_of(u);
    if (blocks.count == 0) return;
    const gt_scope scope = gt_scope_begin(gt_context_of(u));
    if (blocks.rows <= DIRECT_ROWS) {
        factor_directly(u, origin);
    } else {
        const int64_t cut = gt__halfway(blocks.rows);
        const quarters q = gt__quarters_of(u, cut);
        factor(q.top_left, origin);
        gt__substitute(transposed(q.top_left), (triangle){.upper = false}, q.top_right);
        gt__subtract_product(q.bottom_right, transposed(q.top_right), q.top_right);
        origin.first_pivot += cut;
        factor(q.bottom_right, origin);
    }
    gt_scope_end(scope);
}

/* For a diagonal D, the factor of D a D is U D. No product in it is above the diagonal, so none overflows. */
static void cholesky_kernel(const gt_tensor *outputs, const gt_tensor *inputs, const void *state) {
    (void)state;
    const gt_tensor u = outputs[0];
    gt__copy_into(u, transposed(inputs[0]));
    if (!gt__has_tiny_diagonal(u)) {
        factor(u, (block_origin){.exponents = GT_NONE});
        return;
    }
    const gt_tensor roots = gt_sqrt(gt_abs(gt_unsqueeze(diagonal_of(u), -2)));
    const gt_tensor exponents = gt__column_exponents(roots, GT_NONE, NOT_TINY);
    gt__scale(u, exponents, exponents);
    factor(u, (block_origin){.exponents = exponents});
    gt__scale(u, GT_NONE, opposite(exponents));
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
