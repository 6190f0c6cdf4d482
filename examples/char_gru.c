/* A GRU that predicts the next byte of a text. It reads several stretches side by side, a window at a time, and
 * carries its state from each window to the next. */
#include "text.h"

enum { WIDTH = 32, HIDDEN = 128, STREAMS = 32, WINDOW = 32, SAMPLED = 200 };

typedef struct {
    gt_params *params;
    gt_layer embedding, head;
    gt_recurrent_weights gru;
} model;

static model new_model(gt_context *ctx, int64_t vocabulary) {
    model m = {.params = gt_params_new(ctx, GT_F32)};
    m.embedding = gt_params_embedding(m.params, vocabulary, WIDTH, "embedding");
    m.gru = gt_params_gru(m.params, WIDTH, HIDDEN, 0, 0, "gru");
    m.head = gt_params_linear(m.params, HIDDEN, vocabulary, 0, "head");
    return m;
}

/* Logits [time * streams, vocabulary] for tokens [time, streams]. `state` is a kept handle, or GT_NONE for zeros. It is
 * replaced by the last state, without its history, so that the next backward pass stops there. */
static gt_tensor predict(const model *m, gt_tensor tokens, gt_tensor *state) {
    const gt_tensor x = gt_embedding(m->embedding.weight, tokens);
    const gt_recurrent_result result = gt_gru(x, m->gru, (gt_recurrent_options){.h0 = *state});
    gt_release(*state);
    *state = gt_keep(gt_detach(result.h));
    return gt_linear(gt_flatten(result.output, 0, 1), m->head.weight, m->head.bias);
}

/* The tokens cut into streams: [time, STREAMS]. */
static gt_tensor as_streams(gt_tensor tokens) {
    const gt_tensor whole = gt_narrow(tokens, 0, 0, gt_numel(tokens) / STREAMS * STREAMS);
    return gt_transpose(gt_reshape(whole, GT_DIMS(STREAMS, -1)), 0, 1);
}

static int64_t windows_in(gt_tensor streams) { return (gt_size(streams, 0) - 1) / WINDOW; }

static gt_tensor loss_on(const model *m, gt_tensor streams, int64_t window, gt_tensor *state) {
    const gt_tensor logits = predict(m, gt_narrow(streams, 0, window * WINDOW, WINDOW), state);
    return gt_cross_entropy(logits, gt_flatten(gt_narrow(streams, 0, window * WINDOW + 1, WINDOW), 0, 1));
}

static void train(gt_context *ctx, const model *m, gt_tensor streams, int64_t steps) {
    gt_optimizer *adam = gt_params_adam(m->params, NULL, gt_adam_defaults(0));
    const int64_t windows = windows_in(streams);
    gt_tensor state = GT_NONE;
    for (int64_t step = 0; step < steps && !gt_error(ctx); step++) {
        const gt_scope scope = gt_scope_begin(ctx);
        const gt_tensor loss = loss_on(m, streams, step % windows, &state);
        gt_optimizer_set_lr(adam, 1e-2 * (1 - (double)step / (double)steps));
        gt_optimizer_zero_grad(adam);
        gt_backward(loss);
        gt_params_clip_grad_norm(m->params, 1);
        gt_optimizer_step(adam);
        if ((step + 1) % 200 == 0) printf("step %" PRId64 ": loss %.3f\n", step + 1, gt_item(loss));
        gt_scope_end(scope);
    }
    gt_release(state);
}

static double mean_loss(gt_context *ctx, const model *m, gt_tensor streams) {
    gt_tensor state = GT_NONE;
    double losses = 0;
    for (int64_t window = 0; window < windows_in(streams); window++) {
        const gt_scope scope = gt_no_grad_begin(ctx);
        losses += gt_item(loss_on(m, streams, window, &state));
        gt_scope_end(scope);
    }
    gt_release(state);
    return losses / (double)windows_in(streams);
}

int main(int argc, char **argv) {
    gt_context *ctx = gt_context_new(NULL);
    const corpus text = load_corpus(ctx, argc, argv, "Trains a GRU on a text, and prints a sample.");
    const model m = new_model(ctx, text.vocabulary);
    train(ctx, &m, as_streams(text.train), text.steps);
    const double loss = mean_loss(ctx, &m, as_streams(text.held_out));

    gt_no_grad_begin(ctx);
    gt_tensor state = GT_NONE;
    gt_tensor token = gt_reshape(gt_narrow(text.held_out, 0, 0, 1), GT_DIMS(1, 1));
    for (int i = 0; i < SAMPLED; i++) {
        token = sample_token(&text, predict(&m, token, &state));
    }
    return conclude(ctx, &text, loss);
}
