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

/* Many small matrices, as the determinant of a large one is out of range. */
OP(det, "torch.linalg.det", INPUTS({REAL(SIZED(2, 64, 4096), SIZED(3, 4, 8), SIZED(3, 4, 8))})) { return gt_det(x[0]); }

#define TALL SIZED(2, 1, 2), 2 * ORDER, ORDER

OP(svd_values, "torch.linalg.svdvals", INPUTS({REAL(WIDE)})) { return gt_svd(x[0], NULL, NULL); }

/* The vectors are squared, as their signs are arbitrary. */
static gt_tensor with_squares(gt_tensor a) {
    gt_tensor u, vh;
    const gt_tensor s = temporary(gt_unsqueeze(temporary(gt_svd(a, &u, &vh)), -2));
    const gt_tensor columns = temporary(gt_mul(temporary(u), u));
    const gt_tensor rows = temporary(gt_mul(temporary(vh), vh));
    return gt_matmul(temporary(gt_mul(columns, s)), rows);
}

#define WITH_SQUARES "lambda a: (lambda u, s, vh: u**2 * s[..., None, :] @ vh**2)(*torch.linalg.svd(a, False))"

OP(svd_tall, WITH_SQUARES, INPUTS({REAL(TALL)})) { return with_squares(x[0]); }
OP(svd_square, WITH_SQUARES, INPUTS({REAL(SQUARES)})) { return with_squares(x[0]); }
OP(svd_wide, WITH_SQUARES, INPUTS({REAL(WIDE)})) { return with_squares(x[0]); }

static gt_tensor q_beside_r(gt_tensor a, int axis) {
    gt_tensor q;
    const gt_tensor r = temporary(gt_qr(a, &q));
    return gt_cat((gt_tensor[]){temporary(q), r}, 2, axis);
}

OP(qr_tall, "lambda a: torch.cat(torch.linalg.qr(a), -2)", INPUTS({REAL(TALL)})) { return q_beside_r(x[0], -2); }
OP(qr_wide, "lambda a: torch.cat(torch.linalg.qr(a), -1)", INPUTS({REAL(WIDE)})) { return q_beside_r(x[0], -1); }
