/* Lifetimes. A new handle belongs to the innermost open scope and ends with it; with none open, it lives until
 * released. Ops borrow their arguments, and a graph holds what it needs by itself.
 * All of these work while an error stands. */
#ifndef GRADTAPE_SCOPE_H
#define GRADTAPE_SCOPE_H

#include <gradtape/tensor.h>

GT_BEGIN_DECLS

typedef struct {
    gt_context *ctx;
    uint64_t id;
} gt_scope;

GT_API gt_scope gt_scope_begin(gt_context *ctx);       /* records if the scope around it does */
GT_API gt_scope gt_no_grad_begin(gt_context *ctx);     /* a scope in which nothing is recorded */
GT_API gt_scope gt_enable_grad_begin(gt_context *ctx); /* a scope in which recording is on again */

/* Ends the scopes left open inside it too. A scope that has ended is GT_ERROR_EXPIRED. A callback that ends a scope
 * opened outside it is GT_ERROR_ARGUMENT. The scopes that a callback leaves open end when it returns. */
GT_API void gt_scope_end(gt_scope scope);

/* Hands t to the scope around `scope` and returns it. Leaves alone GT_NONE, and a handle that is kept or older than
 * `scope`. */
GT_API gt_tensor gt_escape(gt_scope scope, gt_tensor t);

/* gt_escape, then gt_scope_end. */
GT_API gt_tensor gt_scope_return(gt_scope scope, gt_tensor t);

/* For the end of each layer or turn: ends all that gt_scope_end would, except these handles and the scope itself, which
 * then owns them. They may include GT_NONE. A graph still holds what it needs, so this saves most without one. */
GT_API void gt_scope_keep_only(gt_scope scope, const gt_tensor *tensors, int count);

/* A NEW handle to t, in no scope: it lives until released. GT_NONE gives GT_NONE. */
GT_API GT_MUST_USE gt_tensor gt_keep(gt_tensor t);

/* Ends any handle early. Does nothing for GT_NONE and failed tensors. */
GT_API void gt_release(gt_tensor t);

/* gt_release of a kept handle, from any thread, even while another one uses the context. The handle ends during the
 * context's next call, and must not be used again. This call must have returned before gt_context_free starts. */
GT_API void gt_release_later(gt_tensor t);

GT_END_DECLS

#endif
