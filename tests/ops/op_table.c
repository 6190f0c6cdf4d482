#include "op_table.h"

#include <assert.h>
#include <stdlib.h>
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
    const char *name = strrchr(row->file, '/');
    while (name[-1] != '/') {
        name--;
    }
    (void)snprintf(family, sizeof family, "%.*s", (int)strcspn(name, "/"), name);
    return family;
}

int64_t op_element_count(const op_input *input) {
    int64_t count = 1;
    for (int axis = 0; axis < input->shape.count; axis++) {
        count *= input->shape.at[axis];
    }
    return count;
}

/* As `real` in oracle/table.py: one magnitude from each of `count` equal bins. A build may lack F64's arithmetic. */
static gt_tensor draw_reals(gt_context *context, const op_input *input, int64_t count) {
    const int64_t *bins = gt_data(gt_randperm(context, count), GT_I64);
    const gt_tensor drawn = gt_uniform(context, GT_F64, GT_DIMS(count), 0.2, 0.8);
    const bool has_signs = input->kind == INPUT_REAL;
    const uint8_t *negative = has_signs ? gt_data(gt_uniform(context, GT_U8, GT_DIMS(count), 0, 2), GT_U8) : NULL;
    double *values = gt_mutable_data(drawn, GT_F64);
    for (int64_t i = 0; i < count && !gt_error(context); i++) {
        const double magnitude = ((double)bins[i] + values[i]) * (1.8 / (double)count) + 0.1;
        const double value = negative && negative[i] ? -magnitude : magnitude;
        values[i] = value * (input->scale != 0 ? input->scale : 1) + input->offset;
    }
    return drawn;
}

static gt_tensor draw_flat(gt_context *context, const op_input *input, gt_dtype real) {
    const int64_t count = op_element_count(input);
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

static double next_number(gt_context *context, FILE *file) {
    char word[64];
    if (fscanf(file, "%63s", word) == 1) return strtod(word, NULL);
    gt_fail(context, GT_ERROR_FORMAT, "the fixture ends early");
    return 0;
}

static gt_tensor next_tensor(gt_context *context, FILE *file, gt_dtype real) {
    const gt_dtype dtype = (gt_dtype)next_number(context, file);
    gt_dims shape = {{0}, (int)next_number(context, file)};
    for (int axis = 0; axis < shape.count && axis < GT_MAX_RANK; axis++)
        shape.at[axis] = (int64_t)next_number(context, file);
    const gt_tensor t = gt_empty(context, GT_F64, shape);
    double *values = gt_mutable_data(t, GT_F64);
    for (int64_t i = 0; values && i < gt_numel(t); i++)
        values[i] = next_number(context, file);
    return gt_cast(t, dtype == GT_F64 ? real : dtype);
}

/* The family's file, just after the row's heading; NULL if it has none. */
static FILE *open_fixture(gt_context *context, const char *folder, const op_row *row) {
    static char line[8192];
    (void)snprintf(line, sizeof line, "%s/%s/fixture.txt", folder, op_family(row));
    FILE *file = fopen(line, "r");
    if (!file) return NULL;
    const size_t length = strlen(row->name);
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, row->name, length) != 0 || line[length] != ' ') continue;
        line[strcspn(line, "\r\n")] = '\0';
        const char *made_by = line + length + 1;
        if (strcmp(made_by, row->torch) != 0) gt_fail(context, GT_ERROR_FORMAT, "the fixture is of %s", made_by);
        return file;
    }
    (void)fclose(file);
    return NULL;
}

bool op_read_fixture(gt_context *context, const char *folder, const op_row *row, gt_dtype real, op_fixture *fixture) {
    FILE *file = open_fixture(context, folder, row);
    if (!file) return false;
    *fixture = (op_fixture){0};
    for (int i = 0; i < op_input_count(row); i++) {
        fixture->inputs[i] = next_tensor(context, file, real);
        const gt_dims shape = gt_shape(fixture->inputs[i]);
        if (memcmp(shape.at, row->inputs[i].shape.at, sizeof shape.at) != 0)
            gt_fail(context, GT_ERROR_SHAPE, "input %d has another shape in the fixture", i);
    }
    fixture->result = next_tensor(context, file, real);
    for (int i = 0; i < op_input_count(row) && gt_dtype_of(fixture->result) == real; i++) {
        if (gt_dtype_of(fixture->inputs[i]) == real) fixture->gradients[i] = next_tensor(context, file, real);
    }
    (void)fclose(file);
    return true;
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
