// A hand-written simulator with a network inside it. An adaptive ODE solver, templated on its number, swings a pendulum
// whose friction is unknown. On double it makes the observations. On gt::scalar it is differentiated as it stands, step
// control included, to fit gravity and a small network for the friction. The fit must then predict a new swing.
#include <gradtape/gradtape.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <vector>

namespace {

// ---- The research code, which knows nothing of gradtape

template <class T> using State = std::array<T, 2>; // angle and speed

template <class T> State<T> moved(State<T> y, const T &time, const State<T> &rate) {
    for (size_t i = 0; i < y.size(); i++) {
        y[i] += time * rate[i];
    }
    return y;
}

// Bogacki and Shampine's method of order 3, whose step follows an estimate of its error.
template <class T, class Rates> State<T> integrate(Rates rates, State<T> y, double duration) {
    using std::abs, std::max, std::min, std::pow;
    const double tolerance = 1e-3;
    State<T> k1 = rates(y);
    T left = duration;
    T h = duration / 2;
    while (left > 0) {
        h = min(h, left);
        const State<T> k2 = rates(moved(y, h / 2, k1));
        const State<T> k3 = rates(moved(y, 0.75 * h, k2));
        const State<T> next = moved(moved(moved(y, 2 * h / 9, k1), h / 3, k2), 4 * h / 9, k3);
        const State<T> k4 = rates(next);
        T error = 0;
        for (size_t i = 0; i < y.size(); i++) {
            error = max(error, abs(h * (-5 * k1[i] + 6 * k2[i] + 8 * k3[i] - 9 * k4[i]) / 72));
        }
        if (error <= tolerance) {
            left -= h;
            y = next;
            k1 = k4;
        }
        h *= min(T(4), 0.9 * pow(error / tolerance, -1.0 / 3));
    }
    return y;
}

constexpr int observations = 10;
constexpr double interval = 0.2;

// The angles of a pendulum of length 1 that is let go at `start`.
template <class T, class Friction> std::vector<T> swing(const T &gravity, Friction friction, double start) {
    using std::sin;
    const auto rates = [&](const State<T> &y) { return State<T>{y[1], -gravity * sin(y[0]) - friction(y[1])}; };
    std::vector<T> angles;
    State<T> y{start, 0};
    for (int i = 0; i < observations; i++) {
        y = integrate(rates, y, interval);
        angles.push_back(y[0]);
    }
    return angles;
}

// ---- The fit

constexpr double true_gravity = 9.81;

std::vector<double> observe(double start) {
    const auto friction = [](double speed) { return 0.1 * speed + 0.15 * speed * std::abs(speed); };
    return swing(true_gravity, friction, start);
}

class Model {
  public:
    explicit Model(gt_context *ctx)
        : ctx_(ctx), parameters_{gt_full(ctx, GT_F64, GT_NO_DIMS, first_gravity),
                                 gt_normal(ctx, GT_F64, GT_DIMS(hidden), 0, 0.3),
                                 gt_normal(ctx, GT_F64, GT_DIMS(hidden), 0, 1),
                                 gt_full(ctx, GT_F64, GT_DIMS(hidden), 0)} {
        std::for_each(parameters_.begin(), parameters_.end(), gt_require_grad);
    }

    gt_optimizer *new_adam(double rate) const { return gt_adam_new(parameters_.data(), COUNT, gt_adam_defaults(rate)); }

    gt::scalar gravity() const { return parameters_[GRAVITY]; }

    // A scalar goes into tensors, and comes back out.
    gt::scalar friction(const gt::scalar &speed) const {
        return gt_matmul(tanh(speed * parameters_[IN_WEIGHT] + parameters_[BIAS]), parameters_[OUT_WEIGHT]);
    }

    // The mean square of its angles' errors.
    gt_tensor loss(double start) const {
        const auto network = [this](const gt::scalar &speed) { return friction(speed); };
        return gt_mse_loss(gt::to_tensor(ctx_, swing(gravity(), network, start)), gt::to_tensor(ctx_, observe(start)));
    }

  private:
    enum { GRAVITY, IN_WEIGHT, BIAS, OUT_WEIGHT, COUNT };
    static constexpr int hidden = 8;
    static constexpr double first_gravity = 8;

    gt_context *ctx_;
    std::array<gt_tensor, COUNT> parameters_;
};

} // namespace

int main() try {
    constexpr int steps = 400;
    constexpr double rate = 0.05, new_start = 1.1, goal = 0.01; // radians
    const gt::context ctx;
    const Model model(ctx);
    gt_optimizer *adam = model.new_adam(rate);
    for (int step = 0; step < steps; step++) {
        const gt::scope scope(ctx);
        gt_optimizer_zero_grad(adam);
        const gt_tensor loss = model.loss(0.6) + model.loss(-1.0) + model.loss(1.5);
        gt::backward(loss);
        gt_optimizer_step(adam);
        gt::check(ctx);
        if (step % 100 == 0) std::printf("step %3d  loss %.2e\n", step, gt_item(loss));
    }
    const double gravity = model.gravity().value();
    const double error = std::sqrt(gt_item(model.loss(new_start)));
    std::printf("gravity %.3f (truly %.2f); a new swing is off by %.4f radians\n", gravity, true_gravity, error);
    const bool is_met = error < goal && std::abs(gravity / true_gravity - 1) < 0.01;
    std::printf("the goal, %.2f radians and gravity within 1%%, is %s\n", goal, is_met ? "met" : "MISSED");
    return is_met ? 0 : 1;
} catch (const std::exception &e) {
    std::fprintf(stderr, "%s\n", e.what());
    return 1;
}
