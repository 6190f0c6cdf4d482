#include "core/handle.h"

enum { SLOTS_AT_ONCE = 64 };

void gt__drop(gt_context *ctx, value *v) {
    const value old = *v;
    *v = (value){0};
    if (!old.tensor) return;
    drop_tensor(ctx, old.tensor);
    drop_node(ctx, old.node);
}

void gt__free_borrowed(gt_context *ctx, storage *s) {
    const loan ended = *loan_of(s);
    pool_give(&ctx->pool, s, s->block_size);
    gt__run_hook(ctx, ended.release, ended.user);
}

bool gt__add_slots(gt_context *ctx, value v) {
    slot *slots = gt__pool_resident(&ctx->pool, SLOTS_AT_ONCE * sizeof *slots);
    if (!slots) {
        gt__report_memory(ctx, SLOTS_AT_ONCE * sizeof *slots);
        gt__drop(ctx, &v);
        return false;
    }
    for (slot *s = slots + SLOTS_AT_ONCE - 1; s >= slots; s--) {
        *s = (slot){.generation = 1, .ctx = ctx, .next = ctx->free_slots};
        ctx->free_slots = s;
    }
    return true;
}

gt_tensor gt__handle(gt_context *ctx, value v) { return adopt(ctx, held(v)); }

/* The slot is free before anything is dropped, as a release hook may call back in. */
ALWAYS_INLINE void end_slot(gt_context *ctx, slot *s) {
    const value v = s->value;
    unlink_slot(s);
    s->generation++;
    s->next = ctx->free_slots;
    ctx->free_slots = s;
    if (--v.tensor->handles == 0 && v.tensor->leaf) gt__end_leaf(ctx, v.tensor);
    drop_tensor(ctx, v.tensor);
    drop_node(ctx, v.node);
}

void gt__end_handle(gt_tensor t) {
    if (is_live(t)) end_slot(slot_of(t)->ctx, slot_of(t));
}

void gt__end_slots(gt_context *ctx, slot **list) {
    while (*list)
        end_slot(ctx, *list);
}
