/* safetensors: the header's length in 8 bytes, a JSON object from names to entries, then all the elements.
 * safetensors_read.c is the archive format gt__safetensors, and safetensors_write.c saves. */
#ifndef GT_IO_SAFETENSORS_H
#define GT_IO_SAFETENSORS_H

#include "io/archive.h"

#include <jansson.h>

/* The one key of the header that is no tensor. Its value maps strings to strings. */
#define METADATA "__metadata__"

enum { LENGTH_SIZE = 8, MAX_JSON_HEADER = 16 << 20 };

/* An open file's metadata, which the archive owns: NULL if there is none, and any JSON value in a careless file. */
json_t *gt__safetensors_metadata(const archive *a);

/* gt_save_safetensors for the public function `op`. `metadata` is borrowed: an object of strings, or NULL. */
gt_status gt__save_safetensors(const char *op, const char *path, const gt_named *tensors, int count, json_t *metadata);

#endif
