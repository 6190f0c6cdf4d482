/* gradtape-linalg: rows of the op table. */
#include "op_table.h"

#include <gradtape/linalg.h>

#define ORDER SIZED(3, 32, 384)
#define SQUARES SIZED(2, 1, 2), ORDER, ORDER
#define SIDES SIZED(2, 8, 64)

/* Rows twice as long as they are many are far from dependent, so x x^T is well conditioned at any size. */
#define WIDE SIZED(2, 1, 2), ORDER, 2 * ORDER

/* Triangles of random signs are ill conditioned at the larger sizes; those of nearly equal entries are not. */
#define NEAR_ONES REAL(SQUARES), .scale = 0.125, .offset = 1

static gt_tensor gram(gt_tensor x) { return temporary(gt_matmul(x, temporary(gt_transpose(x, -2, -1)))); }

OP(cholesky, "lambda x: torch.linalg.cholesky(x @ x.mT)", INPUTS({REAL(WIDE)})) { return gt_cholesky(gram(x[0])); }

OP(eigh_values, "lambda x: torch.linalg.eigvalsh(x @ x.mT)", INPUTS({REAL(WIDE)})) { return gt_eigh(gram(x[0]), NULL); }

/* Squared, as their signs are arbitrary. */
OP(eigh_vectors, "lambda x: torch.linalg.eigh(x @ x.mT)[1] ** 2", INPUTS({REAL(WIDE)})) {
    gt_tensor vectors;
    temporary(gt_eigh(gram(x[0]), &vectors));
    temporary(vectors);
    return gt_mul(vectors, vectors);
}

OP(solve, "torch.linalg.solve", INPUTS({REAL(SQUARES)}, {REAL(1, ORDER, SIDES)})) { return gt_solve(x[0], x[1]); }

OP(solve_vectors, "torch.linalg.solve", INPUTS({REAL(SQUARES)}, {REAL(SIZED(2, 1, 2), ORDER)})) {
    return gt_solve(x[0], x[1]);
}

OP(solve_one_matrix, "torch.linalg.solve", INPUTS({REAL(ORDER, ORDER)}, {REAL(2, ORDER, SIDES)})) {
    return gt_solve(x[0], x[1]);
}

OP(solve_triangular, "lambda a, b: torch.linalg.solve_triangular(a, b, upper=False)",
   INPUTS({NEAR_ONES}, {REAL(ORDER, SIDES)})) {
    return gt_solve_triangular(x[0], x[1], (gt_triangular_options){.upper = false});
}

OP(solve_triangular_right,
   "lambda a, b: torch.linalg.solve_triangular(a, b, upper=True, left=False, unitriangular=True)",
   INPUTS({NEAR_ONES}, {REAL(SIDES, ORDER)})) {
    return gt_solve_triangular(x[0], x[1],
                               (gt_triangular_options){.upper = true, .right = true, .unitriangular = true});
}

OP(inverse, "torch.linalg.inv", INPUTS({REAL(SQUARES)})) { return gt_inverse(x[0]); }

OP(slogdet, "lambda a: torch.mul(*torch.linalg.slogdet(a))", INPUTS({REAL(SQUARES)})) {
    gt_tensor sign;
    const gt_tensor log_abs = temporary(gt_slogdet(x[0], &sign));
    return gt_mul(temporary(sign), log_abs);
}
