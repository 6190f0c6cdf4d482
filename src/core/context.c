/* The life of a context. */
#include "core/call.h"
#include "core/run.h"
#include "core/stream.h"

static gt_context *refuse(const gt_options *options, gt_status status, const char *message) {
    if (options->on_error) options->on_error(options->on_error_user, status, message);
    return NULL;
}

gt_context *gt_context_new(const gt_options *options) {
    static const gt_options defaults;
    if (!options) options = &defaults;
    if (options->threads < 0) return refuse(options, GT_ERROR_ARGUMENT, "gt_context_new: threads is negative");
    if (!options->allocator.allocate != !options->allocator.release)
        return refuse(options, GT_ERROR_ARGUMENT, "gt_context_new: an allocator needs both of its functions");
    const gt_allocator allocator = options->allocator.allocate ? options->allocator : gt__default_allocator();
    const bool fits = !options->memory_limit || options->memory_limit >= sizeof(gt_context);
    gt_context *ctx = fits ? allocator.allocate(allocator.user, sizeof *ctx, POOL_UNIT) : NULL;
    if (!ctx) return refuse(options, GT_ERROR_MEMORY, "gt_context_new: no memory for the context");
    uint64_t seed = options->seed;
    *ctx = (gt_context){
        .scope = &ctx->root,
        .last_scope = 1,
        .root = {.id = 1, .recording = true},
        .random = next_bits(&seed), /* so that streams of nearby seeds start far apart */
        .team = gt__team(options->threads),
        .pool = {.held = sizeof *ctx, .limit = options->memory_limit, .calls = 1, .allocator = allocator},
        .failure = {.ctx = ctx},
        .on_error = options->on_error,
        .on_error_user = options->on_error_user,
    };
    ctx->instruction_set = gt__choose_kernels(ctx->kernels);
    return ctx;
}

void gt_context_free(gt_context *ctx) {
    if (!enter_context(__func__, ctx)) return;
    if (ctx->sealed) {
        gt__report(ctx, GT_ERROR_ARGUMENT, "a callback cannot free its own context");
        return;
    }
    /* With an error standing, release hooks can make nothing new in a scope that is already emptied. */
    ctx->status = GT_ERROR_EXPIRED;
    (void)snprintf(ctx->message, sizeof ctx->message, "%s: the context is being freed", __func__);
    /* Kept handles go last: release hooks may still end some, as DLPack's deleters do. */
    for (frame *f = ctx->scope; f; f = f->outer)
        gt__end_slots(ctx, &f->slots);
    gt__end_slots(ctx, &ctx->kept);
    gt__pool_end(&ctx->pool);
    const gt_allocator allocator = ctx->pool.allocator;
    allocator.release(allocator.user, ctx, sizeof *ctx);
}

gt_memory gt_memory_usage(const gt_context *ctx) {
    if (!ctx) return (gt_memory){0};
    const pool *p = &ctx->pool;
    return (gt_memory){p->live, p->peak, p->pooled - p->live, p->calls};
}

const char *gt_instruction_set(const gt_context *ctx) { return ctx ? ctx->instruction_set : ""; }

const char *gt_version(void) { return GRADTAPE_VERSION; }
