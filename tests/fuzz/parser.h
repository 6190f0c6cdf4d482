/* What the parsers' targets share. */
#ifndef FUZZ_PARSER_H
#define FUZZ_PARSER_H

#include <gradtape/gradtape.h>
#include <gradtape/io.h>

/* Each target defines this. */
void parse(gt_context *ctx, const uint8_t *data, size_t size);

/* The path of a file with these bytes, which may be replaced. */
const char *file_of(const uint8_t *data, size_t size);

/* Aborts unless `t`, if it was loaded, comes back from a .npy file with the same bits. */
void check_round_trip(gt_tensor t, const char *path);

#endif
