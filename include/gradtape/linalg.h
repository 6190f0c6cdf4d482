/* Linear algebra, with the meanings of torch.linalg. These are in the library gradtape-linalg.
 *
 * `a` is F32 or F64 of shape [..., n, n], or [..., m, n] where that is said. The leading axes are a batch, and any
 * length may be 0. F32 is factored and solved in F64, and rounded at the end. Gradients go to any order, but gt_det's.
 *
 * A matrix that is singular or not positive definite is GT_ERROR_ARGUMENT. The message names its batch entry and the
 * pivot, both counted from 0. Singular means a pivot of exactly 0: a matrix that is nearly so gives huge results.
 *
 * gt_eigh, gt_svd and gt_qr call the system's LAPACK, and hold it to one thread through OpenMP. One with a pool of its
 * own, such as OpenBLAS on pthreads, obeys only its own settings; its threads and last bits are not the context's. */
#ifndef GRADTAPE_LINALG_H
#define GRADTAPE_LINALG_H

#include <gradtape/tensor.h>

GT_BEGIN_DECLS

/* ---- Symmetric matrices. These read a's lower triangle only; transpose `a` to have the upper one read.
 * Their gradient is symmetric: it is right for changes that keep `a` symmetric. So give gt_gradcheck a function that
 * builds a symmetric matrix, such as (x + x^T) / 2. */

/* The lower triangular L with L L^T = a, and zeros above its diagonal. A NaN counts as not positive definite. */
GT_API gt_tensor gt_cholesky(gt_tensor a);

/* The eigenvalues [..., n], ascending. Unless `vectors` is NULL it gets the orthonormal eigenvectors as the columns of
 * [..., n, n]. Their signs are arbitrary, and so is the basis for a repeated eigenvalue, even of a diagonal matrix.
 * A matrix with a NaN or an infinity gives NaN throughout, and so does one on which LAPACK does not converge. An n
 * above 46,338 is GT_ERROR_SHAPE.
 *
 * Eigenvalues count as repeated where rounding hides their gap. That costs nothing if the loss does not use them, or
 * does not tell them or their vectors apart. Otherwise backward fails, and names them; docs/science.md has the cases.
 */
GT_API gt_tensor gt_eigh(gt_tensor a, gt_tensor *vectors);

/* ---- Any square matrix. A NaN in it spreads to that batch entry's results, and is no error. */

/* The x with a x = b. b is [..., n, k], and the leading axes broadcast. It is taken as vectors if its shape is [n], or
 * a's without the last axis; x is then [..., n]. */
GT_API gt_tensor gt_solve(gt_tensor a, gt_tensor b);

typedef struct {
    bool upper;         /* read a's upper triangle, not its lower one */
    bool right;         /* solve x a = b, for b [..., k, n] */
    bool unitriangular; /* take the diagonal to be 1, without reading it */
} gt_triangular_options;

/* gt_solve for a triangular `a`. The entries that it does not read get a gradient of 0. Only a b of shape [n] is a
 * vector. */
GT_API gt_tensor gt_solve_triangular(gt_tensor a, gt_tensor b, gt_triangular_options options);

/* To multiply by the inverse, gt_solve is quicker and more exact. */
GT_API gt_tensor gt_inverse(gt_tensor a);

/* log |det a|, of shape [...]. Unless `sign` is NULL it gets the determinant's sign, 1, -1 or 0, which has no history.
 * A singular matrix is no error here: it gives -inf and a sign of 0, and its gradient is not finite.
 * A matrix with a NaN gives NaN and a sign of 0. */
GT_API gt_tensor gt_slogdet(gt_tensor a, gt_tensor *sign);

/* det a, of shape [...]. Its first and second derivatives are right for singular matrices too; a third is
 * GT_ERROR_GRAPH. */
GT_API gt_tensor gt_det(gt_tensor a);

/* ---- Any matrix [..., m, n] of up to 2^28 elements, in the reduced forms, with k = min(m, n).
 * One with a NaN or an infinity gives NaN. */

/* The singular values s [..., k], descending. Unless they are NULL, `u` gets [..., m, k] with orthonormal columns and
 * `vh` [..., k, n] with orthonormal rows, so that a = u diag(s) vh. The signs of a column and its row are arbitrary.
 * Repeated values follow gt_eigh's rule. So does a value of 0, unless it is the only one of a square matrix. */
GT_API gt_tensor gt_svd(gt_tensor a, gt_tensor *u, gt_tensor *vh);

/* The upper triangular r [..., k, n], whose diagonal may be negative. Unless `q` is NULL it gets [..., m, k] with
 * orthonormal columns, so that a = q r. Backward is GT_ERROR_ARGUMENT if a's first k columns are dependent, to within
 * rounding. */
GT_API gt_tensor gt_qr(gt_tensor a, gt_tensor *q);

GT_END_DECLS

#endif
