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

#endif
