/* References, handles and scopes: the bookkeeping of every op, so most of it is inline. */
#ifndef GT_CORE_HANDLE_H
#define GT_CORE_HANDLE_H

#include "core/error.h"

/* ---- References */

void gt__free_borrowed(gt_context *ctx, storage *s);
void gt__free_node(gt_context *ctx, node *n);
void gt__end_leaf(gt_context *ctx, tensor *t);

ALWAYS_INLINE size_t header_size(int rank) { return sizeof(tensor) + 2 * (size_t)rank * sizeof(int64_t); }

ALWAYS_INLINE tensor *first_tensor(storage *s) { return (tensor *)(s + 1); }
static inline loan *loan_of(storage *s) { return (loan *)((char *)s + s->block_size) - 1; }

ALWAYS_INLINE void drop_tensor(gt_context *ctx, tensor *t) {
    if (--t->refs) return;
    storage *s = t->storage;
    if (t != first_tensor(s)) pool_give(&ctx->pool, t, header_size(t->rank));
    if (--s->refs) return;
    if (s->borrowed)
        gt__free_borrowed(ctx, s);
    else
        pool_give(&ctx->pool, s, s->block_size);
}

ALWAYS_INLINE void drop_node(gt_context *ctx, node *n) {
    if (n && --n->refs == 0) gt__free_node(ctx, n);
}

ALWAYS_INLINE value held(value v) {
    v.tensor->refs++;
    if (v.node) v.node->refs++;
    return v;
}

/* Empties *v, if it holds anything. */
void gt__drop(gt_context *ctx, value *v);

/* ---- Handles */

ALWAYS_INLINE slot *slot_of(gt_tensor t) { return t.slot; }
ALWAYS_INLINE bool is_none(gt_tensor t) { return !t.slot && !t.generation; }
ALWAYS_INLINE bool is_live(gt_tensor t) { return t.slot && slot_of(t)->generation == t.generation; }

/* These take a live handle. */
ALWAYS_INLINE value value_of(gt_tensor t) { return slot_of(t)->value; }
ALWAYS_INLINE tensor *tensor_of(gt_tensor t) { return slot_of(t)->value.tensor; }

ALWAYS_INLINE void link_slot(slot *s, slot **list, frame *owner) {
    s->owner = owner;
    s->link = list;
    s->next = *list;
    if (s->next) s->next->link = &s->next;
    *list = s;
}

ALWAYS_INLINE void unlink_slot(slot *s) {
    *s->link = s->next;
    if (s->next) s->next->link = s->link;
}

ALWAYS_INLINE void move_slot(slot *s, frame *to) {
    unlink_slot(s);
    link_slot(s, &to->slots, to);
}

ALWAYS_INLINE void keep_slot(slot *s) {
    unlink_slot(s);
    link_slot(s, &s->ctx->kept, NULL);
}

/* Adds free slots, or drops v and fails. */
bool gt__add_slots(gt_context *ctx, value v);

/* A new handle in the innermost scope, which takes over v's references. */
ALWAYS_INLINE gt_tensor adopt(gt_context *ctx, value v) {
    if (__builtin_expect(!ctx->free_slots, 0) && !gt__add_slots(ctx, v)) return failed(ctx);
    slot *s = ctx->free_slots;
    ctx->free_slots = s->next;
    s->value = v;
    v.tensor->handles++;
    link_slot(s, &ctx->scope->slots, ctx->scope);
    return (gt_tensor){s, s->generation};
}

/* A new handle with references of its own. */
gt_tensor gt__handle(gt_context *ctx, value v);

/* Ends a handle, if it is live. */
void gt__end_handle(gt_tensor t);

/* Ends every handle of a list. */
void gt__end_slots(gt_context *ctx, slot **list);

/* ---- Scopes */

bool gt__add_frame(gt_context *ctx);

ALWAYS_INLINE frame *push_frame(gt_context *ctx, const char *op, bool recording) {
    if (__builtin_expect(!ctx->free_frames, 0) && !gt__add_frame(ctx)) return NULL;
    frame *f = ctx->free_frames;
    ctx->free_frames = f->outer;
    *f = (frame){++ctx->last_scope, ctx->sealed, ctx->scope, NULL, op, recording};
    return ctx->scope = f;
}

/* Opens a scope of the library's own. Errors in it name `op`; NULL is for one in which a callback runs. */
ALWAYS_INLINE bool open_sealed(gt_context *ctx, const char *op, bool recording) {
    const frame *f = push_frame(ctx, op, recording);
    if (f) ctx->sealed = f->id;
    return f != NULL;
}

/* Ends the scopes that are open inside f. */
void gt__end_inner_scopes(gt_context *ctx, const frame *f);

/* Ends all that is in a scope, and leaves it open. */
ALWAYS_INLINE void empty_scope(gt_context *ctx, frame *f) {
    if (ctx->scope != f) gt__end_inner_scopes(ctx, f);
    gt__end_slots(ctx, &f->slots);
}

/* Runs a user's hook, if any, from inside a call. It cannot end what that call is working on, leave a scope open in
 * it, or clear an error that it relies on. Accepts a NULL context. */
void gt__run_hook(gt_context *ctx, void (*hook)(void *user), void *user);

/* Ends the library's scope and any left open in it. `result` survives, if it is live, in the scope around. */
gt_tensor gt__close_sealed(gt_context *ctx, gt_tensor result);

#endif
