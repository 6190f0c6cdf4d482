#include "linalg/triangular.h"

#include "linalg/operands.h"
#include "linalg/scaling.h"

#include <gradtape/linalg.h>

enum { DIRECT_ROWS = 16 }; /* systems up to this size are not halved */

/* Row by row: x[i] = (x[i] - sum of a[i][j] x[j] over the rows j that are done) / a[i][i]. */
static void substitute_rows(matrix a, triangle part, matrix x, int64_t n, int64_t cols) {
    INVARIANT(x.col_step == 1);
    for (int64_t done = 0; done < n; done++) {
        const int64_t i = part.upper ? n - 1 - done : done;
        const int64_t first_done = part.upper ? i + 1 : 0;
        double *row = at(x, i, 0);
        for (int64_t j = first_done; j < first_done + done; j++) {
            const double factor = *at(a, i, j);
            const double *known = at(x, j, 0);
#pragma omp simd
            for (int64_t col = 0; col < cols; col++) {
                row[col] -= factor * known[col];
            }
        }
        if (part.unit) continue;
        const double pivot = *at(a, i, i);
#pragma omp simd
        for (int64_t col = 0; col < cols; col++) {
            row[col] /= pivot;
        }
    }
}

/* The same for one column, with each sum in a register. It makes a batch of solves of side 6 a quarter quicker. */
static void substitute_column(matrix a, triangle part, matrix x, int64_t n) {
    for (int64_t done = 0; done < n; done++) {
        const int64_t i = part.upper ? n - 1 - done : done;
        const int64_t first_done = part.upper ? i + 1 : 0;
        double sum = *at(x, i, 0);
        for (int64_t j = first_done; j < first_done + done; j++) {
            sum -= *at(a, i, j) * *at(x, j, 0);
        }
        *at(x, i, 0) = part.unit ? sum : sum / *at(a, i, i);
    }
}

static void substitute_directly(gt_tensor a, triangle part, gt_tensor x, const batch *unknowns) {
    const gt_tensor expanded = gt_expand(a, gt__with_matrices(x, unknowns->rows, unknowns->rows));
    const batch systems = gt__batch_of(expanded);
    const matrix first_a = gt__first_matrix(expanded);
    const matrix first_x = gt__first_matrix(x);
    for (int64_t entry = 0; entry < systems.count; entry++) {
        const matrix system = matrix_at(first_a, &systems, entry);
        const matrix solution = matrix_at(first_x, unknowns, entry);
        if (unknowns->cols == 1) {
            substitute_column(system, part, solution, unknowns->rows);
        } else {
            substitute_rows(system, part, solution, unknowns->rows, unknowns->cols);
        }
    }
}

static void substitute_by_halves(gt_tensor a, triangle part, gt_tensor x, int64_t n) {
    const int64_t cut = gt__halfway(n);
    const quarters q = gt__quarters_of(a, cut);
    const gt_tensor top = rows_of(x, 0, cut);
    const gt_tensor bottom = rows_of(x, cut, n - cut);
    if (part.upper) {
        gt__substitute(q.bottom_right, part, bottom);
        gt__subtract_product(top, q.top_right, bottom);
        gt__substitute(q.top_left, part, top);
    } else {
        gt__substitute(q.top_left, part, top);
        gt__subtract_product(bottom, q.bottom_left, top);
        gt__substitute(q.bottom_right, part, bottom);
    }
}

void gt__substitute(gt_tensor a, triangle part, gt_tensor x) {
    const batch unknowns = gt__batch_of(x);
    if (unknowns.count == 0) return;
    const gt_scope scope = gt_scope_begin(gt_context_of(x));
    if (unknowns.rows <= DIRECT_ROWS) {
        substitute_directly(a, part, x, &unknowns);
    } else {
        substitute_by_halves(a, part, x, unknowns.rows);
    }
    gt_scope_end(scope);
}

static void solve_kernel(const gt_tensor *outputs, const gt_tensor *inputs, const void *state) {
    const triangle *part = state;
    const gt_tensor x = outputs[0];
    gt_tensor a = in_f64(inputs[0]);
    gt_tensor row_exponents = GT_NONE;
    if (!part->unit && gt__has_tiny_diagonal(a)) {
        a = part->upper ? gt_triu(a, 0) : gt_tril(a, 0);
        row_exponents = gt__column_exponents(transposed(a), GT_NONE, NOT_TINY);
        gt__scale(a, row_exponents, GT_NONE);
    }
    gt__copy_into(x, inputs[1]);
    const gt_tensor undoing = gt__scale_sides(x, row_exponents);
    gt__substitute(a, *part, x);
    gt__scale(x, GT_NONE, undoing);
}

/* For x = a^-1 b: grad b = a^-T grad, and grad a = -(grad b) x^T where a was read. */
static void triangle_backward(const gt_backward_args *args, gt_tensor *grads) {
    const triangle *part = args->state;
    const gt_tensor a = args->saved[0];
    const gt_tensor x = args->saved[1];
    grads[1] = gt__solve_triangle(transposed(a), (triangle){.upper = !part->upper, .unit = part->unit}, args->grad);
    if (!args->needed[0]) return;
    const gt_tensor whole = gt_matmul(gt_neg(grads[1]), transposed(x));
    const int64_t skipped = part->unit ? 1 : 0;
    grads[0] = part->upper ? gt_triu(whole, skipped) : gt_tril(whole, -skipped);
}

gt_tensor gt__solve_triangle(gt_tensor a, triangle part, gt_tensor columns) {
    const gt_scope scope = gt_scope_begin(gt_context_of(a));
    const gt_tensor work = gt__working_room(columns);
    gt_run_raw_kernel(gt_context_of(a),
                      &(gt_raw_kernel){.run = solve_kernel, OUTPUTS(work), INPUTS(a, columns), STATE(part)});
    const gt_tensor x = gt__rounded_to(work, gt_dtype_of(a));
    const gt_closure closure = {
        .name = "gt_solve_triangular",
        .backward = triangle_backward,
        .inputs = (gt_tensor[]){a, columns},
        .input_count = 2,
        .saved = (gt_tensor[]){a, gt_requires_grad(a) ? x : GT_NONE},
        .saved_count = 2,
        .state = &part,
        .state_size = sizeof part,
        .higher_order = true,
    };
    return gt_scope_return(scope, gt_record(x, &closure));
}

gt_tensor gt_solve_triangular(gt_tensor a, gt_tensor b, gt_triangular_options options) {
    gt_context *ctx = context_of_either(a, b);
    if (!gt__check_system(ctx, __func__, a, b)) return failed(ctx);
    const gt_scope scope = gt_scope_begin(ctx);
    /* x a = b is a^T x^T = b^T. */
    sides_layout layout = options.right ? SIDES_ROWS : SIDES_COLUMNS;
    if (gt_shape(b).count == 1) layout = SIDES_VECTORS;
    const sides s = gt__arrange_sides(__func__, a, b, layout);
    const triangle part = {.upper = options.upper != options.right, .unit = options.unitriangular};
    if (!part.unit) gt__check_pivots(__func__, a);
    const gt_tensor x = gt__solve_triangle(options.right ? transposed(a) : a, part, s.columns);
    return gt_scope_return(scope, gt__arrange_solution(&s, x));
}
