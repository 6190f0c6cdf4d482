/* A Llama block loads PyTorch's state_dict, and gives its results. tests/oracle/make_llama.py writes the fixtures. */
#include "support.h"

#include <gradtape/io.h>
#include <gradtape/params_io.h>

enum { WIDTH = 8, HEADS = 4, GROUPS = 2, HEAD_WIDTH = 4, HIDDEN = 12, BATCH = 2, LENGTH = 19 };
enum { QUERIES_WIDTH = HEADS * HEAD_WIDTH, KEYS_WIDTH = GROUPS * HEAD_WIDTH };

static gt_params *params;

static void load_block(void) {
    params = gt_params_new(ctx, GT_F64);
    gt_params_norm(params, GT_DIMS(WIDTH), GT_LAYER_NO_BIAS, "input_layernorm");
    gt_params_linear(params, WIDTH, QUERIES_WIDTH, GT_LAYER_NO_BIAS, "self_attn.q_proj");
    gt_params_linear(params, WIDTH, KEYS_WIDTH, GT_LAYER_NO_BIAS, "self_attn.k_proj");
    gt_params_linear(params, WIDTH, KEYS_WIDTH, GT_LAYER_NO_BIAS, "self_attn.v_proj");
    gt_params_linear(params, QUERIES_WIDTH, WIDTH, GT_LAYER_NO_BIAS, "self_attn.o_proj");
    gt_params_norm(params, GT_DIMS(WIDTH), GT_LAYER_NO_BIAS, "post_attention_layernorm");
    gt_params_linear(params, WIDTH, HIDDEN, GT_LAYER_NO_BIAS, "mlp.gate_proj");
    gt_params_linear(params, WIDTH, HIDDEN, GT_LAYER_NO_BIAS, "mlp.up_proj");
    gt_params_linear(params, HIDDEN, WIDTH, GT_LAYER_NO_BIAS, "mlp.down_proj");
    ck_assert_int_eq(gt_load_params(FIXTURES "/llama_block.safetensors", params, NULL), GT_OK);
}

static gt_tensor linear(gt_tensor x, const char *name) {
    return gt_linear(x, gt_params_get(params, "%s.weight", name), GT_NONE);
}

static gt_tensor norm(gt_tensor x, const char *name) {
    return gt_rms_norm(x, GT_DIMS(WIDTH), gt_params_get(params, "%s.weight", name), 1e-5);
}

/* [batch, heads, length, HEAD_WIDTH] */
static gt_tensor heads(gt_tensor x, const char *name) {
    return gt_transpose(gt_reshape(linear(x, name), GT_DIMS(BATCH, gt_size(x, 1), -1, HEAD_WIDTH)), 1, 2);
}

/* The keys and values of earlier positions. */
typedef struct {
    gt_tensor keys, values;
    int64_t length;
} cache;

static gt_tensor attend(gt_tensor x, cache *past) {
    const gt_rope_options rope = {.base = 500, .offset = past->length};
    const gt_attention_options options = {.causal = true, .causal_offset = past->length, .grouped = true};
    const gt_tensor queries = gt_rope(heads(x, "self_attn.q_proj"), rope);
    past->keys = gt_cat(TENSORS(past->keys, gt_rope(heads(x, "self_attn.k_proj"), rope)), 2);
    past->values = gt_cat(TENSORS(past->values, heads(x, "self_attn.v_proj")), 2);
    past->length += gt_size(x, 1);
    const gt_tensor attended = gt_attention(queries, past->keys, past->values, options);
    return linear(gt_flatten(gt_transpose(attended, 1, 2), 2, 3), "self_attn.o_proj");
}

static gt_tensor block(gt_tensor x, cache *past) {
    x = gt_add(x, attend(norm(x, "input_layernorm"), past));
    const gt_tensor h = norm(x, "post_attention_layernorm");
    return gt_add(x, linear(gt_mul(gt_silu(linear(h, "mlp.gate_proj")), linear(h, "mlp.up_proj")), "mlp.down_proj"));
}

/* `step` positions at a time. */
static gt_tensor run(gt_tensor x, int64_t step) {
    const gt_tensor nothing = gt_empty(ctx, GT_F64, GT_DIMS(BATCH, GROUPS, 0, HEAD_WIDTH));
    cache past = {.keys = nothing, .values = nothing};
    gt_tensor y = gt_empty(ctx, GT_F64, GT_DIMS(BATCH, 0, WIDTH));
    while (past.length < LENGTH) {
        const gt_tensor next = block(gt_narrow(x, 1, past.length, step), &past);
        y = gt_cat(TENSORS(y, next), 1);
    }
    return y;
}

static gt_tensor from_pytorch(const char *prefix, const char *name, gt_dims shape) {
    char whole_name[GT_MAX_NAME];
    (void)snprintf(whole_name, sizeof whole_name, "%s%s", prefix, name);
    name_case("%s", whole_name);
    const gt_named wanted = {.name = whole_name, .tensor = gt_empty(ctx, GT_F64, shape)};
    ck_assert_int_eq(gt_load_safetensors(FIXTURES "/llama_block_results.safetensors", &wanted, 1), GT_OK);
    return wanted.tensor;
}

/* The whole sequence at once, and then one position at a time. */
TEST_EACH(a_llama_block_gives_pytorchs_output_and_gradients, 2) {
    load_block();
    const gt_dims shape = GT_DIMS(BATCH, LENGTH, WIDTH);
    const gt_tensor x = gt_require_grad(from_pytorch("", "input", shape));
    const gt_tensor y = run(x, _i ? 1 : LENGTH);
    expect_close(y, from_pytorch("", "output", shape), 1e-11);
    gt_backward_with(y, from_pytorch("grad.", "output", shape), 0);
    expect_close(gt_grad(x), from_pytorch("grad.", "input", shape), 1e-11);
    for (int i = 0; i < gt_params_count(params); i++) {
        const gt_params_entry entry = gt_params_at(params, i);
        expect_close(gt_grad(entry.tensor), from_pytorch("grad.", entry.name, gt_shape(entry.tensor)), 1e-11);
    }
}
