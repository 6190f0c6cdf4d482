/* A parameter set: a model's tensors under dotted names, as in a PyTorch state_dict. Layers stay functions.
 *
 *     gt_params *params = gt_params_new(ctx, GT_F32);
 *     const gt_layer fc = gt_params_linear(params, 784, 10, 0, "fc");
 *     ... gt_linear(x, fc.weight, fc.bias)
 *
 * A parameter is a leaf that is trained. A buffer is any other state, such as running statistics. One tensor may have
 * several names: it is then tied, and is counted, updated and saved once. Two tensors may lie in one array, but if they
 * share an element that can be written, as through gt_detach, then optimizing, clipping, copying, flattening or loading
 * the set is GT_ERROR_ARGUMENT.
 *
 * Names are made as by printf, and have 1 to GT_MAX_NAME bytes. A pattern matches a name if it equals the name, or
 * its start up to a dot: "layers.1" matches "layers.1.bias", but not "layers.10.bias". In it, `*` stands for any text,
 * and `|` separates alternatives, as in "*.bias|*norm*". NULL matches every name. A tied tensor is matched by any of
 * its names. A pattern that selects nothing is GT_ERROR_ARGUMENT, and so is one alternative that does, unless it has
 * a `*`. An alternative takes time only for the names that start with its text before the first `*`.
 *
 * The handles that these functions return belong to the set, and last as long as it does, whatever scope is open.
 * A call that fails changes nothing. Every call accepts NULL, the result of a failed gt_params_new, and then fails.
 * <gradtape/params_io.h> saves and loads a set, and docs/models.md has examples. */
#ifndef GRADTAPE_PARAMS_H
#define GRADTAPE_PARAMS_H

#include <gradtape/gradcheck.h>
#include <gradtape/optim.h>
#include <gradtape/recurrent.h>

GT_BEGIN_DECLS

#define GT_MAX_NAME 255

typedef struct gt_params gt_params;

/* An empty set, which the context owns. Its layers will be of `dtype`, F32 or F64. */
GT_API gt_params *gt_params_new(gt_context *ctx, gt_dtype dtype);

/* Ends a set early, with its handles. Using it afterwards is GT_ERROR_EXPIRED. Its optimizers keep their parameters. */
GT_API void gt_params_free(gt_params *params);

/* Also for a set that has been freed; NULL for NULL. */
GT_API gt_context *gt_params_context(const gt_params *params);

/* ---- Adding tensors. A name that the set already has is GT_ERROR_ARGUMENT. */

/* Adds t itself, not a copy, and makes it a leaf unless it is one. Adding it again under another name ties the two. */
GT_API gt_tensor gt_params_add(gt_params *params, gt_tensor t, const char *name, ...) GT_PRINTF(3, 4);

/* The same for a buffer, of any dtype. A tensor cannot be both a parameter and a buffer. */
GT_API gt_tensor gt_params_add_buffer(gt_params *params, gt_tensor t, const char *name, ...) GT_PRINTF(3, 4);

/* Adds the tensors that `other` has now, themselves and not copies. The prefix "encoder" makes "fc.bias" into
 * "encoder.fc.bias", and NULL keeps the names. Either set may be freed first. */
GT_API gt_status gt_params_add_set(gt_params *params, gt_params *other, const char *prefix, ...) GT_PRINTF(3, 4);

/* ---- Adding layers, with the names, shapes and initial values of PyTorch's modules. The name "fc" gives "fc.weight"
 * and "fc.bias", and NULL gives "weight" and "bias". A flag that a layer does not list is GT_ERROR_ARGUMENT. */

enum {
    GT_LAYER_NO_BIAS = 1,
    GT_LAYER_NO_COUNT = 2, /* batch norm has no num_batches_tracked */
    GT_LAYER_REVERSE = 4   /* the names end in "_reverse": the second direction of a bidirectional layer */
};

/* What a layer lacks is GT_NONE. After an error, all are failed tensors. */
typedef struct {
    gt_tensor weight, bias;
    gt_tensor running_mean, running_var, num_batches_tracked;
} gt_layer;

/* weight [out, in] and bias [out], uniform within 1 / sqrt(in). Takes GT_LAYER_NO_BIAS. */
GT_API gt_layer gt_params_linear(gt_params *params, int64_t in, int64_t out, unsigned flags, const char *name, ...)
    GT_PRINTF(5, 6);

/* weight [out, in / groups, window...] or, transposed, [in, out / groups, window...], and bias [out]. Both are uniform
 * within 1 / sqrt(the size of weight[0]). `window` has a length for each of 1 to 3 axes. Groups of 0 mean 1.
 * They take GT_LAYER_NO_BIAS. */
GT_API gt_layer gt_params_conv(gt_params *params, int64_t in, int64_t out, gt_dims window, int64_t groups,
                               unsigned flags, const char *name, ...) GT_PRINTF(7, 8);
GT_API gt_layer gt_params_conv_transpose(gt_params *params, int64_t in, int64_t out, gt_dims window, int64_t groups,
                                         unsigned flags, const char *name, ...) GT_PRINTF(7, 8);

/* A weight of ones and a bias of zeros, for layer norm and group norm or, with GT_LAYER_NO_BIAS, for RMS norm. */
GT_API gt_layer gt_params_norm(gt_params *params, gt_dims shape, unsigned flags, const char *name, ...) GT_PRINTF(4, 5);

/* The same for [channels], and the buffers running_mean (zeros), running_var (ones) and num_batches_tracked (an I64
 * scalar). Takes GT_LAYER_NO_BIAS and GT_LAYER_NO_COUNT. */
GT_API gt_layer gt_params_batch_norm(gt_params *params, int64_t channels, unsigned flags, const char *name, ...)
    GT_PRINTF(4, 5);

/* gt_batch_norm with the layer's tensors, a momentum of 0.1 and an eps of 1e-5. Training also counts the batch. */
GT_API gt_tensor gt_apply_batch_norm(gt_tensor x, gt_layer layer, bool training);

/* weight [count, width], from the standard normal distribution. */
GT_API gt_layer gt_params_embedding(gt_params *params, int64_t count, int64_t width, const char *name, ...)
    GT_PRINTF(4, 5);

/* One direction of layer number `layer` of an nn.LSTM or nn.GRU: for layer 0, weight_ih_l0 [gates * hidden, in],
 * weight_hh_l0 [gates * hidden, hidden], bias_ih_l0 and bias_hh_l0, uniform within 1 / sqrt(hidden). An LSTM has 4
 * gates and a GRU 3. They take GT_LAYER_NO_BIAS and GT_LAYER_REVERSE. */
GT_API gt_recurrent_weights gt_params_lstm(gt_params *params, int64_t in, int64_t hidden, int layer, unsigned flags,
                                           const char *name, ...) GT_PRINTF(6, 7);
GT_API gt_recurrent_weights gt_params_gru(gt_params *params, int64_t in, int64_t hidden, int layer, unsigned flags,
                                          const char *name, ...) GT_PRINTF(6, 7);

/* ---- Looking up, in a time that is bounded by the length of the name */

/* A name that the set lacks is GT_ERROR_ARGUMENT for the first, and false for the second. */
GT_API gt_tensor gt_params_get(gt_params *params, const char *name, ...) GT_PRINTF(2, 3);
GT_API bool gt_params_has(gt_params *params, const char *name, ...) GT_PRINTF(2, 3);

/* Those of "NAME.weight", "NAME.bias" and the rest that the set has. It must have at least one. */
GT_API gt_layer gt_params_layer(gt_params *params, const char *name, ...) GT_PRINTF(2, 3);

/* What gt_params_lstm or gt_params_gru added. Biases that the set lacks are GT_NONE. Takes GT_LAYER_REVERSE. */
GT_API gt_recurrent_weights gt_params_recurrent(gt_params *params, int layer, unsigned flags, const char *name, ...)
    GT_PRINTF(4, 5);

typedef struct {
    const char *name; /* lasts as long as the set; "" on an error */
    gt_tensor tensor;
    bool is_buffer;
    int first; /* the index of the tensor's first name, which is this entry's own unless it is tied */
} gt_params_entry;

/* The number of names, and each of them in the order of adding. The count is 0 on an error. */
GT_API int gt_params_count(gt_params *params);
GT_API gt_params_entry gt_params_at(gt_params *params, int index);

/* A line for each name, with its dtype, shape and size, and then the totals. GT_ERROR_IO if the stream fails. */
GT_API gt_status gt_params_print(FILE *stream, gt_params *params);

/* ---- Training */

/* gt_freeze, or gt_require_grad, for each parameter that matches. Buffers are not affected: a frozen batch norm still
 * moves its running statistics, unless it is run with `training` false. */
GT_API gt_status gt_params_freeze(gt_params *params, const char *pattern);
GT_API gt_status gt_params_thaw(gt_params *params, const char *pattern);

/* gt_sgd_new and gt_adam_new for the parameters that match now, frozen or not, numbered in the order of adding.
 * If one that matches is added later, has a gradient, and has no other optimizer from this set, a step is
 * GT_ERROR_ARGUMENT. */
GT_API gt_optimizer *gt_params_sgd(gt_params *params, const char *pattern, gt_sgd_options options);
GT_API gt_optimizer *gt_params_adam(gt_params *params, const char *pattern, gt_adam_options options);

/* Groups. The first gives the optimizer's parameters that match the rate lr * scale, where lr is the optimizer's, so
 * gt_optimizer_set_lr moves all groups in proportion. The second gives them a weight decay of their own. A later call
 * overrides an earlier one. gt_save_training stores them.
 * A pattern other than NULL needs an optimizer that was made from a set which has not been freed. */
GT_API gt_status gt_optimizer_set_lr_scale(gt_optimizer *optimizer, const char *pattern, double scale);
GT_API gt_status gt_optimizer_set_weight_decay(gt_optimizer *optimizer, const char *pattern, double weight_decay);

/* The same for each of an optimizer's parameters by its number, as a checkpoint needs them. */
typedef struct {
    double lr_scale, weight_decay;
    int entry; /* reading gives the index of the parameter's first name in `params`, or -1; writing ignores it */
} gt_optimizer_group;

/* Reading returns the number of parameters, or 0 on an error, and fills `groups` unless it is NULL. `params` may be any
 * set of the context, or NULL. Writing takes one group for each parameter, and needs no memory. */
GT_API int gt_optimizer_read_groups(gt_optimizer *optimizer, gt_params *params, gt_optimizer_group *groups,
                                    int capacity);
GT_API gt_status gt_optimizer_write_groups(gt_optimizer *optimizer, const gt_optimizer_group *groups, int count);

/* gt_zero_grad, gt_clip_grad_norm and gt_clip_grad_norm_tensor for all parameters. */
GT_API void gt_params_zero_grad(gt_params *params);
GT_API double gt_params_clip_grad_norm(gt_params *params, double max_norm);
GT_API gt_tensor gt_params_clip_grad_norm_tensor(gt_params *params, double max_norm);

/* gt_gradcheck_model for the set's tensors: checks loss(user) for each parameter that is not frozen. */
GT_API gt_gradcheck_report gt_params_gradcheck(gt_params *params, gt_tensor (*loss)(void *user), void *user,
                                               const gt_gradcheck_options *options);

/* ---- One set into another. Both are of one context, and have the same names (else GT_ERROR_ARGUMENT) and shapes, in
 * any order. F32 and F64 convert as in gt_write. Buffers and frozen parameters are included. */

GT_API gt_status gt_params_copy(gt_params *to, gt_params *from);

/* to += weight * (from - to), for a weight in [0, 1]. A moving average with a decay of 0.999 has the weight 0.001.
 * Start it with gt_params_copy. Integers are copied. F32 would lose a weight below 1e-6, and refuses it unless 0. */
GT_API gt_status gt_params_blend(gt_params *to, gt_params *from, double weight);

/* ---- One flat array: the parameters that are not frozen, in the order of adding, each row-major.
 * `dtype` is the array's, F32 or F64. A `count` other than gt_params_numel is GT_ERROR_SHAPE. */

/* The array's length; 0 on an error. */
GT_API int64_t gt_params_numel(gt_params *params);

GT_API gt_status gt_params_read(gt_params *params, gt_dtype dtype, void *out, int64_t count);
GT_API gt_status gt_params_write(gt_params *params, gt_dtype dtype, const void *data, int64_t count);

/* A parameter without a gradient reads as zeros. Writing replaces every gradient, as gt_set_grad does. */
GT_API gt_status gt_params_read_grads(gt_params *params, gt_dtype dtype, void *out, int64_t count);
GT_API gt_status gt_params_write_grads(gt_params *params, gt_dtype dtype, const void *data, int64_t count);

GT_END_DECLS

#endif
