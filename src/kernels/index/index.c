/* Each index is checked as it is used, as its memory may be the user's. */
#include "kernels/index/index.h"

#include "kernels/element.h"
#include "kernels/elementwise/copy.h"
#include "kernels/index/rows.h"
#include "kernels/lines.h"

#include <string.h>

enum { LIST, TABLE, INDEX }; /* operands of the axes */

enum { SHORT_LINE = 16 };
enum { ELEMENT_COST = 8 }; /* where each has an index of its own */

typedef enum { TAKE, TAKE_LAST, ADD, SET } transfer;

/* An item is [along, across] entries of the list. Items write to different elements. */
typedef struct {
    job base;
    transfer how;
    gt_dtype dtype;
    char *list, *table;
    const int64_t *index;
    int64_t table_length;
    line_axis along, across;
    const axis_list *others;
    int first_outer_axis;   /* of `others`; 1 if the first is `across` */
    int64_t bytes_to_clear; /* of the table, before each item */
    row_mover *move_rows;   /* if an index stands for a whole row */
    _Atomic bool *out_of_range;
} index_job;

/* False: an index is out of range. For each entry of the table, `taken` has the last place in the list that took it. */
ALWAYS_INLINE bool move_elements(const index_job *j, gt_dtype dtype, transfer how, offsets start, line_axis along,
                                 line_axis across, char **taken) {
    const int64_t size = size_of(dtype);
    const uint64_t length = (uint64_t)j->table_length;
    char *list = j->list + start.of[LIST] * size;
    char *table = j->table + start.of[TABLE] * size;
    const int64_t *index = j->index + start.of[INDEX];
#pragma GCC unroll 2
    for (int64_t i = 0; i < along.length; i++) {
        for (int64_t col = 0; col < across.length; col++) {
            const int64_t row = index[i * along.step.of[INDEX] + col * across.step.of[INDEX]];
            if ((uint64_t)row >= length) return false;
            char *entry = table + (row * along.step.of[TABLE] + col * across.step.of[TABLE]) * size;
            char *listed = list + (i * along.step.of[LIST] + col * across.step.of[LIST]) * size;
            prefetch_next_page(entry);
            if (how == ADD) add_element(dtype, entry, listed);
            if (how == SET) memcpy(entry, listed, (size_t)size);
            if (how == TAKE || how == TAKE_LAST) memcpy(listed, entry, (size_t)size);
            if (how != TAKE_LAST) continue;
            const bool taken_in_this_item = (uintptr_t)taken[row] >= (uintptr_t)list;
            if (taken_in_this_item) memset(taken[row], 0, (size_t)size);
            taken[row] = listed;
        }
    }
    return true;
}

static bool is_adjacent(const line_axis *axis) {
    return axis->step.of[LIST] == 1 && axis->step.of[TABLE] == 1 && axis->step.of[INDEX] == 1;
}

/* Constant steps give the usual layouts tighter loops. */
ALWAYS_INLINE bool move_by_layout(const index_job *j, gt_dtype dtype, transfer how, offsets start, char **taken) {
    const offsets ones = {{1, 1, 1}};
    if (j->across.length == 1 && is_adjacent(&j->along)) {
        const line_axis along = {.length = j->along.length, .step = ones};
        return move_elements(j, dtype, how, start, along, (line_axis){.length = 1}, taken);
    }
    if ((how == TAKE || how == ADD) && is_adjacent(&j->across)) {
        return move_elements(j, dtype, how, start, j->along, (line_axis){.length = j->across.length, .step = ones},
                             taken);
    }
    return move_elements(j, dtype, how, start, j->along, j->across, taken);
}

ALWAYS_INLINE bool move_item(const index_job *j, gt_dtype dtype, offsets start, char **taken) {
    if (j->bytes_to_clear) memset(j->table + start.of[TABLE] * size_of(dtype), 0, (size_t)j->bytes_to_clear);
    switch (j->how) {
    case TAKE: return move_by_layout(j, dtype, TAKE, start, taken);
    case TAKE_LAST: return move_by_layout(j, dtype, TAKE_LAST, start, taken);
    case ADD: return move_by_layout(j, dtype, ADD, start, taken);
    default: return move_by_layout(j, dtype, SET, start, taken);
    }
}

/* Short items of one line each: choosing a loop for every one would cost more than it does. */
ALWAYS_INLINE bool move_lines(const index_job *shared, gt_dtype dtype, transfer how, const span *share) {
    const index_job j = *shared; /* a copy that stores cannot alias */
    const line_axis next = innermost_axis(j.others);
    for (int64_t item = share->begin; item < share->end;) {
        const int64_t count = min64(next.length - item % next.length, share->end - item);
        const offsets start = locate_from(j.others, 0, item);
        for (int64_t i = 0; i < count; i++) {
            if (!move_elements(&j, dtype, how, moved(start, &next, i), j.along, (line_axis){.length = 1}, NULL)) {
                return false;
            }
        }
        item += count;
    }
    return true;
}

static void move_short_lines(const job *work, const span *share) {
    const index_job *j = (const index_job *)work;
    bool in_range;
    if (j->dtype == GT_F32) {
        in_range = j->how == TAKE ? move_lines(j, GT_F32, TAKE, share) : move_lines(j, GT_F32, ADD, share);
    } else {
        in_range = j->how == TAKE ? move_lines(j, GT_F64, TAKE, share) : move_lines(j, GT_F64, ADD, share);
    }
    if (!in_range) *j->out_of_range = true;
}

static void move_items(const job *work, const span *share) {
    const index_job *j = (const index_job *)work;
    char **taken = (char **)share->scratch;
    for (int64_t i = 0; j->how == TAKE_LAST && i < j->table_length; i++) {
        taken[i] = NULL;
    }
    bool in_range = true;
    for (int64_t item = share->begin; in_range && item < share->end; item++) {
        const offsets start = locate_from(j->others, j->first_outer_axis, item);
        switch (j->dtype) {
        case GT_F32: in_range = move_item(j, GT_F32, start, taken); break;
        case GT_F64: in_range = move_item(j, GT_F64, start, taken); break;
        case GT_I64: in_range = move_item(j, GT_I64, start, taken); break;
        case GT_U8: in_range = move_item(j, GT_U8, start, taken); break;
        }
    }
    if (!in_range) *j->out_of_range = true;
}

/* The job's items are the rows that it writes, so that threads can share one large table. */
static void move_whole_rows(const job *work, const span *share) {
    const index_job *j = (const index_job *)work;
    const int64_t size = size_of(j->dtype);
    const int64_t length = j->how == TAKE ? j->along.length : j->table_length;
    for (int64_t item = share->begin / length; item * length < share->end; item++) {
        const offsets start = locate_from(j->others, j->first_outer_axis, item);
        const indexed_rows rows = {
            .list = j->list + start.of[LIST] * size,
            .table = j->table + start.of[TABLE] * size,
            .index = j->index + start.of[INDEX],
            .list_step = j->along.step.of[LIST],
            .table_step = j->along.step.of[TABLE],
            .index_step = j->along.step.of[INDEX],
            .list_length = j->along.length,
            .table_length = j->table_length,
            .cols = j->across.length,
        };
        const int64_t begin = max64(share->begin - item * length, 0);
        const int64_t end = min64(share->end - item * length, length);
        const int64_t row_bytes = rows.cols * size;
        if (j->bytes_to_clear) memset(rows.table + begin * row_bytes, 0, (size_t)((end - begin) * row_bytes));
        if (!j->move_rows(&rows, begin, end)) *j->out_of_range = true;
    }
}

/* ---- Planning */

/* NULL unless an index stands for a row of adjacent elements. Taking only moves bits, so I64 goes as F64. */
static row_mover *choose_row_mover(const gt_context *ctx, const index_job *j) {
    const offsets step = j->across.step;
    if (SAVES_SPACE || step.of[INDEX] != 0 || step.of[TABLE] != 1 || step.of[LIST] != 1) return NULL;
    const gt_dtype dtype = j->how == TAKE && j->dtype == GT_I64 ? GT_F64 : j->dtype;
    if (!is_real(dtype) || is_left_out(dtype) || j->table_length == 0) return NULL;
    if (j->how == TAKE) return VARIANT_FOR(ctx, take_rows, dtype);
    return j->how == ADD ? VARIANT_FOR(ctx, add_rows, dtype) : NULL;
}

/* t with `count` axes from `axis` on as one, which needs a copy if it is several and t has gaps. */
static tensor with_one_axis(gt_context *ctx, const tensor *t, int axis, int count, layout *l) {
    if (count == 1) return *t;
    l->rank = 0;
    append_axes(l, t, 0, axis);
    append_axis(l, extent(t, axis, axis + count), 0);
    append_axes(l, t, axis + count, t->rank);
    set_row_major(l->rank, l->shape, l->stride);
    return gt__tensor_at(t->dtype, (void *)gt__dense(ctx, t), l);
}

/* The index in the list's rank. */
static tensor index_for(gt_context *ctx, const index_problem *p, const tensor *list, layout *l) {
    const tensor *index = p->index;
    const int axis = p->how.axis;
    if (p->how.form == INDEXES_ELEMENTS) return *index;
    if (p->how.form == INDEXES_PLANES) return with_one_axis(ctx, index, axis, index->rank - axis, l);
    l->rank = 0;
    for (int i = 0; i < list->rank; i++) {
        append_axis(l, list->shape[i], i == axis);
    }
    return gt__tensor_at(GT_I64, (void *)gt__dense(ctx, index), l);
}

static void report_bad_index(gt_context *ctx, const tensor *index, int64_t length) {
    int64_t position = 0;
    int64_t bad = 0;
    for (; position < index->count; position++) {
        bad = get_integer(GT_I64, gt__element(index, position));
        if (bad < 0 || bad >= length) break;
    }
    gt__report(ctx, GT_ERROR_ARGUMENT,
               "index %" PRId64 ", at position %" PRId64 ", is out of range for length %" PRId64, bad, position,
               length);
}

/* Clearing each item's part of the table just before it is written keeps that part in the cache. */
static void plan_clearing(gt_context *ctx, index_job *j, const tensor *table) {
    const int64_t per_item = j->table_length * j->across.length;
    const bool items_tile_it = per_item * j->base.items == table->count && j->along.step.of[TABLE] == j->across.length;
    if (items_tile_it && j->base.run != move_short_lines) {
        j->bytes_to_clear = per_item * size_of(table->dtype);
        j->base.cost += (double)table->count;
    } else {
        gt__fill(ctx, &(fill_problem){.out = table});
    }
}

static void move(gt_context *ctx, const index_problem *p, const tensor *given_list, const tensor *given_table,
                 transfer how) {
    const int axis = p->how.axis;
    const int table_axes = p->how.form == INDEXES_PLANES ? given_table->rank - axis : 1;
    const int list_axes_merged = given_list->rank - given_table->rank + table_axes;
    layout layouts[LINE_OPERANDS];
    const tensor list = with_one_axis(ctx, given_list, axis, list_axes_merged, &layouts[LIST]);
    const tensor table = with_one_axis(ctx, given_table, axis, table_axes, &layouts[TABLE]);
    const tensor index = index_for(ctx, p, &list, &layouts[INDEX]);
    const tensor *operands[LINE_OPERANDS] = {[LIST] = &list, [TABLE] = &table, [INDEX] = &index};
    axis_list others;
    list_axes(&others, operands, all_axes_except(axis));
    const bool has_columns = extent(&list, axis + 1, list.rank) > 1;
    _Atomic bool out_of_range = false;
    index_job j = {
        .base = {.run = move_items},
        .how = how,
        .dtype = list.dtype,
        .list = list.data,
        .table = table.data,
        .index = (const int64_t *)index.data,
        .table_length = length_of(&table, axis),
        .along = axis_through(operands, axis),
        .across = has_columns ? innermost_axis(&others) : (line_axis){.length = 1},
        .others = &others,
        .first_outer_axis = has_columns,
        .out_of_range = &out_of_range,
    };
    j.base.items = others.count / j.across.length;
    j.move_rows = choose_row_mover(ctx, &j);
    j.base.cost = (double)list.count * (j.move_rows ? 2 : ELEMENT_COST);
    const bool has_short_lines = !has_columns && j.along.length <= SHORT_LINE;
    if (has_short_lines && is_real(j.dtype) && (how == TAKE || how == ADD)) j.base.run = move_short_lines;
    if (how == TAKE_LAST) j.base.scratch_bytes = j.table_length * (int64_t)sizeof(char *);
    if ((how == ADD || how == SET) && !p->accumulates) plan_clearing(ctx, &j, &table);
    if (j.move_rows) {
        j.base.run = move_whole_rows;
        j.base.items *= how == TAKE ? j.along.length : j.table_length;
    }
    gt__run_job(ctx, &j.base);
    if (out_of_range) report_bad_index(ctx, p->index, j.table_length);
}

void gt__gather(gt_context *ctx, const index_problem *p) {
    if (p->out->count > 0) move(ctx, p, p->out, p->from, p->how.last_wins ? TAKE_LAST : TAKE);
}

void gt__scatter(gt_context *ctx, const index_problem *p) {
    INVARIANT(!p->accumulates || !p->how.last_wins);
    if (p->from->count > 0) {
        move(ctx, p, p->from, p->out, p->how.last_wins ? SET : ADD);
    } else if (!p->accumulates && p->out->count > 0) {
        gt__fill(ctx, &(fill_problem){.out = p->out});
    }
}

/* A hash table, at most half full, holds the first place of each value so far. */
void gt__first_places(gt_context *ctx, const first_places_problem *p) {
    enum { EMPTY = -1 };
    const uint64_t golden_ratio = 0x9E3779B97F4A7C15; /* of 2^64; a product's high bits are well mixed */
    const int64_t *index = (const int64_t *)p->index->data;
    int bits = 1;
    while (((int64_t)1 << bits) < 2 * p->index->count) {
        bits++;
    }
    const int64_t size = (int64_t)1 << bits;
    int64_t *places = gt__scratch(ctx, size, sizeof *places);
    if (!places) return;
    for (int64_t i = 0; i < size; i++) {
        places[i] = EMPTY;
    }
    for (int64_t i = 0; i < p->index->count; i++) {
        if (index[i] < 0 || index[i] >= p->length) {
            report_bad_index(ctx, p->index, p->length);
            return;
        }
        int64_t at = (int64_t)((uint64_t)index[i] * golden_ratio >> (64 - bits));
        while (places[at] != EMPTY && index[places[at]] != index[i]) {
            at = (at + 1) & (size - 1);
        }
        if (places[at] == EMPTY) places[at] = i;
        ((int64_t *)p->out->data)[i] = places[at];
    }
}
