/* The life of a context. */
#include "base/buffer.h"
#include "base/platform.h"
#include "base/threads.h"
#include "core/call.h"
#include "kernels/kernel.h"
#include "kernels/random/stream.h"

#define QUOTED(number) #number
#define VERSION_TEXT(major, minor, patch) QUOTED(major) "." QUOTED(minor) "." QUOTED(patch)

/* The one block of a context. */
typedef struct {
    gt_context ctx;
    scope root; /* owns what is made while no other scope is open */
    scope kept;
    slot failure;
} context_block;

enum { KEPT_ID, ROOT_ID }; /* nothing escapes from a scope with a lower id than any open one */

static gt_context *refuse(const gt_options *options, gt_status status, const char *message) {
    if (options->on_error) options->on_error(options->on_error_user, status, message);
    return NULL;
}

static gt_context *refuse_memory(const gt_options *options) {
    char message[sizeof "gt_context_new: no memory for the context of  bytes in a buffer of " +
                 2 * (size_t)LONGEST_LENGTH_TEXT];
    const int length = snprintf(message, sizeof message, "gt_context_new: no memory for the context of %zu bytes",
                                sizeof(context_block));
    const size_t buffer_size = gt__buffer_usage(&options->allocator).size;
    if (buffer_size > 0)
        (void)snprintf(message + length, sizeof message - (size_t)length, " in a buffer of %zu", buffer_size);
    return refuse(options, GT_ERROR_MEMORY, message);
}

static void set_up(context_block *block, const gt_options *options, gt_allocator allocator) {
    uint64_t seed = options->seed;
    *block = (context_block){
        .ctx =
            {
                .instruction_set = gt__choose_instruction_set(),
                .random = next_bits(&seed), /* so that the streams of nearby seeds start far apart */
                .failure = &block->failure,
                .handles = {.innermost = &block->root,
                            .kept = &block->kept,
                            .last_scope_id = ROOT_ID,
                            .released_later = &block->failure},
                .team = gt__new_team(options->threads),
                .error = {.on_error = options->on_error, .on_error_user = options->on_error_user},
                .memory = {.held = sizeof *block,
                           .limit = options->memory_limit,
                           .allocator_calls = 1,
                           .allocator = allocator},
            },
        .root = {.id = ROOT_ID, .recording = true},
        .kept = {.id = KEPT_ID},
        .failure = {.ctx = &block->ctx},
    };
}

gt_context *gt_context_new(const gt_options *options) {
    static const gt_options defaults;
    if (!options) options = &defaults;
    if (options->threads < 0) return refuse(options, GT_ERROR_ARGUMENT, "gt_context_new: threads is negative");
    if (!options->allocator.allocate != !options->allocator.release) {
        return refuse(options, GT_ERROR_ARGUMENT, "gt_context_new: an allocator needs both of its functions");
    }
    const gt_allocator allocator = options->allocator.allocate ? options->allocator : gt__default_allocator();
    if (!allocator.allocate) {
        return refuse(options, GT_ERROR_MEMORY,
                      "gt_context_new: the program has no heap; give it an allocator, such as gt_buffer_allocator");
    }
    const bool fits = options->memory_limit == 0 || options->memory_limit >= sizeof(context_block);
    context_block *block = fits ? allocator.allocate(allocator.user, sizeof *block, BLOCK_ALIGNMENT) : NULL;
    if (!block) return refuse_memory(options);
    set_up(block, options, allocator);
    return &block->ctx;
}

static bool is_inside_callback(const call *c) {
    for (const scope *s = c->scope.outer; s; s = s->outer) {
        if (s->sealed) return true;
    }
    return false;
}

/* Ends the handles of the innermost scope that has any. Kept handles go last, as release hooks may still end some. */
static bool try_emptying_a_scope(gt_context *ctx) {
    scope *s = ctx->handles.innermost;
    while (s && !s->slots) {
        s = s->outer;
    }
    if (!s) s = ctx->handles.kept;
    if (!s->slots) return false;
    gt__empty_scope(ctx, s);
    return true;
}

void gt_context_free(gt_context *ctx) {
    call c;
    if (!enter(&c, __func__, ctx)) return;
    if (is_inside_callback(&c)) {
        gt__report(ctx, GT_ERROR_ARGUMENT, "a callback cannot free its own context");
        leave_with_status(&c);
        return;
    }
    /* While an error stands, release hooks can make no new tensor. */
    ctx->error.status = GT_ERROR_EXPIRED;
    ctx->error.announced = true;
    (void)snprintf(ctx->error.message, MESSAGE_SIZE, "%s: the context is being freed", __func__);
    do {
        gt__run_pending(ctx);
    } while (try_emptying_a_scope(ctx));
    gt__end_memory(ctx);
    const gt_allocator allocator = ctx->memory.allocator;
    allocator.release(allocator.user, ctx, sizeof(context_block));
}

const char *gt_version(void) { return VERSION_TEXT(GT_VERSION_MAJOR, GT_VERSION_MINOR, GT_VERSION_PATCH); }
