/* The tensors of the standard layers, as PyTorch's modules make them. */
#include "train/params/set.h"

#include <gradtape/params.h>
#include <gradtape/random.h>
#include <gradtape/recurrent.h>
#include <math.h>
#include <string.h>

enum { MAX_WINDOW_RANK = 3, LSTM_GATES = 4, GRU_GATES = 3 };

/* A public call that adds one layer. If it fails, the set and the random stream go back to where they were. */
typedef struct {
    call call;
    gt_context *ctx;
    gt_params *set; /* NULL if the call could not start */
    int old_count;
    uint64_t old_random;
    unsigned flags;
    name_text name; /* the caller fills it in */
} builder;

static void begin_layer(builder *b, const char *function, gt_params *set, unsigned flags, unsigned known_flags) {
    b->ctx = gt__enter_set(&b->call, function, set);
    if (flags & ~known_flags) gt__report(b->ctx, GT_ERROR_ARGUMENT, "this layer does not take the flags %u", flags);
    b->flags = flags;
    b->set = ok(b->ctx) ? set : NULL;
    b->old_count = b->set ? set->count : 0;
    b->old_random = b->set ? b->ctx->random : 0;
}

/* Whether the layer was added. */
static bool end_layer(builder *b) {
    const bool added = ok(b->ctx);
    if (!added && b->set) {
        gt__truncate_set(b->set, b->old_count);
        b->ctx->random = b->old_random;
    }
    leave_with_status(&b->call);
    return added;
}

static gt_layer failed_layer(const gt_context *ctx) {
    const gt_tensor t = failed(ctx);
    return (gt_layer){.weight = t, .bias = t, .running_mean = t, .running_var = t, .num_batches_tracked = t};
}

static gt_layer finish(builder *b, gt_layer layer) { return end_layer(b) ? layer : failed_layer(b->ctx); }

static bool has_bias(const builder *b) { return !(b->flags & GT_LAYER_NO_BIAS); }

static gt_tensor add_field(const builder *b, const char *field, gt_tensor t, bool is_buffer) {
    name_text name;
    gt__join_names(b->ctx, &name, &b->name, field);
    return ok(b->ctx) ? gt__add_member(b->set, name.text, t, is_buffer) : failed(b->ctx);
}

static gt_tensor constant(const builder *b, gt_dims shape, double number) {
    return ok(b->ctx) ? gt_full(b->ctx, b->set->dtype, shape, number) : failed(b->ctx);
}

static gt_tensor uniform(const builder *b, gt_dims shape, double fan_in) {
    if (!ok(b->ctx) || fan_in <= 0) return constant(b, shape, 0);
    const double bound = 1 / sqrt(fan_in);
    return gt_uniform(b->ctx, b->set->dtype, shape, -bound, bound);
}

/* ---- Linear layers and convolutions */

static gt_layer add_affine(const builder *b, gt_dims weight_shape, int64_t out) {
    double fan_in = 1;
    for (int axis = 1; axis < weight_shape.count; axis++) {
        fan_in *= (double)weight_shape.at[axis];
    }
    gt_layer layer = {.weight = add_field(b, "weight", uniform(b, weight_shape, fan_in), false)};
    if (has_bias(b)) layer.bias = add_field(b, "bias", uniform(b, GT_DIMS(out), fan_in), false);
    return layer;
}

gt_layer gt_params_linear(gt_params *params, int64_t in, int64_t out, unsigned flags, const char *name, ...) {
    builder b;
    begin_layer(&b, __func__, params, flags, GT_LAYER_NO_BIAS);
    FORMAT_NAME(b.ctx, &b.name, name);
    return finish(&b, add_affine(&b, GT_DIMS(out, in), out));
}

/* [whole, split / groups, window...], for channels `whole` and `split`. */
static gt_dims conv_shape(gt_context *ctx, int64_t whole, int64_t split, const gt_dims *window, int64_t groups) {
    if (groups == 0) groups = 1;
    if (!gt__check_dims(ctx, window, "the window")) return GT_NO_DIMS;
    if (window->count < 1 || window->count > MAX_WINDOW_RANK) {
        gt__report(ctx, GT_ERROR_SHAPE, "the window %s needs a length for each of 1 to 3 axes", DIMS(window));
        return GT_NO_DIMS;
    }
    if (groups < 0 || whole % groups != 0 || split % groups != 0) {
        gt__report(ctx, GT_ERROR_SHAPE,
                   "%" PRId64 " and %" PRId64 " channels do not both split into %" PRId64 " groups", whole, split,
                   groups);
        return GT_NO_DIMS;
    }
    gt_dims shape = {.at = {whole, split / groups}, .count = 2 + window->count};
    memcpy(shape.at + 2, window->at, (size_t)window->count * sizeof *window->at);
    return shape;
}

gt_layer gt_params_conv(gt_params *params, int64_t in, int64_t out, gt_dims window, int64_t groups, unsigned flags,
                        const char *name, ...) {
    builder b;
    begin_layer(&b, __func__, params, flags, GT_LAYER_NO_BIAS);
    FORMAT_NAME(b.ctx, &b.name, name);
    return finish(&b, add_affine(&b, conv_shape(b.ctx, out, in, &window, groups), out));
}

gt_layer gt_params_conv_transpose(gt_params *params, int64_t in, int64_t out, gt_dims window, int64_t groups,
                                  unsigned flags, const char *name, ...) {
    builder b;
    begin_layer(&b, __func__, params, flags, GT_LAYER_NO_BIAS);
    FORMAT_NAME(b.ctx, &b.name, name);
    return finish(&b, add_affine(&b, conv_shape(b.ctx, in, out, &window, groups), out));
}

/* ---- Norms */

static gt_layer add_norm(const builder *b, gt_dims shape) {
    gt_layer layer = {.weight = add_field(b, "weight", constant(b, shape, 1), false)};
    if (has_bias(b)) layer.bias = add_field(b, "bias", constant(b, shape, 0), false);
    return layer;
}

gt_layer gt_params_norm(gt_params *params, gt_dims shape, unsigned flags, const char *name, ...) {
    builder b;
    begin_layer(&b, __func__, params, flags, GT_LAYER_NO_BIAS);
    FORMAT_NAME(b.ctx, &b.name, name);
    return finish(&b, add_norm(&b, shape));
}

gt_layer gt_params_batch_norm(gt_params *params, int64_t channels, unsigned flags, const char *name, ...) {
    builder b;
    begin_layer(&b, __func__, params, flags, GT_LAYER_NO_BIAS | GT_LAYER_NO_COUNT);
    FORMAT_NAME(b.ctx, &b.name, name);
    gt_layer layer = add_norm(&b, GT_DIMS(channels));
    layer.running_mean = add_field(&b, "running_mean", constant(&b, GT_DIMS(channels), 0), true);
    layer.running_var = add_field(&b, "running_var", constant(&b, GT_DIMS(channels), 1), true);
    if (!(flags & GT_LAYER_NO_COUNT)) {
        layer.num_batches_tracked = add_field(&b, "num_batches_tracked", gt_full(b.ctx, GT_I64, GT_NO_DIMS, 0), true);
    }
    return finish(&b, layer);
}

/* ---- Embeddings and recurrent layers */

gt_layer gt_params_embedding(gt_params *params, int64_t count, int64_t width, const char *name, ...) {
    builder b;
    begin_layer(&b, __func__, params, 0, 0);
    FORMAT_NAME(b.ctx, &b.name, name);
    const gt_tensor table = ok(b.ctx) ? gt_normal(b.ctx, params->dtype, GT_DIMS(count, width), 0, 1) : GT_NONE;
    return finish(&b, (gt_layer){.weight = add_field(&b, "weight", table, false)});
}

typedef struct {
    char text[sizeof "weight_ih_l-2147483648_reverse"];
} field_text;

static field_text recurrent_field(const builder *b, const char *kind, int layer) {
    field_text field;
    const char *direction = b->flags & GT_LAYER_REVERSE ? "_reverse" : "";
    (void)snprintf(field.text, sizeof field.text, "%s_l%d%s", kind, layer, direction);
    return field;
}

static gt_tensor add_recurrent_field(const builder *b, const char *kind, int layer, gt_dims shape, int64_t hidden) {
    return add_field(b, recurrent_field(b, kind, layer).text, uniform(b, shape, (double)hidden), false);
}

static gt_recurrent_weights finish_recurrent(builder *b, gt_recurrent_weights weights) {
    if (end_layer(b)) return weights;
    const gt_tensor t = failed(b->ctx);
    return (gt_recurrent_weights){.weight_ih = t, .weight_hh = t, .bias_ih = t, .bias_hh = t};
}

static gt_recurrent_weights add_recurrent(const builder *b, int gates, int64_t in, int64_t hidden, int layer) {
    if (layer < 0) gt__report(b->ctx, GT_ERROR_ARGUMENT, "layers are numbered from 0, so there is no layer %d", layer);
    const int64_t rows = hidden < 0 ? hidden : saturating_product(gates, hidden);
    gt_recurrent_weights weights = {0};
    weights.weight_ih = add_recurrent_field(b, "weight_ih", layer, GT_DIMS(rows, in), hidden);
    weights.weight_hh = add_recurrent_field(b, "weight_hh", layer, GT_DIMS(rows, hidden), hidden);
    if (has_bias(b)) {
        weights.bias_ih = add_recurrent_field(b, "bias_ih", layer, GT_DIMS(rows), hidden);
        weights.bias_hh = add_recurrent_field(b, "bias_hh", layer, GT_DIMS(rows), hidden);
    }
    return weights;
}

gt_recurrent_weights gt_params_lstm(gt_params *params, int64_t in, int64_t hidden, int layer, unsigned flags,
                                    const char *name, ...) {
    builder b;
    begin_layer(&b, __func__, params, flags, GT_LAYER_NO_BIAS | GT_LAYER_REVERSE);
    FORMAT_NAME(b.ctx, &b.name, name);
    return finish_recurrent(&b, add_recurrent(&b, LSTM_GATES, in, hidden, layer));
}

gt_recurrent_weights gt_params_gru(gt_params *params, int64_t in, int64_t hidden, int layer, unsigned flags,
                                   const char *name, ...) {
    builder b;
    begin_layer(&b, __func__, params, flags, GT_LAYER_NO_BIAS | GT_LAYER_REVERSE);
    FORMAT_NAME(b.ctx, &b.name, name);
    return finish_recurrent(&b, add_recurrent(&b, GRU_GATES, in, hidden, layer));
}

/* ---- Finding a layer again */

/* GT_NONE if the set lacks it. A name that is too long to have been added is no error. */
static gt_tensor find_field(gt_params *set, const name_text *layer, const char *field) {
    name_text name;
    gt__join_names(NULL, &name, layer, field);
    const int index = gt__find_member(set, name.text);
    return index == NO_MEMBER ? GT_NONE : gt__lend(set->ctx, &set->members[index]);
}

static gt_layer find_layer(gt_params *set, const name_text *name) {
    const gt_layer layer = {
        .weight = find_field(set, name, "weight"),
        .bias = find_field(set, name, "bias"),
        .running_mean = find_field(set, name, "running_mean"),
        .running_var = find_field(set, name, "running_var"),
        .num_batches_tracked = find_field(set, name, "num_batches_tracked"),
    };
    if (is_none(layer.weight) && is_none(layer.bias) && is_none(layer.running_mean) && is_none(layer.running_var) &&
        is_none(layer.num_batches_tracked)) {
        if (!is_none(find_field(set, name, "weight_ih_l0"))) {
            gt__report(set->ctx, GT_ERROR_ARGUMENT, "'%s' is recurrent; gt_params_recurrent finds it", name->text);
        }
        gt__report(set->ctx, GT_ERROR_ARGUMENT, "the set has no layer '%s'; gt_params_print lists the names",
                   name->text);
    }
    return layer;
}

gt_layer gt_params_layer(gt_params *params, const char *name, ...) {
    builder b;
    begin_layer(&b, __func__, params, 0, 0);
    FORMAT_NAME(b.ctx, &b.name, name);
    return finish(&b, ok(b.ctx) ? find_layer(params, &b.name) : failed_layer(b.ctx));
}

static gt_tensor find_recurrent_weight(const builder *b, const char *kind, int layer) {
    name_text name;
    gt__join_names(b->ctx, &name, &b->name, recurrent_field(b, kind, layer).text);
    return gt_params_get(b->set, "%s", name.text);
}

gt_recurrent_weights gt_params_recurrent(gt_params *params, int layer, unsigned flags, const char *name, ...) {
    builder b;
    begin_layer(&b, __func__, params, flags, GT_LAYER_REVERSE);
    FORMAT_NAME(b.ctx, &b.name, name);
    gt_recurrent_weights weights = {0};
    if (ok(b.ctx)) {
        weights.weight_ih = find_recurrent_weight(&b, "weight_ih", layer);
        weights.weight_hh = find_recurrent_weight(&b, "weight_hh", layer);
        weights.bias_ih = find_field(params, &b.name, recurrent_field(&b, "bias_ih", layer).text);
        weights.bias_hh = find_field(params, &b.name, recurrent_field(&b, "bias_hh", layer).text);
    }
    return finish_recurrent(&b, weights);
}
