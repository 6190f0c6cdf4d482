#include "base/error.h"

#include "base/observer.h"

#include <string.h>

void gt__report_as(gt_context *ctx, const char *name, gt_status status, const char *format, va_list values) {
    if (!ok(ctx)) return;
    char text[MESSAGE_SIZE]; /* not written in place, as the values may quote the last message */
    const int start = name ? snprintf(text, sizeof text, "%s: ", name) : 0;
    (void)vsnprintf(text + start, sizeof text - (size_t)start, format, values);
    if (ctx->closure_of) {
        const size_t end = strlen(text);
        (void)snprintf(text + end, sizeof text - end, " (in the backward of %s)", ctx->closure_of);
    }
    memcpy(ctx->error.message, text, strlen(text) + 1);
    ctx->error.status = status;
    ctx->error.announced = false;
    ctx->has_pending = true;
}

void gt__report(gt_context *ctx, gt_status status, const char *format, ...) {
    if (!ok(ctx)) return;
    INVARIANT(ctx->function); /* some public call has been entered */
    va_list values;
    va_start(values, format);
    gt__report_as(ctx, ctx->function, status, format, values);
    va_end(values);
}

gt_status gt_error(const gt_context *ctx) { return status_of(ctx); }

const char *gt_error_message(const gt_context *ctx) {
    if (!ctx) return "the context is NULL; a gt_context_new that fails tells on_error why";
    return ok(ctx) ? "" : ctx->error.message;
}

void gt_clear_error(gt_context *ctx) {
    if (!ctx || ctx->error.held) return;
    if (!ok(ctx) && !ctx->function) note_crossing(ctx, CLEARS_ERROR);
    ctx->error.status = GT_OK;
}

const char *gt_status_name(gt_status status) {
    static const char *const names[] = {
        [GT_OK] = "GT_OK",
        [GT_ERROR_ARGUMENT] = "GT_ERROR_ARGUMENT",
        [GT_ERROR_SHAPE] = "GT_ERROR_SHAPE",
        [GT_ERROR_DTYPE] = "GT_ERROR_DTYPE",
        [GT_ERROR_EXPIRED] = "GT_ERROR_EXPIRED",
        [GT_ERROR_GRAPH] = "GT_ERROR_GRAPH",
        [GT_ERROR_MEMORY] = "GT_ERROR_MEMORY",
        [GT_ERROR_IO] = "GT_ERROR_IO",
        [GT_ERROR_FORMAT] = "GT_ERROR_FORMAT",
        [GT_ERROR_NOT_FINITE] = "GT_ERROR_NOT_FINITE",
    };
    return (size_t)status < sizeof names / sizeof *names ? names[status] : "?";
}
