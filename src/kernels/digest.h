/* For work that is done a second time, and must come out as it did the first. */
#ifndef GT_KERNELS_DIGEST_H
#define GT_KERNELS_DIGEST_H

#include "kernels/kernel.h"

#include <string.h>

/* ---- Digests: quick hashes, which accident does not fool. Each bit of a word reaches the top of a product, and the
 * rotation brings it down again, so that two changes of sign do not cancel. */

ALWAYS_INLINE uint64_t mixed(uint64_t digest, uint64_t word) {
    enum { WORD_BITS = 64, ROTATION = 29 };
    const uint64_t product = (digest ^ word) * 0x9e3779b97f4a7c15U;
    return product << ROTATION | product >> (WORD_BITS - ROTATION);
}

ALWAYS_INLINE uint32_t shortened(uint64_t digest) {
    enum { HALF_BITS = 32 };
    return (uint32_t)(digest ^ digest >> HALF_BITS);
}

uint64_t gt__mix_bytes(uint64_t digest, const char *bytes, int64_t size);

uint64_t gt__mix_elements(uint64_t digest, const tensor *t);

/* A digest of earlier tensors, or 0, with t's elements. Scalar code makes no call for it. */
ALWAYS_INLINE uint32_t add_to_digest(uint32_t digest, const tensor *t) {
    const uint64_t start = ~(uint64_t)digest; /* so that zeros do not give 0 */
    if (SAVES_SPACE || t->count != 1 || t->dtype != GT_F64) return shortened(gt__mix_elements(start, t));
    uint64_t word;
    memcpy(&word, t->data, sizeof word);
    return shortened(mixed(start, word));
}

/* ---- A checkpoint's two runs. States and digests are I64 scalars. */

typedef enum { NOTE_STREAM, REWIND_STREAM, RESUME_STREAM } stream_move;

/* Notes the state of the random stream, and then sets it. Each is optional. */
typedef struct {
    WRITES(old_state);
    READS(new_state);
    stream_move move;
} stream_problem;
FORM(stream_problem, USES_STREAM, move);

void gt__exchange_stream(gt_context *ctx, const stream_problem *p);

/* Mixes x, and a digest of anything else, into a digest. */
typedef struct {
    WRITES(digest);
    READS(x);
    uint64_t outline;
} digest_problem;
FORM(digest_problem, NO_EFFECT, outline);

void gt__extend_digest(gt_context *ctx, const digest_problem *p);

/* Reports two digests that differ. */
typedef struct {
    WRITES_NOTHING;
    READS(first, second);
} digest_check;
FORM(digest_check, CHECKS_VALUES);

void gt__check_digests(gt_context *ctx, const digest_check *p);

#endif
