#include "parser.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char path[64];

static void remove_input(void) { unlink(path); }

void check_round_trip(gt_tensor t, const char *file) {
    if (gt_is_failed(t) || gt_save_npy(file, t) != GT_OK) return;
    const gt_dtype dtype = gt_dtype_of(t);
    static const size_t element_sizes[] = {[GT_F32] = 4, [GT_F64] = 8, [GT_I64] = 8, [GT_U8] = 1};
    const void *again = gt_data(gt_load_npy(gt_context_of(t), file), dtype);
    if (gt_error(gt_context_of(t)) == GT_ERROR_MEMORY) return;
    if (!again || memcmp(gt_data(t, dtype), again, (size_t)gt_numel(t) * element_sizes[dtype]) != 0) abort();
}

const char *file_of(const uint8_t *data, size_t size) {
    if (!path[0]) {
        /* In memory where possible, as a save waits for the disk. */
        (void)snprintf(path, sizeof path, "%s/gradtape-fuzz-XXXXXX", access("/dev/shm", W_OK) ? "/tmp" : "/dev/shm");
        if (close(mkstemp(path)) != 0 || atexit(remove_input) != 0) abort();
    }
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(data, 1, size, file) != size || fclose(file) != 0) abort();
    return path;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    gt_context *ctx = gt_context_new(&(gt_options){.threads = 1, .memory_limit = 16 << 20});
    parse(ctx, data, size);
    /* A bad file is the file's fault, and not that of an argument. */
    const gt_status status = gt_error(ctx);
    if (status != GT_OK && status != GT_ERROR_FORMAT && status != GT_ERROR_MEMORY) {
        (void)fprintf(stderr, "%s\n", gt_error_message(ctx));
        abort();
    }
    gt_context_free(ctx);
    return 0;
}
