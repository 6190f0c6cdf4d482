/* A pass over a block whose inner side is too short for vectors. It is transposed in parts along its long side. */
#include "kernels/elementwise/copy.h"
#include "kernels/reduce/fold_terms.h"

enum { PER_LINE = WIDEST_VECTOR_BYTES / sizeof(stored) };

/* The same elements as `o` has in this block, but adjacent or all the same along the long side. */
static fold_operand turned(const fold_block *b, fold_operand o, bool has_few_terms, char *scratch) {
    const int64_t size = sizeof(stored);
    const int64_t long_step = has_few_terms ? o.result_step : o.term_step;
    const int64_t length = has_few_terms ? b->results : b->terms;
    const int64_t pitch = round_up(length, PER_LINE);
    if (long_step == 0 || long_step == 1) return o;
    const loop_block copy = {
        .rows = has_few_terms ? b->terms : b->results,
        .cols = length,
        .data = {scratch, (char *)o.data},
        .row_step = {pitch * size, (has_few_terms ? o.term_step : o.result_step) * size},
        .col_step = {size, long_step * size},
        .dtype = {b->dtype, b->dtype},
    };
    OWN_VARIANT(copy_block)(&copy);
    return (fold_operand){
        .data = scratch,
        .result_step = has_few_terms ? 1 : pitch,
        .term_step = has_few_terms ? pitch : 1,
    };
}

static fold_value *values_from(fold_value *values, int64_t first) { return values ? values + first : NULL; }

static fold_operand operand_from(fold_operand o, int64_t result, int64_t term) {
    o.data += (result * o.result_step + term * o.term_step) * (int64_t)sizeof(stored);
    return o;
}

/* At most so many results and terms, from these on. */
static fold_block part_of(const fold_block *b, int64_t result, int64_t term, int64_t most) {
    fold_block part = *b;
    part.results = min64(most, b->results - result);
    part.terms = min64(most, b->terms - term);
    part.x = operand_from(b->x, result, term);
    part.y = operand_from(b->y, result, term);
    part.first_position += term;
    part.state = (fold_state){
        .totals = values_from(b->state.totals, result),
        .origins = values_from(b->state.origins, result),
        .centres = values_from(b->state.centres, result),
        .exponents = values_from(b->state.exponents, result),
    };
    return part;
}

void OWN_VARIANT(fold_turned)(const fold_block *b) {
    const bool has_few_terms = b->terms < b->results;
    const int64_t lines = min64(b->terms, b->results);
    if (lines == 1) {
        OWN_VARIANT(fold_block)(b);
        return;
    }
    const int64_t at_once = TURNED_BYTES / WIDEST_VECTOR_BYTES / lines * PER_LINE;
    INVARIANT(at_once >= lines);
    for (int64_t first = 0; first < max64(b->terms, b->results); first += at_once) {
        fold_block part = has_few_terms ? part_of(b, first, 0, at_once) : part_of(b, 0, first, at_once);
        part.x = turned(&part, part.x, has_few_terms, b->scratch);
        part.y = b->pass == PASS_DOT ? turned(&part, part.y, has_few_terms, b->scratch + TURNED_BYTES) : part.x;
        OWN_VARIANT(fold_block)(&part);
    }
}
