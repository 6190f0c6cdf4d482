// gt::scalar in Eigen's matrices. Each further decomposition or size adds seconds of compiling.
#ifdef HAVE_EIGEN
#include <gradtape/cpp/eigen.hpp>

#include <Eigen/Cholesky>
#include <Eigen/LU>
#endif

#include <gradtape/gradtape.hpp>

extern "C" {
#include "support.h"
}

#ifdef HAVE_EIGEN

namespace {

using gt::scalar;
using scalars = std::vector<scalar>;
using matrix = Eigen::Matrix<scalar, Eigen::Dynamic, Eigen::Dynamic>;
using column = Eigen::Matrix<scalar, Eigen::Dynamic, 1>;

void expect_numbers(const std::vector<double> &actual, const std::vector<double> &expected) {
    expect_close(gt::to_tensor(ctx, actual), gt::to_tensor(ctx, expected), 1e-14);
}

} // namespace

TEST(fixed_matrices_take_scalars_and_doubles) {
    const auto f = [](const scalars &x) {
        const Eigen::Matrix<scalar, 2, 2> a(x.data());
        const Eigen::Matrix<scalar, 2, 1> image = 2 * (a * Eigen::Vector2d(1, 0));
        return a.determinant() + image.norm() + a.array().log().sum();
    };
    const auto [value, gradient] = gt::gradient(ctx, f, {3, 4, 1, 2});
    expect_numbers({value}, {2 + 10 + std::log(24)});
    expect_numbers(gradient, {2 + 1.2 + 1.0 / 3, -1 + 1.6 + 0.25, -4 + 1, 3 + 0.5});
}

// Eigen's triangular solver would skip the zeros.
TEST(a_solve_has_gradients_for_a_right_side_of_zeros) {
    matrix a(2, 2);
    a << 2, 1, 1, 1;
    const auto solve = [&a](const scalars &b) { return column(a.llt().solve(column::Map(b.data(), 2))); };
    const auto inverse = gt::jacobian(ctx, solve, {0, 0}).jacobian;
    expect_numbers(inverse[0], {1, -1});
    expect_numbers(inverse[1], {-1, 2});
}

// Large enough for Eigen's blocked product. The trace of a aᵀ is the sum of squares.
TEST(a_dynamic_product_agrees_with_tensors) {
    const int side = 12;
    const gt_tensor leaf = gt_require_grad(noise(GT_F64, GT_DIMS(side, side)));
    const matrix a = matrix::Map(gt::to_scalars(leaf).data(), side, side);
    const matrix product = a * a.transpose();
    expect_close(gt::to_tensor(ctx, product.reshaped()), gt_flatten(gt_matmul(gt_transpose(leaf, 0, 1), leaf), 0, 1),
                 1e-14);
    gt::backward(gt::to_tensor(ctx, product.trace()));
    expect_close(gt_grad(leaf), 2 * gt_detach(leaf), 1e-14);
}

#else

TEST(eigen_takes_scalars) { skip_test("Eigen 3.4 is not installed"); }

#endif
