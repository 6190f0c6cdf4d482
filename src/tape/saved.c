#include "tape/saved.h"

static uint32_t digest_of_all(storage *s) { return add_to_digest(0, &first_view(s)->tensor); }

void gt__note_contents(storage *s) { s->digest = digest_of_all(s); }

bool gt__have_contents_changed(storage *s) { return digest_of_all(s) != s->digest; }

void gt__expose(gt_context *ctx, storage *s) {
    if (s->exposed_at) return;
    s->exposed_at = ++ctx->tape.clock;
    s->checked_in = (uint16_t)(ctx->tape.passes_begun - 1);
    if (s->is_relied_on) gt__note_contents(s);
}

/* Many nodes may have saved parts of one large storage, so a pass reads it only once. */
static bool has_changed_since_exposed(const gt_context *ctx, storage *s) {
    if (ctx->tape.passes > 0 && s->checked_in == ctx->tape.passes_begun) return false;
    if (gt__have_contents_changed(s)) return true;
    s->checked_in = ctx->tape.passes_begun;
    return false;
}

const view *gt__find_changed(const gt_context *ctx, const node *n) {
    const view *first_exposed = NULL;
    uint32_t digest = 0;
    for (int i = 0; i < n->saved_count; i++) {
        const view *v = saved_of(n)[i].view;
        if (!v) continue;
        storage *s = v->tensor.storage;
        if (is_written_since(v, n->number)) return v;
        if (!s->exposed_at) continue;
        if (s->exposed_at > n->number) {
            if (has_changed_since_exposed(ctx, s)) return v;
            continue;
        }
        digest = add_to_digest(digest, &v->tensor);
        if (!first_exposed) first_exposed = v;
    }
    return digest == n->digest ? NULL : first_exposed;
}

bool gt__check_saved(gt_context *ctx, const node *n) {
    if (n->consumed) {
        return REJECT(ctx, GT_ERROR_GRAPH,
                      "an earlier backward pass freed what %s saved; give it GT_RETAIN_GRAPH, or "
                      "gt_detach what is carried over from it",
                      n->name);
    }
    const view *changed = gt__find_changed(ctx, n);
    if (!changed) return true;
    if (is_written_since(changed, n->number)) {
        return REJECT(ctx, GT_ERROR_GRAPH, "a tensor of shape %s that %s saved has been written to since",
                      SHAPE(&changed->tensor), n->name);
    }
    return REJECT(ctx, GT_ERROR_GRAPH,
                  "a tensor that %s saved has been written to since, through a pointer; write after the backward "
                  "pass, or give the op a gt_clone",
                  n->name);
}

view *gt__view_of_saved(gt_context *ctx, value saved) {
    if (saved.view) return held((value){.view = saved.view}).view;
    return HAS_DIRECT_WAY && saved.node ? gt__view_of_scalar(ctx, saved.node) : NULL;
}
