// gt::gradcheck_kernel and gt::gradcheck_reference.
#include <gradtape/cpp/gradcheck_kernel.hpp>

#include <array>

extern "C" {
#include "support.h"
}

namespace {

// y = x^2, with its slope multiplied by `factor`.
struct squares {
    static constexpr std::size_t count = 3;
    std::array<float, count> x{1, -2, 0.5F}, dx{}, y{}, dy{};
    float factor = 1;

    void forward() {
        for (std::size_t i = 0; i < count; i++) {
            y[i] = x[i] * x[i];
        }
    }

    void backward() {
        for (std::size_t i = 0; i < count; i++) {
            dx[i] = factor * 2 * x[i] * dy[i];
        }
    }

    gt_array input() { return {"x", GT_F32, GT_DIMS(count), x.data(), dx.data()}; }
    gt_array output() { return {"y", GT_F32, GT_DIMS(count), y.data(), dy.data()}; }
};

gt_tensor exact_squares(const gt_tensor *x) { return gt_mul(x[0], x[0]); }

} // namespace

TEST_EACH(a_kernel_may_be_two_lambdas, 2) {
    squares s;
    s.factor = _i ? 2 : 1;
    const auto forward = [&] { s.forward(); };
    const auto backward = [&] { s.backward(); };
    ck_assert_int_eq(gt::gradcheck_kernel(forward, backward, {s.input()}, {s.output()}).wrong, _i ? 3 : 0);
    ck_assert(gt::gradcheck_reference(forward, backward, {s.input()}, {s.output()}, exact_squares).passed == !_i);
}

#ifdef __cpp_exceptions

template <typename F> static int thrown_by(F f) {
    try {
        f();
    } catch (int code) {
        return code;
    }
    return 0;
}

TEST(an_exception_leaves_the_inputs_as_they_were) {
    for (int last_call = 1; last_call < 150; last_call += 7) {
        squares s;
        int calls = 0;
        const auto count_call = [&] {
            if (++calls == last_call) throw int{last_call};
        };
        const auto forward = [&] {
            count_call();
            s.forward();
        };
        const auto backward = [&] {
            count_call();
            s.backward();
        };
        ck_assert_int_eq(thrown_by([&] { gt::gradcheck_kernel(forward, backward, {s.input()}, {s.output()}); }),
                         last_call);
        ck_assert(calls == last_call && s.x == squares{}.x);
    }
}

TEST(so_does_one_from_the_reference) {
    squares s;
    int calls = 0;
    const auto reference = [&](const gt_tensor *x) { return ++calls == 2 ? throw 7 : exact_squares(x); };
    const auto check = [&] {
        gt::gradcheck_reference([&] { s.forward(); }, [&] { s.backward(); }, {s.input()}, {s.output()}, reference);
    };
    ck_assert_int_eq(thrown_by(check), 7);
    ck_assert(s.x == squares{}.x);
}

#endif
