/* Gradients. An op records a node on the tape when recording is on and an input requires a gradient. */
#ifndef GRADTAPE_AUTOGRAD_H
#define GRADTAPE_AUTOGRAD_H

#include <gradtape/tensor.h>

GT_BEGIN_DECLS

/* Flags of the backward passes. */
enum {
    GT_RETAIN_GRAPH = 1, /* keep saved values, so that the graph can be walked again */
    GT_CREATE_GRAPH = 2, /* record the pass itself, for higher orders; implies GT_RETAIN_GRAPH */
    GT_ALLOW_UNUSED = 4  /* an input that the output does not depend on gets zeros instead of GT_ERROR_GRAPH */
};

/* ---- Leaves: the tensors whose gradients gt_backward accumulates.
 * A recorded result in place of a leaf is GT_ERROR_GRAPH, except in the functions that return a bool. */

/* Makes an F32 or F64 tensor a leaf, or thaws a frozen one. Returns its argument. */
GT_API gt_tensor gt_require_grad(gt_tensor leaf);

/* Drops the leaf's gradient, and makes graphs and optimizers treat it as a constant until gt_require_grad. */
GT_API gt_status gt_freeze(gt_tensor leaf);

/* A view of t without its history. */
GT_API gt_tensor gt_detach(gt_tensor t);

/* True for a leaf that is not frozen and for a recorded result; false for GT_NONE. */
GT_API bool gt_requires_grad(gt_tensor t);

/* Whether the innermost scope records; see scope.h. */
GT_API bool gt_is_recording(const gt_context *ctx);

/* Whether the leaf has a gradient; false for any other tensor. */
GT_API bool gt_has_grad(gt_tensor leaf);

/* The leaf's gradient, contiguous; zeros where it has none. GT_ERROR_GRAPH unless the leaf requires a gradient. Writes
 * reach the optimizer. After a later pass or gt_zero_grad it keeps its values, and a write to it is an error. */
GT_API gt_tensor gt_grad(gt_tensor leaf);

/* Replaces the gradient by a copy of `grad`, of the leaf's shape and dtype. GT_NONE drops it. */
GT_API gt_status gt_set_grad(gt_tensor leaf, gt_tensor grad);

/* Drops the gradient. Works while an error stands. */
GT_API void gt_zero_grad(gt_tensor leaf);

/* ---- Backward passes. GT_ERROR_GRAPH: the output has no history, a saved value was freed or has changed, or gt_copy
 * cut a gradient off. A failed pass changes no leaf's gradient, though it may have consumed the graph. */

/* Accumulates the gradient of a one-element loss into the leaves. */
GT_API gt_status gt_backward(gt_tensor loss);

/* The same for sum(output * seed). `seed` has the output's shape and dtype; GT_NONE is 1, for one element. */
GT_API gt_status gt_backward_with(gt_tensor output, gt_tensor seed, unsigned flags);

/* Puts the gradients for `inputs` (leaves or recorded results) in grads[count], and leaves the leaves alone. */
GT_API gt_status gt_gradients(gt_tensor output, gt_tensor seed, const gt_tensor *inputs, int count, gt_tensor *grads,
                              unsigned flags);

/* ---- Built on gt_gradients. These retain the graph of `output`; the other flags mean what they do above. */

/* The Jacobian-vector product sum_i (d output / d inputs[i]) tangents[i], of the output's shape. */
GT_API gt_tensor gt_jvp(gt_tensor output, const gt_tensor *inputs, const gt_tensor *tangents, int count,
                        unsigned flags);

/* The Hessian of a one-element output times `vectors`, in products[count]. All have their inputs' shapes. */
GT_API gt_status gt_hvp(gt_tensor output, const gt_tensor *inputs, const gt_tensor *vectors, int count,
                        gt_tensor *products, unsigned flags);

/* The whole Jacobian, [output's shape..., input's shape...]. It takes one pass for each element of the output or, if
 * that is cheaper, of the input. The second way is not taken through a first-order op, a checkpoint or a hook. */
GT_API gt_tensor gt_jacobian(gt_tensor output, gt_tensor input, unsigned flags);

/* ---- Hooks on gradients */

/* Returns GT_NONE to leave the gradient as it is, or one of the same shape and dtype to use in its place. It must not
 * write to `grad`. The rules for a closure hold here too, and under GT_CREATE_GRAPH what it computes is recorded. */
typedef gt_tensor (*gt_grad_hook)(gt_tensor grad, void *user);

/* Each backward pass that reaches t, a leaf or a recorded result, calls hook(grad, user) once, with the sum of t's
 * gradient in that pass: before it goes on to t's inputs, is added to a leaf's gradient, or is returned by
 * gt_gradients. Several hooks run in the order of their adding. They last as long as t's node in the graph does.
 * `release` may be NULL; it is called exactly once, when the hook ends or before a failed call returns. */
GT_API gt_status gt_add_grad_hook(gt_tensor t, gt_grad_hook hook, void *user, void (*release)(void *user));

/* Ends all of t's hooks. During a backward pass it is GT_ERROR_GRAPH. */
GT_API gt_status gt_remove_grad_hooks(gt_tensor t);

/* ---- Checkpointing */

typedef gt_tensor (*gt_function)(const gt_tensor *inputs, void *user);

/* f(inputs, user), keeping only the inputs: backward runs f again, with the same random draws and without moving
 * batch norm's running statistics again. `user` must last until then. Every tensor that f uses and that requires a
 * gradient, parameters too, must be among `inputs`: any other is GT_ERROR_GRAPH, and so is a second run that differs
 * from the first. An input may be GT_NONE. Inputs are saved, so pass running statistics through `user` instead. */
GT_API gt_tensor gt_checkpoint(gt_function f, const gt_tensor *inputs, int count, void *user);

/* ---- Users' ops */

typedef struct {
    gt_tensor grad;         /* of the op's result; may be strided and shared, so only read it */
    const gt_tensor *saved; /* with their history */
    const bool *needed;     /* per input */
    const void *state;
    int input_count, saved_count;
} gt_backward_args;

typedef struct {
    const char *name; /* copied; for messages and graphs */
    /* Sets input_grads[i] wherever needed[i], to the input's dtype and to its shape or one that it broadcasts to.
     * Runs in a scope of its own. May call gt_gradients, up to 64 deep, but not gt_backward or gt_freeze.
     * Nothing may write to a gradient that it has given until the pass ends. */
    void (*backward)(const gt_backward_args *args, gt_tensor *input_grads);
    const gt_tensor *inputs; /* entries may be GT_NONE */
    int input_count;
    const gt_tensor *saved; /* may include the result, and GT_NONE */
    int saved_count;
    const void *state; /* copied, with malloc's alignment; holds no handles */
    size_t state_size;
    void (*release)(void *state); /* optional; called exactly once, recorded or not */
    bool higher_order;            /* false: running it under GT_CREATE_GRAPH is GT_ERROR_GRAPH */
} gt_closure;

/* A new handle on the storage of `result` (F32 or F64), whose history is the closure. `result` does not change, and
 * any history of its own is ignored. An op with several outputs records each of them. */
GT_API gt_tensor gt_record(gt_tensor result, const gt_closure *closure);

/* ---- Debugging */

/* While on, the first op whose result or gradient holds a NaN or an infinity fails with GT_ERROR_NOT_FINITE. */
GT_API void gt_set_anomaly_mode(gt_context *ctx, bool on);

/* Prints the history of `output` as a Graphviz file, with ops and shapes. GT_ERROR_GRAPH if it has none, and
 * GT_ERROR_IO if the stream fails. */
GT_API gt_status gt_print_graph(FILE *stream, gt_tensor output);

GT_END_DECLS

#endif
