#include "kernels/digest.h"

enum { WORD_BYTES = sizeof(uint64_t), CHAINS = 4 }; /* as each multiplication of a chain waits for the last */

ALWAYS_INLINE uint64_t word_at(const char *bytes) {
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

ALWAYS_INLINE uint64_t element_at(const char *bytes, int64_t size) {
    if (size == WORD_BYTES) return word_at(bytes);
    if (size == 1) return (uint8_t)*bytes;
    uint32_t half;
    memcpy(&half, bytes, sizeof half);
    return half;
}

uint64_t gt__mix_bytes(uint64_t digest, const char *bytes, int64_t size) {
    const char *const end = bytes + size;
    if (!SAVES_SPACE && size >= (int64_t)CHAINS * WORD_BYTES) {
        uint64_t chains[CHAINS] = {digest, digest + 1, digest + 2, digest + 3};
        while (end - bytes >= (int64_t)CHAINS * WORD_BYTES) {
#pragma GCC unroll 4
            for (int chain = 0; chain < CHAINS; chain++) {
                chains[chain] = mixed(chains[chain], word_at(bytes));
                bytes += WORD_BYTES;
            }
        }
        digest = mixed(mixed(chains[0], 0), chains[1]) + mixed(mixed(chains[2], 0), chains[3]);
    }
    for (; end - bytes >= WORD_BYTES; bytes += WORD_BYTES) {
        digest = mixed(digest, word_at(bytes));
    }
    for (; bytes < end; bytes++) {
        digest = mixed(digest, (uint8_t)*bytes);
    }
    return digest;
}

/* The axes from `axis` on. An expanded one is read only once. */
static uint64_t mix_axes(uint64_t digest, const tensor *t, int axis, const char *start) {
    const int64_t size = size_of(t->dtype);
    const int64_t step = t->stride[axis] * size;
    const int64_t length = step == 0 ? 1 : t->shape[axis];
    const bool is_last = axis == t->rank - 1;
    if (is_last && step == size) return gt__mix_bytes(digest, start, length * size);
    for (int64_t i = 0; i < length; i++) {
        const char *entry = start + i * step;
        digest = is_last ? mixed(digest, element_at(entry, size)) : mix_axes(digest, t, axis + 1, entry);
    }
    return digest;
}

/* Its axes by falling strides, so that a transposed tensor is read in the order of its memory too. */
NEVER_INLINE static uint64_t mix_strided(uint64_t digest, const tensor *t) {
    if (SAVES_SPACE) return mix_axes(digest, t, 0, t->data);
    layout sorted = {.rank = 0};
    for (int axis = 0; axis < t->rank; axis++) {
        if (t->shape[axis] == 1) continue;
        int at = sorted.rank++;
        for (; at > 0 && sorted.stride[at - 1] < t->stride[axis]; at--) {
            sorted.shape[at] = sorted.shape[at - 1];
            sorted.stride[at] = sorted.stride[at - 1];
        }
        sorted.shape[at] = t->shape[axis];
        sorted.stride[at] = t->stride[axis];
    }
    INVARIANT(sorted.rank > 0); /* or it would be contiguous */
    const tensor in_order = gt__part_of(t, 0, &sorted);
    return mix_axes(digest, &in_order, 0, t->data);
}

uint64_t gt__mix_elements(uint64_t digest, const tensor *t) {
    if (t->count == 0) return digest;
    return t->contiguous ? gt__mix_bytes(digest, t->data, t->count * size_of(t->dtype)) : mix_strided(digest, t);
}

void gt__exchange_stream(gt_context *ctx, const stream_problem *p) {
    rewound_stream *rewound = &ctx->rewound;
    if (p->move == REWIND_STREAM && rewound->depth++ == 0) rewound->from = ctx->random;
    if (p->move == RESUME_STREAM) rewound->depth--;
    if (p->old_state) *(uint64_t *)p->old_state->data = ctx->random;
    if (p->new_state) ctx->random = *(const uint64_t *)p->new_state->data;
}

void gt__extend_digest(gt_context *ctx, const digest_problem *p) {
    (void)ctx;
    uint64_t *digest = (uint64_t *)p->digest->data;
    *digest = gt__mix_elements(mixed(~*digest, p->outline), p->x);
}

void gt__check_digests(gt_context *ctx, const digest_check *p) {
    if (*(const uint64_t *)p->first->data == *(const uint64_t *)p->second->data) return;
    gt__report(ctx, GT_ERROR_GRAPH, "the function gave other values this time; was something that it uses changed?");
}
