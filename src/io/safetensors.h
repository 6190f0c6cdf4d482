/* safetensors: the header's length in 8 bytes, a JSON object from names to entries, then all the elements.
 * safetensors_read.c is the archive format gt__safetensors, and safetensors_write.c has the parts of a save.
 * The public functions are in safetensors_disk.c and safetensors_memory.c, so that a program links only its medium. */
#ifndef GT_IO_SAFETENSORS_H
#define GT_IO_SAFETENSORS_H

#include "io/archive.h"

#include <jansson.h>
#include <string.h>

/* The one key of the header that is no tensor. Its value maps strings to strings. */
#define METADATA "__metadata__"

enum { LENGTH_SIZE = 8 };

/* Keys of the metadata; docs/files.md describes their values. Any other key may be the name of a tied tensor. */
#define FORMAT_KEY "format"
#define FORMAT_VALUE "pt"
#define OWN_KEY_PREFIX "gradtape."
#define LAYOUT_KEY OWN_KEY_PREFIX "layout"
#define LAYOUT_VALUE "2"
#define OPTIMIZER_KEY OWN_KEY_PREFIX "optimizer"
#define DATA_CHECKSUMS_KEY OWN_KEY_PREFIX "data_crc32"
#define HEADER_CHECKSUM_KEY OWN_KEY_PREFIX "header_crc32"

/* An open file's metadata, which the archive owns: NULL if there is none, and any JSON value in a careless file. */
json_t *gt__safetensors_metadata(const archive *a);

/* Whether a key of the metadata is ours, and so ties no name. */
static inline bool is_own_key(const char *key) { return strncmp(key, OWN_KEY_PREFIX, strlen(OWN_KEY_PREFIX)) == 0; }

/* `metadata` may be NULL, for lack of memory. */
void gt__set_metadata(const file *f, json_t *metadata, const char *key, const char *text);

/* What a save will write. */
typedef struct {
    json_t *header;      /* the caller frees it, also after an error */
    int64_t json_size;   /* of its text */
    int64_t header_size; /* of all that comes before the data: the length, the text and its padding */
    int64_t data_size;
} safetensors_layout;

/* Checks the names, and writes nothing. `metadata` is borrowed: an object of strings, or NULL. If it has LAYOUT_KEY,
 * the checksums are added to it. */
safetensors_layout gt__lay_out(const file *f, const gt_named *tensors, int count, json_t *metadata);
void gt__write_header(file *f, const safetensors_layout *layout);
void gt__write_data(const file *f, const gt_named *tensors, int count);

/* A whole save, which changes nothing if it fails. It sets f->ctx, as gt__check_named does. */
typedef gt_status safetensors_saver(file *f, const gt_named *tensors, int count, json_t *metadata);
safetensors_saver gt__save_to_disk, gt__save_to_memory;

/* ---- The checksums of layout 2. Those of a file that has none pass. */

void gt__add_checksums(const file *f, json_t *header, const gt_named *tensors, int count);
bool gt__check_header_checksum(const archive *a);
bool gt__check_data_checksum(const archive *a, const entry *e, const void *bytes);

#endif
