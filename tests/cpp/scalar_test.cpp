// gt::scalar, <cmath> on tensors, and derivatives as plain values. This is built twice, with exceptions and without.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <memory>
#include <numeric>
#include <sstream>
#include <vector>

// Macros that hosts have: Windows's and Arduino's.
#define min(a, b) host_min
#define max(a, b) host_max
#define abs(x) host_abs
#define round(x) host_round
#include <gradtape/gradtape.hpp>
#undef min
#undef max
#undef abs
#undef round

extern "C" {
#include "support.h"
}

#if !defined(__cpp_exceptions) && defined(__linux__)
#include <csignal>
#include <sys/wait.h>
#include <unistd.h>
#endif

namespace {

using gt::scalar;
using scalars = std::vector<scalar>;
using numbers = std::vector<double>;

constexpr double infinity = std::numeric_limits<double>::infinity();

gt_tensor values(const numbers &list, gt_dtype dtype = GT_F64) {
    return vector_of(dtype, list.data(), static_cast<int>(list.size()));
}

scalar variable(double value) { return gt_require_grad(gt_full(ctx, GT_F64, GT_NO_DIMS, value)); }

void expect_numbers(const numbers &actual, const numbers &expected, double tolerance = 0) {
    expect_close(values(actual), values(expected), tolerance);
}

void expect_rows(const std::vector<numbers> &actual, const std::vector<numbers> &expected) {
    ck_assert_uint_eq(actual.size(), expected.size());
    for (size_t i = 0; i < actual.size(); i++) {
        expect_numbers(actual[i], expected[i], 1e-15);
    }
}

// f must stop with this text, and not return. Where a stop aborts and there is no fork, nothing is tried.
template <typename Function> void expect_stop(const char *text, [[maybe_unused]] Function f) {
#ifdef __cpp_exceptions
    try {
        f();
    } catch (const gt::error &e) {
        ck_assert_msg(std::strstr(e.what(), text), "%s", e.what());
        return;
    }
    ck_abort_msg("nothing was thrown for %s", text);
#elif defined(__linux__)
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    const pid_t child = fork();
    if (child == 0) {
        dup2(ends[1], STDERR_FILENO);
        std::signal(SIGABRT, [](int) { _exit(SIGABRT); }); // leaves no core file
        f();
        _exit(0);
    }
    int status = 0;
    waitpid(child, &status, 0);
    close(ends[1]);
    std::array<char, 512> message{};
    ck_assert_int_gt(read(ends[0], message.data(), message.size() - 1), 0);
    close(ends[0]);
    ck_assert_int_eq(WEXITSTATUS(status), SIGABRT);
    ck_assert_msg(std::strstr(message.data(), text), "%s", message.data());
    gt_clear_error(ctx);
#else
    skip_test("\"%s\" aborts, and this platform has no fork", text);
    gt_clear_error(ctx);
#endif
}

// One function of <cmath>, as the same text gives it for each type.
struct function_case {
    const char *name;
    double (*plain)(double, double);
    scalar (*on_scalars)(scalar, scalar);
    gt_tensor (*on_tensors)(gt_tensor, gt_tensor);
};

template <typename Function> function_case case_of(const char *name, Function f) { return {name, f, f, f}; }

#define OF_TWO(name, op)                                                                                               \
    case_of(#name, [](auto x, auto y) {                                                                                \
        using std::name;                                                                                               \
        return name(x, y);                                                                                             \
    }),
#define OF_ONE(name, op)                                                                                               \
    case_of(#name, [](auto x, auto) {                                                                                  \
        using std::name;                                                                                               \
        return name(x);                                                                                                \
    }),

std::vector<function_case> function_cases() {
    return {GT_UNARY_FUNCTIONS(OF_ONE) GT_BINARY_FUNCTIONS(OF_TWO) OF_TWO(pow, ) OF_TWO(fmin, ) OF_TWO(fmax, )};
}

} // namespace

static_assert(std::is_trivially_copyable_v<scalar>);
static_assert(!std::is_convertible_v<scalar, double> && !std::is_convertible_v<scalar, gt_tensor>);
static_assert((scalar(1) / 2 - 2) * -scalar(2U) + 1.0F == 4 && scalar() == 0);
static_assert(std::numeric_limits<scalar>::epsilon() == std::numeric_limits<double>::epsilon());
static_assert(std::numeric_limits<scalar>::lowest() < -1e308 && std::numeric_limits<scalar>::digits == 53);

TEST(constants_record_nothing) {
    const size_t before = gt_memory_usage(ctx).peak_bytes;
    scalar sum = 0;
    sum += gt::pow(scalar(2), 3) + exp(scalar(0));
    ck_assert(sum.is_constant() && sum == 9 && static_cast<int>(sum / 2) == 4);
    ck_assert_uint_eq(gt_memory_usage(ctx).peak_bytes, before);
    std::ostringstream text;
    text << sum << ' ' << variable(0.5);
    ck_assert(text.str() == "9 0.5");
}

TEST(scalar_arithmetic_gives_the_bits_of_double) {
    const auto f = [](auto x, auto y) {
        auto z = (49 * x / 49 - 0.1) * (0.3 - y) + 2L / +x - -y;
        z += x;
        z -= 1U;
        z *= z;
        z /= y;
        return z;
    };
    const double expected = f(1.1, 0.7);
    for (const scalar &x : {scalar(1.1), variable(1.1)}) {
        for (const scalar &y : {scalar(0.7), variable(0.7)}) {
            ck_assert_double_eq_tol(f(x, y).value(), expected, 1e-15); // the compiler may fuse double's
            ck_assert(x - y == 1.1 - 0.7 && x / y == 1.1 / 0.7 && !signbit(x - 1.1) && !signbit(1.1 - x));
            ck_assert(y < x && y <= x && x > y && x >= y && x != y && !(x < 1.1) && !(x > 1.1) && 1.1 <= x && x <= 1.1);
        }
    }
    ck_assert(variable(49) / 49 == 1);
}

TEST(functions_give_libms_values) {
    const numbers points{-infinity, -2.5, -0.5, -1e-20, 0, 1e-20, 0.3, 1, 2.5, 6, 64, 1e300, infinity, NAN};
    for (const function_case &f : function_cases()) {
        for (const double y : {-2.0, 0.7}) {
            name_case("%s, with %g", f.name, y);
            const gt::scope scope(ctx);
            numbers expected;
            for (const double x : points) {
                expected.push_back(f.plain(x, y));
                for (const scalar &result : {f.on_scalars(x, y), f.on_scalars(variable(x), y),
                                             f.on_scalars(x, variable(y)), f.on_scalars(variable(x), variable(y))}) {
                    expect_numbers({result.value()}, {expected.back()}, 2e-15);
                }
            }
            expect_close(f.on_tensors(values(points), values({y})), values(expected), 2e-15);
            expect_close(f.on_tensors(values({0.25}, GT_F32), values({y}, GT_F32)), values({f.plain(0.25, y)}, GT_F32),
                         1e-6);
        }
    }
}

TEST(functions_keep_the_digits_that_formulas_lose) {
    expect_numbers({erfc(variable(10)).value() / std::erfc(10)}, {1}, 1e-15);
    ck_assert(log10(variable(1000)) == 3 && asinh(variable(1e-20)) == 1e-20);
    ck_assert(hypot(variable(2), 3, 6) == 7 && fma(variable(2), 3, 4) == 10);
    const auto tails = [](const scalars &x) { return cosh(x[0]) + asinh(x[1]) + hypot(x[2], x[3]); };
    const numbers slopes = gt::gradient(ctx, tails, {1e-20, 1e200, 0, 0}).gradient;
    expect_numbers({slopes[0] * 1e20, slopes[1] * 1e200, slopes[2], slopes[3]}, {1, 1, 0, 0}, 1e-15);
}

TEST(a_scalar_counts_and_is_read_from_a_stream) {
    scalar x = variable(2);
    ck_assert(x++ == 2 && ++x == 4 && x-- == 4 && --x == 2 && !x.is_constant());
    std::istringstream text("0.25 word");
    ck_assert(text >> x && x.is_constant() && !(text >> x) && x == 0.25);
}

TEST(a_number_is_taken_apart_as_libm_does) {
    for (const double at : {-infinity, -3.0, -2.5, 0.0, 5e-324, 0.3, 1e308}) {
        for (const scalar &x : {scalar(at), variable(at)}) {
            name_case("%g", at);
            int exponent = 0;
            int plain_exponent = 0;
            scalar whole;
            double plain_whole = 0;
            ck_assert(frexp(x, &exponent) == std::frexp(at, &plain_exponent) && exponent == plain_exponent);
            ck_assert(modf(x, &whole) == std::modf(at, &plain_whole) && whole == plain_whole);
            ck_assert(ldexp(x, 2000) == std::ldexp(at, 2000) && scalbn(x, -2000) == std::ldexp(at, -2000));
            ck_assert(logb(x) == std::logb(at) && ilogb(x) == std::ilogb(at) && fdim(x, 0.25) == std::fdim(at, 0.25));
            ck_assert(isnormal(x) == std::isnormal(at) && fpclassify(x) == std::fpclassify(at));
        }
    }
    const scalar half = variable(2.5);
    ck_assert(lround(half) == 3 && llround(half) == 3 && lrint(half) == 2 && llrint(half) == 2);
    const auto parts = [](const scalars &x) {
        int exponent = 0;
        scalar whole;
        return scalars{frexp(x[0], &exponent), modf(x[0], &whole), fdim(x[1], x[0]), lerp(x[0], x[1], x[0])};
    };
    expect_rows(gt::jacobian(ctx, parts, {2.5, 4}).jacobian, {{0.25, 0}, {1, 0}, {-1, 1}, {0, 2.5}});
}

TEST(functions_have_two_orders_of_derivatives) {
    gt_gradcheck_options options{};
    options.order = 2;
    for (const function_case &f : function_cases()) {
        int checked = 0;
        for (const double x : {-1.7, -0.35, 0.35, 1.7}) {
            if (std::isnan(f.plain(x, 0.8))) continue;
            const gt::scope scope(ctx);
            const auto with_both = [&f](gt_tensor a, gt_tensor b) { return f.on_tensors(a, b) + a * b; };
            const gt_tensor a = gt_reshape(values({x, 1.1 * x}), GT_DIMS(2, 1));
            const gt_gradcheck_report report = gt::gradcheck(with_both, {a, values({0.8, 0.83, 0.9})}, options);
            ck_assert_msg(report.passed, "%s at %g: %s", f.name, x, report.message);
            checked++;
        }
        ck_assert_int_gt(checked, 0);
    }
}

TEST(functions_take_kept_tensors_views_and_numbers) {
    const gt::kept x = values({3, 4});
    expect_close(pow(x, 2) + pow(2, x) + fmax(x, 3.5) + gt::abs(-x), values({23.5, 40}), 1e-15);
    expect_close(hypot(guarded(x, true), gt_flip(x, GT_DIMS(0))), values({5, 5}), 0);
    expect_shape(sinh(gt_empty(ctx, GT_F64, GT_DIMS(0, 2))), 0, 2);
    expect_error(sinh(values({1}, GT_I64)), GT_ERROR_DTYPE, "sinh takes F32 or F64, not I64");
    expect_error(hypot(x, values({1, 2, 3})), GT_ERROR_SHAPE, "broadcast");
    ck_assert(gt_is_failed(sinh(GT_NONE)));
}

TEST(scalar_code_without_branches_can_be_replayed) {
    const scalar x = variable(1);
    const auto leaf = static_cast<gt_tensor>(x);
    gt_plan *plan = gt::capture(ctx, [x, leaf] {
        gt_zero_grad(leaf);
        gt::backward(gt::to_tensor(ctx, 1 - sinh(x) * x));
    });
    for (const double at : {2, 3, 4}) {
        gt_write(leaf, GT_F64, &at, 1);
        gt::replay(ctx, plan);
        expect_numbers({gt_item(gt_grad(leaf))}, {-std::cosh(at) * at - std::sinh(at)}, 1e-15);
    }
    expect_error(gt::capture(ctx, [x] { (void)(x < 1); }), GT_ERROR_GRAPH, "gt_item");
}

TEST(a_choice_leaves_out_the_other_side) {
    const auto f = [](const scalars &x) {
        using std::max;
        return max(sqrt(x[0]), x[1]) + min(x[1], 5) + std::clamp<scalar>(x[1], 0, 1) + fmax(log(-x[1]), 3 * x[1]);
    };
    expect_numbers(gt::gradient(ctx, f, {0, 2}).gradient, {0, 5});
    const scalar nan = sqrt(variable(-1)); // is a value, and no error
    ck_assert(isnan(nan) && !isfinite(nan) && !(nan < 1) && nan != nan.value() && isinf(1 / variable(0)));
}

TEST(powers_take_either_kind_of_exponent) {
    const auto f = [](const scalars &x) {
        return pow(x[0], 3) + pow(x[0], scalar(2)) + pow(2, x[1]) + pow(x[1], x[1]);
    };
    const auto [value, gradient] = gt::gradient(ctx, f, {-2, 1});
    expect_numbers({value, gradient[0], gradient[1]}, {-1, 8, 2 * std::log(2) + 1}, 1e-15);
}

TEST(scalars_mix_with_tensors) {
    const gt_tensor weights = gt_require_grad(values({2, 3, 4}));
    const auto f = [weights](const scalars &x) {
        const gt_tensor mixed = gt::to_tensor(ctx, std::array<scalar, 3>{x[0], 5, x[1]}) * weights;
        const scalars y = gt::to_scalars(gt_unsqueeze((x[0] * mixed - scalar(1)) / x[1], 0));
        return std::accumulate(y.begin(), y.end(), scalar(0)) + scalar(gt_narrow(weights, 0, 0, 1));
    };
    const auto [value, gradient] = gt::gradient(ctx, f, {1, 2});
    expect_numbers({value, gradient[0], gradient[1]}, {13, 13.5, -3.5});
    ck_assert(!gt_has_grad(weights));
    ck_assert(gt::to_scalars(gt::to_tensor(ctx, scalars())).empty());
}

TEST(a_function_of_a_tensor_and_a_scalar_is_a_tensor) {
    const gt::kept t = values({1, 4});
    for (const scalar &x : {scalar(3), variable(3)}) {
        expect_close(pow(t, x) + pow(x, t) + fmin(t, x) + fmod(x, t), values({5, 151}), 1e-15);
        ck_assert(gt::fmax(x, 4) == 4 && gt::fmin(x, 4) == 3 && gt::hypot(2, x, 6) == 7);
    }
    const auto f = [&t](const scalars &x) { return gt_sum(pow(t, x[0]), GT_ALL_AXES, false); };
    expect_numbers(gt::gradient(ctx, f, {2}).gradient, {16 * std::log(4)}, 1e-15);
}

TEST(a_scalar_keeps_its_tensors_dtype) {
    const scalar single = values({3}, GT_F32);
    ck_assert_int_eq(gt_dtype_of(static_cast<gt_tensor>(1 - single / 2)), GT_F32);
    expect_close(gt::to_tensor(ctx, scalars{single, variable(4), 5}, GT_F32), values({3, 4, 5}, GT_F32), 0);
    expect_error(single * variable(1), GT_ERROR_DTYPE, "F32 and F64");
}

TEST(what_is_no_scalar_is_refused) {
    expect_error(scalar(values({1, 2})), GT_ERROR_SHAPE, "gt::scalar: the tensor has 2 elements");
    const gt::context other;
    expect_error(gt::to_tensor(ctx, scalar(gt_full(other, GT_F64, GT_NO_DIMS, 1))), GT_ERROR_ARGUMENT, "this context");
    expect_stop("GT_NONE", [] { (void)(scalar(GT_NONE) + 1 < 2); });
    expect_stop("GT_NONE", [] { gt::to_scalars(GT_NONE); });
    expect_stop("gt_add", [] { gt::to_scalars(values({1, 2}) + values({1, 2, 3})); });
    expect_stop("gt::to_tensor", [] { (void)static_cast<gt_tensor>(scalar(1)); });
}

TEST(an_error_ends_a_loop_that_compares) {
    expect_stop("gt_add", [] {
        for (scalar time = variable(0); !(time >= 10); time += 1) {
            if (time == 3) gt_add(values({1, 2}), values({1, 2, 3}));
        }
    });
}

TEST(a_scalar_ends_with_its_scope_unless_it_escapes) {
    scalar ended;
    scalar escaped;
    scalar constant;
    {
        const gt::scope scope(ctx);
        ended = variable(2) * 2;
        escaped = scope.escape(ended + 1);
        constant = scope.escape(scalar(7));
    }
    ck_assert(escaped == 5 && constant == 7);
    expect_error(ended + escaped, GT_ERROR_EXPIRED, "ended");
    expect_stop("ended", [ended] { (void)(ended < 1); });
    expect_stop("ended", [ended] { gt::gradient(ctx, [ended](const scalars &) { return ended; }, {1}); });
}

TEST(derivatives_take_one_call_and_leave_nothing) {
    const auto rosenbrock = [](const auto &x) { return 100 * pow(x[1] - x[0] * x[0], 2) + pow(1 - x[0], 2); };
    const gt::no_grad even_so(ctx);
    const size_t before = gt_memory_usage(ctx).live_bytes;
    const auto first = gt::gradient(ctx, rosenbrock, {2, 3});
    const auto second = gt::hessian(ctx, rosenbrock, {2, 3});
    ck_assert_uint_eq(gt_memory_usage(ctx).live_bytes, before);
    expect_numbers({first.value, second.value}, {101, 101});
    expect_rows({first.gradient, second.gradient}, {{802, -200}, {802, -200}});
    expect_rows(second.hessian, {{3602, -800}, {-800, 200}});
}

TEST(a_jacobian_may_be_wide_or_tall) {
    const auto wide = gt::jacobian(ctx, [](const scalars &x) { return scalars{x[0] * x[1], x[2]}; }, {2, 3, 4});
    expect_numbers(wide.values, {6, 4});
    expect_rows(wide.jacobian, {{3, 2, 0}, {0, 0, 1}});
    const auto tall = [](const scalars &x) { return std::array<scalar, 6>{x[0] * x[1], 7, x[1], log2(x[0])}; };
    expect_rows(gt::jacobian(ctx, tall, {2, 3}).jacobian,
                {{3, 2}, {0, 0}, {0, 1}, {0.5 / std::log(2), 0}, {0, 0}, {0, 0}});
}

TEST(an_infinite_slope_stays_in_its_entry) {
    const auto tall = [](const scalars &x) { return scalars{sqrt(x[0]), x[1], x[0] + x[1], 0, 0, 0}; };
    expect_rows(gt::jacobian(ctx, tall, {0, 1}).jacobian, {{infinity, 0}, {0, 1}, {1, 1}, {0, 0}, {0, 0}, {0, 0}});
    const auto sum = [](const scalars &x) { return sqrt(x[0]) + x[1] * x[1]; };
    expect_numbers(gt::hessian(ctx, sum, {0, 1}).hessian[1], {0, 2});
}

TEST(what_does_not_depend_on_an_input_has_zeros) {
    for (const scalar &result : {scalar(3), scalar(values({3})), variable(1) * 3}) {
        const auto f = [result](const scalars &) { return result; };
        const auto twice = [result](const scalars &) { return scalars{result, result}; };
        ck_assert_double_eq(gt::gradient(ctx, f, {}).value, 3);
        ck_assert(gt::hessian(ctx, f, {}).hessian.empty());
        expect_numbers(gt::gradient(ctx, f, {1, 2}).gradient, {0, 0});
        expect_rows(gt::hessian(ctx, f, {1, 2}).hessian, {{0, 0}, {0, 0}});
        expect_rows(gt::jacobian(ctx, twice, {1}).jacobian, {{0}, {0}});
    }
    const auto second = gt::hessian(ctx, [](const scalars &x) { return x[1]; }, {1, 2});
    expect_numbers(second.gradient, {0, 1});
    expect_rows(second.hessian, {{0, 0}, {0, 0}});
}

TEST(an_error_in_the_function_is_not_lost_behind_a_constant) {
    const auto f = [](const scalars &) { return gt_fail(ctx, GT_ERROR_IO, "no data"), 1; };
    expect_stop("no data", [f] { gt::gradient(ctx, f, {1}); });
    expect_stop("no data", [f] { gt::hessian(ctx, f, {1}); });
    expect_stop("no data", [f] { gt::jacobian(ctx, [f](const scalars &x) { return scalars{f(x)}; }, {1}); });
}
