// gradtape inside a host program. A simulation of pendulums owns its arrays and lends them out, gives gradtape one
// fixed buffer to work in, and finds the gravity and the friction by differentiating through its time steps.
#include <gradtape/gradtape.hpp>

#include <array>
#include <cmath>
#include <cstddef>
#include <vector>

namespace {

constexpr int64_t pendulums = 8, steps = 150;
constexpr double dt = 0.01, true_gravity = 9.81, true_friction = 0.35;

struct Pendulum {
    double angle, speed, length;
};

struct Simulation {
    std::vector<Pendulum> start;
    std::vector<double> angles; // [steps, pendulums], as observed

    Simulation() {
        for (int i = 0; i < pendulums; i++)
            start.push_back({0.3 + 0.15 * i, 0, 1 + 0.25 * i});
        std::vector<Pendulum> now = start;
        for (int step = 0; step < steps; step++)
            for (Pendulum &p : now) {
                p.speed -= dt * (true_gravity / p.length * std::sin(p.angle) + true_friction * p.speed);
                p.angle += dt * p.speed;
                angles.push_back(p.angle);
            }
    }
};

// One field of every pendulum, in place.
gt_tensor field(gt_context *ctx, double &first) {
    return gt_wrap_strided(ctx, GT_F64, GT_DIMS(pendulums), GT_DIMS(sizeof(Pendulum) / sizeof first), &first, nullptr,
                           nullptr);
}

// The simulation's steps again, in gradtape's ops, against what it observed.
gt_tensor misfit(gt_context *ctx, Simulation &simulation, gt_tensor gravity, gt_tensor friction) {
    Pendulum &first = simulation.start.front();
    const gt_tensor stiffness = gravity / field(ctx, first.length);
    gt_tensor angle = field(ctx, first.angle);
    gt_tensor speed = field(ctx, first.speed);
    std::array<gt_tensor, steps> path{};
    for (gt_tensor &reached : path) {
        speed -= dt * (stiffness * gt_sin(angle) + friction * speed);
        angle += dt * speed;
        reached = angle;
    }
    const gt_tensor observed =
        gt_wrap(ctx, GT_F64, GT_DIMS(steps, pendulums), simulation.angles.data(), nullptr, nullptr);
    return gt_mse_loss(gt_stack(path.data(), steps, 0), observed);
}

// Improves the two guesses in place. Throws gt::error.
void fit(Simulation &simulation, std::vector<std::byte> &buffer, double &gravity, double &friction) {
    gt_options options{};
    options.allocator = gt_buffer_allocator(buffer.data(), buffer.size());
    const gt::context ctx(options);
    const gt_tensor params[] = {gt_require_grad(gt_wrap(ctx, GT_F64, GT_NO_DIMS, &gravity, nullptr, nullptr)),
                                gt_require_grad(gt_wrap(ctx, GT_F64, GT_NO_DIMS, &friction, nullptr, nullptr))};
    gt_optimizer *adam = gt_adam_new(params, 2, gt_adam_defaults(0.1));
    for (int step = 0; step < 400; step++) {
        const gt::scope scope(ctx);
        gt_optimizer_zero_grad(adam);
        gt::backward(misfit(ctx, simulation, params[0], params[1]));
        gt_optimizer_step(adam);
        gt::check(ctx);
    }
    printf("a peak of %zu bytes, in a buffer of %zu\n", gt_memory_usage(ctx).peak_bytes, buffer.size());
}

} // namespace

int main() try {
    Simulation simulation;
    std::vector<std::byte> buffer(2 << 20);
    double gravity = 5;
    double friction = 0;
    fit(simulation, buffer, gravity, friction);
    printf("gravity %.4f (truly %.2f), friction %.4f (truly %.2f)\n", gravity, true_gravity, friction, true_friction);
    const bool found = std::abs(gravity - true_gravity) < 1e-3 && std::abs(friction - true_friction) < 1e-3;
    return found ? 0 : 1;
} catch (const std::exception &e) {
    fprintf(stderr, "%s\n", e.what());
    return 1;
}
