/* Calls of this family for the fuzzer, with any options. */
#include "api.h"

#include <gradtape/linalg.h>

/* Few tensors are square, and fewer positive definite, so most are made so. */
static gt_tensor square(void) {
    const gt_tensor x = tensor();
    return rarely() ? x : gt_matmul(x, gt_transpose(flag() ? x : gt_cos(x), -2, -1));
}

static gt_tensor with_second_result(gt_tensor (*op)(gt_tensor a, gt_tensor *second), gt_tensor a) {
    if (flag()) return op(a, NULL);
    gt_tensor second;
    const gt_tensor first = op(a, &second);
    use(second);
    return first;
}

static gt_tensor any_svd(void) {
    const bool with_u = flag();
    const bool with_vh = flag();
    gt_tensor u, vh;
    const gt_tensor values = gt_svd(tensor(), with_u ? &u : NULL, with_vh ? &vh : NULL);
    if (with_u) use(u);
    if (with_vh) use(vh);
    return values;
}

FUZZED_FAMILY(linalg) {
    switch (byte() % 9) {
    case 0: return gt_cholesky(square());
    case 1: return gt_inverse(square());
    case 2: return with_second_result(gt_eigh, square());
    case 3: return with_second_result(gt_slogdet, square());
    case 4: return gt_solve(square(), tensor());
    case 5: return gt_det(square());
    case 6: return with_second_result(gt_qr, tensor());
    case 7: return any_svd();
    default: {
        const gt_triangular_options options = {.upper = flag(), .right = flag(), .unitriangular = flag()};
        return gt_solve_triangular(square(), tensor(), options);
    }
    }
}
