/* The passes over I64 and U8. Sums and products wrap around. */
#include "kernels/element.h"
#include "kernels/reduce/fold_block.h"

ALWAYS_INLINE int64_t combined(fold_pass pass, int64_t a, int64_t b) {
    switch (pass) {
    case PASS_SUM: return wrapping_add(a, b);
    case PASS_PRODUCT: return wrapping_mul(a, b);
    case PASS_MAX: return max64(a, b);
    default: return min64(a, b);
    }
}

ALWAYS_INLINE int64_t term_of(fold_pass pass, gt_dtype dtype, const fold_block *b, int64_t result, int64_t term) {
    const int64_t offset = result * b->x.result_step + term * b->x.term_step;
    const int64_t x = get_integer(dtype, b->x.data + offset * size_of(dtype));
    if (pass != PASS_POSITION) return x;
    return x == b->state.origins[result].whole ? b->first_position + term : INT64_MAX;
}

/* Result i's total with all its terms. They are combined in pairs first, as each step waits for the one before it. */
ALWAYS_INLINE int64_t fold_row(fold_pass pass, gt_dtype dtype, const fold_block *b, int64_t i, int64_t total) {
    enum { GROUP = 4 };
    int64_t term = 0;
    if (pass == PASS_POSITION) {
        for (; term < b->terms && total == INT64_MAX; term++) {
            total = term_of(pass, dtype, b, i, term);
        }
        return total;
    }
    for (; term + GROUP <= b->terms; term += GROUP) {
        const int64_t low = combined(pass, term_of(pass, dtype, b, i, term), term_of(pass, dtype, b, i, term + 1));
        const int64_t high = combined(pass, term_of(pass, dtype, b, i, term + 2), term_of(pass, dtype, b, i, term + 3));
        total = combined(pass, total, combined(pass, low, high));
    }
    for (; term < b->terms; term++) {
        total = combined(pass, total, term_of(pass, dtype, b, i, term));
    }
    return total;
}

ALWAYS_INLINE void fold_by(fold_pass pass, gt_dtype dtype, const fold_block *shared) {
    const fold_block b = *shared; /* a copy that stores cannot alias */
    fold_value *totals = b.state.totals;
    if (suits_rows(&b)) {
        for (int64_t i = 0; i < b.results; i++) {
            totals[i].whole = fold_row(pass, dtype, &b, i, totals[i].whole);
        }
        return;
    }
    for (int64_t term = 0; term < b.terms; term++) {
        for (int64_t i = 0; i < b.results; i++) {
            totals[i].whole = combined(pass, totals[i].whole, term_of(pass, dtype, &b, i, term));
        }
    }
}

ALWAYS_INLINE void fold_dtype(gt_dtype dtype, const fold_block *b) {
    switch (b->pass) {
    case PASS_SUM: fold_by(PASS_SUM, dtype, b); break;
    case PASS_PRODUCT: fold_by(PASS_PRODUCT, dtype, b); break;
    case PASS_MAX: fold_by(PASS_MAX, dtype, b); break;
    case PASS_MIN: fold_by(PASS_MIN, dtype, b); break;
    default: fold_by(PASS_POSITION, dtype, b); break;
    }
}

/* ---- Adjacent bytes, such as images and masks. Short runs are summed in 16 bits, so that a vector holds many. */

enum { BYTES_PER_RUN = UINT16_MAX / UINT8_MAX - 1, BYTE_COLUMNS = 256 };

static void sum_byte_rows(const fold_block *b) {
    for (int64_t i = 0; i < b->results; i++) {
        const uint8_t *x = (const uint8_t *)b->x.data + i * b->x.result_step;
        for (int64_t first = 0; first < b->terms; first += BYTES_PER_RUN) {
            const int64_t end = min64(first + BYTES_PER_RUN, b->terms);
            uint16_t run = 0;
#pragma omp simd reduction(+ : run)
            for (int64_t term = first; term < end; term++) {
                run = (uint16_t)(run + x[term]);
            }
            b->state.totals[i].whole += run;
        }
    }
}

static void sum_byte_columns(const fold_block *b, int64_t first_result, int64_t columns) {
    for (int64_t first = 0; first < b->terms; first += BYTES_PER_RUN) {
        uint16_t runs[BYTE_COLUMNS] = {0};
        for (int64_t term = first; term < min64(first + BYTES_PER_RUN, b->terms); term++) {
            const uint8_t *x = (const uint8_t *)b->x.data + first_result + term * b->x.term_step;
#pragma omp simd
            for (int64_t i = 0; i < columns; i++) {
                runs[i] = (uint16_t)(runs[i] + x[i]);
            }
        }
        for (int64_t i = 0; i < columns; i++) {
            b->state.totals[first_result + i].whole += runs[i];
        }
    }
}

/* As in "is any of this mask set?". Flipping the bits turns the least into the greatest. */
static void find_extreme_bytes(const fold_block *b) {
    const uint8_t flip = b->pass == PASS_MIN ? UINT8_MAX : 0;
    for (int64_t i = 0; i < b->results; i++) {
        const uint8_t *x = (const uint8_t *)b->x.data + i * b->x.result_step;
        uint8_t greatest = 0;
#pragma omp simd reduction(max : greatest)
        for (int64_t term = 0; term < b->terms; term++) {
            const uint8_t next = x[term] ^ flip;
            greatest = next > greatest ? next : greatest;
        }
        b->state.totals[i].whole = combined(b->pass, b->state.totals[i].whole, greatest ^ flip);
    }
}

void gt__fold_integers(const fold_block *b) {
    if (b->dtype == GT_I64) {
        fold_dtype(GT_I64, b);
    } else if (b->pass == PASS_SUM && b->x.term_step == 1) {
        sum_byte_rows(b);
    } else if (b->pass == PASS_SUM && b->x.result_step == 1) {
        for (int64_t first = 0; first < b->results; first += BYTE_COLUMNS) {
            sum_byte_columns(b, first, min64(BYTE_COLUMNS, b->results - first));
        }
    } else if ((b->pass == PASS_MAX || b->pass == PASS_MIN) && b->x.term_step == 1) {
        find_extreme_bytes(b);
    } else {
        fold_dtype(GT_U8, b);
    }
}
