/* What the parsers' targets share. */
#ifndef FUZZ_PARSER_H
#define FUZZ_PARSER_H

#include <gradtape/gradtape.h>
#include <gradtape/io.h>

/* Each target defines this. `path` holds the input, and may be replaced. */
void parse(gt_context *ctx, const char *path);

/* Aborts unless `t`, if it was loaded, comes back from a .npy file with the same bits. */
void check_round_trip(gt_tensor t, const char *path);

#endif
