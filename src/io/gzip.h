/* Reading a file in order, through zlib if it is gzipped. */
#ifndef GT_IO_GZIP_H
#define GT_IO_GZIP_H

#include "io/file.h"

#include <zlib.h>

enum { DEFLATE_RATIO = 1032 }; /* the most bytes that one byte of deflated data can stand for */

typedef struct {
    const file *file;
    int64_t position; /* in the file: the next byte to read */
    bool is_gzipped;
    bool has_ended; /* the rest is for a gzipped file */
    z_stream stream;
    unsigned char input[16384];
} gzip_reader;

/* `f` is open. On success, call gt__end_gzip. */
bool gt__start_gzip(gzip_reader *r, const file *f);
void gt__end_gzip(gzip_reader *r);

/* Reads up to `size` bytes, and returns how many there were. The checksum is compared by a read that meets the end. */
int64_t gt__read_gzip(gzip_reader *r, void *to, int64_t size);

#endif
