/* Tensors in files, in the library gradtape-io. docs/files.md gives the conversions and the limits.
 * GT_ERROR_IO: the system refused. GT_ERROR_FORMAT: the file is damaged, unsupported or past a limit. Both name it.
 * A save is atomic: whatever happens, the path holds the old file or the new one, whole. */
#ifndef GRADTAPE_IO_H
#define GRADTAPE_IO_H

#include <gradtape/tensor.h>

GT_BEGIN_DECLS

/* Names must be distinct UTF-8, and not "__metadata__", else GT_ERROR_ARGUMENT. Here and below, a count below 1 is
 * reported to the context of tensors[0], so pass NULL if there is no such element. */
GT_API gt_status gt_save_safetensors(const char *path, const gt_named *tensors, int count);

/* Loads into one or more writable tensors, by name, and ignores the file's other entries. A name that the metadata
 * maps to an entry, as safetensors' save_model does for tied weights, is loaded from that entry.
 * F64 takes any floats, and F32 those in its range. I64 and U8 take any entry whose values they hold exactly, such as
 * the float 7.0. Other values are GT_ERROR_DTYPE, a missing name GT_ERROR_FORMAT, and another shape GT_ERROR_SHAPE. A
 * failed load changes nothing. */
GT_API gt_status gt_load_safetensors(const char *path, const gt_named *tensors, int count);

/* One entry as a new tensor, with the file's shape and the dtype that holds its values. */
GT_API gt_tensor gt_load_one_safetensors(gt_context *ctx, const char *path, const char *name);

typedef struct {
    const char *name;        /* both strings are valid during the visit only */
    const char *stored_type; /* as the file has it, such as "BF16" */
    gt_dims shape;
    gt_tensor tensor; /* new, in the caller's scope; GT_NONE in a listing, and for a type such as strings */
} gt_file_entry;

typedef void (*gt_file_visitor)(const gt_file_entry *entry, void *user);

/* For a file whose contents are unknown: visit every entry, in the header's order, without or with its values. */
GT_API gt_status gt_list_safetensors(gt_context *ctx, const char *path, gt_file_visitor visit, void *user);
GT_API gt_status gt_load_all_safetensors(gt_context *ctx, const char *path, gt_file_visitor visit, void *user);

/* The same for a file's bytes in memory, at any alignment. `size` is the file's exact length. A load copies, and
 * keeps no pointer to `data`.
 * A save sets *size to the bytes that it needs, or to 0 if it fails before it knows them; `size` may be NULL. With a
 * NULL buffer and a capacity of 0 it does only that. Too small a capacity is GT_ERROR_ARGUMENT. A failed save leaves
 * the buffer as it was. */
GT_API gt_status gt_save_safetensors_memory(void *buffer, size_t capacity, size_t *size, const gt_named *tensors,
                                            int count);
GT_API gt_status gt_load_safetensors_memory(const void *data, size_t size, const gt_named *tensors, int count);
GT_API gt_tensor gt_load_one_safetensors_memory(gt_context *ctx, const void *data, size_t size, const char *name);
GT_API gt_status gt_list_safetensors_memory(gt_context *ctx, const void *data, size_t size, gt_file_visitor visit,
                                            void *user);
GT_API gt_status gt_load_all_safetensors_memory(gt_context *ctx, const void *data, size_t size, gt_file_visitor visit,
                                                void *user);

/* NumPy's .npy. Loading gives F32 for float16, U8 for bool, and I64 for all integers but uint8. */
GT_API gt_status gt_save_npy(const char *path, gt_tensor t);
GT_API gt_tensor gt_load_npy(gt_context *ctx, const char *path);

/* NumPy's .npz, as savez and savez_compressed write it. These do what their namesakes for safetensors do. An entry's
 * name is its key in NumPy, without ".npy", and its stored_type is NumPy's, such as "<f4".
 * In a gradtape-io that was built without libzip, they are GT_ERROR_FORMAT. */
GT_API gt_status gt_load_npz(const char *path, const gt_named *tensors, int count);
GT_API gt_tensor gt_load_one_npz(gt_context *ctx, const char *path, const char *name);
GT_API gt_status gt_list_npz(gt_context *ctx, const char *path, gt_file_visitor visit, void *user);
GT_API gt_status gt_load_all_npz(gt_context *ctx, const char *path, gt_file_visitor visit, void *user);

/* MNIST's IDX format, gzipped or not. Signed integers give I64. */
GT_API gt_tensor gt_load_idx(gt_context *ctx, const char *path);

GT_END_DECLS

#endif
