/* The recipes of docs/science.md, which are compiled from the page. */
#include "support.h"

gt_tensor per_sample_gradients(gt_tensor w, gt_tensor x);
gt_tensor jacobian_blocks(gt_tensor points, gt_tensor edges);
gt_tensor implicit(gt_tensor (*f)(gt_tensor z, gt_tensor p), gt_tensor solution, gt_tensor p, int orders);

TEST(per_sample_gradients_are_the_jacobian_of_the_losses) {
    const gt_tensor w = gt_require_grad(noise(GT_F64, GT_DIMS(4, 3)));
    const gt_tensor x = noise(GT_F64, GT_DIMS(5, 4));
    const gt_tensor losses = gt_sum(gt_softplus(gt_matmul(x, w)), GT_DIMS(1), false);
    expect_close(per_sample_gradients(w, x), gt_jacobian(losses, w, 0), 1e-14);
}

TEST(the_blocks_are_all_of_a_sparse_jacobian) {
    const gt_tensor points = gt_require_grad(noise(GT_F64, GT_DIMS(5, 3)));
    const gt_tensor edges = gt_reshape(INDICES(0, 1, 1, 2, 4, 1, 2, 0), GT_DIMS(4, 2));
    const gt_tensor spans =
        gt_sub(gt_embedding(points, gt_select(edges, 1, 0)), gt_embedding(points, gt_select(edges, 1, 1)));
    const gt_tensor dense = gt_jacobian(gt_sqrt(gt_sum(gt_mul(spans, spans), GT_DIMS(1), false)), points, 0);
    const gt_tensor places = gt_expand(gt_unsqueeze(edges, 2), GT_DIMS(4, 2, 3));
    const gt_tensor zeros = gt_full(ctx, GT_F64, GT_DIMS(4, 5, 3), 0);
    expect_close(gt_scatter_add(zeros, 1, places, jacobian_blocks(points, edges)), dense, 1e-14);
}

static gt_tensor contraction(gt_tensor z, gt_tensor p) { return gt_cos(gt_scale(gt_matmul(p, z), 0.2)); }

static gt_tensor second_derivative(gt_tensor z, gt_tensor p) {
    return gt_jacobian(recorded_gradient(total(z), GT_NONE, p), p, 0);
}

TEST(a_fixed_point_has_the_derivatives_of_its_iteration) {
    const gt_tensor p = gt_require_grad(noise(GT_F64, GT_DIMS(3, 3)));
    gt_tensor iterated = VECTOR(0, 0, 0);
    for (int i = 0; i < 100; i++) {
        iterated = contraction(iterated, p);
    }
    const gt_tensor z = implicit(contraction, iterated, p, 1);
    expect_close(z, iterated, 1e-14);
    expect_close(gt_jacobian(z, p, 0), gt_jacobian(iterated, p, 0), 1e-14);
    expect_close(second_derivative(implicit(contraction, iterated, p, 2), p), second_derivative(iterated, p), 1e-14);
}

TEST(a_function_of_the_squared_norm_has_its_hessian_at_zero) {
    const gt_tensor x = LEAF(0, 0);
    expect_values(second_derivative(gt_exp(gt_reduce(x, GT_REDUCE_SUMSQ, GT_ALL_AXES, false, 1)), x), 2, 0, 0, 2);
}
