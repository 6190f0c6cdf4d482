/* What saving and loading a parameter set share. */
#ifndef GT_IO_PARAMS_H
#define GT_IO_PARAMS_H

#include "io/safetensors.h"

#include <gradtape/params_io.h>

/* Whether a call takes the set alone, or also the random stream and an optimizer, which may be NULL. */
typedef struct {
    gt_params *params;
    bool training;
    gt_optimizer *optimizer;
} model_parts;

/* The tensors of a model: the set's, and then the state of training. All of it ends with the innermost scope, names
 * included, so a hook that frees the set does no harm. */
typedef struct {
    gt_named *tensors;
    int *first; /* for each, the index of the tensor's first name */
    int count;
    int set_count; /* how many are the set's */
} model_list;

/* Check is_ok(f) afterwards. */
model_list gt__list_model(file *f, const model_parts *parts);

/* `start` and then `rest`, in memory that ends with the innermost scope. "" on an error. */
const char *gt__joined(const file *f, const char *start, const char *rest);

/* A whole public call: it opens the archive, whose context it sets, and closes it. */
gt_status gt__load_model(archive *a, const model_parts *parts, const gt_load_options *options);

/* A whole public call, which sets the file's context. `save` is that of the file's medium. */
gt_status gt__save_model(file *f, const model_parts *parts, safetensors_saver *save);

#endif
