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

TEST(a_factor_keeps_its_gradient_in_a_product_with_doubles) {
    const Eigen::VectorXd v = Eigen::Vector2d(1, 10);
    const auto f = [&v](const scalars &x) {
        matrix a(2, 2);
        a << 1, 2, 3, x[2];
        return column(x[0] * (a * v) + (a * x[1]) * v);
    };
    const auto found = gt::jacobian(ctx, f, {2, 3, 4}).jacobian;
    expect_numbers(found[0], {21, 21, 0});
    expect_numbers(found[1], {43, 43, 50});
}

// Large enough for Eigen to leave its plain loop.
TEST(dynamic_matrices_of_scalars_and_doubles_multiply) {
    const gt_tensor leaf = gt_require_grad(noise(GT_F64, GT_DIMS(9, 8)));
    const gt_tensor fixed = noise(GT_F64, GT_DIMS(7, 8));
    const matrix a = matrix::Map(gt::to_scalars(leaf).data(), 8, 9);
    const Eigen::MatrixXd b = Eigen::MatrixXd::Map(static_cast<const double *>(gt_data(fixed, GT_F64)), 8, 7);
    const gt_tensor expected = gt_flatten(gt_matmul(leaf, gt_transpose(fixed, 0, 1)), 0, 1);
    const gt_tensor found = gt::to_tensor(ctx, matrix(b.transpose() * a).reshaped());
    expect_close(found, expected, 1e-14);
    expect_close(gt::to_tensor(ctx, matrix(-a.transpose() * b).reshaped<Eigen::RowMajor>()), -expected, 1e-14);
    expect_close(gradient_of_sum(found, leaf), gradient_of_sum(expected, leaf), 1e-14);
}

#else

TEST(eigen_takes_scalars) { skip_test("Eigen 3.4 is not installed"); }

#endif
