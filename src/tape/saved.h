/* Noticing that a value has changed since a node saved it.
 *
 * The library's own writes stamp the storage with the time. Writes through a pointer cannot be seen, so a storage that
 * is exposed to one is watched by its contents: a node keeps a digest of all such values that it saves. If a storage is
 * exposed only after it was saved, it keeps a digest of itself. */
#ifndef GT_TAPE_SAVED_H
#define GT_TAPE_SAVED_H

#include "kernels/digest.h"
#include "tape/node.h"

/* Makes v the node's saved value i, in the order of i. v may be empty, or the node's own result. */
ALWAYS_INLINE void save(node *n, int i, value v) {
    saved_of(n)[i] = v;
    if (v.node && v.node != n) v.node->refs++;
    if (!v.view) return;
    storage *s = v.view->tensor.storage;
    v.view->refs++;
    s->is_relied_on = true;
    if (UNLIKELY(s->exposed_at)) n->digest = add_to_digest(n->digest, &v.view->tensor);
}

/* What is wrong with a node's saved values: NULL, or the first of them that has changed or may have. */
const view *gt__find_changed(const gt_context *ctx, const node *n);

/* Reports why the node's backward cannot run, if it cannot. */
bool gt__check_saved(gt_context *ctx, const node *n);

/* The same, with no call for a node whose values are as they were. */
ALWAYS_INLINE bool check_saved(gt_context *ctx, const node *n) {
    if (SAVES_SPACE) return gt__check_saved(ctx, n);
    bool is_in_doubt = n->consumed;
    uint32_t digest = 0;
    for (int i = 0; i < n->saved_count && !is_in_doubt; i++) {
        const view *v = saved_of(n)[i].view;
        if (!v) continue;
        is_in_doubt = is_written_since(v, n->number);
        if (UNLIKELY(v->tensor.storage->exposed_at)) digest = add_to_digest(digest, &v->tensor);
    }
    return LIKELY(!is_in_doubt && digest == n->digest) || gt__check_saved(ctx, n);
}

/* Drops the saved values of a node whose backward has run. The caller holds a reference to it. */
ALWAYS_INLINE void consume(gt_context *ctx, node *n) {
    for (int i = 0; i < n->saved_count; i++) {
        const value saved = saved_of(n)[i];
        if (saved.view) drop_view(ctx, saved.view);
        if (saved.node != n) drop_node(ctx, saved.node);
        if (saved.view || saved.node) n->consumed = true;
    }
}

/* A saved value's view, with one more reference; a new one for a scalar that lies in its node. NULL for no value, or on
 * failure. */
view *gt__view_of_saved(gt_context *ctx, value saved);

/* Fetches the start of what a node has saved, shortly before its turn. */
ALWAYS_INLINE void prefetch_saved(const node *n) {
    enum { LINES = 4 }; /* the headers, and a short vector */
    for (int i = 0; !SAVES_SPACE && i < n->saved_count && i < MAX_OPERANDS_WITH_MAPS; i++) {
        const view *v = saved_of(n)[i].view;
        if (v) prefetch_lines((uintptr_t)v - sizeof(storage), LINES);
    }
}

/* For a pointer that is about to be given out. */
void gt__expose(gt_context *ctx, storage *s);

/* For an exposed storage that is not wrapped: notes its contents, and says whether they have changed since. */
void gt__note_contents(storage *s);
bool gt__have_contents_changed(storage *s);

#endif
