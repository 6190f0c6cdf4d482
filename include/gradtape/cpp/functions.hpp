// Part of gradtape.hpp: the functions of <cmath> on tensors, elementwise and with C's meanings.
#ifndef GRADTAPE_CPP_FUNCTIONS_HPP
#define GRADTAPE_CPP_FUNCTIONS_HPP

#include <gradtape/cpp/operators.hpp>

#include <climits>
#include <cmath>
#include <cstdint>
#include <type_traits>

// X(the name in <cmath>, what computes it on tensors)
#define GT_UNARY_FUNCTIONS(X)                                                                                          \
    X(abs, gt_abs)                                                                                                     \
    X(acos, gt_acos)                                                                                                   \
    X(acosh, libm::acosh)                                                                                              \
    X(asin, gt_asin)                                                                                                   \
    X(asinh, libm::asinh)                                                                                              \
    X(atan, gt_atan)                                                                                                   \
    X(atanh, libm::atanh)                                                                                              \
    X(cbrt, libm::cbrt)                                                                                                \
    X(ceil, libm::ceil)                                                                                                \
    X(cos, gt_cos)                                                                                                     \
    X(cosh, libm::cosh)                                                                                                \
    X(erf, gt_erf)                                                                                                     \
    X(erfc, libm::erfc)                                                                                                \
    X(exp, gt_exp)                                                                                                     \
    X(exp2, libm::exp2)                                                                                                \
    X(expm1, gt_expm1)                                                                                                 \
    X(fabs, gt_abs)                                                                                                    \
    X(floor, gt_floor)                                                                                                 \
    X(lgamma, gt_lgamma)                                                                                               \
    X(log, gt_log)                                                                                                     \
    X(log10, libm::log10)                                                                                              \
    X(log1p, gt_log1p)                                                                                                 \
    X(log2, libm::log2)                                                                                                \
    X(nearbyint, gt_round)                                                                                             \
    X(rint, gt_round)                                                                                                  \
    X(round, libm::round)                                                                                              \
    X(sin, gt_sin)                                                                                                     \
    X(sinh, libm::sinh)                                                                                                \
    X(sqrt, gt_sqrt)                                                                                                   \
    X(tan, gt_tan)                                                                                                     \
    X(tanh, gt_tanh)                                                                                                   \
    X(tgamma, libm::tgamma)                                                                                            \
    X(trunc, libm::trunc)

// Besides pow, fmin and fmax.
#define GT_BINARY_FUNCTIONS(X)                                                                                         \
    X(atan2, gt_atan2)                                                                                                 \
    X(copysign, libm::copysign)                                                                                        \
    X(fmod, libm::fmod)                                                                                                \
    X(hypot, libm::hypot)                                                                                              \
    X(remainder, libm::remainder)

namespace gt {

// Not for users: the functions that are no op of the library. Their values are libm's, as the textbook formulas lose
// digits: 1 - erf(6) is 0, and log(1000) / log(10) is below 3. Their slopes are ops, and so have slopes themselves.
// On one element, each costs about as much as ten ops.
namespace libm {

// y = f(a, b). For a function of one argument, b is a.
struct point {
    gt_tensor a, b, y;
};

struct function {
    const char *name;
    double (*value)(double a, double b);
    gt_tensor (*slopes[2])(const point &at); // dy/da and dy/db

    gt_tensor apply(gt_tensor a, gt_tensor b, int count) const noexcept {
        gt_context *ctx = gt_context_of(a) ? gt_context_of(a) : gt_context_of(b);
        const scope temporaries(ctx);
        const gt_tensor y = values_at(ctx, a, b);
        const gt_tensor saved[] = {a, b, y};
        gt_closure closure{};
        closure.name = name;
        closure.backward = backward;
        closure.inputs = saved;
        closure.input_count = count;
        closure.saved = saved;
        closure.saved_count = 3;
        closure.state = this;
        closure.state_size = sizeof *this;
        closure.higher_order = true;
        return temporaries.escape(gt_record(y, &closure));
    }

  private:
    template <typename Real> void fill(gt_tensor output, const gt_tensor *inputs, gt_dtype dtype) const noexcept {
        const auto *a = static_cast<const Real *>(gt_data(inputs[0], dtype));
        const auto *b = static_cast<const Real *>(gt_data(inputs[1], dtype));
        auto *y = static_cast<Real *>(gt_mutable_data(output, dtype));
        const std::int64_t count = a && b && y ? gt_numel(output) : 0;
        for (std::int64_t i = 0; i < count; i++) {
            y[i] = static_cast<Real>(value(static_cast<double>(a[i]), static_cast<double>(b[i])));
        }
    }

    static void forward(const gt_tensor *outputs, const gt_tensor *inputs, const void *state) noexcept {
        const function &f = *static_cast<const function *>(state);
        const gt_dtype dtype = gt_dtype_of(outputs[0]);
        if (dtype == GT_F32) {
            f.fill<float>(outputs[0], inputs, dtype);
        } else if (dtype == GT_F64) {
            f.fill<double>(outputs[0], inputs, dtype);
        } else {
            gt_fail(gt_context_of(outputs[0]), GT_ERROR_DTYPE, "%s takes F32 or F64, not %s", f.name,
                    gt_dtype_name(dtype));
        }
    }

    static void backward(const gt_backward_args *args, gt_tensor *grads) noexcept {
        const function &f = *static_cast<const function *>(args->state);
        const point at{args->saved[0], args->saved[1], args->saved[2]};
        for (int i = 0; i < args->input_count; i++) {
            if (args->needed[i]) grads[i] = args->grad * f.slopes[i](at);
        }
    }

    // Making no views saves a scalar a fifth of its time.
    static gt_tensor laid_out_like(gt_tensor y, gt_tensor x) noexcept {
        if (gt_numel(x) == gt_numel(y) && gt_is_contiguous(x)) return x;
        return gt_contiguous(gt_expand(x, gt_shape(y)));
    }

    gt_tensor values_at(gt_context *ctx, gt_tensor a, gt_tensor b) const noexcept {
        const no_grad temporaries(ctx);
        const gt_tensor y = gt_contiguous(gt_add(a, b)); // for its shape, and its checks of the two
        const gt_tensor inputs[] = {laid_out_like(y, a), laid_out_like(y, b)};
        const gt_raw_kernel kernel{forward, &y, 1, inputs, 2, this, sizeof *this};
        gt_run_raw_kernel(ctx, &kernel);
        return temporaries.escape(y);
    }
};

constexpr double ln_2 = 0.69314718055994530942;
constexpr double ln_10 = 2.30258509299404568402;
constexpr double two_over_root_pi = 1.12837916709551257390;

inline gt_tensor flat(const point &p) { return gt_scalar_like(p.y, 0); }
inline gt_tensor one(const point &p) { return gt_scalar_like(p.y, 1); }
inline gt_tensor minus_quotient(const point &p) { return gt_round((p.y - p.a) / p.b); } // as y = a - quotient * b
inline gt_tensor is_first(const point &p) { return gt_cast(gt_eq(p.y, p.a), gt_dtype_of(p.y)); }
inline gt_tensor is_second(const point &p) { return 1 - is_first(p); }
inline gt_tensor cosh(gt_tensor x) noexcept;

// At the origin hypot's slopes are 0, as those of gt_abs and of a norm are.
inline gt_tensor over_length(gt_tensor side, const point &p) {
    return side / gt_masked_fill(p.y, gt_eq(p.y, flat(p)), 1);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define GT_UNARY(name, slope)                                                                                          \
    inline gt_tensor(name)(gt_tensor x) noexcept {                                                                     \
        return function{#name, [](double a, double) { return (std::name)(a); }, {slope, nullptr}}.apply(x, x, 1);      \
    }
#define GT_BINARY(name, a_slope, b_slope)                                                                              \
    inline gt_tensor name(gt_tensor x, gt_tensor y) noexcept {                                                         \
        return function{#name, [](double a, double b) { return std::name(a, b); }, {a_slope, b_slope}}.apply(x, y, 2); \
    }
// NOLINTEND(bugprone-macro-parentheses)
#define GT_SLOPE(formula) [](const point &p) { return formula; }

GT_BINARY(copysign, GT_SLOPE(gt_sign(p.a) * gt_sign(p.y)), flat)
GT_BINARY(fmax, is_first, is_second)
GT_BINARY(fmin, is_first, is_second)
GT_BINARY(fmod, one, minus_quotient)
GT_BINARY(hypot, GT_SLOPE(over_length(p.a, p)), GT_SLOPE(over_length(p.b, p)))
GT_BINARY(remainder, one, minus_quotient)

GT_UNARY(acosh, GT_SLOPE(gt_rsqrt(p.a - 1) * gt_rsqrt(p.a + 1)))
GT_UNARY(asinh, GT_SLOPE(1 / libm::hypot(one(p), p.a)))
GT_UNARY(atanh, GT_SLOPE(1 / ((1 - p.a) * (1 + p.a))))
GT_UNARY(cbrt, GT_SLOPE(1 / (3 * p.y * p.y)))
GT_UNARY(ceil, flat)
GT_UNARY(erfc, GT_SLOPE(-two_over_root_pi *gt_exp(-p.a *p.a)))
GT_UNARY(exp2, GT_SLOPE(ln_2 *p.y))
GT_UNARY(log10, GT_SLOPE(1 / ln_10 / p.a))
GT_UNARY(log2, GT_SLOPE(1 / ln_2 / p.a))
GT_UNARY(round, flat)
GT_UNARY(sinh, GT_SLOPE(libm::cosh(p.a)))
GT_UNARY(cosh, GT_SLOPE(libm::sinh(p.a)))
GT_UNARY(tgamma, GT_SLOPE(gt_digamma(p.a) * p.y))
GT_UNARY(trunc, flat)

// The exponent is a whole number. 2^exponent itself may be out of range.
inline gt_tensor ldexp(gt_tensor x, gt_tensor exponent) noexcept {
    const auto value = [](double a, double b) { return std::ldexp(a, static_cast<int>(std::fmin(b, INT_MAX))); };
    return function{"ldexp", value, {GT_SLOPE(libm::ldexp(one(p), p.b)), nullptr}}.apply(x, exponent, 1);
}

#undef GT_UNARY
#undef GT_BINARY
#undef GT_SLOPE

} // namespace libm

namespace detail {

template <typename T> constexpr bool is_tensor = std::is_same_v<T, gt_tensor> || std::is_same_v<T, kept>;
template <typename T> constexpr bool is_operand = is_tensor<T> || std::is_arithmetic_v<T>;

template <typename T> using if_tensor = std::enable_if_t<is_tensor<T>, gt_tensor>;
template <typename A, typename B>
using if_tensor_among = std::enable_if_t<is_operand<A> && is_operand<B> && (is_tensor<A> || is_tensor<B>), gt_tensor>;

// op(a, b), of which one may be a plain number.
template <typename Op, typename A, typename B> gt_tensor on_operands(const Op &op, const A &a, const B &b) noexcept {
    if constexpr (!is_tensor<A>) {
        return with_number(b, static_cast<double>(a), [&](gt_tensor number) { return op(number, b); });
    } else if constexpr (!is_tensor<B>) {
        return with_number(a, static_cast<double>(b), [&](gt_tensor number) { return op(a, number); });
    } else {
        return op(a, b);
    }
}

} // namespace detail

// These are templates, so that a program's own exp(gt_tensor) comes first. Names are in parentheses, as some hosts
// have macros for them.
inline namespace functions {

// NOLINTBEGIN(bugprone-macro-parentheses)
#define GT_UNARY(name, op)                                                                                             \
    template <typename T> detail::if_tensor<T>(name)(const T &x) noexcept { return (op)(x); }
#define GT_BINARY(name, op)                                                                                            \
    template <typename A, typename B> detail::if_tensor_among<A, B>(name)(const A &a, const B &b) noexcept {           \
        return detail::on_operands(op, a, b);                                                                          \
    }
// NOLINTEND(bugprone-macro-parentheses)
GT_UNARY_FUNCTIONS(GT_UNARY)
GT_BINARY_FUNCTIONS(GT_BINARY)
GT_BINARY(fmax, libm::fmax)
GT_BINARY(fmin, libm::fmin)
#undef GT_UNARY
#undef GT_BINARY

template <typename A, typename B> detail::if_tensor_among<A, B> pow(const A &base, const B &exponent) noexcept {
    if constexpr (detail::is_tensor<B>) {
        return detail::on_operands(gt_pow, base, exponent);
    } else {
        return gt_pow_scalar(base, static_cast<double>(exponent));
    }
}

} // namespace functions

} // namespace gt

// gt_tensor is in the global namespace, so that is where its functions are looked for.
#define GT_USING(name, op) using gt::functions::name;
GT_UNARY_FUNCTIONS(GT_USING)
GT_BINARY_FUNCTIONS(GT_USING)
#undef GT_USING
using gt::functions::fmax;
using gt::functions::fmin;
using gt::functions::pow;

#endif
