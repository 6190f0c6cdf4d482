#include "kernels/digest.h"

#include "kernels/inspect.h"

#include <string.h>

void gt__exchange_stream(gt_context *ctx, const stream_problem *p) {
    if (p->old_state) *(uint64_t *)p->old_state->data = ctx->random;
    if (p->new_state) ctx->random = *(const uint64_t *)p->new_state->data;
}

#define FNV_OFFSET 0xcbf29ce484222325U
#define FNV_PRIME 0x100000001b3U

enum { CHAINS = 4 }; /* as each multiplication of a chain waits for the last */

/* A step of FNV-1a, by words. */
ALWAYS_INLINE uint64_t mixed(uint64_t digest, uint64_t word) { return (digest ^ word) * FNV_PRIME; }

/* Its one or two words; a loop over them is much slower. */
ALWAYS_INLINE uint64_t with_element(uint64_t digest, const char *element, int64_t size) {
    uint32_t word;
    memcpy(&word, element, sizeof word);
    digest = mixed(digest, word);
    if (size == sizeof word) return digest;
    memcpy(&word, element + sizeof word, sizeof word);
    return mixed(digest, word);
}

/* Element i goes to chain i % CHAINS. Integers have no history to check, so they all get the digest of nothing. */
static uint64_t digest_of(const tensor *t) {
    const int64_t size = size_of(t->dtype);
    const int64_t count = is_real(t->dtype) ? t->count : 0;
    const int64_t grouped = t->contiguous ? count - count % CHAINS : 0;
    uint64_t chains[CHAINS] = {FNV_OFFSET, FNV_OFFSET, FNV_OFFSET, FNV_OFFSET};
    for (int64_t i = 0; i < grouped; i += CHAINS) {
#pragma GCC unroll 4
        for (int chain = 0; chain < CHAINS; chain++) {
            chains[chain] = with_element(chains[chain], t->data + (i + chain) * size, size);
        }
    }
    for (int64_t i = grouped; i < count; i++) {
        chains[i % CHAINS] = with_element(chains[i % CHAINS], gt__element(t, i), size);
    }
    uint64_t digest = FNV_OFFSET;
    for (int chain = 0; chain < CHAINS; chain++) {
        digest = mixed(digest, chains[chain]);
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
