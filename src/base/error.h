/* The sticky error. Setting it runs no code of the user's: on_error is called when the failing call returns. */
#ifndef GT_BASE_ERROR_H
#define GT_BASE_ERROR_H

#include "base/context.h"

#include <inttypes.h>
#include <stdarg.h>

#define FAILED_GENERATION UINT64_MAX

/* Everything in this header accepts a NULL context, which counts as one with an error. */
ALWAYS_INLINE bool ok(const gt_context *ctx) { return ctx && ctx->error.status == GT_OK; }

static inline gt_status status_of(const gt_context *ctx) { return ctx ? ctx->error.status : GT_ERROR_ARGUMENT; }

static inline gt_tensor failed(const gt_context *ctx) {
    return (gt_tensor){.slot = ctx ? ctx->failure : NULL, .generation = FAILED_GENERATION};
}

/* Sets the error, unless one stands. The message starts with the name of the function that the user called. */
RARELY_CALLED void gt__report(gt_context *ctx, gt_status status, const char *format, ...) GT_PRINTF(3, 4);

/* The same with any name in front, or none. */
RARELY_CALLED void gt__report_as(gt_context *ctx, const char *name, gt_status status, const char *format,
                                 va_list values) GT_PRINTF(4, 0);

/* gt__report as an expression that gives a failed tensor, or false. */
#define FAIL(ctx, ...) (gt__report(ctx, __VA_ARGS__), failed(ctx))
#define REJECT(ctx, ...) (gt__report(ctx, __VA_ARGS__), false)

#endif
