// gt::scalar as the scalar of Eigen's matrices. gradtape.hpp does not include this, as it needs Eigen (tested
// with 3.4).
#ifndef GRADTAPE_CPP_EIGEN_HPP
#define GRADTAPE_CPP_EIGEN_HPP

#include <gradtape/gradtape.hpp>

#include <Eigen/Core>

#ifdef EIGEN_HAS_OPENMP
#error "Eigen's products would record from several threads at once: compile with -DEIGEN_DONT_PARALLELIZE"
#endif

namespace Eigen {

template <> struct NumTraits<gt::scalar> : GenericNumTraits<gt::scalar> {
    // In Eigen's unit, a machine instruction. At this cost it evaluates a subexpression once.
    enum { RequireInitialization = 1, ReadCost = 1, AddCost = 100, MulCost = 100 };

    static gt::scalar dummy_precision() { return NumTraits<double>::dummy_precision(); }
};

template <typename Op> struct ScalarBinaryOpTraits<gt::scalar, double, Op> { using ReturnType = gt::scalar; };

template <typename Op> struct ScalarBinaryOpTraits<double, gt::scalar, Op> { using ReturnType = gt::scalar; };

// Eigen's solvers skip an entry that is strictly 0. One that is recorded has a gradient all the same.
namespace numext {

template <> inline bool equal_strict(const gt::scalar &x, const gt::scalar &y) {
    return x.is_constant() && y.is_constant() && x == y;
}

template <> inline bool not_equal_strict(const gt::scalar &x, const gt::scalar &y) { return !equal_strict(x, y); }

} // namespace numext

} // namespace Eigen

// Not for users: what Eigen's dynamic products need to mix gt::scalar with double.
namespace gt::eigen {

template <typename Left, typename Right>
using product = Eigen::CwiseBinaryOp<Eigen::internal::scalar_product_op<scalar>, Left, Right>;

template <typename Plain>
using factor = const Eigen::CwiseNullaryOp<Eigen::internal::scalar_constant_op<scalar>, Plain>;

// Eigen takes x out of (x * a) * b, and casts it to b's type. A double would lose its gradient, so x * a stays whole.
template <typename Expression> struct whole_operand {
    using Scalar = scalar;
    using ExtractType = const Expression &;
    using _ExtractType = Expression; // NOLINT(bugprone-reserved-identifier)
    using DirectLinearAccessType = typename Expression::PlainObject;
    enum { IsComplex = 0, IsTransposed = 0, NeedToConjugate = 0, HasUsableDirectAccess = 0, HasScalarFactor = 0 };

    static const Expression &extract(const Expression &x) { return x; }
    static scalar extractScalarFactor(const Expression &) { return 1; }
};

// c += alpha a b, for a column-major c. Eigen's own kernel for two types is only for complex and real numbers.
template <typename A, int OrderOfA, typename B, int OrderOfB> struct mixed_product {
    using Traits = Eigen::internal::gebp_traits<A, B>;
    using Index = Eigen::Index;

    template <typename Blocking>
    static void run(Index rows, Index cols, Index depth, const A *a, Index a_stride, const B *b, Index b_stride,
                    scalar *c, Index c_step, Index c_stride, scalar alpha, Blocking &, const void * = nullptr) {
        const Eigen::internal::const_blas_data_mapper<A, Index, OrderOfA> left(a, a_stride);
        const Eigen::internal::const_blas_data_mapper<B, Index, OrderOfB> right(b, b_stride);
        for (Index j = 0; j < cols; j++) {
            for (Index i = 0; i < rows; i++) {
                scalar sum = 0;
                for (Index k = 0; k < depth; k++) {
                    sum += left(i, k) * right(k, j);
                }
                c[i * c_step + j * c_stride] += alpha * sum;
            }
        }
    }
};

} // namespace gt::eigen

namespace Eigen::internal {

template <typename Plain, typename Other>
struct blas_traits<gt::eigen::product<gt::eigen::factor<Plain>, Other>>
    : gt::eigen::whole_operand<gt::eigen::product<gt::eigen::factor<Plain>, Other>> {};

template <typename Plain, typename Other>
struct blas_traits<gt::eigen::product<Other, gt::eigen::factor<Plain>>>
    : gt::eigen::whole_operand<gt::eigen::product<Other, gt::eigen::factor<Plain>>> {};

template <typename Plain, typename Other>
struct blas_traits<gt::eigen::product<gt::eigen::factor<Plain>, gt::eigen::factor<Other>>>
    : gt::eigen::whole_operand<gt::eigen::product<gt::eigen::factor<Plain>, gt::eigen::factor<Other>>> {};

template <int OrderOfA, int OrderOfB, int Step>
struct general_matrix_matrix_product<Index, gt::scalar, OrderOfA, false, double, OrderOfB, false, ColMajor, Step>
    : gt::eigen::mixed_product<gt::scalar, OrderOfA, double, OrderOfB> {};

template <int OrderOfA, int OrderOfB, int Step>
struct general_matrix_matrix_product<Index, double, OrderOfA, false, gt::scalar, OrderOfB, false, ColMajor, Step>
    : gt::eigen::mixed_product<double, OrderOfA, gt::scalar, OrderOfB> {};

} // namespace Eigen::internal

#endif
