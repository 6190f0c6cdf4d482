/* What files have in common, whatever their medium. */
#include "io/file.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>

bool gt__file_error(const file *f, gt_status status, const char *format, ...) {
    char text[768];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(text, sizeof text, format, values);
    va_end(values);
    gt_fail(f->ctx, status, "%s: %.400s: %s", f->op, f->path ? f->path : "NULL", text);
    return false;
}

bool gt__system_error(const file *f, const char *action) {
    return gt__file_error(f, errno == ENOMEM ? GT_ERROR_MEMORY : GT_ERROR_IO, "cannot %s it: %s", action,
                          strerror(errno));
}

void *gt__buffer(const file *f, int64_t size) { return gt_mutable_data(gt_empty(f->ctx, GT_U8, GT_DIMS(size)), GT_U8); }

static void take_pointer(const gt_tensor *outputs, const gt_tensor *inputs, const void *state) {
    (void)outputs;
    **(const void **const *)state = gt_data(inputs[0], gt_dtype_of(inputs[0]));
}

const void *gt__peek(gt_tensor t) {
    const void *data = NULL;
    const void **const place = &data;
    const gt_raw_kernel kernel = {
        .run = take_pointer, .inputs = &t, .input_count = 1, .state = &place, .state_size = sizeof place};
    gt_run_raw_kernel(gt_context_of(t), &kernel);
    return data;
}

void *gt__zeroed(const file *f, int64_t count, size_t size) {
    void *memory = gt__buffer(f, count * (int64_t)size);
    if (memory) memset(memory, 0, (size_t)count * size);
    return memory;
}

bool gt__report_early_end(const file *f, int64_t needed) {
    return gt__file_error(f, GT_ERROR_FORMAT, "it ends after %" PRId64 " bytes, and at least %" PRId64 " are needed",
                          f->size, needed);
}

bool gt__open_file(file *f) { return is_ok(f) && f->medium->open(f); }

void gt__close_file(file *f) { f->medium->close(f); }

bool gt__read_at(const file *f, int64_t offset, void *to, int64_t size) {
    return is_ok(f) && f->medium->read(f, offset, to, size);
}

bool gt__write(const file *f, const void *data, int64_t size) { return is_ok(f) && f->medium->write(f, data, size); }
