#include "kernels/elementwise/division.h"

#include "kernels/element.h"

typedef enum { QUOTIENT, REMAINDER } wanted_part;

static int64_t divide_integers(int64_t a, int64_t b, wanted_part wanted) {
    if (b == -1) return wanted == QUOTIENT ? wrapping_sub(0, a) : 0; /* INT64_MIN / -1 would trap */
    if (b == 0) return 0;                                            /* gt__check_divisors reports it */
    const bool rounds_down = a % b != 0 && (a % b < 0) != (b < 0);
    if (wanted == QUOTIENT) return a / b - rounds_down;
    return rounds_down ? a % b + b : a % b;
}

static void divide_row(const map_row *row, wanted_part wanted) {
    const gt_dtype dtype = row->dtype;
    const int64_t size = size_of(dtype);
    for (int64_t j = 0; j < row->count; j++) {
        const char *a = row->in[0] + (row->adjacent[0] ? j * size : 0);
        const char *b = row->in[1] + (row->adjacent[1] ? j * size : 0);
        char *out = row->out + j * size;
        put_integer(dtype, out, divide_integers(get_integer(dtype, a), get_integer(dtype, b), wanted));
    }
}

static void floor_divide_row(const map_row *row) { divide_row(row, QUOTIENT); }
static void floor_divide_rows(const map_row *first) { each_row(first, floor_divide_row); }
const map gt__integer_floor_divide_map = {.plain = floor_divide_rows, .cost = 40};

static void remainder_row(const map_row *row) { divide_row(row, REMAINDER); }
static void remainder_rows(const map_row *first) { each_row(first, remainder_row); }
const map gt__integer_remainder_map = {.plain = remainder_rows, .cost = 40};

void gt__check_divisors(gt_context *ctx, const divisor_check *p) {
    const tensor *t = p->divisors;
    for (int64_t i = 0; i < t->count; i++) {
        if (get_integer(t->dtype, gt__element(t, i)) != 0) continue;
        gt__report(ctx, GT_ERROR_ARGUMENT, "integer division by zero, at position %" PRId64 " of the divisor", i);
        return;
    }
}
