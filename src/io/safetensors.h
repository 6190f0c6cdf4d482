/* safetensors: the header's length in 8 bytes, a JSON object from names to entries, then all the elements.
 * safetensors_read.c is the archive format gt__safetensors, and safetensors_write.c has the parts of a save.
 * The public functions are in safetensors_disk.c and safetensors_memory.c, so that a program links only its medium. */
#ifndef GT_IO_SAFETENSORS_H
#define GT_IO_SAFETENSORS_H

#include "io/archive.h"

#include <jansson.h>

/* The one key of the header that is no tensor. Its value maps strings to strings. */
#define METADATA "__metadata__"

enum { LENGTH_SIZE = 8, MAX_JSON_HEADER = 16 << 20 };

/* An open file's metadata, which the archive owns: NULL if there is none, and any JSON value in a careless file. */
json_t *gt__safetensors_metadata(const archive *a);

/* What a save will write. */
typedef struct {
    json_t *header;      /* the caller frees it, also after an error */
    int64_t json_size;   /* of its text */
    int64_t header_size; /* of all that comes before the data: the length, the text and its padding */
    int64_t data_size;
} safetensors_layout;

/* Checks the names and the limits, and writes nothing. `metadata` is borrowed: an object of strings, or NULL. */
safetensors_layout gt__lay_out(const file *f, const gt_named *tensors, int count, json_t *metadata);
void gt__write_header(file *f, const safetensors_layout *layout);
void gt__write_data(const file *f, const gt_named *tensors, int count);

/* A whole save, which changes nothing if it fails. It sets f->ctx, as gt__check_named does. */
typedef gt_status safetensors_saver(file *f, const gt_named *tensors, int count, json_t *metadata);
safetensors_saver gt__save_to_disk, gt__save_to_memory;

#endif
