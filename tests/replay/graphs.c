/* Random graphs, at sizes that reach every way in which a plan places and runs its tasks. */
#include "twins.h"

enum { GRAPHS = 300, LEAVES = 3, MOST_VALUES = 40 };

static struct {
    uint64_t seed;
    int64_t rows, cols;
    gt_dtype dtype;
    gt_tensor leaves[LEAVES], weight, bias, data, shifted, carried;
    gt_optimizer *optimizer;
    gt_tensor values[MOST_VALUES]; /* each is [rows, cols] */
    int count;
} graph;

/* Most often one of the latest, which makes the graph deep. */
static gt_tensor any_value(void) {
    const int back = pick(3) ? pick(2) : pick(graph.count);
    return graph.values[graph.count - 1 - back];
}

static gt_tensor rolled(gt_tensor x, int axis) {
    const int64_t length = gt_size(x, axis);
    const int64_t cut = pick((int)length);
    return gt_cat(TENSORS(gt_narrow(x, axis, cut, length - cut), gt_narrow(x, axis, 0, cut)), axis);
}

static gt_tensor noisy_square(const gt_tensor *inputs, void *unused) {
    (void)unused;
    return gt_mul(gt_dropout(inputs[0], 0.25, true), inputs[1]);
}

static gt_tensor three_layers(gt_tensor x) {
    for (int layer = 0; layer < 3; layer++) {
        x = gt_tanh(gt_linear(x, graph.weight, graph.bias));
    }
    return x;
}

/* Writes to an older tensor, and reads it back through a view that is one element further on. */
static gt_tensor through_older_memory(gt_tensor x) {
    gt_copy(graph.carried, gt_detach(gt_tanh(x)));
    return gt_add(x, gt_scale(pick(2) ? graph.shifted : graph.carried, 0.5));
}

static gt_tensor new_value(void) {
    const gt_tensor a = any_value();
    const gt_tensor b = any_value();
    switch (pick(20)) {
    case 0: return gt_add(a, b);
    case 1: return gt_sub(a, b);
    case 2: return gt_mul(gt_tanh(a), b);
    case 3: return gt_sigmoid(a);
    case 4: return gt_sin(a);
    case 5: return gt_where(gt_gt(a, b), a, gt_scale(b, 0.5));
    case 6: return gt_add(a, graph.bias);
    case 7: return gt_mul(a, gt_mean(b, GT_DIMS(1), true));
    case 8: return gt_sub(gt_relu(a), gt_select(gt_select(gt_abs(a), 0, 0), 0, 0));
    case 9: return rolled(a, pick(2));
    case 10: return gt_add(gt_narrow(gt_cat(TENSORS(a, b), 1), 1, pick((int)graph.cols), graph.cols), a);
    case 11: return gt_linear(a, graph.weight, graph.bias);
    case 12: return three_layers(a);
    case 13: return gt_transpose(gt_contiguous(gt_transpose(a, 0, 1)), 0, 1);
    case 14: return gt_clone(a);
    case 15: return gt_checkpoint(noisy_square, TENSORS(a, gt_cos(b)), NULL);
    case 16: return gt_softmax(a, pick(2));
    case 17: return through_older_memory(a);
    case 18: return gt_add(gt_expand(gt_select(a, 0, 0), gt_shape(a)), gt_flip(b, GT_DIMS(pick(2))));
    default: return gt_add(a, gt_normal(ctx, graph.dtype, gt_shape(a), 0, 1));
    }
}

static void build(void) {
    const gt_dims shape = GT_DIMS(graph.rows, graph.cols);
    const int64_t count = graph.rows * graph.cols;
    for (int i = 0; i < LEAVES; i++) {
        graph.leaves[i] = compared(gt_require_grad(noise(graph.dtype, shape)));
    }
    graph.weight = compared(gt_require_grad(gt_scale(noise(graph.dtype, GT_DIMS(graph.cols, graph.cols)), 0.1)));
    graph.bias = compared(gt_require_grad(noise(graph.dtype, GT_DIMS(graph.cols))));
    graph.data = noise(graph.dtype, shape);
    const gt_tensor memory = compared(noise(graph.dtype, GT_DIMS(count + 1)));
    graph.carried = gt_reshape(gt_narrow(memory, 0, 0, count), shape);
    void *second = gt_mutable_data(gt_narrow(memory, 0, 1, count), graph.dtype);
    graph.shifted = gt_wrap(ctx, graph.dtype, shape, second, NULL, NULL);
    graph.optimizer = compared_optimizer(gt_adam_new(TENSORS(graph.weight, graph.bias), gt_adam_defaults(0.01)));
}

static void new_data(int round) {
    (void)round;
    gt_copy(graph.data, noise(graph.dtype, gt_shape(graph.data)));
}

STEP(step) {
    start_picking(graph.seed);
    graph.values[0] = graph.data;
    for (graph.count = 1; graph.count <= LEAVES; graph.count++) {
        graph.values[graph.count] = graph.leaves[graph.count - 1];
        if (pick(3)) gt_zero_grad(graph.values[graph.count]);
    }
    for (const int end = graph.count + 2 + pick(24); graph.count < end; graph.count++) {
        graph.values[graph.count] = new_value();
    }
    const gt_tensor last = gt_add(any_value(), graph.leaves[0]);
    gt_tensor loss = gt_mean(gt_mul(last, any_value()), GT_ALL_AXES, false);
    if (pick(3) == 0) loss = gt_add(loss, total(gt_sin(recorded_gradient(loss, GT_NONE, graph.leaves[0]))));
    gt_backward(loss);
    if (pick(2)) gt_clip_grad_norm_tensor(TENSORS(graph.weight, graph.bias), 0.05);
    gt_optimizer_step(graph.optimizer);
    gt_optimizer_zero_grad(graph.optimizer);
}

TEST_EACH(random_graphs_give_the_same_bits, GRAPHS) {
    static const int64_t shapes[][2] = {{1, 1}, {2, 3}, {5, 9}, {13, 8}, {3, 65}, {16, 64}, {37, 33}, {150, 20}};
    enum { SHAPES = sizeof shapes / sizeof *shapes, EVERY_LARGE = 50 };
    const bool is_large = _i % EVERY_LARGE == 0; /* enough for threads */
    graph.seed = (uint64_t)_i;
    start_picking(graph.seed + GRAPHS);
    graph.rows = is_large ? 601 : shapes[_i % SHAPES][0];
    graph.cols = is_large ? 65 + _i % 3 : shapes[_i % SHAPES][1];
    graph.dtype = pick(2) ? GT_F32 : GT_F64;
    name_case("graph %d", _i);
    expect_same_replayed(
        (scenario){.build = build, .step = step, .before = new_data, .threads = is_large ? 3 : 1, .isa = pick(3)});
}
