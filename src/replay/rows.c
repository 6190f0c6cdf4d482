#include "replay/rows.h"

#include "kernels/elementwise/copy.h"
#include "kernels/elementwise/run_map.h"

#include <string.h>

static void copy_row(const map_row *row) { memmove(row->out, row->in[0], (size_t)(row->count * size_of(row->dtype))); }

static const map copy_map = {.plain = copy_row};

static bool try_as_map(const task *t, map_problem *as_map) {
    if (t->kernel == (any_kernel *)gt__map) {
        *as_map = *(const map_problem *)t->problem;
        return true;
    }
    if (t->kernel != (any_kernel *)gt__copy) return false;
    const copy_problem *copy = t->problem;
    *as_map = (map_problem){.out = copy->out, .in = {copy->x}, .map = &copy_map};
    return copy->out->dtype == copy->x->dtype && copy->out->count == copy->x->count;
}

bool gt__try_row_kind(const gt_context *ctx, const task *t, row_kind *kind) {
    map_problem p;
    if (!try_as_map(t, &p) || !is_short_row(&p)) return false;
    *kind = (row_kind){
        .function = row_function_of(ctx, p.map, p.in[0]->dtype),
        .row = {.count = p.out->count, .dtype = p.in[0]->dtype, .parameters = p.parameters},
    };
    for (int i = 0; i < MAX_MAP_INPUTS; i++) {
        kind->row.adjacent[i] = p.in[i] && p.in[i]->count > 1;
    }
    return true;
}

/* By their bits, as 0 and -0 are different parameters. */
static bool is_same_number(double a, double b) {
    uint64_t bits[2];
    memcpy(bits, (double[]){a, b}, sizeof bits);
    return bits[0] == bits[1];
}

bool gt__is_same_kind(const row_kind *a, const row_kind *b) {
    const map_row *x = &a->row;
    const map_row *y = &b->row;
    return a->function == b->function && x->count == y->count && x->dtype == y->dtype &&
           is_same_number(x->parameters.p, y->parameters.p) && is_same_number(x->parameters.q, y->parameters.q) &&
           memcmp(x->adjacent, y->adjacent, sizeof x->adjacent) == 0;
}

void gt__run_rows(gt_context *ctx, const rows_problem *p) {
    (void)ctx;
    const planned_row *const end = p->rows + p->count;
    for (const planned_row *r = p->rows; r < end; r++) {
        row_kind *kind = r->kind;
        kind->row.out = *r->start[0];
        kind->row.in[0] = *r->start[1];
        kind->row.in[1] = *r->start[2];
        kind->row.in[2] = *r->start[3];
        kind->function(&kind->row);
    }
}
