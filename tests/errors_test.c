/* Each refusal, with its status and the values that its message must give. */
#include "support.h"

static gt_tensor emptied(const gt_tensor *x, void *user) {
    (void)user;
    return gt_narrow(x[0], 0, 0, 0);
}

TEST(shapes) {
    const gt_tensor m = noise(GT_F64, GT_DIMS(2, 3));
    expect_error(gt_add(m, VECTOR(1, 2)), GT_ERROR_SHAPE, "[2, 3] and [2] do not broadcast");
    expect_error(gt_empty(ctx, GT_F32, GT_DIMS(2, -1)), GT_ERROR_SHAPE, "negative length");
    expect_error(gt_empty(ctx, GT_F32, GT_DIMS(0, INT64_MAX, 2)), GT_ERROR_SHAPE, "too large");
    expect_error(gt_unsqueeze(noise(GT_F64, GT_DIMS(1, 1, 1, 1, 1, 1, 1, 1)), 0), GT_ERROR_SHAPE, "9 axes");
    expect_error(gt_narrow(m, 2, 0, 1), GT_ERROR_SHAPE, "axis 2 is out of range");
    expect_error(gt_narrow(m, 1, 2, 2), GT_ERROR_SHAPE, "start 2 and length 2");
    expect_error(gt_squeeze(m, 0), GT_ERROR_SHAPE, "does not have length 1");
    expect_error(gt_permute(m, GT_DIMS(1, 1)), GT_ERROR_SHAPE, "each axis");
    expect_error(gt_expand(m, GT_DIMS(4, 3)), GT_ERROR_SHAPE, "does not expand");
    expect_error(gt_reshape(m, GT_DIMS(4, -1)), GT_ERROR_SHAPE, "cannot become");
    expect_error(gt_flatten(m, 1, 0), GT_ERROR_SHAPE, "comes after");
    expect_error(gt_unbind(m, 1, (gt_tensor[2]){0}, 2), GT_ERROR_SHAPE,
                 "the count is 2, but axis 1 of [2, 3] has length 3");
    expect_error(gt_split(m, 1, NULL, (gt_tensor[2]){0}, 2), GT_ERROR_SHAPE, "no 2 equal parts");
    expect_error(gt_split(m, 1, (int64_t[]){1, 1}, (gt_tensor[2]){0}, 2), GT_ERROR_SHAPE, "do not add up");
    expect_error(gt_cat(TENSORS(m, VECTOR(1)), 0), GT_ERROR_SHAPE, "tensor 1 has shape [1]");
    expect_error(gt_pad(m, GT_DIMS(1), GT_DIMS(1, 1), 0), GT_ERROR_SHAPE, "do not go with");
    expect_error(gt_pad(m, GT_DIMS(-2), GT_DIMS(-2), 0), GT_ERROR_SHAPE, "crop more");
    expect_error(gt_index_select(m, 0, gt_cast(m, GT_I64)), GT_ERROR_SHAPE, "must be a vector");
    expect_error(gt_embedding(VECTOR(1), INDICES(0)), GT_ERROR_SHAPE, "must be a matrix");
    expect_error(gt_gather(m, 0, INDICES(0)), GT_ERROR_SHAPE, "does not fit");
    expect_error(gt_index_select(m, 0, INDICES(0, 2)), GT_ERROR_ARGUMENT,
                 "index 2, at position 1, is out of range for length 2");
}

TEST(values) {
    const gt_tensor m = noise(GT_F64, GT_DIMS(2, 3));
    expect_error(gt_empty(ctx, (gt_dtype)9, GT_NO_DIMS), GT_ERROR_DTYPE, "9 is not");
    expect_error(gt_exp(INDICES(1)), GT_ERROR_DTYPE, "not I64");
    expect_error(gt_scale(INDICES(1), 0.5), GT_ERROR_ARGUMENT, "I64 cannot hold 0.5");
    expect_error(gt_from_data(ctx, GT_F32, GT_DIMS(1), NULL), GT_ERROR_ARGUMENT, "data is NULL");
    expect_error(gt_arange(ctx, GT_F32, 0, 1, -1), GT_ERROR_ARGUMENT, "do not lead");
    expect_error(gt_wrap_strided(ctx, GT_U8, GT_DIMS(2), GT_DIMS(1, 1), (char[2]){0}, NULL, NULL), GT_ERROR_SHAPE,
                 "do not go with");
    expect_error(gt_wrap_strided(ctx, GT_U8, GT_DIMS(2), GT_DIMS(INT64_MIN), (char[2]){0}, NULL, NULL), GT_ERROR_SHAPE,
                 "reach past");
    expect_error(gt_item(m), GT_ERROR_SHAPE, "one element");
    expect_error(gt_read(m, GT_F64, (double[6]){0}, 5), GT_ERROR_SHAPE, "6 elements, not 5");
    expect_error(gt_read(m, GT_F64, (double[6]){0}, -1), GT_ERROR_ARGUMENT, "negative");
    expect_error(gt_copy(VECTOR(1), m), GT_ERROR_SHAPE, "does not broadcast");
    expect_error(gt_copy(gt_expand(VECTOR(1), GT_DIMS(2, 3)), m), GT_ERROR_ARGUMENT, "overlap");
    expect_error(gt_mutable_data(gt_exp(LEAF(1)), GT_F64), GT_ERROR_GRAPH, "recorded result of gt_exp");
    expect_error(gt_data(gt_transpose(m, 0, 1), GT_F64), GT_ERROR_ARGUMENT, "not contiguous");
    expect_error(gt_fail(ctx, GT_OK, "fine"), GT_ERROR_ARGUMENT, "a status but GT_OK");
    expect_error(gt_reduce(m, (gt_reduction)99, GT_ALL_AXES, false, 1), GT_ERROR_ARGUMENT, "99 is not");
    expect_error(gt_kaiming_normal(ctx, GT_F32, GT_DIMS(3), 1), GT_ERROR_SHAPE, "[out, in");
    expect_error(gt_normal(ctx, GT_F32, GT_DIMS(3), 0, -1), GT_ERROR_ARGUMENT, "std is -1");
    expect_error(gt_multinomial(VECTOR(1, 0), 2, false), GT_ERROR_ARGUMENT, "1 weights above 0");
    expect_error(gt_multinomial(gt_unsqueeze(m, 0), 1, true), GT_ERROR_SHAPE, "[C] or [N, C]");
}

TEST(layers) {
    const gt_tensor m = noise(GT_F64, GT_DIMS(2, 3));
    expect_error(gt_matmul(m, total(m)), GT_ERROR_SHAPE, "no axes");
    expect_error(gt_matmul(noise(GT_F64, GT_DIMS(2, 1, 1)), noise(GT_F64, GT_DIMS(3, 1, 1))), GT_ERROR_SHAPE,
                 "leading axes");
    expect_error(gt_linear(m, gt_transpose(m, 0, 1), GT_NONE), GT_ERROR_SHAPE, "not [2, 3] and [3, 2]");
    expect_error(gt_linear(m, m, VECTOR(1)), GT_ERROR_SHAPE, "the bias has shape [1] where [2]");
    expect_error(gt_layer_norm(m, GT_DIMS(2), GT_NONE, GT_NONE, 0), GT_ERROR_SHAPE, "last axes");
    expect_error(gt_batch_norm(VECTOR(1), GT_NONE, GT_NONE, GT_NONE, GT_NONE, true, 0, 0), GT_ERROR_SHAPE,
                 "[N, C, ...]");
    expect_error(gt_batch_norm(m, GT_NONE, GT_NONE, GT_NONE, GT_NONE, false, 0, 0), GT_ERROR_ARGUMENT,
                 "running statistics");
    expect_error(gt_batch_norm(m, LEAF(1, 1, 1), LEAF(0, 0, 0), VECTOR(0, 0, 0), VECTOR(1, 1, 1), true, 0.1, 0),
                 GT_ERROR_ARGUMENT, "they come before weight and bias");
    expect_error(gt_attention(m, m, VECTOR(1), (gt_attention_options){0}), GT_ERROR_SHAPE, "[..., S, V]");
    expect_error(gt_attention(m, m, m, (gt_attention_options){.mask = m}), GT_ERROR_SHAPE, "a mask of shape");
    expect_error(gt_mse_loss(m, VECTOR(1, 2, 3)), GT_ERROR_SHAPE, "the target");
    expect_error(gt_cross_entropy(VECTOR(1), INDICES(0)), GT_ERROR_SHAPE, "logits [N, C]");
    expect_error(gt_cross_entropy(m, INDICES(0, 3)), GT_ERROR_ARGUMENT, "label 3 of sample 1");
    expect_error(gt_cross_entropy_with(m, INDICES(0, 1), (gt_cross_entropy_options){.ignored_labels = {.at = {1}}}),
                 GT_ERROR_ARGUMENT, "ignored_labels has entries but a count of 0");
}

TEST(windows) {
    const gt_tensor m = noise(GT_F64, GT_DIMS(2, 3));
    expect_error(gt_max_pool(m, (gt_window){.size = GT_DIMS(1)}, NULL), GT_ERROR_SHAPE, "1 to 3 spatial axes");
    expect_error(gt_global_avg_pool(m), GT_ERROR_SHAPE, "at least one spatial axis");
    expect_error(gt_max_pool(noise(GT_F64, GT_DIMS(1, 1, 0)), (gt_window){.size = GT_DIMS(1)}, NULL), GT_ERROR_SHAPE,
                 "a plane of [0]");
    expect_error(gt_max_pool(gt_unsqueeze(m, 0), (gt_window){.size = GT_DIMS(2), .padding = {.at = {1}}}, NULL),
                 GT_ERROR_ARGUMENT, "write [1] as GT_DIMS(...)");
    expect_error(gt_max_pool(gt_unsqueeze(m, 0), (gt_window){.size = GT_DIMS(2, 2)}, NULL), GT_ERROR_ARGUMENT,
                 "one for each of 1");
    expect_error(gt_max_pool(gt_unsqueeze(m, 0), (gt_window){.size = GT_DIMS(0)}, NULL), GT_ERROR_ARGUMENT,
                 "size is [0]");
    expect_error(gt_max_pool(gt_unsqueeze(m, 0), (gt_window){.size = GT_DIMS(4)}, NULL), GT_ERROR_SHAPE, "spans 4");
    expect_error(gt_max_unpool(m, m, GT_DIMS(1), (gt_unpool_mode)7), GT_ERROR_ARGUMENT, "7 is not");
    expect_error(gt_conv(gt_unsqueeze(m, 0), gt_unsqueeze(m, 2), GT_NONE, (gt_conv_options){0}), GT_ERROR_SHAPE,
                 "does not go with weight");
    expect_error(gt_conv_transpose(gt_unsqueeze(m, 0), gt_unsqueeze(m, 2), GT_NONE, (gt_conv_options){0}, GT_DIMS(1)),
                 GT_ERROR_ARGUMENT, "below the stride");
}

TEST(graphs) {
    const gt_tensor m = noise(GT_F64, GT_DIMS(2, 3));
    expect_error(gt_backward(total(m)), GT_ERROR_GRAPH, "no history");
    expect_error(gt_backward(LEAF(1, 2)), GT_ERROR_SHAPE, "needs a seed");
    expect_error(gt_backward_with(LEAF(1), GT_NONE, 64), GT_ERROR_ARGUMENT, "unknown");
    expect_error(gt_gradients(LEAF(1), GT_NONE, &m, 1, (gt_tensor[1]){0}, 0), GT_ERROR_GRAPH,
                 "input 0 does not require");
    expect_error(gt_grad(m), GT_ERROR_GRAPH, "not a leaf");
    expect_error(gt_require_grad(gt_exp(LEAF(1))), GT_ERROR_GRAPH, "not the result of gt_exp");
    expect_error((gt_freeze(m), gt_grad(m)), GT_ERROR_GRAPH, "frozen");
    expect_error(gt_record(m, &(gt_closure){.state_size = SIZE_MAX}), GT_ERROR_ARGUMENT, "past the limit");
    expect_error(gt_gradcheck(emptied, TENSORS(gt_cast(m, GT_F32)), NULL, NULL), GT_ERROR_DTYPE, "use F64");
    expect_error(gt_gradcheck(emptied, TENSORS(INDICES(1)), NULL, NULL), GT_ERROR_ARGUMENT, "no input has F64");
    expect_error(gt_gradcheck(emptied, &m, 1, NULL, NULL), GT_ERROR_ARGUMENT, "result is empty");
}

TEST(optimizers) {
    const gt_tensor m = noise(GT_F64, GT_DIMS(2, 3));
    gt_require_grad(m);
    expect_error(gt_adam_new(&m, 1, (gt_adam_options){.lr = 1}), GT_ERROR_ARGUMENT, "gt_adam_defaults");
    expect_error(gt_sgd_new(&m, 1, (gt_sgd_options){.nesterov = true}), GT_ERROR_ARGUMENT, "needs a momentum");
    expect_error(gt_sgd_new(TENSORS(m, m), (gt_sgd_options){0}), GT_ERROR_ARGUMENT, "the same tensor");
    gt_optimizer *sgd = gt_sgd_new(&m, 1, (gt_sgd_options){.momentum = 0.5});
    expect_error(gt_optimizer_set_lr(sgd, NAN), GT_ERROR_ARGUMENT, "lr is nan");
    expect_error(gt_optimizer_state(sgd, (gt_named[1]){0}, 1), GT_ERROR_ARGUMENT, "room for 1");
    gt_optimizer_free(sgd);
    expect_error(gt_optimizer_step(sgd), GT_ERROR_EXPIRED, "has been freed");
}
