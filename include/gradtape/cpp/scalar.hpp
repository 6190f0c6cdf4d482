// Part of gradtape.hpp: a number for `template <class T>` code, whose arithmetic is recorded.
#ifndef GRADTAPE_CPP_SCALAR_HPP
#define GRADTAPE_CPP_SCALAR_HPP

#include <gradtape/cpp/errors.hpp>
#include <gradtape/cpp/functions.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <iterator>
#include <limits>
#include <type_traits>
#include <utility>
#include <vector>

namespace gt {
inline namespace GT_EXCEPTION_MODE {

// A constant, which needs no context and records nothing, or else the handle of a 0-d tensor. Like any handle, that
// ends with the scope that it was made in, and so do its copies.
//
// Arithmetic keeps errors sticky. Reading a value, as each comparison does, cannot: no answer would be right, and
// either could keep a loop from ending. So it throws as gt::check does; under -fno-exceptions it prints and aborts.
class scalar {
    template <typename Number> using if_number = std::enable_if_t<std::is_arithmetic_v<Number>, int>;

    // These give op a double for a constant, and else the handle.
    template <typename Op> constexpr scalar apply(Op op) const noexcept {
        return is_constant() ? of_result(op(constant_)) : of_result(op(handle()));
    }

    template <typename Op> constexpr scalar apply(scalar y, Op op) const noexcept {
        return apply([&](auto a) { return y.apply([&](auto b) { return op(a, b); }); });
    }

  public:
    constexpr scalar() noexcept = default; // 0

    template <typename Number, if_number<Number> = 0>
    constexpr scalar(Number number) noexcept : constant_(static_cast<double>(number)) {}

    // Of a tensor of one element, with its history and its dtype. Any other is GT_ERROR_SHAPE. One that has
    // no context to hold an error, such as GT_NONE, stops the program as a failed read does.
    scalar(gt_tensor t) : scalar(unchecked(), without_axes(t)) {}

    // A constant has no context to make a tensor in, and so stops the program as a failed read does; gt::to_tensor
    // takes any scalar.
    explicit operator gt_tensor() const {
        if (is_constant()) stop::with("gt::scalar: a constant has no context; gt::to_tensor(ctx, x) gives it one");
        return handle();
    }

    constexpr bool is_constant() const noexcept { return !slot_; }

    // No gradient flows through these.
    constexpr double value() const { return is_constant() ? constant_ : read(handle()); }

    template <typename Number, if_number<Number> = 0> constexpr explicit operator Number() const {
        return static_cast<Number>(value());
    }

    // ---- Arithmetic

    friend constexpr scalar operator+(scalar x) noexcept { return x; }

    friend constexpr scalar operator-(scalar x) noexcept {
        return x.apply([](auto a) { return -a; });
    }

    friend constexpr scalar operator+(scalar x, scalar y) noexcept {
        return x.apply(y, [](auto a, auto b) { return a + b; });
    }

    // A sum gives the same bits, and needs no tensor for the constant.
    friend constexpr scalar operator-(scalar x, scalar y) noexcept {
        return x.is_constant() || y.is_constant() ? x + -y : of_result(gt_sub(x.handle(), y.handle()));
    }

    friend constexpr scalar operator*(scalar x, scalar y) noexcept {
        return x.apply(y, [](auto a, auto b) { return a * b; });
    }

    friend constexpr scalar operator/(scalar x, scalar y) noexcept {
        return x.apply(y, [](auto a, auto b) { return a / b; });
    }

    constexpr scalar &operator+=(scalar y) noexcept { return *this = *this + y; }
    constexpr scalar &operator-=(scalar y) noexcept { return *this = *this - y; }
    constexpr scalar &operator*=(scalar y) noexcept { return *this = *this * y; }
    constexpr scalar &operator/=(scalar y) noexcept { return *this = *this / y; }
    constexpr scalar &operator++() noexcept { return *this += 1; }
    constexpr scalar &operator--() noexcept { return *this -= 1; }
    scalar operator++(int) noexcept { return std::exchange(*this, *this + 1); }
    scalar operator--(int) noexcept { return std::exchange(*this, *this - 1); }

    // ---- What reads values. The side that a choice leaves out takes no part in the gradient.

    friend constexpr bool operator==(scalar a, scalar b) { return a.value() == b.value(); }
    friend constexpr bool operator!=(scalar a, scalar b) { return a.value() != b.value(); }
    friend constexpr bool operator<(scalar a, scalar b) { return a.value() < b.value(); }
    friend constexpr bool operator<=(scalar a, scalar b) { return a.value() <= b.value(); }
    friend constexpr bool operator>(scalar a, scalar b) { return a.value() > b.value(); }
    friend constexpr bool operator>=(scalar a, scalar b) { return a.value() >= b.value(); }

    friend bool isfinite(scalar x) { return std::isfinite(x.value()); }
    friend bool isinf(scalar x) { return std::isinf(x.value()); }
    friend bool isnan(scalar x) { return std::isnan(x.value()); }
    friend bool isnormal(scalar x) { return std::isnormal(x.value()); }
    friend bool signbit(scalar x) { return std::signbit(x.value()); }
    friend int fpclassify(scalar x) { return std::fpclassify(x.value()); }
    friend int ilogb(scalar x) { return std::ilogb(x.value()); }
    friend long lround(scalar x) { return std::lround(x.value()); }
    friend long long llround(scalar x) { return std::llround(x.value()); }
    friend long lrint(scalar x) { return std::lrint(x.value()); }
    friend long long llrint(scalar x) { return std::llrint(x.value()); }
    friend scalar logb(scalar x) { return std::logb(x.value()); }
    friend scalar fdim(scalar a, scalar b) { return a <= b ? 0 : a - b; }

    friend scalar frexp(scalar x, int *exponent) {
        std::frexp(x.value(), exponent);
        return ldexp(x, -*exponent);
    }

    friend scalar modf(scalar x, scalar *whole) {
        *whole = trunc(x);
        // Not isinf(x): libc++ would look at numeric_limits<scalar>, which is declared later.
        return std::isinf(x.value()) ? copysign(0, x) : fmod(x, 1);
    }

    // In a tie, the first.
    friend constexpr scalar(min)(scalar a, scalar b) { return b < a ? b : a; }
    friend constexpr scalar(max)(scalar a, scalar b) { return a < b ? b : a; }
    friend scalar fmin(scalar a, scalar b) { return b < a || isnan(a) ? b : a; }
    friend scalar fmax(scalar a, scalar b) { return a < b || isnan(a) ? b : a; }

    template <typename Char, typename Traits>
    friend std::basic_ostream<Char, Traits> &operator<<(std::basic_ostream<Char, Traits> &stream, scalar x) {
        return stream << x.value();
    }

    // Gives a constant.
    template <typename Char, typename Traits>
    friend std::basic_istream<Char, Traits> &operator>>(std::basic_istream<Char, Traits> &stream, scalar &x) {
        double number = 0;
        if (stream >> number) x = number;
        return stream;
    }

    // ---- The rest of <cmath>: call them without `std::`

// NOLINTBEGIN(bugprone-macro-parentheses)
#define GT_UNARY(name, op)                                                                                             \
    friend scalar(name)(scalar x) noexcept {                                                                           \
        return x.is_constant() ? scalar((std::name)(x.constant_)) : of_result((functions::name)(x.handle()));          \
    }
#define GT_BINARY(name, op)                                                                                            \
    friend scalar name(scalar x, scalar y) noexcept {                                                                  \
        return x.apply(y, [](auto a, auto b) {                                                                         \
            using functions::name;                                                                                     \
            using std::name;                                                                                           \
            return name(a, b);                                                                                         \
        });                                                                                                            \
    }
    // NOLINTEND(bugprone-macro-parentheses)
    GT_UNARY_FUNCTIONS(GT_UNARY)
    GT_BINARY_FUNCTIONS(GT_BINARY)
    GT_BINARY(pow, gt_pow)
#undef GT_UNARY
#undef GT_BINARY

    friend scalar hypot(scalar x, scalar y, scalar z) noexcept { return hypot(hypot(x, y), z); }
    friend scalar fma(scalar a, scalar b, scalar c) noexcept { return a * b + c; } // rounds twice
    friend scalar lerp(scalar a, scalar b, scalar t) noexcept { return (1 - t) * a + t * b; }
    friend scalar scalbn(scalar x, int exponent) noexcept { return ldexp(x, exponent); }

    friend scalar ldexp(scalar x, int exponent) noexcept {
        if (x.is_constant()) return std::ldexp(x.constant_, exponent);
        return of_result(detail::on_operands(libm::ldexp, x.handle(), exponent));
    }

    // ---- With a tensor, the result is a tensor.

// NOLINTBEGIN(bugprone-macro-parentheses)
#define GT_WITH_TENSOR(name, op)                                                                                       \
    friend gt_tensor name(gt_tensor t, scalar x) noexcept {                                                            \
        return x.is_constant() ? ::name(t, x.constant_) : ::name(t, x.handle());                                       \
    }                                                                                                                  \
    friend gt_tensor name(scalar x, gt_tensor t) noexcept {                                                            \
        return x.is_constant() ? ::name(x.constant_, t) : ::name(x.handle(), t);                                       \
    }
    // NOLINTEND(bugprone-macro-parentheses)
    GT_WITH_TENSOR(operator+, gt_add)
    GT_WITH_TENSOR(operator-, gt_sub)
    GT_WITH_TENSOR(operator*, gt_mul)
    GT_WITH_TENSOR(operator/, gt_div)
    GT_WITH_TENSOR(pow, gt_pow)
    GT_WITH_TENSOR(fmin, libm::fmin)
    GT_WITH_TENSOR(fmax, libm::fmax)
    GT_BINARY_FUNCTIONS(GT_WITH_TENSOR)
#undef GT_WITH_TENSOR

    // For scope::escape.
    scalar escaped_from(const scope &s) const { return is_constant() ? *this : scalar(s.escape(handle())); }

  private:
    static gt_tensor without_axes(gt_tensor t) {
        if (!gt_context_of(t)) stop::with("gt::scalar: got GT_NONE, or a result without a context");
        if (gt_shape(t).count == 0) return t;
        const std::int64_t count = gt_numel(t);
        if (count == 1) return gt_reshape(t, GT_NO_DIMS);
        return gt_fail(gt_context_of(t), GT_ERROR_SHAPE, "gt::scalar: the tensor has %lld elements; it needs 1",
                       static_cast<long long>(count));
    }

    static double read(gt_tensor t) {
        const double number = gt_item(t);
        if (std::isnan(number)) stop::on_error(gt_context_of(t));
        return number;
    }

    // Of an op on scalars, which needs no check.
    static constexpr scalar of_result(double number) noexcept { return number; }

    static constexpr scalar of_result(scalar x) noexcept { return x; }

    static constexpr scalar of_result(gt_tensor t) noexcept { return {unchecked(), t}; }

    struct unchecked {};
    constexpr scalar(unchecked, gt_tensor t) noexcept : slot_(t.slot), generation_(t.generation) {}

    constexpr gt_tensor handle() const noexcept { return {slot_, generation_}; }

    // The fields of a handle, so that a scalar fits in two registers too; a third field made scalar code 15% slower.
    // Every handle of a context has a slot, even a failed one.
    void *slot_ = nullptr;
    union {
        std::uint64_t generation_;
        double constant_ = 0;
    };
};

// So that gt::exp(x) finds them too.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define GT_UNARY(name, op) inline scalar(name)(scalar x) noexcept;
#define GT_BINARY(name, op) inline scalar name(scalar x, scalar y) noexcept;
// NOLINTEND(bugprone-macro-parentheses)
GT_UNARY_FUNCTIONS(GT_UNARY)
GT_BINARY_FUNCTIONS(GT_BINARY)
GT_BINARY(pow, gt_pow)
#undef GT_UNARY
#undef GT_BINARY
inline scalar fmin(scalar a, scalar b);
inline scalar fmax(scalar a, scalar b);
inline scalar hypot(scalar x, scalar y, scalar z) noexcept;

// A 0-d tensor of that dtype, with x's history.
inline gt_tensor to_tensor(gt_context *ctx, scalar x, gt_dtype dtype = GT_F64) {
    if (x.is_constant()) return gt_full(ctx, dtype, GT_NO_DIMS, x.value());
    const auto t = static_cast<gt_tensor>(x);
    if (gt_context_of(t) != ctx)
        return gt_fail(ctx, GT_ERROR_ARGUMENT, "gt::to_tensor: a scalar is not of this context");
    return gt_dtype_of(t) == dtype ? t : gt_cast(t, dtype);
}

// The same for [count], from any range: a std::vector, a std::array, a vector of Eigen's.
template <typename Range, typename = decltype(scalar(*std::begin(std::declval<const Range &>())))>
gt_tensor to_tensor(gt_context *ctx, const Range &scalars, gt_dtype dtype = GT_F64) {
    const scope temporaries(ctx);
    std::vector<gt_tensor> entries;
    std::transform(std::begin(scalars), std::end(scalars), std::back_inserter(entries),
                   [=](const auto &x) { return gt::to_tensor(ctx, scalar(x), dtype); });
    const auto count = static_cast<std::int64_t>(entries.size());
    return temporaries.escape(count ? gt_stack(entries.data(), count, 0) : gt_empty(ctx, dtype, GT_DIMS(0)));
}

// The elements of a tensor of any shape, row-major, with their history. A failed tensor has no size to give, so an
// error stops the program as a failed read does.
inline std::vector<scalar> to_scalars(gt_tensor t) {
    std::vector<gt_tensor> entries(static_cast<std::size_t>(gt_numel(t)));
    const gt_tensor flat = gt_shape(t).count == 1 ? t : gt_reshape(t, GT_DIMS(entries.size()));
    if (!entries.empty()) gt_unbind(flat, 0, entries.data(), static_cast<std::int64_t>(entries.size()));
    if (!gt_context_of(t)) stop::with("gt::to_scalars: got GT_NONE, or a result without a context");
    stop::on_error(gt_context_of(t));
    return {entries.begin(), entries.end()};
}

} // namespace GT_EXCEPTION_MODE
} // namespace gt

// Those of double.
template <> class std::numeric_limits<gt::scalar> : public std::numeric_limits<double> {
    using of_double = std::numeric_limits<double>;

  public:
    static constexpr gt::scalar(min)() noexcept { return (of_double::min)(); }
    static constexpr gt::scalar(max)() noexcept { return (of_double::max)(); }
    static constexpr gt::scalar lowest() noexcept { return of_double::lowest(); }
    static constexpr gt::scalar epsilon() noexcept { return of_double::epsilon(); }
    static constexpr gt::scalar round_error() noexcept { return of_double::round_error(); }
    static constexpr gt::scalar infinity() noexcept { return of_double::infinity(); }
    static constexpr gt::scalar quiet_NaN() noexcept { return of_double::quiet_NaN(); }
    static constexpr gt::scalar signaling_NaN() noexcept { return of_double::signaling_NaN(); }
    static constexpr gt::scalar denorm_min() noexcept { return of_double::denorm_min(); }
};

// Eigen's defaults would compile, and lose gradients; so they must not be taken.
namespace Eigen {
template <typename T> struct NumTraits;
template <> struct NumTraits<gt::scalar>; // If the compiler points here: #include <gradtape/cpp/eigen.hpp>
} // namespace Eigen

#endif
