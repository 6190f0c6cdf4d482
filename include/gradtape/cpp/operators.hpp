// Part of gradtape.hpp: arithmetic on tensors.
#ifndef GRADTAPE_CPP_OPERATORS_HPP
#define GRADTAPE_CPP_OPERATORS_HPP

#include <gradtape/cpp/owners.hpp>

namespace gt {

namespace detail {

// op(the number as a tensor), which leaves only its result in the scope.
template <typename Op> gt_tensor with_number(gt_tensor like, double number, Op op) noexcept {
    const gt_tensor scalar = gt_scalar_like(like, number);
    const gt_tensor result = op(scalar);
    gt_release(scalar);
    return result;
}

// Leaves no second handle to the result in the scope.
inline kept &replace(kept &x, gt_tensor result) noexcept {
    x = result;
    gt_release(result);
    return x;
}

} // namespace detail

// Elementwise, with broadcasting. A number takes the tensor's dtype.
inline namespace operators {

inline gt_tensor operator-(gt_tensor x) noexcept { return gt_neg(x); }

inline gt_tensor operator+(gt_tensor a, gt_tensor b) noexcept { return gt_add(a, b); }
inline gt_tensor operator-(gt_tensor a, gt_tensor b) noexcept { return gt_sub(a, b); }
inline gt_tensor operator*(gt_tensor a, gt_tensor b) noexcept { return gt_mul(a, b); }
inline gt_tensor operator/(gt_tensor a, gt_tensor b) noexcept { return gt_div(a, b); }

inline gt_tensor operator+(gt_tensor a, double b) noexcept { return gt_add_scalar(a, b); }
inline gt_tensor operator+(double a, gt_tensor b) noexcept { return gt_add_scalar(b, a); }
inline gt_tensor operator*(gt_tensor a, double b) noexcept { return gt_scale(a, b); }
inline gt_tensor operator*(double a, gt_tensor b) noexcept { return gt_scale(b, a); }

inline gt_tensor operator-(gt_tensor a, double b) noexcept {
    return detail::with_number(a, b, [a](gt_tensor number) { return gt_sub(a, number); });
}

inline gt_tensor operator-(double a, gt_tensor b) noexcept {
    return detail::with_number(b, a, [b](gt_tensor number) { return gt_sub(number, b); });
}

inline gt_tensor operator/(gt_tensor a, double b) noexcept {
    return detail::with_number(a, b, [a](gt_tensor number) { return gt_div(a, number); });
}

inline gt_tensor operator/(double a, gt_tensor b) noexcept {
    return detail::with_number(b, a, [b](gt_tensor number) { return gt_div(number, b); });
}

// x += y is x = x + y: the variable gets a new, recorded tensor, and the old one keeps its values.
// A gt::kept stays as it was if that fails.
template <typename Operand> gt_tensor &operator+=(gt_tensor &x, const Operand &y) noexcept { return x = x + y; }
template <typename Operand> gt_tensor &operator-=(gt_tensor &x, const Operand &y) noexcept { return x = x - y; }
template <typename Operand> gt_tensor &operator*=(gt_tensor &x, const Operand &y) noexcept { return x = x * y; }
template <typename Operand> gt_tensor &operator/=(gt_tensor &x, const Operand &y) noexcept { return x = x / y; }

template <typename Operand> kept &operator+=(kept &x, const Operand &y) noexcept { return detail::replace(x, x + y); }
template <typename Operand> kept &operator-=(kept &x, const Operand &y) noexcept { return detail::replace(x, x - y); }
template <typename Operand> kept &operator*=(kept &x, const Operand &y) noexcept { return detail::replace(x, x * y); }
template <typename Operand> kept &operator/=(kept &x, const Operand &y) noexcept { return detail::replace(x, x / y); }

} // namespace operators

} // namespace gt

// gt_tensor is in the global namespace, so that is where its operators are looked for.
using gt::operators::operator+;
using gt::operators::operator-;
using gt::operators::operator*;
using gt::operators::operator/;
using gt::operators::operator+=;
using gt::operators::operator-=;
using gt::operators::operator*=;
using gt::operators::operator/=;

#endif
