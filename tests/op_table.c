#include "op_table.h"

#include <assert.h>
#include <string.h>

enum { MAX_TEMPORARIES = 64 };

DECLARE_COLLECTION(op_row_maker *, op_rows);

static struct {
    bool wanted;
    gt_tensor handles[MAX_TEMPORARIES];
    int count;
} temporaries;

int op_count(void) { return (int)(__stop_op_rows - __start_op_rows); }

op_row op_at(int index, op_size size) { return __start_op_rows[index](size); }

int op_input_count(const op_row *row) {
    int count = 0;
    while (count < MAX_INPUTS && row->inputs[count].kind != INPUT_ABSENT) {
        count++;
    }
    return count;
}

const char *op_family(const op_row *row) {
    static char family[64];
    const char *name = strrchr(row->file, '/') + 1;
    (void)snprintf(family, sizeof family, "%.*s", (int)strcspn(name, "."), name);
    return family;
}

static int64_t element_count(gt_dims shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape.count; axis++) {
        count *= shape.at[axis];
    }
    return count;
}

/* As `real` in oracle/table.py: one magnitude from each of `count` equal bins. */
static gt_tensor draw_reals(gt_context *context, const op_input *input, int64_t count) {
    const gt_tensor bins = gt_cast(gt_randperm(context, count), GT_F64);
    const gt_tensor places = gt_add(bins, gt_uniform(context, GT_F64, GT_DIMS(count), 0.2, 0.8));
    gt_tensor values = gt_add_scalar(gt_scale(places, 1.8 / (double)count), 0.1);
    if (input->kind == INPUT_REAL) {
        const gt_tensor negative = gt_uniform(context, GT_U8, GT_DIMS(count), 0, 2);
        values = gt_where(negative, gt_neg(values), values);
    }
    return gt_add_scalar(gt_scale(values, input->scale != 0 ? input->scale : 1), input->offset);
}

static gt_tensor draw_flat(gt_context *context, const op_input *input, gt_dtype real) {
    const int64_t count = element_count(input->shape);
    switch (input->kind) {
    case INPUT_INDEX: return gt_uniform(context, GT_I64, GT_DIMS(count), 0, (double)input->end);
    case INPUT_MASK: return gt_uniform(context, GT_U8, GT_DIMS(count), 0, 2);
    case INPUT_LISTED: {
        const gt_tensor listed = gt_from_data(context, GT_I64, GT_DIMS(input->listed.count), input->listed.at);
        return gt_narrow(gt_flatten(gt_expand(listed, GT_DIMS(count, -1)), 0, 1), 0, 0, count);
    }
    default: return gt_cast(draw_reals(context, input, count), real);
    }
}

gt_tensor op_draw(gt_context *context, const op_input *input, gt_dtype real) {
    const gt_scope scope = gt_scope_begin(context);
    return gt_scope_return(scope, gt_clone(gt_reshape(draw_flat(context, input, real), input->shape)));
}

gt_tensor temporary(gt_tensor t) {
    if (temporaries.wanted) {
        assert(temporaries.count < MAX_TEMPORARIES);
        temporaries.handles[temporaries.count++] = t;
    }
    return t;
}

gt_tensor op_call(const op_row *row, const gt_tensor *inputs) { return row->f(inputs, (void *)row->parameters); }

gt_tensor op_call_tidily(const op_row *row, const gt_tensor *inputs) {
    temporaries.wanted = true;
    const gt_tensor result = op_call(row, inputs);
    temporaries.wanted = false;
    while (temporaries.count > 0) {
        gt_release(temporaries.handles[--temporaries.count]);
    }
    return result;
}
