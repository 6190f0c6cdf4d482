/* A small decoder-only transformer that predicts the next byte of a text. It generates with a cache of keys and
 * values, so each new token costs one position and not the whole context. */
#include "text.h"

enum { WIDTH = 64, HEADS = 4, BLOCKS = 2, CONTEXT = 48, BATCH = 24, SAMPLED = 200 };

static gt_params *new_model(gt_context *ctx, int64_t vocabulary) {
    const int64_t width = WIDTH;
    gt_params *model = gt_params_new(ctx, GT_F32);
    gt_params_add(model, gt_normal(ctx, GT_F32, GT_DIMS(vocabulary, width), 0, 0.2), "tokens");
    gt_params_add(model, gt_normal(ctx, GT_F32, GT_DIMS(CONTEXT, width), 0, 0.2), "places");
    for (int i = 0; i < BLOCKS; i++) {
        gt_params_norm(model, GT_DIMS(width), 0, "blocks.%d.norm1", i);
        gt_params_linear(model, width, 3 * width, 0, "blocks.%d.qkv", i);
        gt_params_linear(model, width, width, 0, "blocks.%d.out", i);
        gt_params_norm(model, GT_DIMS(width), 0, "blocks.%d.norm2", i);
        gt_params_linear(model, width, 4 * width, 0, "blocks.%d.up", i);
        gt_params_linear(model, 4 * width, width, 0, "blocks.%d.down", i);
    }
    gt_params_norm(model, GT_DIMS(width), 0, "norm");
    gt_params_linear(model, width, vocabulary, 0, "head");
    return model;
}

/* The keys and values of the positions so far. The rest is unwritten, and hidden by causality. */
typedef struct {
    gt_tensor keys[BLOCKS], values[BLOCKS]; /* each [1, HEADS, CONTEXT, WIDTH / HEADS] */
    int64_t length;
} cache;

static gt_tensor linear(gt_layer l, gt_tensor x) { return gt_linear(x, l.weight, l.bias); }
static gt_tensor norm(gt_layer l, gt_tensor x) { return gt_layer_norm(x, GT_DIMS(WIDTH), l.weight, l.bias, 1e-5); }

/* `packed` is [batch, time, 3 * WIDTH], and the result [batch, time, WIDTH]. `past` may be NULL. */
static gt_tensor attend(gt_tensor packed, cache *past, int block) {
    enum { QUERY, KEY, VALUE, PARTS };
    const int64_t time = gt_size(packed, 1);
    gt_tensor part[PARTS]; /* each [batch, HEADS, time, WIDTH / HEADS] */
    packed = gt_reshape(packed, GT_DIMS(-1, time, PARTS, HEADS, WIDTH / HEADS));
    gt_unbind(gt_permute(packed, GT_DIMS(2, 0, 3, 1, 4)), 0, part, PARTS);
    if (past) {
        gt_copy(gt_narrow(past->keys[block], 2, past->length, time), part[KEY]);
        gt_copy(gt_narrow(past->values[block], 2, past->length, time), part[VALUE]);
        part[KEY] = past->keys[block];
        part[VALUE] = past->values[block];
    }
    const gt_attention_options options = {.causal = true, .causal_offset = past ? past->length : 0};
    return gt_flatten(gt_transpose(gt_attention(part[QUERY], part[KEY], part[VALUE], options), 1, 2), 2, 3);
}

/* Logits [batch * time, vocabulary] for tokens [batch, time], which follow those in `past` unless that is NULL. */
static gt_tensor predict(gt_params *model, gt_tensor tokens, cache *past) {
    const gt_tensor places = gt_narrow(gt_params_get(model, "places"), 0, past ? past->length : 0, gt_size(tokens, 1));
    gt_tensor x = gt_add(gt_embedding(gt_params_get(model, "tokens"), tokens), places);
    for (int i = 0; i < BLOCKS; i++) {
        const gt_scope scope = gt_scope_begin(gt_context_of(x));
        gt_tensor h = norm(gt_params_layer(model, "blocks.%d.norm1", i), x);
        h = attend(linear(gt_params_layer(model, "blocks.%d.qkv", i), h), past, i);
        x = gt_add(x, linear(gt_params_layer(model, "blocks.%d.out", i), h));
        h = norm(gt_params_layer(model, "blocks.%d.norm2", i), x);
        h = gt_gelu(linear(gt_params_layer(model, "blocks.%d.up", i), h));
        x = gt_scope_return(scope, gt_add(x, linear(gt_params_layer(model, "blocks.%d.down", i), h)));
    }
    if (past) past->length += gt_size(tokens, 1);
    return gt_flatten(linear(gt_params_layer(model, "head"), norm(gt_params_layer(model, "norm"), x)), 0, 1);
}

/* The loss on the windows of the text that begin at `starts`. */
static gt_tensor loss_at(gt_params *model, gt_tensor text, gt_tensor starts) {
    const gt_tensor offsets = gt_arange(gt_params_context(model), GT_I64, 0, CONTEXT, 1);
    const gt_tensor at = gt_flatten(gt_add(gt_unsqueeze(starts, 1), offsets), 0, 1);
    const gt_tensor logits = predict(model, gt_reshape(gt_index_select(text, 0, at), GT_DIMS(-1, CONTEXT)), NULL);
    return gt_cross_entropy(logits, gt_index_select(text, 0, gt_add_scalar(at, 1)));
}

static void train(gt_context *ctx, gt_params *model, const corpus *text) {
    gt_adam_options adamw = gt_adam_defaults(0);
    adamw.weight_decay = 0.01;
    adamw.decoupled = true;
    gt_optimizer *optimizer = gt_params_adam(model, NULL, adamw);
    gt_optimizer_set_weight_decay(optimizer, "*.bias|*norm*", 0);
    for (int64_t step = 1; step <= text->steps && !gt_error(ctx); step++) {
        const gt_scope scope = gt_scope_begin(ctx);
        const gt_tensor starts = gt_uniform(ctx, GT_I64, GT_DIMS(BATCH), 0, (double)(gt_numel(text->train) - CONTEXT));
        const gt_tensor loss = loss_at(model, text->train, starts);
        const double progress = (double)step / (double)(text->steps + 1);
        gt_optimizer_set_lr(optimizer, 1e-2 * fmin(20 * progress, 1 - progress)); /* a short warm-up, then down */
        gt_optimizer_zero_grad(optimizer);
        gt_backward(loss);
        gt_params_clip_grad_norm(model, 1);
        gt_optimizer_step(optimizer);
        if (step % 200 == 0) printf("step %" PRId64 ": loss %.3f\n", step, gt_item(loss));
        gt_scope_end(scope);
    }
}

static double held_out_loss(gt_context *ctx, gt_params *model, gt_tensor text) {
    const int64_t span = (int64_t)BATCH * CONTEXT;
    const int64_t batches = (gt_numel(text) - 1) / span;
    double losses = 0;
    for (int64_t i = 0; i < batches; i++) {
        const gt_scope scope = gt_no_grad_begin(ctx);
        const gt_tensor starts = gt_arange(ctx, GT_I64, (double)(i * span), (double)((i + 1) * span), CONTEXT);
        losses += gt_item(loss_at(model, text, starts));
        gt_scope_end(scope);
    }
    return losses / (double)batches;
}

static gt_tensor last_row(gt_tensor logits) { return gt_narrow(logits, 0, -1, 1); }

/* The model knows only CONTEXT places. When the cache is full, it is filled again from the newer half of the text. */
static void generate(gt_context *ctx, gt_params *model, const corpus *text) {
    enum { PROMPT = CONTEXT / 2 };
    const gt_scope whole = gt_no_grad_begin(ctx);
    const gt_tensor tokens = gt_empty(ctx, GT_I64, GT_DIMS(1, PROMPT + SAMPLED));
    gt_copy(gt_narrow(tokens, 1, 0, PROMPT), gt_narrow(text->held_out, 0, 0, PROMPT));
    cache past = {0};
    for (int i = 0; i < BLOCKS; i++) {
        past.keys[i] = gt_empty(ctx, GT_F32, GT_DIMS(1, HEADS, CONTEXT, WIDTH / HEADS));
        past.values[i] = gt_empty(ctx, GT_F32, gt_shape(past.keys[i]));
    }
    for (int64_t end = PROMPT; end < PROMPT + SAMPLED; end++) {
        const gt_scope scope = gt_scope_begin(ctx);
        if (past.length == CONTEXT) past.length = 0;
        const int64_t unseen = past.length == 0 ? PROMPT : 1;
        const gt_tensor logits = last_row(predict(model, gt_narrow(tokens, 1, end - unseen, unseen), &past));
        gt_copy(gt_narrow(tokens, 1, end, 1), sample_token(text, logits));
        if (past.length == CONTEXT) { /* the example's check of itself: the cache changes nothing but the time */
            const gt_tensor uncached = last_row(predict(model, gt_narrow(tokens, 1, end - CONTEXT, CONTEXT), NULL));
            const double error = gt_item(gt_mse_loss(logits, uncached));
            if (!(error < 1e-8)) gt_fail(ctx, GT_ERROR_ARGUMENT, "the cache changes the logits by %g", sqrt(error));
        }
        gt_scope_end(scope);
    }
    gt_scope_end(whole);
}

int main(int argc, char **argv) {
    gt_context *ctx = gt_context_new(NULL);
    const corpus text = load_corpus(ctx, argc, argv, "Trains a transformer on a text, and prints a sample.");
    gt_params *model = new_model(ctx, text.vocabulary);
    train(ctx, model, &text);
    generate(ctx, model, &text);
    return conclude(ctx, &text, held_out_loss(ctx, model, text.held_out));
}
