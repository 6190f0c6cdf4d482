#include "core/error.h"

#include "core/handle.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

static void call_on_error(void *context) {
    const gt_context *ctx = context;
    ctx->on_error(ctx->on_error_user, ctx->status, ctx->message);
}

GT_PRINTF(4, 0)
static void set_error(gt_context *ctx, gt_status status, const char *op, const char *format, va_list values) {
    char text[sizeof ctx->message]; /* the values may quote the last message */
    const int start = op ? snprintf(text, sizeof text, "%s: ", op) : 0;
    (void)vsnprintf(text + start, sizeof text - (size_t)start, format, values);
    const size_t end = strlen(text);
    if (ctx->closure_of) (void)snprintf(text + end, sizeof text - end, " (in the backward of %s)", ctx->closure_of);
    memcpy(ctx->message, text, strlen(text) + 1);
    ctx->status = status;
    if (ctx->on_error) gt__run_hook(ctx, call_on_error, ctx);
}

void gt__report(gt_context *ctx, gt_status status, const char *format, ...) {
    if (!ok(ctx)) return;
    va_list values;
    va_start(values, format);
    set_error(ctx, status, ctx->scope->op ? ctx->scope->op : ctx->op, format, values);
    va_end(values);
}

gt_tensor gt_fail(gt_context *ctx, gt_status status, const char *format, ...) {
    if (!ok(ctx)) return failed(ctx);
    ctx->op = __func__;
    if (!format || status == GT_OK) return FAIL(ctx, GT_ERROR_ARGUMENT, "needs a message, and a status but GT_OK");
    va_list values;
    va_start(values, format);
    set_error(ctx, status, NULL, format, values);
    va_end(values);
    return failed(ctx);
}

void gt__report_memory(gt_context *ctx, size_t size) {
    const pool *p = &ctx->pool;
    if (p->at_limit)
        gt__report(ctx, GT_ERROR_MEMORY, "%zu more bytes, with %zu held, would pass the memory limit of %zu", size,
                   p->held, p->limit);
    else
        gt__report(ctx, GT_ERROR_MEMORY, "out of memory: %zu bytes were refused, with %zu held", size, p->held);
}

bool gt__check_pointer(gt_context *ctx, bool given, const char *what) {
    return given || REJECT(ctx, GT_ERROR_ARGUMENT, "%s is NULL", what);
}

bool gt__check_array(gt_context *ctx, bool given, int64_t count, const char *what) {
    if (count < 0) return REJECT(ctx, GT_ERROR_ARGUMENT, "the count of %s is negative: %" PRId64, what, count);
    return gt__check_pointer(ctx, given || count == 0, what);
}

bool gt__check_range(gt_context *ctx, const char *what, double number, double low, double high) {
    if (isfinite(number) && number >= low && number <= high) return true;
    return REJECT(ctx, GT_ERROR_ARGUMENT, "%s is %g, but must be finite and in [%g, %g]", what, number, low, high);
}

bool gt__check_stream(gt_context *ctx, FILE *stream) {
    return (fflush(stream) == 0 && !ferror(stream)) ||
           REJECT(ctx, GT_ERROR_IO, "cannot write to the stream: %s", strerror(errno));
}

gt_status gt_error(const gt_context *ctx) { return status_of(ctx); }

const char *gt_error_message(const gt_context *ctx) {
    return !ctx ? "the context is NULL" : ok(ctx) ? "" : ctx->message;
}

void gt_clear_error(gt_context *ctx) {
    /* The call that is failing relies on the error until it returns. */
    if (ctx && !ctx->error_held) ctx->status = GT_OK;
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
