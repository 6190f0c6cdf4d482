#include "kernels/repeat.h"

#include "kernels/inspect.h"

#include <string.h>

void gt__exchange_stream(gt_context *ctx, const stream_problem *p) {
    if (p->old_state) *(uint64_t *)p->old_state->data = ctx->random;
    if (p->new_state) ctx->random = *(const uint64_t *)p->new_state->data;
}

#define FNV_OFFSET 0xcbf29ce484222325U
#define FNV_PRIME 0x100000001b3U

/* FNV-1a, by words. Integers have no history to check, so they all get the digest of nothing. */
static uint64_t digest_of(const tensor *t) {
    const int64_t size = size_of(t->dtype);
    uint64_t digest = FNV_OFFSET;
    for (int64_t i = 0; is_real(t->dtype) && i < t->count; i++) {
        const char *element = t->contiguous ? t->data + i * size : gt__element(t, i);
        for (int64_t at = 0; at < size; at += (int64_t)sizeof(uint32_t)) {
            uint32_t word;
            memcpy(&word, element + at, sizeof word);
            digest = (digest ^ word) * FNV_PRIME;
        }
    }
    return digest;
}

void gt__take_digest(gt_context *ctx, const digest_problem *p) {
    (void)ctx;
    *(uint64_t *)p->digest->data = digest_of(p->x);
}

void gt__check_digest(gt_context *ctx, const digest_check *p) {
    if (is_real(p->x->dtype) && digest_of(p->x) == *(const uint64_t *)p->digest->data) return;
    gt__report(ctx, GT_ERROR_GRAPH, "the function gave other values this time; was something that it uses changed?");
}

void gt__check_finiteness(gt_context *ctx, const finiteness_check *p) {
    if ((gt__first_not_finite(p->x) < 0) == p->was_finite) return;
    gt__report(ctx, GT_ERROR_NOT_FINITE,
               "a Jacobian that was %s when it was captured is %s now, which takes other work; call the step itself",
               p->was_finite ? "finite" : "not finite", p->was_finite ? "not" : "finite");
}
