/* Weights that are compiled into a program, and run from read-only memory without a copy. The program gradtape-to-c
 * writes them from a safetensors file; see docs/files.md. Nothing here needs gradtape-io. */
#ifndef GRADTAPE_CONSTANT_H
#define GRADTAPE_CONSTANT_H

#include <gradtape/params.h>

GT_BEGIN_DECLS

typedef struct {
    const char *name; /* as the file has it */
    gt_dtype dtype;
    gt_dims shape;
    const void *data;    /* row-major, and aligned for the dtype; may be NULL if there are no elements */
    const char *tied_to; /* NULL, or the name of an earlier constant of the table that this is another name for */
} gt_constant;

/* A read-only tensor on the constant's data, as from gt_wrap_const: writing to it is GT_ERROR_ARGUMENT. The data must
 * outlive it. */
GT_API gt_tensor gt_from_constant(gt_context *ctx, const gt_constant *constant);

/* Adds each constant of `table`, which ends with NULL, as a read-only buffer under its name. gt_params_layer,
 * gt_params_recurrent and gt_params_get then find them. A call that fails changes nothing. */
GT_API gt_status gt_params_add_constants(gt_params *params, const gt_constant *const *table);

GT_END_DECLS

#endif
