/* Users' release hooks. The engine never calls one while it is at work, as a hook may call back in and change anything.
 * It queues the hook, and core/call.c runs the queue just before control returns to the user. */
#ifndef GT_BASE_HOOK_H
#define GT_BASE_HOOK_H

#include "base/memory.h"

/* Lies inside `block`, which is given back after the hook has run. */
typedef struct hook {
    void (*release)(void *user); /* may be NULL */
    void *user;
    void *block;
    size_class bin;
    struct hook *next; /* in the queue */
} hook;

static inline void queue_hook(gt_context *ctx, hook *h) {
    if (!h->release) {
        give_block(ctx, h->block, h->bin);
        return;
    }
    hook_queue *queue = &ctx->hooks;
    h->next = NULL;
    if (queue->first) {
        queue->last->next = h;
    } else {
        queue->first = h;
    }
    queue->last = h;
    ctx->has_pending = true;
}

#endif
