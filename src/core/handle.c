#include "core/handle.h"

#include <gradtape/scope.h>

/* A long tape gets its slots in long runs, which the processor reads ahead. */
enum { FEWEST_SLOTS = SAVES_SPACE ? 16 : 32, MOST_SLOTS = 4096, LIVE_BYTES_PER_SLOT = 4096 };

bool gt__add_slots(gt_context *ctx, value v) {
    const int64_t count = min64(max64((int64_t)(ctx->memory.live / LIVE_BYTES_PER_SLOT), FEWEST_SLOTS), MOST_SLOTS);
    slot *slots = gt__take_permanent(ctx, (size_t)count * sizeof *slots);
    if (!slots) {
        gt__drop_value(ctx, &v);
        return false;
    }
    for (int64_t i = count - 1; i >= 0; i--) {
        slots[i] = (slot){.generation = 1, .ctx = ctx, .next = ctx->handles.free_slots};
        ctx->handles.free_slots = &slots[i];
    }
    return true;
}

bool gt__give_view(gt_context *ctx, slot *s) {
    const observer *watching = ctx->observer; /* the scalar is older than it, so the view must seem so too */
    ctx->observer = NULL;
    s->value.view = gt__view_of_scalar(ctx, s->value.node);
    ctx->observer = watching;
    if (s->value.view) s->value.view->handles++;
    return s->value.view != NULL;
}

gt_tensor gt__new_handle(gt_context *ctx, value v) { return adopt(ctx, held(v)); }

ALWAYS_INLINE void end_slot(gt_context *ctx, slot *s) {
    const value v = s->value;
    unlink_slot(s);
    s->generation++;
    s->owner = NULL;
    s->next = ctx->handles.free_slots;
    ctx->handles.free_slots = s;
    if (v.view) {
        v.view->handles--;
        if (v.view->leaf && v.view->handles == 0) gt__end_leaf(ctx, v.view);
        drop_view(ctx, v.view);
    }
    drop_node(ctx, v.node);
}

void gt__end_handle(gt_tensor t) {
    if (is_live(t)) end_slot(slot_of(t)->ctx, slot_of(t));
}

/* Returns the slot after this one, which may be NULL. */
ALWAYS_INLINE const slot *prefetch_value(const slot *s) {
    if (SAVES_SPACE || !s) return NULL;
    __builtin_prefetch(s->value.node, 1);
    if (s->value.view) prefetch_lines((uintptr_t)s->value.view - sizeof(storage), 2);
    return s->next;
}

/* `ahead` moves twice as fast, until it has a lead that hides the wait for a long step's memory. */
void gt__empty_scope(gt_context *ctx, scope *s) {
    enum { LEAD = 12 };
    const slot *ahead = s->slots;
    for (int64_t ended = 0; s->slots; ended++) {
        INVARIANT(s->slots->owner == s);
        ahead = prefetch_value(ahead);
        if (ended < LEAD) ahead = prefetch_value(ahead);
        end_slot(ctx, s->slots);
    }
}

static void end_released(gt_context *ctx) {
    slot *s = atomic_exchange(&ctx->handles.released_later, ctx->failure);
    while (s != ctx->failure) {
        slot *next = atomic_exchange(&s->next_released, NULL);
        if (s->owner) end_slot(ctx, s);
        s = next;
    }
}

/* The list ends at the context's `failure` slot, so that NULL can mean that a slot is in no list. */
void gt_release_later(gt_tensor t) {
    if (!is_live(t)) return;
    slot *s = slot_of(t);
    /* A handle in an open scope is left to that scope, which could end it and reuse its slot before its turn came. */
    if (s->owner->outer) return;
    gt_context *ctx = s->ctx;
    ctx->handles.end_released = end_released;
    slot *first = NULL;
    if (!atomic_compare_exchange_strong(&s->next_released, &first, ctx->failure)) return;
    first = ctx->handles.released_later;
    do {
        s->next_released = first;
    } while (!atomic_compare_exchange_weak(&ctx->handles.released_later, &first, s));
    ctx->has_pending = true;
}

scope *gt__take_users_scope(gt_context *ctx) {
    scope *s = ctx->handles.free_scopes;
    if (!s) return gt__take_permanent(ctx, sizeof *s);
    ctx->handles.free_scopes = s->outer;
    return s;
}

scope *gt__end_users_scope(gt_context *ctx, scope *s) {
    INVARIANT(!s->sealed && s->outer);
    scope *outer = s->outer;
    gt__empty_scope(ctx, s);
    if (s->ran_pass) end_step(ctx);
    s->outer = ctx->handles.free_scopes;
    ctx->handles.free_scopes = s;
    return outer;
}

gt_tensor gt__new_slot(gt_context *ctx, value v) { return new_slot_in_line(ctx, v); }
