/* Handles and the scopes that own them. This is the bookkeeping of every op, so most of it is inline. */
#ifndef GT_CORE_HANDLE_H
#define GT_CORE_HANDLE_H

#include "tape/node.h"

/* What a gt_tensor points to. Slots last as long as the context, so a handle that has ended is always recognised. */
typedef struct slot {
    uint64_t generation; /* raised when the handle ends */
    gt_context *ctx;
    value value;                          /* referenced */
    struct scope *owner;                  /* NULL: the slot is free */
    struct slot *next, **link;            /* in the owner's list, where *link points to this slot, or among the free */
    _Atomic(struct slot *) next_released; /* not NULL while it waits in handle_state.released_later */
} slot;

/* An open scope. A user's lies in permanent memory. The library's own lie on the C stack, and are sealed: no callback
 * can end one, or any scope around it. */
typedef struct scope {
    uint64_t id; /* higher than that of any scope around it */
    struct scope *outer;
    slot *slots;    /* owned */
    bool recording; /* fixed while it is open */
    bool sealed;
    bool ran_pass; /* so its end is that of a step; see core/copies.h */
} scope;

/* ---- Reading handles */

ALWAYS_INLINE slot *slot_of(gt_tensor t) { return t.slot; }
ALWAYS_INLINE bool is_none(gt_tensor t) { return !t.slot && !t.generation; }
ALWAYS_INLINE bool is_live(gt_tensor t) { return t.slot && slot_of(t)->generation == t.generation; }
ALWAYS_INLINE bool is_live_in(const gt_context *ctx, gt_tensor t) { return is_live(t) && slot_of(t)->ctx == ctx; }

static inline bool is_failed(gt_tensor t) { return t.generation == FAILED_GENERATION || (!t.slot && t.generation); }
static inline gt_context *context_of(gt_tensor t) { return t.slot ? slot_of(t)->ctx : NULL; }

/* These need a live handle. Any call may fail, so test ok(ctx) before using them on its result. */
ALWAYS_INLINE value value_of(gt_tensor t) {
    INVARIANT(is_live(t));
    return slot_of(t)->value;
}
ALWAYS_INLINE node *history_of(gt_tensor t) { return history_of_value(value_of(t)); }

/* A user's handle may be of a scalar that has no view yet. ENTER and gt__check give it one. */
ALWAYS_INLINE view *view_of(gt_tensor t) {
    INVARIANT(value_of(t).view);
    return value_of(t).view;
}
ALWAYS_INLINE const tensor *tensor_of(gt_tensor t) { return &view_of(t)->tensor; }

/* False, and a report, without memory. */
bool gt__give_view(gt_context *ctx, slot *s);

/* These also take GT_NONE. */
ALWAYS_INLINE const tensor *tensor_or_null(gt_tensor t) { return t.slot ? tensor_of(t) : NULL; }
ALWAYS_INLINE bool is_tracked(gt_tensor t) { return t.slot && history_of(t); }

/* ---- Making, moving and ending handles */

ALWAYS_INLINE void link_slot(slot *s, scope *owner) {
    s->owner = owner;
    s->link = &owner->slots;
    s->next = owner->slots;
    if (s->next) s->next->link = &s->next;
    owner->slots = s;
}

ALWAYS_INLINE void unlink_slot(slot *s) {
    INVARIANT(s->owner && *s->link == s);
    *s->link = s->next;
    if (s->next) s->next->link = s->link;
}

ALWAYS_INLINE void move_slot(slot *s, scope *owner) {
    unlink_slot(s);
    link_slot(s, owner);
}

/* Makes a live handle last until it is ended by name. */
static inline void keep_handle(gt_tensor t) {
    gt_context *ctx = slot_of(t)->ctx;
    TELL(ctx, handle_outlives_scope, t);
    move_slot(slot_of(t), ctx->handles.kept);
}

/* Adds free slots. Otherwise it reports, and drops v. */
bool gt__add_slots(gt_context *ctx, value v);

/* A new handle in the innermost scope, which takes over v's references. */
ALWAYS_INLINE gt_tensor new_slot_in_line(gt_context *ctx, value v) {
    handle_state *handles = &ctx->handles;
    if (UNLIKELY(!handles->free_slots) && !gt__add_slots(ctx, v)) return failed(ctx);
    slot *s = handles->free_slots;
    handles->free_slots = s->next;
    s->value = v;
    if (v.view) v.view->handles++;
    link_slot(s, handles->innermost);
    return (gt_tensor){.slot = s, .generation = s->generation};
}

gt_tensor gt__new_slot(gt_context *ctx, value v);
#define new_slot INLINE_OR_SHARED(new_slot_in_line, gt__new_slot)

/* The same inside a call, which so ends the handle, unless that is its result. */
ALWAYS_INLINE gt_tensor adopt(gt_context *ctx, value v) {
    INVARIANT(ctx->handles.innermost->sealed && v.view);
    return new_slot(ctx, v);
}

/* A new handle with references of its own. */
gt_tensor gt__new_handle(gt_context *ctx, value v);

/* Ends a handle, if it is live. */
void gt__end_handle(gt_tensor t);

/* Ends the handles of a scope, and leaves it open. */
void gt__empty_scope(gt_context *ctx, scope *s);

/* ---- Scopes */

ALWAYS_INLINE bool is_recording(const gt_context *ctx) { return ctx->handles.innermost->recording; }

ALWAYS_INLINE void push_scope(gt_context *ctx, scope *s, bool recording, bool sealed) {
    handle_state *handles = &ctx->handles;
    *s = (scope){.id = ++handles->last_scope_id, .outer = handles->innermost, .recording = recording, .sealed = sealed};
    handles->innermost = s;
}

/* Opens a scope of the library's own, which cannot fail. This is the one way to switch recording on or off. */
ALWAYS_INLINE void open_scope(gt_context *ctx, scope *s, bool recording) { push_scope(ctx, s, recording, true); }

/* Hands t to the scope around s, if it is live and would end with s. Returns t. */
ALWAYS_INLINE gt_tensor escape(const scope *s, gt_tensor t) {
    if (is_live(t) && slot_of(t)->owner->id >= s->id) move_slot(slot_of(t), s->outer);
    return t;
}

ALWAYS_INLINE void close_scope(gt_context *ctx, scope *s) {
    INVARIANT(ctx->handles.innermost == s && s->sealed);
    if (s->slots) gt__empty_scope(ctx, s);
    ctx->handles.innermost = s->outer;
}

/* escape, then close_scope. */
ALWAYS_INLINE gt_tensor close_scope_with(gt_context *ctx, scope *s, gt_tensor result) {
    escape(s, result);
    close_scope(ctx, s);
    return result;
}

/* See core/copies.h. */
static inline void end_step(gt_context *ctx) {
    ctx->tape.step_start = ++ctx->tape.clock;
    ctx->tape.copied_leaves = 0;
    ctx->tape.reads_copy = false;
}

/* Memory for a user's scope; NULL, and a report, if there is none. */
scope *gt__take_users_scope(gt_context *ctx);

/* Ends a user's scope, and returns the one around it. The caller takes it out of the stack. */
scope *gt__end_users_scope(gt_context *ctx, scope *s);

#endif
