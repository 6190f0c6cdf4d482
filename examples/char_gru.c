/* A GRU that predicts the next byte of a text. It reads several stretches side by side, a window at a time, and
 * carries its state from each window to the next. */
#include "text.h"

enum { WIDTH = 32, HIDDEN = 128, STREAMS = 32, WINDOW = 32, SAMPLED = 200 };
enum { EMBEDDING, INPUT_WEIGHT, INPUT_BIAS, STATE_WEIGHT, STATE_BIAS, HEAD_WEIGHT, HEAD_BIAS, PARAMS };

static void build(gt_context *ctx, int64_t vocabulary, gt_tensor *p) {
    const int64_t gates = 3 * (int64_t)HIDDEN, shapes[][2] = {{gates, WIDTH}, {gates, HIDDEN}, {vocabulary, HIDDEN}};
    p[EMBEDDING] = gt_require_grad(gt_normal(ctx, GT_F32, GT_DIMS(vocabulary, WIDTH), 0, 1));
    for (int i = 0; i < 3; i++) {
        p[INPUT_WEIGHT + 2 * i] =
            gt_require_grad(gt_xavier_uniform(ctx, GT_F32, GT_DIMS(shapes[i][0], shapes[i][1]), 1));
        p[INPUT_BIAS + 2 * i] = gt_require_grad(gt_full(ctx, GT_F32, GT_DIMS(shapes[i][0]), 0));
    }
}

static gt_tensor cell(const gt_tensor *p, gt_tensor from_input, gt_tensor state) {
    gt_tensor x[3], h[3];
    gt_split(from_input, 1, NULL, x, 3);
    gt_split(gt_linear(state, p[STATE_WEIGHT], p[STATE_BIAS]), 1, NULL, h, 3);
    const gt_tensor reset = gt_sigmoid(gt_add(x[0], h[0])), update = gt_sigmoid(gt_add(x[1], h[1]));
    const gt_tensor candidate = gt_tanh(gt_add(x[2], gt_mul(reset, h[2])));
    return gt_add(candidate, gt_mul(update, gt_sub(state, candidate)));
}

/* Logits [time * streams, vocabulary] for tokens [time, streams]. Replaces the kept `state` by the last one, without
 * its history, so that the next backward pass stops there. */
static gt_tensor predict(const gt_tensor *p, gt_tensor tokens, gt_tensor *state) {
    gt_tensor steps[WINDOW], h = *state;
    const int64_t length = gt_shape(tokens).at[0];
    gt_unbind(gt_linear(gt_embedding(p[EMBEDDING], tokens), p[INPUT_WEIGHT], p[INPUT_BIAS]), 0, steps, length);
    for (int64_t t = 0; t < length; t++)
        steps[t] = h = cell(p, steps[t], h);
    gt_release(*state);
    *state = gt_keep(gt_detach(h));
    return gt_linear(gt_cat(steps, length, 0), p[HEAD_WEIGHT], p[HEAD_BIAS]);
}

/* The tokens cut into streams: [time, STREAMS]. */
static gt_tensor as_streams(gt_tensor tokens) {
    const gt_tensor whole = gt_narrow(tokens, 0, 0, gt_numel(tokens) / STREAMS * STREAMS);
    return gt_transpose(gt_reshape(whole, GT_DIMS(STREAMS, -1)), 0, 1);
}

/* Goes through the text window by window, `count` times in all, and returns the mean loss. Trains if given `adam`. */
static double read_through(gt_context *ctx, const gt_tensor *p, gt_tensor tokens, int64_t count, gt_optimizer *adam) {
    const gt_tensor streams = as_streams(tokens);
    const int64_t windows = (gt_shape(streams).at[0] - 1) / WINDOW;
    gt_tensor state = gt_keep(gt_full(ctx, GT_F32, GT_DIMS(STREAMS, HIDDEN), 0));
    double losses = 0;
    if (!adam) count = windows;
    for (int64_t step = 0; step < count && !gt_error(ctx); step++) {
        const gt_scope scope = adam ? gt_scope_begin(ctx) : gt_no_grad_begin(ctx);
        const int64_t start = step % windows * WINDOW;
        const gt_tensor logits = predict(p, gt_narrow(streams, 0, start, WINDOW), &state);
        const gt_tensor loss = gt_cross_entropy(logits, gt_flatten(gt_narrow(streams, 0, start + 1, WINDOW), 0, 1));
        losses += gt_item(loss);
        if (adam) {
            gt_optimizer_set_lr(adam, 1e-2 * (1 - (double)step / (double)count));
            gt_optimizer_zero_grad(adam);
            gt_backward(loss);
            gt_clip_grad_norm(p, PARAMS, 1);
            gt_optimizer_step(adam);
            if ((step + 1) % 200 == 0) printf("step %" PRId64 ": loss %.3f\n", step + 1, gt_item(loss));
        }
        gt_scope_end(scope);
    }
    gt_release(state);
    return losses / (double)count;
}

int main(int argc, char **argv) {
    gt_context *ctx = gt_context_new(NULL);
    const corpus text = load_corpus(ctx, argc, argv, "Trains a GRU on a text, and prints a sample.");
    gt_tensor p[PARAMS];
    build(ctx, text.vocabulary, p);
    read_through(ctx, p, text.train, text.steps, gt_adam_new(p, PARAMS, gt_adam_defaults(1e-2)));
    const double loss = read_through(ctx, p, text.held_out, 0, NULL);

    gt_no_grad_begin(ctx);
    gt_tensor state = gt_keep(gt_full(ctx, GT_F32, GT_DIMS(1, HIDDEN), 0));
    gt_tensor token = gt_reshape(gt_narrow(text.held_out, 0, 0, 1), GT_DIMS(1, 1));
    for (int i = 0; i < SAMPLED; i++)
        token = sample_token(&text, predict(p, token, &state));
    return conclude(ctx, &text, loss);
}
