/* Sharing tensors with other libraries through DLPack, without a copy. In the library gradtape-io.
 * Neither side sees the writes of the other, so write nothing that a pending backward pass has saved. */
#ifndef GRADTAPE_DLPACK_H
#define GRADTAPE_DLPACK_H

#include <gradtape/tensor.h>

GT_BEGIN_DECLS

struct DLManagedTensor; /* from <dlpack/dlpack.h> */

/* Takes over `managed`: its deleter runs when the data is no longer used, or before a failed call returns.
 * It must be on the CPU (else GT_ERROR_ARGUMENT) and hold float32, float64, int64, uint8 or bool, which becomes U8. */
GT_API gt_tensor gt_from_dlpack(gt_context *ctx, struct DLManagedTensor *managed);

/* Lends t's storage, without its history, until the result's deleter is called; NULL on an error. The deleter is a
 * call into the context: it must run before gt_context_free, and while no other thread uses the context. */
GT_API struct DLManagedTensor *gt_to_dlpack(gt_tensor t);

GT_END_DECLS

#endif
