/* The op table. A row's inputs, and what PyTorch makes of them, are under its name in oracle/make_fixtures.py. */
#include "support.h"

#define OP(name)                                                                                                       \
    static gt_tensor name##_op(const gt_tensor *x, void *user);                                                        \
    static const op_row name##_row = {#name, name##_op};                                                               \
    static const op_row *const name##_link COLLECTED("op_rows") = &name##_row;                                         \
    static gt_tensor name##_op(const gt_tensor *x, void *user CK_ATTRIBUTE_UNUSED)

OP(add) { return gt_add(x[0], x[1]); }
OP(sub) { return gt_sub(x[0], x[1]); }
OP(mul) { return gt_mul(x[0], x[1]); }
OP(div) { return gt_div(x[0], x[1]); }
OP(maximum) { return gt_maximum(x[0], x[1]); }
OP(minimum) { return gt_minimum(x[0], x[1]); }
OP(eq) { return gt_eq(x[0], x[1]); }
OP(ne) { return gt_ne(x[0], x[1]); }
OP(lt) { return gt_lt(x[0], x[1]); }
OP(le) { return gt_le(x[0], x[1]); }
OP(gt) { return gt_gt(x[0], x[1]); }
OP(ge) { return gt_ge(x[0], x[1]); }
OP(pow) { return gt_pow(x[0], x[1]); }
OP(mul_scalars) { return gt_mul(x[0], x[1]); }
OP(integer_arithmetic) {
    return gt_minimum(gt_maximum(gt_sub(gt_mul(x[0], x[1]), x[1]), gt_add_scalar(x[0], 1)), gt_scale(x[1], 3));
}
OP(integer_compare) { return gt_where(gt_add(gt_lt(x[0], x[1]), gt_ge(x[0], gt_scalar_like(x[0], 3))), x[0], x[1]); }
OP(where) { return gt_where(x[0], x[1], x[2]); }
OP(neg) { return gt_neg(x[0]); }
OP(abs) { return gt_abs(x[0]); }
OP(exp) { return gt_exp(x[0]); }
OP(sin) { return gt_sin(x[0]); }
OP(cos) { return gt_cos(x[0]); }
OP(erf) { return gt_erf(x[0]); }
OP(tanh) { return gt_tanh(x[0]); }
OP(sigmoid) { return gt_sigmoid(x[0]); }
OP(relu) { return gt_relu(x[0]); }
OP(clone) { return gt_clone(x[0]); }
OP(sqrt) { return gt_sqrt(x[0]); }
OP(rsqrt) { return gt_rsqrt(x[0]); }
OP(log) { return gt_log(x[0]); }
OP(log1p) { return gt_log1p(x[0]); }
OP(silu) { return gt_silu(x[0]); }
OP(gelu) { return gt_gelu(x[0]); }
OP(softplus) { return gt_softplus(x[0]); }
OP(gelu_tanh) { return gt_gelu_tanh(x[0]); }
OP(leaky_relu) { return gt_leaky_relu(x[0], 0.2); }
OP(clamp) { return gt_clamp(x[0], -0.5, 0.7); }
OP(add_scalar) { return gt_add_scalar(x[0], 1.5); }
OP(scale) { return gt_scale(x[0], -2.5); }
OP(pow_scalar) { return gt_pow_scalar(x[0], 2.5); }
OP(cube) { return gt_pow_scalar(x[0], 3); }
OP(power_zero) { return gt_pow_scalar(x[0], 0); }
OP(sum) { return gt_sum(x[0], GT_DIMS(0, -1), true); }
OP(mean) { return gt_mean(x[0], GT_DIMS(1), false); }
OP(mean_all) { return gt_mean(x[0], GT_ALL_AXES, false); }
OP(max) { return gt_max(x[0], GT_DIMS(2, 0), false); }
OP(min) { return gt_min(x[0], GT_DIMS(1), true); }
OP(logsumexp) { return gt_logsumexp(x[0], GT_DIMS(0, 2), false); }
OP(reduce_asum) { return gt_reduce(x[0], GT_REDUCE_ASUM, GT_DIMS(-2, 0), false, 1.5); }
OP(reduce_l1) { return gt_reduce(x[0], GT_REDUCE_L1, GT_DIMS(-2, 0), false, 1.5); }
OP(reduce_sumsq) { return gt_reduce(x[0], GT_REDUCE_SUMSQ, GT_DIMS(-2, 0), false, 1.5); }
OP(reduce_l2) { return gt_reduce(x[0], GT_REDUCE_L2, GT_DIMS(-2, 0), false, 1.5); }
OP(reduce_prod) { return gt_reduce(x[0], GT_REDUCE_PROD, GT_DIMS(-2, 0), false, 1.5); }
OP(reduce_logsum) { return gt_reduce(x[0], GT_REDUCE_LOGSUM, GT_DIMS(-2, 0), false, 1.5); }
OP(integer_reductions) {
    return gt_add(gt_sum(x[0], GT_DIMS(1), false),
                  gt_sub(gt_max(x[0], GT_DIMS(1), false), gt_argmin(gt_cumsum(x[0], 0), 1, false)));
}
OP(var) { return gt_var(x[0], GT_DIMS(0, 2), true, 1); }
OP(argmax) { return gt_argmax(x[0], 1, false); }
OP(argmin) { return gt_argmin(x[0], -1, true); }
OP(cumsum) { return gt_cumsum(x[0], 1); }
OP(cumsum_last) { return gt_cumsum(x[0], -1); }
OP(narrow) { return gt_narrow(x[0], 2, -3, 2); }
OP(overlapping_narrows) {
    return gt_mul(gt_mul(gt_narrow(x[0], 2, 0, 3), gt_narrow(x[0], 2, 1, 3)),
                  gt_narrow(gt_narrow(x[0], 1, 1, 1), 2, 1, 1));
}
OP(squeeze) { return gt_squeeze(x[0], 1); }
OP(unsqueeze) { return gt_unsqueeze(x[0], -2); }
OP(permute) { return gt_permute(x[0], GT_DIMS(2, 0, 1)); }
OP(transpose) { return gt_transpose(x[0], 0, -1); }
OP(expand) { return gt_expand(x[0], GT_DIMS(2, -1, 3)); }
OP(reshape) { return gt_reshape(x[0], GT_DIMS(3, -1, 2)); }
OP(flatten) { return gt_flatten(x[0], 1, 2); }
OP(contiguous) { return gt_contiguous(x[0]); }
OP(cast) { return gt_cast(gt_cast(x[0], GT_F64), gt_dtype_of(x[0])); }
OP(cast_to_integers) { return gt_cast(x[0], GT_I64); }
OP(pad) { return gt_pad(x[0], GT_DIMS(1, -1), GT_DIMS(0, 2), 0.5); }
OP(softmax) { return gt_softmax(x[0], 1); }
OP(log_softmax) { return gt_log_softmax(x[0], -1); }
OP(dropout_off) { return gt_dropout(x[0], 0.5, false); }
OP(global_avg_pool) { return gt_global_avg_pool(x[0]); }
OP(global_max_pool) { return gt_global_max_pool(x[0]); }
OP(max_pool_1d) {
    return gt_max_pool(x[0], (gt_window){.size = GT_DIMS(2), .dilation = GT_DIMS(2), .ceil_mode = true}, NULL);
}
OP(max_pool_2d) { return gt_max_pool(x[0], (gt_window){GT_DIMS(3, 2), GT_DIMS(2, 1), .padding = GT_DIMS(1)}, NULL); }
OP(max_pool_3d) { return gt_max_pool(x[0], (gt_window){.size = GT_DIMS(2), .ceil_mode = true}, NULL); }
OP(avg_pool) { return gt_avg_pool(x[0], (gt_window){GT_DIMS(3), GT_DIMS(2), GT_DIMS(1), .ceil_mode = true}, true); }
OP(avg_pool_inside) { return gt_avg_pool(x[0], (gt_window){GT_DIMS(3), GT_DIMS(1), .padding = GT_DIMS(1)}, false); }
OP(plain_layer_norm) { return gt_layer_norm(x[0], GT_DIMS(3, 4), GT_NONE, GT_NONE, 1e-5); }
OP(unbind) {
    gt_tensor s[3];
    gt_unbind(x[0], 1, s, 3);
    return gt_mul(s[0], s[2]);
}
OP(split) {
    gt_tensor s[2];
    gt_split(x[0], -1, (int64_t[]){1, 3}, s, 2);
    return gt_mul(s[0], s[1]);
}
OP(cat) { return gt_cat(x, 2, 1); }
OP(stack) { return gt_stack(x, 2, -1); }
OP(index_select) { return gt_index_select(x[0], 1, x[1]); }
OP(embedding) { return gt_embedding(x[0], x[1]); }
OP(gather) { return gt_gather(x[0], 1, x[1]); }
OP(scatter_add) { return gt_scatter_add(x[0], 0, x[1], x[2]); }
OP(max_unpool_set) {
    gt_tensor at;
    const gt_tensor y = gt_max_pool(x[0], (gt_window){.size = GT_DIMS(2)}, &at);
    return gt_max_unpool(y, at, GT_DIMS(4, 5), GT_UNPOOL_SET);
}
OP(max_unpool_add) { return gt_max_unpool(x[0], x[1], GT_DIMS(3), GT_UNPOOL_ADD); }
OP(matmul) { return gt_matmul(x[0], x[1]); }
OP(matmul_batched) { return gt_matmul(x[0], x[1]); }
OP(matmul_rows) { return gt_matmul(x[0], x[1]); }
OP(matmul_dot) { return gt_matmul(x[0], x[1]); }
OP(matmul_vector) { return gt_matmul(x[0], x[1]); }
OP(linear) { return gt_linear(x[0], x[1], x[2]); }
OP(linear_rows) { return gt_linear(x[0], x[1], GT_NONE); }
OP(conv_1d) { return gt_conv(x[0], x[1], GT_NONE, (gt_conv_options){.dilation = GT_DIMS(2), .groups = 2}); }
OP(conv_2d) { return gt_conv(x[0], x[1], x[2], (gt_conv_options){GT_DIMS(2, 1), .padding = GT_DIMS(1)}); }
OP(conv_3d) { return gt_conv(x[0], x[1], x[2], (gt_conv_options){.padding = GT_DIMS(1, 0, 0)}); }
OP(conv_depthwise) { return gt_conv(x[0], x[1], x[2], (gt_conv_options){.padding = GT_DIMS(1), .groups = 3}); }
OP(conv_transpose) {
    return gt_conv_transpose(x[0], x[1], x[2], (gt_conv_options){GT_DIMS(2), .padding = GT_DIMS(1)}, GT_DIMS(1, 0));
}
OP(layer_norm) { return gt_layer_norm(x[0], GT_DIMS(4), x[1], x[2], 1e-5); }
OP(rms_norm) { return gt_rms_norm(x[0], GT_DIMS(4), x[1], 1e-3); }
OP(batch_norm) { return gt_batch_norm(x[0], GT_NONE, GT_NONE, x[1], x[2], true, 0.1, 1e-5); }
OP(batch_norm_evaluating) {
    const gt_tensor stats = gt_arange(gt_context_of(x[0]), gt_dtype_of(x[0]), 1, 4, 1);
    return gt_batch_norm(x[0], stats, gt_scale(stats, 2), x[1], x[2], false, 0.1, 1e-5);
}
OP(attention) { return gt_attention(x[0], x[1], x[2], (gt_attention_options){.scale = 0.3}); }
OP(attention_causal) { return gt_attention(x[0], x[1], x[2], (gt_attention_options){.causal = true}); }
OP(attention_masked) { return gt_attention(x[0], x[1], x[2], (gt_attention_options){.mask = x[3]}); }
OP(attention_biased) { return gt_attention(x[0], x[1], x[2], (gt_attention_options){.mask = x[3]}); }
OP(mse_loss) { return gt_mse_loss(x[0], x[1]); }
OP(bce_with_logits) { return gt_bce_with_logits(x[0], x[1]); }
OP(cross_entropy) { return gt_cross_entropy(x[0], x[1]); }
OP(cross_entropy_smoothed) {
    return gt_cross_entropy_with(x[0], x[1], (gt_cross_entropy_options){false, GT_DIMS(7, 1), 0.2});
}
OP(cross_entropy_per_sample) {
    return gt_cross_entropy_with(x[0], x[1], (gt_cross_entropy_options){true, GT_DIMS(-100), 0});
}
OP(checkpoint) { return gt_checkpoint(layer_norm_op, x, 3, NULL); }
