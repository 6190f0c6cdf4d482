#include "parser.h"

void parse(gt_context *ctx, const char *path) { check_round_trip(gt_load_npy(ctx, path), path); }
