/* The workloads of the program `rows`: "NAME:small" and "NAME:medium" for each row of the op table. */
#include "op_table.h"
#include "workload.h"

#include <string.h>

static op_row timed;

static gt_tensor call_row(const workload *w) { return op_call(&timed, w->model.params); }

bool prepare(workload *w, const request *r) {
    model *m = &w->model;
    for (int index = 0; index < op_count(); index++) {
        timed = op_at(index, strstr(r->variant, "small") ? SIZE_SMALL : SIZE_MEDIUM);
        if (strcmp(timed.name, r->kind) != 0) continue;
        for (m->count = 0; m->count < op_input_count(&timed); m->count++) {
            const gt_tensor input = op_draw(m->ctx, &timed.inputs[m->count], m->dtype);
            m->params[m->count] = gt_dtype_of(input) == m->dtype ? gt_require_grad(input) : input;
        }
        use_op(w, call_row);
        return true;
    }
    return false;
}
