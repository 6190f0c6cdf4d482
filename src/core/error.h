/* The sticky error. */
#ifndef GT_CORE_ERROR_H
#define GT_CORE_ERROR_H

#include "core/objects.h"

#include <inttypes.h>

/* Sets the error unless one stands, naming the outermost public function at work. Accepts NULL. */
void gt__report(gt_context *ctx, gt_status status, const char *format, ...) GT_PRINTF(3, 4) __attribute__((cold));

ALWAYS_INLINE bool ok(const gt_context *ctx) { return ctx && ctx->status == GT_OK; }
static inline gt_status status_of(const gt_context *ctx) { return ctx ? ctx->status : GT_ERROR_ARGUMENT; }
static inline gt_tensor failed(gt_context *ctx) { return (gt_tensor){ctx ? &ctx->failure : NULL, UINT64_MAX}; }

/* gt__report as an expression: a failed tensor, or false. */
#define FAIL(ctx, ...) (gt__report(ctx, __VA_ARGS__), failed(ctx))
#define REJECT(ctx, ...) (gt__report(ctx, __VA_ARGS__), false)

static inline gt_status fail_all(gt_context *ctx, gt_tensor *outputs, int64_t count) {
    for (int64_t i = 0; outputs && i < count; i++)
        outputs[i] = failed(ctx);
    return status_of(ctx);
}

void gt__report_memory(gt_context *ctx, size_t size) __attribute__((cold));

/* pool_take that reports its failure. */
ALWAYS_INLINE void *take(gt_context *ctx, size_t size) {
    void *memory = pool_take(&ctx->pool, size);
    if (!memory) gt__report_memory(ctx, size);
    return memory;
}

/* Whether a pointer or an array of `count` entries was given; `what` names it. */
bool gt__check_pointer(gt_context *ctx, bool given, const char *what);
bool gt__check_array(gt_context *ctx, bool given, int64_t count, const char *what);

/* Whether a parameter is finite and in [low, high]. */
bool gt__check_range(gt_context *ctx, const char *what, double number, double low, double high);

/* Flushes a user's stream, and reports if anything could not be written. */
bool gt__check_stream(gt_context *ctx, FILE *stream);

#endif
