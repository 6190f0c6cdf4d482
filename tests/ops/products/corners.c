/* Matrix products, attention and rope: corners, costs and refusals. */
#include "support.h"

enum { QUERY, KEY, VALUE, MASK, INPUTS };
enum { MEGABYTE = 1 << 20 };

static gt_tensor leaf(gt_dtype dtype, gt_dims shape) { return gt_require_grad(noise(dtype, shape)); }
static gt_tensor flipped(gt_tensor t) { return gt_transpose(t, -1, -2); }
static gt_tensor coins(gt_dims shape) { return gt_uniform(ctx, GT_U8, shape, 0, 2); }

static gt_tensor cosines_like(gt_tensor t) {
    const gt_tensor cosines = gt_cos(gt_arange(ctx, GT_F64, 0, (double)gt_numel(t), 1));
    return gt_reshape(gt_cast(cosines, gt_dtype_of(t)), gt_shape(t));
}

/* y and the inputs' gradients in a row, from the fused backward or, with GT_CREATE_GRAPH, from the composed one. */
static gt_tensor with_gradients(gt_tensor y, const gt_tensor *inputs, int count, unsigned flags) {
    gt_tensor grads[INPUTS];
    gt_gradients(y, cosines_like(y), inputs, count, grads, flags | GT_RETAIN_GRAPH);
    gt_tensor flat = gt_flatten(y, 0, -1);
    for (int i = 0; i < count; i++) {
        flat = append(flat, grads[i]);
    }
    return flat;
}

/* In value and gradients, by either backward. */
static void expect_same(gt_tensor actual, gt_tensor expected, const gt_tensor *inputs, int count) {
    const double tolerance = gt_dtype_of(actual) == GT_F32 ? 1e-4 : 1e-11;
    const gt_tensor all_expected = with_gradients(expected, inputs, count, 0);
    expect_close(actual, expected, tolerance);
    expect_close(with_gradients(actual, inputs, count, 0), all_expected, tolerance);
    expect_close(with_gradients(actual, inputs, count, GT_CREATE_GRAPH), all_expected, tolerance);
}

static size_t peak_bytes(void) { return gt_memory_usage(ctx).peak_bytes; }

/* ---- Products */

TEST(bad_products_are_refused) {
    const gt_tensor m = noise(GT_F64, GT_DIMS(2, 3));
    expect_error(gt_matmul(m, total(m)), GT_ERROR_SHAPE, "no axes");
    expect_error(gt_matmul(m, m), GT_ERROR_SHAPE, "inner sizes differ: [2, 3] x [2, 3]");
    expect_error(gt_matmul(noise(GT_F64, GT_DIMS(2, 1, 1)), noise(GT_F64, GT_DIMS(3, 1, 1))), GT_ERROR_SHAPE,
                 "leading axes");
    expect_error(gt_linear(m, gt_transpose(m, 0, 1), GT_NONE), GT_ERROR_SHAPE, "not [2, 3] and [3, 2]");
    expect_error(gt_linear(m, m, VECTOR(1)), GT_ERROR_SHAPE, "the bias has shape [1] where [2]");
}

static gt_tensor plain_matmul(gt_tensor a, gt_tensor b) {
    return gt_sum(gt_mul(gt_unsqueeze(a, -1), gt_unsqueeze(b, -3)), GT_DIMS(-2), false);
}

/* Each bit of `pattern` makes one length 1, or transposes an operand in memory. */
TEST_EACH(products_broadcast_along_any_axes, 2) {
    restart((gt_options){.threads = 1 + 2 * _i}, NULL);
    for (int pattern = 0; pattern < 512; pattern += 1 + 12 * _i) {
        const gt_scope scope = gt_scope_begin(ctx);
        int64_t lengths[] = {2, 3, 2, 3, 3 + 30 * _i, 4 + 25 * _i, 5 + 70 * _i};
        for (int bit = 0; bit < 7; bit++) {
            if (pattern >> bit & 1) lengths[bit] = 1;
        }
        const int64_t *size = lengths + 4;
        const gt_tensor a = pattern & 128 ? flipped(leaf(GT_F64, GT_DIMS(lengths[0], lengths[1], size[1], size[0])))
                                          : leaf(GT_F64, GT_DIMS(lengths[0], lengths[1], size[0], size[1]));
        const gt_tensor b = pattern & 256 ? flipped(leaf(GT_F64, GT_DIMS(lengths[2], lengths[3], size[2], size[1])))
                                          : leaf(GT_F64, GT_DIMS(lengths[2], lengths[3], size[1], size[2]));
        name_case("matmul of %s and %s, pattern %d", tensor_text(a), tensor_text(b), pattern);
        expect_same(gt_matmul(a, b), plain_matmul(a, b), TENSORS(a, b));
        gt_scope_end(scope);
    }
}

/* The lengths lie around whole vectors, groups of dot products and runs of a sum. */
TEST_EACH(thin_layers_match_their_formula, 2) {
    const gt_dtype dtype = _i ? GT_F64 : GT_F32;
    const gt_dims sizes[] = {GT_DIMS(1, 16, 64), GT_DIMS(1, 65, 7),  GT_DIMS(1, 531, 3), GT_DIMS(2, 33, 9),
                             GT_DIMS(9, 33, 2),  GT_DIMS(7, 300, 1), GT_DIMS(5, 1, 83),  GT_DIMS(1, 128, 129)};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        const int64_t *size = sizes[i].at; /* rows, inputs and outputs */
        const gt_tensor x = leaf(dtype, GT_DIMS(size[0], size[1]));
        const gt_tensor weight = leaf(dtype, GT_DIMS(size[2], size[1]));
        const gt_tensor bias = leaf(dtype, GT_DIMS(size[2]));
        name_case("linear of %s and %s", tensor_text(x), tensor_text(weight));
        const gt_tensor expected = gt_add(plain_matmul(x, flipped(weight)), bias);
        expect_same(gt_linear(x, weight, bias), expected, TENSORS(x, weight, bias));
        expect_same(gt_tanh(gt_linear(x, weight, bias)), gt_tanh(expected), TENSORS(x, weight, bias));
    }
}

static gt_tensor reuse_operands(gt_tensor (*product)(gt_tensor, gt_tensor), gt_tensor x, gt_tensor w) {
    gt_tensor h = x;
    for (int step = 0; step < 3; step++) {
        h = gt_tanh(gt_scale(gt_add(product(h, w), product(x, product(w, w))), 0.01));
    }
    return h;
}

TEST_EACH(the_gradients_of_a_reused_operand_add_up, 2) {
    restart((gt_options){.threads = 1 + 2 * _i}, NULL);
    const gt_dims shapes[] = {GT_DIMS(0, 3),    GT_DIMS(1, 17),  GT_DIMS(5, 1),
                              GT_DIMS(128, 60), GT_DIMS(129, 5), GT_DIMS(2, 3, 4)};
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
        const gt_tensor x = leaf(GT_F64, shapes[i]);
        const gt_tensor w = leaf(GT_F64, GT_DIMS(gt_size(x, -1), gt_size(x, -1)));
        name_case("x of %s", tensor_text(x));
        expect_same(reuse_operands(gt_matmul, x, w), reuse_operands(plain_matmul, x, w), TENSORS(x, w));
    }
}

static gt_tensor gradients_of_a_recurrence(gt_tensor x, gt_tensor w, gt_tensor square) {
    gt_tensor h = x;
    for (int step = 0; step < 3; step++) {
        h = gt_tanh(gt_add(gt_matmul(gt_linear(h, w, GT_NONE), w), gt_matmul(x, gt_matmul(square, square))));
    }
    gt_tensor grads[3];
    gt_gradients(total(h), GT_NONE, TENSORS(x, w, square), grads, 0);
    return append(append(gt_flatten(grads[0], 0, -1), grads[1]), grads[2]);
}

/* Anomaly mode makes each term by itself, where a plain pass adds a shallow product straight to the sum. */
TEST_EACH(a_product_that_is_added_in_place_has_the_same_bits, 2 * INSTRUCTION_SETS) {
    if (!restart_on(_i / 2, 1 + 2 * (_i % 2))) return;
    const int64_t sides[] = {0, 1, 2, 5, 17, 64, 128, 129};
    enum { SIDES = sizeof sides / sizeof *sides };
    for (int i = 0; i < SIDES * SIDES * SIDES; i += 3) {
        const gt_scope scope = gt_scope_begin(ctx);
        const gt_dtype dtype = i / 3 % 3 ? GT_F32 : GT_F64;
        const int64_t width = sides[i % SIDES];
        const gt_tensor x = leaf(dtype, GT_DIMS(sides[i / SIDES % SIDES], width));
        const gt_tensor w = gt_scale(leaf(dtype, GT_DIMS(sides[i / SIDES / SIDES], width)), 0.1);
        const gt_tensor square = gt_scale(leaf(dtype, GT_DIMS(width, width)), 0.1);
        name_case("x of %s, w of %s", tensor_text(x), tensor_text(w));
        const gt_tensor in_place = gradients_of_a_recurrence(x, w, square);
        gt_set_anomaly_mode(ctx, true);
        expect_close(in_place, gradients_of_a_recurrence(x, w, square), 0);
        gt_set_anomaly_mode(ctx, false);
        gt_scope_end(scope);
    }
}

/* The weight and its gradient take 4 MB each. */
TEST(a_weight_that_each_step_uses_needs_no_second_gradient) {
    enum { WIDTH = 1024 };
    const gt_tensor w = gt_require_grad(gt_full(ctx, GT_F32, GT_DIMS(WIDTH, WIDTH), 1.0 / WIDTH));
    gt_tensor h = gt_full(ctx, GT_F32, GT_DIMS(1, WIDTH), 1);
    for (int step = 0; step < 3; step++) {
        h = gt_linear(h, w, GT_NONE);
    }
    gt_backward(total(h));
    ck_assert_uint_lt(peak_bytes(), (size_t)10 * MEGABYTE);
    expect_close(gt_grad(w), gt_full(ctx, GT_F32, gt_shape(w), 3), 0);
}

TEST(an_operand_broadcast_to_no_products_has_a_gradient_of_zero) {
    const gt_tensor a = leaf(GT_F64, GT_DIMS(1, 2));
    expect_values(gradient_of_sum(gt_matmul(a, noise(GT_F64, GT_DIMS(0, 2, 3))), a), 0, 0);
}

/* The operands, the result and their gradients take 4 MB each; a gradient for each product would take 1,024. */
TEST_EACH(a_broadcast_operands_gradient_is_summed_as_it_is_made, 2) {
    restart((gt_options){.threads = 16}, NULL);
    const gt_tensor w = leaf(GT_F32, GT_DIMS(256, 256));
    const gt_tensor x = gt_require_grad(gt_full(ctx, GT_F32, _i ? GT_DIMS(2048, 256, 2) : GT_DIMS(4096, 256, 1), 1));
    gt_backward(total(gt_matmul(w, x)));
    ck_assert_uint_lt(peak_bytes(), (size_t)24 * MEGABYTE);
    expect_close(gt_grad(w), gt_full(ctx, GT_F32, GT_DIMS(256, 256), 4096), 0);
}

/* ---- Attention */

TEST(bad_attention_is_refused) {
    const gt_tensor m = noise(GT_F64, GT_DIMS(2, 3));
    expect_error(gt_attention(m, m, VECTOR(1), (gt_attention_options){0}), GT_ERROR_SHAPE, "[..., S, V]");
    expect_error(gt_attention(m, m, m, (gt_attention_options){.mask = m}), GT_ERROR_SHAPE, "a mask of shape");
    expect_error(gt_attention(m, m, m, (gt_attention_options){.mask = INDICES(1, 0)}), GT_ERROR_DTYPE,
                 "the mask is I64; gt_cast it to U8");
    expect_error(gt_attention(m, m, m, (gt_attention_options){.mask = noise(GT_F32, GT_DIMS(2))}), GT_ERROR_DTYPE,
                 "the mask");
    expect_error(gt_attention(m, m, m, (gt_attention_options){.dropout = 2}), GT_ERROR_ARGUMENT, "dropout");
    expect_error(gt_attention(m, m, m, (gt_attention_options){.causal_offset = 1}), GT_ERROR_ARGUMENT,
                 "without .causal");

    const gt_tensor six = noise(GT_F64, GT_DIMS(6, 2, 3));
    const gt_tensor four = gt_narrow(six, 0, 0, 4);
    const gt_tensor two = gt_narrow(six, 0, 0, 2);
    const gt_attention_options grouped = {.grouped = true};
    expect_error(gt_attention(six, two, two, (gt_attention_options){0}), GT_ERROR_SHAPE, "set .grouped");
    expect_error(gt_attention(six, four, four, grouped), GT_ERROR_SHAPE, "which divides the query's");
    expect_error(gt_attention(six, two, six, grouped), GT_ERROR_SHAPE, "one number of key and value heads");
}

/* In ops that share no kernel with attention, but that of products. Every query must see a key. */
static gt_tensor plain_attention(const gt_tensor *x, gt_attention_options options) {
    gt_tensor scores = gt_scale(gt_matmul(x[QUERY], flipped(x[KEY])), 1 / sqrt((double)gt_size(x[QUERY], -1)));
    const gt_tensor hidden = gt_scalar_like(scores, -INFINITY);
    if (!gt_is_none(options.mask)) {
        const bool hides = gt_dtype_of(options.mask) == GT_U8;
        scores = hides ? gt_where(options.mask, scores, hidden) : gt_add(scores, options.mask);
    }
    if (options.causal) {
        const gt_tensor queries = gt_arange(ctx, GT_F64, 0, (double)gt_size(scores, -2), 1);
        const gt_tensor keys = gt_arange(ctx, GT_F64, 0, (double)gt_size(scores, -1), 1);
        const gt_tensor last_seen = gt_add_scalar(gt_unsqueeze(queries, 1), (double)options.causal_offset);
        scores = gt_where(gt_le(keys, last_seen), scores, hidden);
    }
    return gt_matmul(gt_dropout(gt_softmax(scores, -1), options.dropout, true), x[VALUE]);
}

static gt_tensor attention(const gt_tensor *x, gt_attention_options options) {
    return gt_attention(x[QUERY], x[KEY], x[VALUE], options);
}

static gt_tensor stream(void) { return gt_clone(gt_random_state(ctx).tensor); }

/* Both draw the same numbers, and leave the stream in the same place. */
static void expect_as_plain(const gt_tensor *x, const gt_tensor *plain_x, int count, gt_attention_options options) {
    const gt_tensor before = stream();
    const gt_tensor expected = plain_attention(plain_x, options);
    const gt_tensor after = stream();
    gt_copy(gt_random_state(ctx).tensor, before);
    expect_same(attention(x, options), expected, x, count);
    ck_assert(gt_item(gt_eq(stream(), after)) == 1);
}

static int64_t one_or(int64_t length) { return gt_item(coins(GT_NO_DIMS)) ? length : 1; }

TEST_EACH(attention_agrees_with_plain_ops, 2 * INSTRUCTION_SETS) {
    if (!restart_on(_i / 2, 3)) return;
    const gt_dtype dtype = _i % 2 ? GT_F64 : GT_F32;
    for (int round = 0; round < 36; round++) {
        const gt_scope scope = gt_scope_begin(ctx);
        const int64_t queries = round % 5 ? 37 : 1 + round / 5;
        const int64_t keys = 40 + round;
        gt_tensor x[INPUTS] = {leaf(dtype, GT_DIMS(2, one_or(3), queries, 17)),
                               leaf(dtype, GT_DIMS(one_or(2), one_or(3), keys, 17)),
                               leaf(dtype, GT_DIMS(one_or(2), 3, keys, 9))};
        const gt_dims mask_shape = GT_DIMS(one_or(2), one_or(3), one_or(queries), one_or(keys));
        if (round % 3 == 1) x[MASK] = leaf(dtype, mask_shape);
        if (round % 3 == 2) {
            x[MASK] = coins(mask_shape);
            gt_copy(gt_narrow(x[MASK], -1, 0, 1), gt_scalar_like(x[MASK], 7));
        }
        const gt_attention_options options = {
            .mask = x[MASK],
            .causal = round % 4 > 1,
            .causal_offset = round % 4 == 3 ? round : 0,
            .dropout = round % 7 < 3 ? 0.3 : 0,
        };
        name_case("round %d: attention of queries %s and keys %s", round, tensor_text(x[QUERY]), tensor_text(x[KEY]));
        expect_as_plain(x, x, round % 3 == 1 ? INPUTS : MASK, options);
        gt_scope_end(scope);
    }
}

TEST(grouped_heads_are_as_if_repeated) {
    const gt_tensor x[] = {leaf(GT_F64, GT_DIMS(2, 6, 19, 4)), leaf(GT_F64, GT_DIMS(2, 2, 21, 4)),
                           leaf(GT_F64, GT_DIMS(2, 21, 3)), leaf(GT_F64, GT_DIMS(6, 1, 21))};
    const gt_tensor group_of_head = INDICES(0, 0, 0, 1, 1, 1);
    const gt_tensor repeated[] = {x[QUERY], gt_index_select(x[KEY], -3, group_of_head),
                                  gt_index_select(x[VALUE], -3, group_of_head)};
    expect_as_plain(x, repeated, INPUTS, (gt_attention_options){.mask = x[MASK], .dropout = 0.2, .grouped = true});
}

TEST(dropout_draws_also_where_the_result_is_empty_or_all_is_dropped) {
    const gt_tensor m = leaf(GT_F64, GT_DIMS(3, 2));
    const gt_tensor without_values[] = {m, m, leaf(GT_F64, GT_DIMS(3, 0))};
    expect_as_plain(without_values, without_values, MASK, (gt_attention_options){.dropout = 0.5});
    expect_as_plain((gt_tensor[]){m, m, m}, (gt_tensor[]){m, m, m}, 1, (gt_attention_options){.dropout = 1});
}

static gt_tensor with_dropout(const gt_tensor *x, void *user) {
    gt_copy(gt_random_state(ctx).tensor, *(const gt_tensor *)user);
    return attention(x, (gt_attention_options){.mask = x[MASK], .causal = true, .dropout = 0.4});
}

TEST(attention_with_dropout_has_second_derivatives) {
    const gt_tensor x[] = {leaf(GT_F64, GT_DIMS(2, 3, 2)), leaf(GT_F64, GT_DIMS(4, 2)), leaf(GT_F64, GT_DIMS(4, 3)),
                           leaf(GT_F64, GT_DIMS(4))};
    gt_tensor start = stream();
    gt_assert_gradcheck(with_dropout, x, INPUTS, &start, &(gt_gradcheck_options){.order = 2});
}

static gt_tensor saved_inputs[INPUTS];

static void prepare_dropout(void) {
    for (int i = 0; i < INPUTS; i++) {
        saved_inputs[i] = leaf(GT_F64, GT_DIMS(3, 3));
    }
}

static gt_tensor attempt_dropout(void) {
    return attention(saved_inputs, (gt_attention_options){.mask = saved_inputs[MASK], .dropout = 0.5});
}

TEST(attention_that_fails_leaves_the_stream) { fail_each_allocation(prepare_dropout, attempt_dropout, NULL); }

TEST(a_cache_gives_what_the_whole_sequence_does) {
    enum { LENGTH = 21 };
    const gt_tensor q = noise(GT_F64, GT_DIMS(4, LENGTH, 6));
    const gt_tensor k = noise(GT_F64, GT_DIMS(2, LENGTH, 6));
    const gt_tensor v = noise(GT_F64, GT_DIMS(2, LENGTH, 6));
    gt_attention_options options = {.causal = true, .grouped = true};
    const gt_tensor whole =
        gt_attention(gt_rope(q, (gt_rope_options){0}), gt_rope(k, (gt_rope_options){0}), v, options);
    const gt_tensor keys = gt_full(ctx, GT_F64, GT_DIMS(2, 32, 6), NAN);
    const gt_tensor values = gt_clone(keys);
    for (int64_t past = 0, count = 1; past < LENGTH; past += count++) {
        const gt_rope_options at = {.offset = past};
        gt_copy(gt_narrow(keys, 1, past, count), gt_rope(gt_narrow(k, 1, past, count), at));
        gt_copy(gt_narrow(values, 1, past, count), gt_narrow(v, 1, past, count));
        options.causal_offset = past;
        expect_close(gt_attention(gt_rope(gt_narrow(q, 1, past, count), at), keys, values, options),
                     gt_narrow(whole, 1, past, count), 1e-13);
    }
}

TEST(queries_that_see_no_key_give_zeros) {
    const gt_tensor m = leaf(GT_F64, GT_DIMS(20, 2));
    const gt_tensor none = leaf(GT_F64, GT_DIMS(0, 2));
    const gt_tensor results[] = {
        gt_attention(m, none, none, (gt_attention_options){0}),
        gt_attention(m, m, m, (gt_attention_options){.mask = gt_full(ctx, GT_U8, GT_NO_DIMS, 0)}),
        gt_attention(m, m, m, (gt_attention_options){.mask = VECTOR(-INFINITY)}),
        gt_attention(m, m, m, (gt_attention_options){.causal = true, .causal_offset = INT64_MIN}),
    };
    for (size_t i = 0; i < sizeof results / sizeof *results; i++) {
        expect_same(results[i], gt_scale(m, 0), &m, 1);
    }
    expect_same(gt_attention(m, m, m, (gt_attention_options){.causal = true, .causal_offset = INT64_MAX}),
                gt_attention(m, m, m, (gt_attention_options){0}), &m, 1);
}

/* Each case hides other keys that hold NaN or infinity: the first, one in the middle, or the last ones. */
TEST_EACH(a_hidden_key_is_as_if_absent, 12) {
    const gt_dtype dtype = _i % 2 ? GT_F64 : GT_F32;
    const int64_t first = (int64_t[]){0, 9, 20}[_i / 4];
    const int spoilt = _i / 2 % 2 ? KEY : VALUE;
    const gt_tensor x[] = {leaf(dtype, GT_DIMS(18, 4)), leaf(dtype, GT_DIMS(22, 4)), leaf(dtype, GT_DIMS(22, 3))};
    const gt_tensor poison = gt_full(ctx, dtype, GT_DIMS(22, 1), 0);
    gt_copy(gt_narrow(poison, 0, first, 2), gt_cast(gt_unsqueeze(VECTOR(NAN, INFINITY), 1), dtype));
    gt_tensor y[] = {x[QUERY], x[KEY], x[VALUE]};
    y[spoilt] = gt_add(y[spoilt], poison);
    const gt_attention_options options = {
        .mask = flipped(gt_eq(poison, gt_scalar_like(poison, 0))),
        .causal = true,
        .causal_offset = 4,
    };
    const gt_tensor actual = attention(y, options);
    const gt_tensor expected = plain_attention(x, options);
    expect_same(actual, expected, x, MASK);
    expect_same(recorded_gradient(gt_mul(actual, actual), cosines_like(actual), x[QUERY]),
                recorded_gradient(gt_mul(expected, expected), cosines_like(actual), x[QUERY]), x, MASK);
}

TEST_EACH(causality_keeps_a_nan_from_earlier_queries_only, 4) {
    const gt_tensor x[] = {leaf(GT_F64, GT_DIMS(3, 2)), noise(GT_F64, GT_DIMS(3, 2)), noise(GT_F64, GT_DIMS(3, 2))};
    const gt_attention_options causal = {.causal = true};
    const gt_tensor poison = gt_unsqueeze(VECTOR(0, 0, NAN), 1);
    gt_tensor y[] = {x[QUERY], x[KEY], x[VALUE]};
    y[KEY + _i % 2] = gt_add(y[KEY + _i % 2], poison);
    const gt_tensor clean = gt_reshape(with_gradients(attention(x, causal), x, 1, 0), GT_DIMS(2, 3, 2));
    const gt_tensor found = with_gradients(attention(y, causal), x, 1, _i / 2 ? GT_CREATE_GRAPH : 0);
    expect_close(gt_reshape(found, GT_DIMS(2, 3, 2)), gt_add(clean, poison), 1e-12);
}

/* The first query sees only the first key. A NaN in it, or in its result's gradient, reaches no other. */
TEST_EACH(a_nan_reaches_only_the_keys_that_its_query_sees, 4) {
    const gt_tensor x[] = {noise(GT_F64, GT_DIMS(3, 2)), leaf(GT_F64, GT_DIMS(3, 2)), leaf(GT_F64, GT_DIMS(3, 2))};
    const gt_attention_options causal = {.causal = true};
    const gt_tensor poison = gt_unsqueeze(VECTOR(NAN, 0, 0), 1);
    const gt_tensor seed = noise(GT_F64, GT_DIMS(3, 2));
    const gt_tensor y[] = {_i % 2 ? x[QUERY] : gt_add(x[QUERY], poison), x[KEY], x[VALUE]};
    gt_tensor clean[2];
    gt_tensor found[2];
    gt_gradients(attention(x, causal), seed, x + KEY, 2, clean, 0);
    gt_gradients(attention(y, causal), _i % 2 ? gt_add(seed, poison) : seed, x + KEY, 2, found,
                 _i / 2 ? GT_CREATE_GRAPH : 0);
    expect_close(found[0], gt_add(clean[0], poison), 1e-12);
    expect_close(found[1], gt_add(clean[1], poison), 1e-12);
}

TEST(attention_takes_empty_axes_and_refuses_endless_ones) {
    const int64_t endless = (int64_t)1 << 54;
    const gt_attention_options options = {.causal = true, .dropout = 0.5};
    const gt_tensor one = leaf(GT_F64, GT_DIMS(1, 1));
    const gt_tensor no_width = leaf(GT_F64, GT_DIMS(endless, 0));
    const gt_tensor empty = gt_attention(no_width, no_width, no_width, options);
    ck_assert_int_eq(gt_size(gradient_of_sum(empty, no_width), 0), endless);
    expect_values(gradient_of_sum(gt_attention(leaf(GT_F64, GT_DIMS(0, 1, 1)), one, one, options), one), 0);
    const gt_tensor many = gt_expand(one, GT_DIMS(endless, 1));
    expect_error(gt_attention(one, many, many, options), GT_ERROR_MEMORY, "memory");

    const gt_tensor values = gt_unsqueeze(LEAF(1, 2, 6), 1);
    const gt_tensor keys = leaf(GT_F64, GT_DIMS(3, 0));
    expect_same(gt_attention(leaf(GT_F64, GT_DIMS(20, 0)), keys, values, (gt_attention_options){0}),
                gt_expand(gt_mean(values, GT_ALL_AXES, true), GT_DIMS(20, 1)), &values, 1);
}

/* Query and key are scaled up by a power of two, or down, and `scale` undoes that. */
TEST_EACH(scores_do_not_leave_the_range_on_their_way, 4) {
    const gt_dtype dtype = _i % 2 ? GT_F64 : GT_F32;
    const double factor = ldexp(1, (dtype == GT_F32 ? 80 : 510) * (_i / 2 ? -1 : 1));
    const gt_tensor x[] = {leaf(dtype, GT_DIMS(18, 64)), leaf(dtype, GT_DIMS(7, 64)), leaf(dtype, GT_DIMS(7, 3)),
                           leaf(dtype, GT_DIMS(18, 7))};
    const gt_tensor y[] = {gt_scale(x[QUERY], factor), gt_scale(x[KEY], factor), x[VALUE]};
    gt_attention_options options = {.mask = x[MASK], .dropout = 0.25};
    const gt_tensor before = stream();
    const gt_tensor expected = with_gradients(plain_attention(x, options), x, INPUTS, 0);
    gt_copy(gt_random_state(ctx).tensor, before);
    options.scale = 0.125 / factor / factor;
    expect_close(with_gradients(attention(y, options), x, INPUTS, 0), expected, dtype == GT_F32 ? 1e-4 : 1e-12);
}

TEST(scores_beyond_the_range_choose_the_largest) {
    const gt_tensor q = gt_require_grad(gt_cast(gt_unsqueeze(VECTOR(1e30, -1e30), 1), GT_F32));
    const gt_tensor k = gt_require_grad(gt_cast(gt_unsqueeze(VECTOR(1e20, 3e20, 2e20), 1), GT_F32));
    const gt_tensor v = gt_require_grad(gt_cast(gt_unsqueeze(VECTOR(1, 2, 3), 1), GT_F32));
    const gt_tensor chosen = gt_add(gt_index_select(v, 0, INDICES(1, 0)), gt_scale(gt_add(q, total(k)), 0));
    expect_same(gt_attention(q, k, v, (gt_attention_options){0}), chosen, TENSORS(q, k, v));
}

TEST_EACH(attention_refuses_an_input_that_was_refilled, 4) {
    const gt_tensor x[] = {leaf(GT_F64, GT_DIMS(3, 2)), noise(GT_F64, GT_DIMS(3, 2)), noise(GT_F64, GT_DIMS(3, 2)),
                           VECTOR(0, -INFINITY, 1)};
    const gt_tensor y = gt_attention(x[0], x[1], x[2], (gt_attention_options){.mask = x[3]});
    gt_copy(x[_i], VECTOR(5));
    expect_error(gt_backward(total(y)), GT_ERROR_GRAPH, "gt_attention saved has been written to");
}

TEST(attention_copies_no_mask) {
    enum { LENGTH = 1024 };
    const gt_tensor x = leaf(GT_F32, GT_DIMS(LENGTH, 8));
    const gt_tensor mask = gt_full(ctx, GT_F32, GT_DIMS(LENGTH, LENGTH), 0);
    gt_backward(total(gt_attention(x, x, x, (gt_attention_options){.mask = mask})));
    ck_assert_uint_lt(peak_bytes(), (size_t)6 * MEGABYTE);
}

/* The weights would take 16 MB. */
TEST_EACH(attention_never_stores_its_weights, 4) {
    enum { LENGTH = 2048 };
    const gt_tensor x = leaf(GT_F32, GT_DIMS(LENGTH, 8));
    const gt_attention_options options[] = {
        {.mask = coins(GT_DIMS(1, LENGTH))},
        {.mask = gt_expand(coins(GT_DIMS(LENGTH)), GT_DIMS(LENGTH, LENGTH)), .causal = true},
        {.mask = leaf(GT_F32, GT_DIMS(1, LENGTH))},
        {.dropout = 0.1, .causal = true},
    };
    gt_backward(total(gt_attention(x, x, x, options[_i])));
    ck_assert_uint_lt(peak_bytes(), (size_t)3 * MEGABYTE);
}

/* Keys and values take 1 MB each, and so do their gradients. One for each head would take 128 MB together, and a layer
 * for each thread as much. */
TEST_EACH(shared_keys_cost_neither_the_heads_nor_the_threads, 4) {
    restart((gt_options){.threads = _i % 2 ? 64 : 1}, NULL);
    const int64_t groups = 1 + _i / 2;
    const gt_tensor q = leaf(GT_F32, GT_DIMS(64, 1, 64));
    const gt_tensor k = gt_require_grad(gt_full(ctx, GT_F32, GT_DIMS(groups, 4096 / groups, 64), 1));
    const gt_tensor v = gt_require_grad(gt_full(ctx, GT_F32, gt_shape(k), 1));
    gt_backward(total(gt_attention(q, k, v, (gt_attention_options){.grouped = true})));
    ck_assert_uint_lt(peak_bytes(), (size_t)12 * MEGABYTE);
    expect_close(gt_grad(v), gt_full(ctx, GT_F32, gt_shape(v), 1.0 / 64), 1e-6);
}

/* ---- Rope */

TEST(bad_rope_is_refused) {
    const gt_tensor m = noise(GT_F64, GT_DIMS(3, 2));
    expect_error(gt_rope(flipped(m), (gt_rope_options){0}), GT_ERROR_SHAPE, "an even E, not [2, 3]");
    expect_error(gt_rope(VECTOR(1, 2), (gt_rope_options){0}), GT_ERROR_SHAPE, "[..., L, E]");
    expect_error(gt_rope(m, (gt_rope_options){.base = -1}), GT_ERROR_ARGUMENT, "base");
    expect_error(gt_rope(m, (gt_rope_options){.offset = INT64_MAX}), GT_ERROR_ARGUMENT, "offset");
    expect_error(gt_rope(m, (gt_rope_options){.position = VECTOR(1)}), GT_ERROR_DTYPE, "the position");
    expect_error(gt_rope(m, (gt_rope_options){.position = INDICES(1, 2)}), GT_ERROR_SHAPE, "one element, not [2]");
    expect_error(gt_rope(m, (gt_rope_options){.offset = 1, .position = INDICES(0x1p52)}), GT_ERROR_ARGUMENT,
                 "more than 2^52 from 0");
    expect_error(gt_rope(m, (gt_rope_options){.position = INDICES(-0x1p63)}), GT_ERROR_ARGUMENT, "the position is -9");
    expect_shape(gt_rope(gt_narrow(m, 0, 0, 0), (gt_rope_options){0}), 0, 2);
}

TEST(rope_is_exact_at_far_positions_in_f32) {
    const gt_tensor x = noise(GT_F32, GT_DIMS(5, 16));
    const gt_rope_options far = {.offset = 10000000};
    expect_close(gt_rope(x, far), gt_cast(gt_rope(gt_cast(x, GT_F64), far), GT_F32), 1e-6);
}
