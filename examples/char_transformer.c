/* A small decoder-only transformer that predicts the next byte of a text. */
#include "text.h"

enum { WIDTH = 64, HEADS = 4, BLOCKS = 2, CONTEXT = 48, BATCH = 24, SAMPLED = 200, MAX_PARAMS = 64 };

typedef struct {
    gt_tensor weight, bias;
} layer;

typedef struct {
    layer norm1, qkv, out, norm2, up, down;
} block;

typedef struct {
    gt_context *ctx;
    gt_tensor tokens, places;
    block blocks[BLOCKS];
    layer norm, head;
    gt_tensor params[MAX_PARAMS];
    int count;
} model;

static gt_tensor learned(model *m, gt_tensor t) { return m->params[m->count++] = gt_require_grad(t); }

static layer with_bias(model *m, gt_tensor weight) {
    weight = learned(m, weight);
    return (layer){weight, learned(m, gt_full(m->ctx, GT_F32, GT_DIMS(gt_shape(weight).at[0]), 0))};
}

static layer new_linear(model *m, int64_t in, int64_t out) {
    return with_bias(m, gt_kaiming_uniform(m->ctx, GT_F32, GT_DIMS(out, in), 0.5));
}
static layer new_norm(model *m) { return with_bias(m, gt_full(m->ctx, GT_F32, GT_DIMS(WIDTH), 1)); }

static void build(model *m, int64_t vocabulary) {
    const int64_t width = WIDTH;
    m->tokens = learned(m, gt_normal(m->ctx, GT_F32, GT_DIMS(vocabulary, width), 0, 0.2));
    m->places = learned(m, gt_normal(m->ctx, GT_F32, GT_DIMS(CONTEXT, width), 0, 0.2));
    for (block *b = m->blocks; b < m->blocks + BLOCKS; b++) {
        b->norm1 = new_norm(m);
        b->qkv = new_linear(m, width, 3 * width);
        b->out = new_linear(m, width, width);
        b->norm2 = new_norm(m);
        b->up = new_linear(m, width, 4 * width);
        b->down = new_linear(m, 4 * width, width);
    }
    m->norm = new_norm(m);
    m->head = new_linear(m, width, vocabulary);
}

static gt_tensor linear(layer l, gt_tensor x) { return gt_linear(x, l.weight, l.bias); }
static gt_tensor norm(layer l, gt_tensor x) { return gt_layer_norm(x, GT_DIMS(WIDTH), l.weight, l.bias, 1e-5); }

/* x is [batch, time, WIDTH]. */
static gt_tensor apply_block(const block *b, gt_tensor x) {
    const gt_scope scope = gt_scope_begin(gt_context_of(x));
    const gt_dims shape = gt_shape(x);
    const gt_tensor packed =
        gt_reshape(linear(b->qkv, norm(b->norm1, x)), GT_DIMS(shape.at[0], shape.at[1], 3, HEADS, -1));
    gt_tensor qkv[3]; /* each [batch, HEADS, time, WIDTH / HEADS] */
    gt_unbind(gt_permute(packed, GT_DIMS(2, 0, 3, 1, 4)), 0, qkv, 3);
    const gt_tensor attended = gt_attention(qkv[0], qkv[1], qkv[2], (gt_attention_options){.causal = true});
    x = gt_add(x, linear(b->out, gt_reshape(gt_transpose(attended, 1, 2), shape)));
    return gt_scope_return(scope, gt_add(x, linear(b->down, gt_gelu(linear(b->up, norm(b->norm2, x))))));
}

/* Logits [batch * time, vocabulary] for tokens [batch, time]. */
static gt_tensor predict(const model *m, gt_tensor tokens) {
    gt_tensor x = gt_add(gt_embedding(m->tokens, tokens), gt_narrow(m->places, 0, 0, gt_shape(tokens).at[1]));
    for (int i = 0; i < BLOCKS; i++)
        x = apply_block(&m->blocks[i], x);
    return gt_flatten(linear(m->head, norm(m->norm, x)), 0, 1);
}

/* The loss on the windows of the text that begin at `starts`. */
static gt_tensor loss_at(const model *m, gt_tensor text, gt_tensor starts) {
    const gt_tensor at = gt_flatten(gt_add(gt_unsqueeze(starts, 1), gt_arange(m->ctx, GT_I64, 0, CONTEXT, 1)), 0, 1);
    const gt_tensor logits = predict(m, gt_reshape(gt_index_select(text, 0, at), GT_DIMS(-1, CONTEXT)));
    return gt_cross_entropy(logits, gt_index_select(text, 0, gt_add_scalar(at, 1)));
}

static void train(const model *m, const corpus *text) {
    gt_context *ctx = m->ctx;
    gt_adam_options adamw = gt_adam_defaults(0);
    adamw.weight_decay = 0.01;
    adamw.decoupled = true;
    gt_optimizer *optimizer = gt_adam_new(m->params, m->count, adamw);
    for (int64_t step = 1; step <= text->steps && !gt_error(ctx); step++) {
        const gt_scope scope = gt_scope_begin(ctx);
        const gt_tensor starts = gt_uniform(ctx, GT_I64, GT_DIMS(BATCH), 0, (double)(gt_numel(text->train) - CONTEXT));
        const gt_tensor loss = loss_at(m, text->train, starts);
        const double progress = (double)step / (double)(text->steps + 1);
        gt_optimizer_set_lr(optimizer, 1e-2 * fmin(20 * progress, 1 - progress)); /* a short warm-up, then down */
        gt_optimizer_zero_grad(optimizer);
        gt_backward(loss);
        gt_clip_grad_norm(m->params, m->count, 1);
        gt_optimizer_step(optimizer);
        if (step % 200 == 0) printf("step %" PRId64 ": loss %.3f\n", step, gt_item(loss));
        gt_scope_end(scope);
    }
}

static double held_out_loss(const model *m, gt_tensor text) {
    const int64_t span = (int64_t)BATCH * CONTEXT, batches = (gt_numel(text) - 1) / span;
    double losses = 0;
    for (int64_t i = 0; i < batches; i++) {
        const gt_scope scope = gt_no_grad_begin(m->ctx);
        losses +=
            gt_item(loss_at(m, text, gt_arange(m->ctx, GT_I64, (double)(i * span), (double)((i + 1) * span), CONTEXT)));
        gt_scope_end(scope);
    }
    return losses / (double)batches;
}

int main(int argc, char **argv) {
    model m = {.ctx = gt_context_new(NULL)};
    const corpus text = load_corpus(m.ctx, argc, argv, "Trains a transformer on a text, and prints a sample.");
    build(&m, text.vocabulary);
    train(&m, &text);

    gt_tensor recent = gt_unsqueeze(gt_narrow(text.held_out, 0, 0, CONTEXT), 0);
    for (int i = 0; i < SAMPLED; i++) {
        const gt_scope scope = gt_no_grad_begin(m.ctx);
        const gt_tensor next = sample_token(&text, gt_narrow(predict(&m, recent), 0, -1, 1));
        recent = gt_scope_return(scope, gt_cat((gt_tensor[]){gt_narrow(recent, 1, 1, CONTEXT - 1), next}, 2, 1));
    }
    return conclude(m.ctx, &text, held_out_loss(&m, text.held_out));
}
