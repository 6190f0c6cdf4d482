/* What saving and loading a parameter set share. */
#ifndef GT_IO_PARAMS_H
#define GT_IO_PARAMS_H

#include "io/safetensors.h"
#include "train/params/pattern.h"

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
    int set_count;              /* how many are the set's */
    gt_optimizer_group *groups; /* one for each of the optimizer's parameters */
    int group_count;
} model_list;

/* Check is_ok(f) afterwards. */
model_list gt__list_model(file *f, const model_parts *parts);

/* `start` and then `rest`, in memory that ends with the innermost scope. "" on an error. */
const char *gt__joined(const file *f, const char *start, const char *rest);

/* A whole public call: it opens the archive, whose context it sets, and closes it. */
gt_status gt__load_model(archive *a, const model_parts *parts, const gt_load_options *options);

/* A whole public call, which sets the file's context. `save` is that of the file's medium. */
gt_status gt__save_model(file *f, const model_parts *parts, safetensors_saver *save);

/* ---- The state of training; see checkpoint.c */

/* Whether gt_save_training gives such names. */
bool gt__is_training_state(const char *name);

void gt__describe_training(const file *f, const model_list *model, json_t *metadata);

/* Sets the sources of the model's tensors after the set's, and model->groups to what the file says. For each first name
 * of the set, `stored_as` is the tensor's entry in the file, or NULL. */
void gt__match_training_state(const archive *a, const model_list *model, const entry *const *stored_as,
                              const entry **sources);

/* ---- A pattern that many names are tested against. It ends with the innermost scope. */

typedef struct {
    alternative *alternatives; /* sorted by their fixed text */
    int64_t count;
    size_t longest_fixed;
} name_filter;

/* A NULL pattern matches nothing. */
name_filter gt__new_filter(const file *f, const char *pattern);
bool gt__filter_matches(const name_filter *filter, const char *name);

#endif
