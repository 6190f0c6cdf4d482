/* Dropout. Element i takes draw i, so the loop vectorizes and can be shared among threads.
 * A block's elements are rows of COLUMNS. Its mask has a word for each column, and there a bit for each row. */
#include "kernels/elementwise/copy.h"
#include "kernels/random/random.h"
#include "kernels/random/stream.h"
#include "kernels/simd/vector.h"

enum { ROWS = KERNEL_BITS, COLUMNS = DROPOUT_BLOCK / ROWS };

typedef struct {
    job base; /* items: blocks */
    real *out;
    lane_bits *mask;
    const real *x;
    int64_t count;
    real factor;
    bool draws;
    uint64_t state;
    int64_t least_kept; /* of the draws, in steps of the least one above 0 */
} dropout_job;

ALWAYS_INLINE void draw_row(const dropout_job *d, int64_t first, int64_t length, lane_bits bit, lane_bits *words) {
#pragma omp simd
    for (int64_t j = 0; j < length; j++) {
        uint64_t state = skipped(d->state, first + j);
        const int64_t draw = (int64_t)(next_bits(&state) >> (64 - UNIT_BITS));
        words[j] |= draw >= d->least_kept ? bit : 0;
    }
}

ALWAYS_INLINE void mask_row(const dropout_job *d, int64_t first, int64_t length, lane_bits bit,
                            const lane_bits *words) {
    for (int64_t j = 0; j < length; j += LANES) {
        uvec bits;
        memcpy(&bits, words + j, sizeof bits);
        const vec factors = only((bits & bit) != 0, splat(d->factor));
        store(d->out + first + j, load(d->x + first + j, length - j) * factors, length - j);
    }
}

static void run_dropout(const job *work, const span *share) {
    const dropout_job d = *(const dropout_job *)work;
    for (int64_t block = share->begin; block < share->end; block++) {
        lane_bits *words = d.mask + block * COLUMNS;
        if (d.draws) memset(words, 0, COLUMNS * sizeof *words);
        for (int64_t row = 0; row < ROWS; row++) {
            const int64_t first = block * DROPOUT_BLOCK + row * COLUMNS;
            const int64_t length = min64(COLUMNS, d.count - first);
            if (length <= 0) break;
            if (d.draws) draw_row(&d, first, length, (lane_bits)1 << row, words);
            mask_row(&d, first, length, (lane_bits)1 << row, words);
        }
    }
}

void VARIANT(dropout)(gt_context *ctx, const dropout_problem *p) {
    enum { COST_OF_A_DRAW = 4 };
    INVARIANT(!p->drawn != !p->kept);
    const int64_t count = p->out->count;
    const double cost = (p->drawn ? COST_OF_A_DRAW : 1) * (double)count;
    const dropout_job d = {
        .base = {.run = run_dropout, .items = ceil_div(count, DROPOUT_BLOCK), .cost = cost},
        .out = (real *)p->out->data,
        .mask = (lane_bits *)(p->drawn ? p->drawn : p->kept)->data,
        .x = gt__dense(ctx, p->x),
        .count = count,
        .factor = p->probability < 1 ? (real)(1 / (1 - p->probability)) : 0,
        .draws = p->drawn != NULL,
        .state = ctx->random,
        .least_kept = (int64_t)ceil(p->probability * (double)((int64_t)1 << UNIT_BITS)),
    };
    if (!ok(ctx) || count == 0) return;
    gt__run_job(ctx, &d.base);
    if (d.draws) ctx->random = skipped(ctx->random, count);
}
