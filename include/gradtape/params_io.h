/* Parameter sets in safetensors files, in the library gradtape-io. The conversions, limits and errors are those of
 * io.h. A save is atomic, and a load that fails changes nothing. */
#ifndef GRADTAPE_PARAMS_IO_H
#define GRADTAPE_PARAMS_IO_H

#include <gradtape/params.h>

GT_BEGIN_DECLS

/* The ways in which a file and a set can differ. */
enum {
    GT_LOAD_MISSING = 1,     /* the file lacks a tensor of the set */
    GT_LOAD_UNEXPECTED = 2,  /* the set lacks a tensor of the file */
    GT_LOAD_OTHER_SHAPE = 4, /* both have the name, with different shapes */
    GT_LOAD_PARTIAL = 7      /* any of these */
};

/* NULL in place of the options means all zeros, which is a strict load. */
typedef struct {
    unsigned allow; /* GT_LOAD_ flags: the differences that are no error. Those tensors keep their values */

    /* Called for each allowed difference, after a load that succeeded. `name` is valid during the call only. */
    void (*on_difference)(const char *name, unsigned difference, void *user);
    void *user;

    /* A pattern of names to leave out, of both the set and the file. It need not match any. NULL: none. */
    const char *skip;

    /* The file's name file_prefix + X stands for the set's name set_prefix + X, and other names are left out. So
     * a file_prefix of "module." drops that text, and a set_prefix of "encoder." loads one part of a model.
     * `skip` and on_difference use the set's form of a name. NULL is "". */
    const char *file_prefix, *set_prefix;
} gt_load_options;

/* Saves every tensor under its name. A tied tensor is stored once, and its other names go in the metadata, as
 * safetensors' save_model writes them. */
GT_API gt_status gt_save_params(const char *path, gt_params *params);

/* Loads by name, as from a PyTorch state_dict. A difference that is not allowed is GT_ERROR_SHAPE for another shape,
 * and otherwise GT_ERROR_FORMAT; the message counts and names them. These are no differences: a missing
 * num_batches_tracked, as in PyTorch, and what gt_save_training adds. A tied tensor needs only one of its names in the
 * file. If the file has several, their values must be equal. A file with none of the set's names is
 * GT_ERROR_FORMAT, whatever the options allow. */
GT_API gt_status gt_load_params(const char *path, gt_params *params, const gt_load_options *options);

/* The same from NumPy's .npz. */
GT_API gt_status gt_load_params_npz(const char *path, gt_params *params, const gt_load_options *options);

/* The same with all that a resumed run needs: also gt_random_state and, unless `optimizer` is NULL, its state and its
 * groups. Every load checks the file's checksums. The state goes by the names that the parameters have in `params`;
 * those that have none go by their order. The file must have it for exactly the optimizer's parameters, whatever the
 * options allow. The file's rate and groups replace the optimizer's, so change them after the load. */
GT_API gt_status gt_save_training(const char *path, gt_params *params, gt_optimizer *optimizer);
GT_API gt_status gt_load_training(const char *path, gt_params *params, gt_optimizer *optimizer,
                                  const gt_load_options *options);

/* The same for a file's bytes in memory, which are passed as to gt_save_safetensors_memory and
 * gt_load_safetensors_memory. */
GT_API gt_status gt_save_params_memory(void *buffer, size_t capacity, size_t *size, gt_params *params);
GT_API gt_status gt_load_params_memory(const void *data, size_t size, gt_params *params,
                                       const gt_load_options *options);
GT_API gt_status gt_save_training_memory(void *buffer, size_t capacity, size_t *size, gt_params *params,
                                         gt_optimizer *optimizer);
GT_API gt_status gt_load_training_memory(const void *data, size_t size, gt_params *params, gt_optimizer *optimizer,
                                         const gt_load_options *options);

GT_END_DECLS

#endif
