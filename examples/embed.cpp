// gradtape inside a host program. A simulation of pendulums owns its arrays and lends them out, gives gradtape one
// fixed buffer to work in, and finds the gravity and the friction by differentiating through its time steps.
#include <gradtape/gradtape.hpp>

#include <array>
#include <cmath>
#include <cstddef>
#include <memory>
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

// gradtape recycles its blocks, so an allocator that never takes anything back is enough.
struct Arena {
    std::vector<std::byte> buffer = std::vector<std::byte>(2 << 20);
    void *next = buffer.data();
    size_t left = buffer.size();

    static void *allocate(void *user, size_t size, size_t alignment) {
        Arena &arena = *static_cast<Arena *>(user);
        void *block = std::align(alignment, size, arena.next, arena.left);
        if (block) {
            arena.next = static_cast<std::byte *>(block) + size;
            arena.left -= size;
        }
        return block;
    }

    static void release(void *, void *, size_t) {}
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
void fit(Simulation &simulation, Arena &arena, double &gravity, double &friction) {
    gt_options options{};
    options.allocator = {Arena::allocate, Arena::release, &arena};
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
}

} // namespace

int main() try {
    Simulation simulation;
    Arena arena;
    double gravity = 5;
    double friction = 0;
    fit(simulation, arena, gravity, friction);
    printf("gravity %.4f (truly %.2f), friction %.4f (truly %.2f)\n", gravity, true_gravity, friction, true_friction);
    printf("used %zu of the buffer's %zu bytes\n", arena.buffer.size() - arena.left, arena.buffer.size());
    const bool found = std::abs(gravity - true_gravity) < 1e-3 && std::abs(friction - true_friction) < 1e-3;
    return found ? 0 : 1;
} catch (const std::exception &e) {
    fprintf(stderr, "%s\n", e.what());
    return 1;
}
