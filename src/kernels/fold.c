/* Sums, extremes and their positions. */
#include "kernels/variant.h"

enum { ROWS_AT_ONCE = 8 }; /* summed in the dtype before they join a double */

ALWAYS_INLINE real extreme_of(const real *x, int64_t length, vec (*pick)(vec, vec)) {
    /* Two chains, as each step waits for the one before it. */
    vec even = splat(x[0]), odd = even;
    int64_t j = 0;
    for (; j + 2 * (int64_t)LANES <= length; j += 2 * (int64_t)LANES) {
        even = pick(even, load(x + j, LANES));
        odd = pick(odd, load(x + j + LANES, LANES));
    }
    for (; j < length; j += LANES)
        even = pick(even, load_or(x + j, length - j, x[0]));
    return across(pick(even, odd), pick);
}

static real extreme(const real *x, int64_t length, bool smallest) {
    return smallest ? extreme_of(x, length, minimum) : extreme_of(x, length, maximum);
}

static void sum_columns(const fold_job *f, const real *x, int64_t cols, real *out) {
    const int64_t step = f->inner;
    wide sums[FOLD_COLUMNS / LANES];
    for (int64_t j = 0; j < cols; j += LANES)
        sums[j / LANES] = (wide){0};
    for (int64_t first = 0; first < f->length; first += ROWS_AT_ONCE) {
        const int64_t rows = f->length - first;
        for (int64_t j = 0; j < cols; j += LANES) {
            const real *column = x + first * step + j;
            vec sum = {0};
            if (rows >= ROWS_AT_ONCE && cols - j >= LANES) {
                UNROLLED
                for (int i = 0; i < ROWS_AT_ONCE; i++)
                    sum += load(column + i * step, LANES);
            } else {
                for (int64_t i = 0; i < min64(rows, ROWS_AT_ONCE); i++)
                    sum += load(column + i * step, cols - j);
            }
            sums[j / LANES] += __builtin_convertvector(sum, wide);
        }
    }
    for (int64_t j = 0; j < cols; j += LANES)
        store(out + j, __builtin_convertvector(sums[j / LANES] / f->divisor, vec), cols - j);
}

static void extreme_columns(const fold_job *f, const real *x, int64_t cols, real *out) {
    for (int64_t i = 0; i < f->length; i++)
        for (int64_t j = 0; j < cols; j += LANES) {
            const vec next = load(x + i * f->inner + j, cols - j), best = i ? load(out + j, cols - j) : next;
            store(out + j, f->kind == FOLD_MIN ? minimum(best, next) : maximum(best, next), cols - j);
        }
}

static void run_fold(const old_job *work, const span *share) {
    const fold_job *f = (const fold_job *)work;
    const real *x = f->x;
    real *out = f->out;
    const int64_t strips = ceil_div(f->inner, FOLD_COLUMNS);
    for (int64_t item = share->begin; item < share->end; item++) {
        if (f->inner == 1) {
            const real *row = x + item * f->length;
            out[item] = f->kind == FOLD_SUM ? (real)(sum_of(row, f->length) / f->divisor)
                                            : extreme(row, f->length, f->kind == FOLD_MIN);
        } else {
            const int64_t outer = item / strips, first = item % strips * FOLD_COLUMNS;
            (f->kind == FOLD_SUM ? sum_columns : extreme_columns)(f, x + outer * f->length * f->inner + first,
                                                                  min64(FOLD_COLUMNS, f->inner - first),
                                                                  out + outer * f->inner + first);
        }
    }
}

ALWAYS_INLINE bool any(ivec mask) {
#if VECTOR_BYTES == 64
    return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask) != 0;
#elif defined(X86)
    return X86(movemask)((vec)mask) != 0;
#else
    return across(only(mask, splat(1)), plus) != 0;
#endif
}

static int64_t position_of(const real *x, int64_t length, real value, bool last_nan) {
    int64_t j = 0;
    if (isnan(value)) {
        if (last_nan) j = length - 1;
        while (!isnan(x[j]))
            j += last_nan ? -1 : 1;
        return j;
    }
    while (j + LANES < length && !any(load(x + j, LANES) == value))
        j += LANES;
    while (j + 1 < length && x[j] != value)
        j++;
    return j;
}

static void run_argmax(const old_job *work, const span *share) {
    const argmax_job *a = (const argmax_job *)work;
    for (int64_t i = share->begin; i < share->end; i++) {
        const real *row = (const real *)a->x + i * a->length;
        a->out[i] = position_of(row, a->length, extreme(row, a->length, a->smallest), a->last_nan);
    }
}

void VARIANT(install_fold)(kernel_set *set) {
    set->fold = (kernel){run_fold, NULL};
    set->argmax = (kernel){run_argmax, NULL};
}
