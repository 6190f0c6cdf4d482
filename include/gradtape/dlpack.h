/* Sharing tensors with other libraries through DLPack, without a copy. In the library gradtape-io.
 * Backward refuses a saved tensor that the other side has written to; the other library may not notice yours.
 * docs/embedding.md lists what NumPy, PyTorch and JAX give and take. */
#ifndef GRADTAPE_DLPACK_H
#define GRADTAPE_DLPACK_H

#include <gradtape/tensor.h>

GT_BEGIN_DECLS

/* From <dlpack/dlpack.h>. Python's capsules call them "dltensor" and "dltensor_versioned". The second came with
 * DLPack 1.0, and only it can say that its data is read-only. */
struct DLManagedTensor;
struct DLManagedTensorVersioned;

/* ---- Borrowing. Each takes over `managed`: its deleter runs when the data is no longer used, or before a failed call
 * returns. It must be on the CPU (else GT_ERROR_ARGUMENT) and hold float32, float64, int64, uint8 or bool, which
 * becomes U8. It may have any strides. */

GT_API gt_tensor gt_from_dlpack(gt_context *ctx, struct DLManagedTensor *managed);

/* Gives a read-only tensor, as gt_wrap_const does. For a producer whose arrays are immutable, such as JAX. */
GT_API gt_tensor gt_from_dlpack_const(gt_context *ctx, struct DLManagedTensor *managed);

/* Gives a read-only tensor if the flags say so. A major version other than 1 is GT_ERROR_ARGUMENT. */
GT_API gt_tensor gt_from_dlpack_versioned(gt_context *ctx, struct DLManagedTensorVersioned *managed);

/* ---- Lending. Each lends t's storage, without its history, until the result's deleter is called; NULL on an error.
 * The strides are t's own. A negative one is GT_ERROR_ARGUMENT; gt_contiguous gives ones that every consumer takes.
 *
 * The deleter may run on any thread. On another thread than the one that lent, it is safe at any time, and the storage
 * is let go during the context's next call. On the thread that lent, it lets go at once and is a call into the
 * context, so no other thread may be using the context then.
 * gt_context_free ends the loan: the data is gone, though the deleter may still be called. */

/* This form cannot tell the consumer that t is not writable. */
GT_API struct DLManagedTensor *gt_to_dlpack(gt_tensor t);

/* Of version 1.0, and flagged as read-only unless gt_is_writable(t). */
GT_API struct DLManagedTensorVersioned *gt_to_dlpack_versioned(gt_tensor t);

GT_END_DECLS

#endif
