#include "replay/chain.h"

#include "kernels/elementwise/copy.h"
#include "kernels/elementwise/run_map.h"

#include <string.h>

enum {
    FEWEST_COLS = 8,     /* the kernel's own loop gathers shorter rows into vectors */
    FEWEST_CHAINED = 65, /* elements; fewer are in the first-level cache anyway */
};

/* ---- Row forms */

/* The output may have taken over the input's memory. */
static void copy_row(const map_row *row) { memmove(row->out, row->in[0], (size_t)(row->count * size_of(row->dtype))); }

static const map copy_map = {.plain = copy_row, .cost = 1};

static bool try_as_map(const task *t, map_problem *as_map) {
    if (t->kernel == (any_kernel *)gt__map) {
        *as_map = *(const map_problem *)t->problem;
        return true;
    }
    if (t->kernel != (any_kernel *)gt__copy) return false;
    const copy_problem *copy = t->problem;
    *as_map = (map_problem){.out = copy->out, .in = {copy->x}, .map = &copy_map};
    return copy->out->dtype == copy->x->dtype;
}

/* t's stride along an axis of `out`; 0 where it is broadcast. */
static int64_t stride_along(const tensor *t, const tensor *out, int axis) {
    const int own = axis - (out->rank - t->rank);
    return own < 0 || t->shape[own] == 1 ? 0 : t->stride[own];
}

/* Axes of the output along which every operand moves in even steps. */
typedef struct {
    int64_t length;
    int64_t step[MAX_OPERANDS];
} even_axes;

/* Takes as many as it can of the first *axes, from the last one back. */
static even_axes take_even_axes(const row_form *form, int *axes) {
    const tensor *out = form->problem.out;
    even_axes taken = {.length = 1};
    for (; *axes > 0; --*axes) {
        const int axis = *axes - 1;
        if (out->shape[axis] == 1) continue;
        for (int i = 0; i < MAX_OPERANDS && form->operands[i]; i++) {
            const int64_t stride = stride_along(&form->operands[i]->tensor, out, axis);
            if (taken.length == 1) taken.step[i] = stride;
            if (stride != taken.step[i] * taken.length) return taken;
        }
        taken.length *= out->shape[axis];
    }
    return taken;
}

bool gt__try_row_form(const task *t, row_form *form) {
    *form = (row_form){0};
    if (!try_as_map(t, &form->problem) || form->problem.out->count == 0) return false;
    for (uint32_t i = 0; i < t->form.tensors; i++) {
        form->operands[i] = operand_of(t, i);
    }
    int axes = form->problem.out->rank;
    const even_axes cols = take_even_axes(form, &axes);
    const even_axes rows = take_even_axes(form, &axes);
    for (int i = 0; i < MAX_OPERANDS; i++) {
        const bool may_repeat = cols.length == 1 || (i > 0 && form->problem.map != &copy_map) || !form->operands[i];
        if (cols.step[i] != 1 && !(cols.step[i] == 0 && may_repeat)) return false;
        form->adjacent[i] = cols.step[i] == 1;
        form->row_step[i] = rows.step[i];
    }
    if (rows.length == 1) return true;
    form->cols = cols.length;
    return axes == 0 && cols.length >= FEWEST_COLS && cols.length <= PIECE_ELEMENTS;
}

/* From one row of `cols` elements to the next, in elements. */
static int64_t row_step_of(const row_form *form, int i, int64_t cols) {
    return form->cols ? form->row_step[i] : form->adjacent[i] * cols;
}

bool gt__move_together(const row_form *a, int i, const row_form *b, int j) {
    const operand *x = a->operands[i];
    const operand *y = b->operands[j];
    const int64_t cols = max64(a->cols, b->cols);
    return buffer_of(x) == buffer_of(y) && x->offset == y->offset && x->tensor.dtype == y->tensor.dtype &&
           a->adjacent[i] == b->adjacent[j] && row_step_of(a, i, cols) == row_step_of(b, j, cols);
}

/* ---- Finding chains */

static bool may_overlap(const operand *a, const operand *b) {
    const bool both_older = a->buffer->kind == OLDER && b->buffer->kind == OLDER;
    return both_older ? gt__may_share_memory(&a->tensor, &b->tensor) : buffer_of(a) == buffer_of(b);
}

/* Whether each piece of the writer's output is just what the same piece of the other map uses of it. */
static bool stays_in_step(const row_form *writer, const row_form *other) {
    for (int i = 0; i < MAX_OPERANDS && other->operands[i]; i++) {
        if (may_overlap(writer->operands[0], other->operands[i]) && !gt__move_together(writer, 0, other, i)) {
            return false;
        }
    }
    return true;
}

static bool may_join(const task_run *run, const row_form *next) {
    if (run->cols && next->cols && run->cols != next->cols) return false;
    for (const task *t = run->first; t != run->last->next; t = t->next) {
        row_form earlier;
        (void)gt__try_row_form(t, &earlier);
        if (earlier.problem.out->count != next->problem.out->count) return false;
        if (!stays_in_step(&earlier, next) || !stays_in_step(next, &earlier)) return false;
    }
    return true;
}

task_run gt__chain_from(task *first) {
    task_run run = {.first = first, .last = first};
    row_form form;
    if (!gt__try_row_form(first, &form)) return run;
    run.length = 1;
    run.cols = form.cols;
    if (form.problem.out->count < FEWEST_CHAINED) return run;
    while (run.length < LONGEST_CHAIN && run.last->next && gt__try_row_form(run.last->next, &form) &&
           may_join(&run, &form)) {
        run.last = run.last->next;
        run.length++;
        run.cols = max64(run.cols, form.cols);
    }
    return run;
}

/* ---- Stages */

stage_kind gt__stage_kind(const gt_context *ctx, const row_form *form, int64_t cols) {
    const map_problem *p = &form->problem;
    stage_kind kind = {
        .function = row_function_of(ctx, p->map, p->in[0]->dtype),
        .row =
            {
                .count = cols,
                .adjacent = {form->adjacent[1], form->adjacent[2], form->adjacent[3]},
                .dtype = p->in[0]->dtype,
                .parameters = p->parameters,
            },
        .is_one_row = form->cols == 0,
    };
    for (int i = 0; i < MAX_OPERANDS; i++) {
        const buffer *used = form->operands[i] ? buffer_of(form->operands[i]) : NULL;
        const bool is_in_scratch = used && used->scratch_end;
        kind.scratch_at[i] = is_in_scratch ? (int32_t)used->scratch_at : NOT_IN_SCRATCH;
        if (!used) continue;
        kind.row_step[i] =
            (is_in_scratch ? cols : row_step_of(form, i, cols)) * size_of(form->operands[i]->tensor.dtype);
    }
    return kind;
}

/* By their bits, as 0 and -0 are different parameters. */
static bool is_same_number(double a, double b) {
    uint64_t bits[2];
    memcpy(bits, (double[]){a, b}, sizeof bits);
    return bits[0] == bits[1];
}

bool gt__is_same_kind(const stage_kind *a, const stage_kind *b) {
    const map_row *x = &a->row;
    const map_row *y = &b->row;
    return a->function == b->function && a->is_one_row == b->is_one_row && x->count == y->count &&
           x->dtype == y->dtype && is_same_number(x->parameters.p, y->parameters.p) &&
           is_same_number(x->parameters.q, y->parameters.q) &&
           memcmp(x->adjacent, y->adjacent, sizeof x->adjacent) == 0 &&
           memcmp(a->row_step, b->row_step, sizeof a->row_step) == 0 &&
           memcmp(a->scratch_at, b->scratch_at, sizeof a->scratch_at) == 0;
}

void gt__run_rows(gt_context *ctx, const rows_problem *p) {
    (void)ctx;
    const stage *const end = p->stages + p->length;
    for (const stage *s = p->stages; s < end; s++) {
        stage_kind *kind = s->kind;
        kind->row.out = *s->start[0];
        kind->row.in[0] = *s->start[1];
        kind->row.in[1] = *s->start[2];
        kind->row.in[2] = *s->start[3];
        kind->function(&kind->row);
    }
}

ALWAYS_INLINE char *piece_of(const stage *s, int i, int64_t first_row, char *scratch) {
    if (s->kind->scratch_at[i] != NOT_IN_SCRATCH) return scratch + s->kind->scratch_at[i];
    return *s->start[i] ? *s->start[i] + first_row * s->kind->row_step[i] : NULL;
}

ALWAYS_INLINE void run_stage(const stage *s, int64_t first_row, int64_t rows, char *scratch) {
    const stage_kind *kind = s->kind;
    map_row row = kind->row;
    row.out = piece_of(s, 0, first_row, scratch);
    for (int i = 0; i < MAX_MAP_INPUTS; i++) {
        row.in[i] = piece_of(s, 1 + i, first_row, scratch);
    }
    if (kind->is_one_row) row.count *= rows;
    kind->function(&row);
    for (int64_t done = 1; !kind->is_one_row && done < rows; done++) {
        row.out += kind->row_step[0];
        for (int i = 0; i < MAX_MAP_INPUTS && row.in[i]; i++) {
            row.in[i] += kind->row_step[1 + i];
        }
        kind->function(&row);
    }
}

void gt__run_pieces(const job *work, const span *share) {
    const chain_problem *p = (const chain_problem *)work;
    for (int64_t row = share->begin; row < share->end; row += p->piece_rows) {
        const int64_t rows = min64(p->piece_rows, share->end - row);
        for (int64_t i = 0; i < p->length; i++) {
            run_stage(&p->stages[i], row, rows, share->scratch);
        }
    }
}
