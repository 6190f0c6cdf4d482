#include "parser.h"

void parse(gt_context *ctx, const uint8_t *data, size_t size) {
    const char *path = file_of(data, size);
    check_round_trip(gt_load_idx(ctx, path), path);
}
