/* Calls of this family for the fuzzer, with any options. */
#include "api.h"

#include <gradtape/linalg.h>

/* Few tensors are square, and fewer positive definite, so most are made so. */
static gt_tensor square(void) {
    const gt_tensor x = tensor();
    return rarely() ? x : gt_matmul(x, gt_transpose(flag() ? x : gt_cos(x), -2, -1));
}

static gt_tensor with_second_result(gt_tensor (*op)(gt_tensor a, gt_tensor *second)) {
    if (flag()) return op(square(), NULL);
    gt_tensor second;
    const gt_tensor first = op(square(), &second);
    use(second);
    return first;
}

FUZZED_FAMILY(linalg) {
    switch (byte() % 6) {
    case 0: return gt_cholesky(square());
    case 1: return gt_inverse(square());
    case 2: return with_second_result(gt_eigh);
    case 3: return with_second_result(gt_slogdet);
    case 4: return gt_solve(square(), tensor());
    default: {
        const gt_triangular_options options = {.upper = flag(), .right = flag(), .unitriangular = flag()};
        return gt_solve_triangular(square(), tensor(), options);
    }
    }
}
