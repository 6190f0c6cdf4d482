/* Draws the zoo's inputs, and plants its bugs. */
#include "zoo.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const char *const zoo_bug_names[BUG_KINDS] = {"none",
                                              "a missing term",
                                              "an omitted eps",
                                              "a 0.1% scale",
                                              "one entry 1% off",
                                              "a lost last row",
                                              "a lost vector tail",
                                              "= for +="};

/* In (0, 1), from a linear congruential generator with Knuth's MMIX constants, and its high bits mixed down. */
static double uniform(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    const uint64_t mixed = (*state ^ (*state >> 32)) * 0x9e3779b97f4a7c15U;
    return ((double)(mixed >> 12) + 0.5) * 0x1p-52;
}

static int below(uint64_t *state, int64_t bound) { return (int)(uniform(state) * (double)bound); }

static double normal(uint64_t *state) {
    const double radius = sqrt(-2 * log(uniform(state)));
    return radius * cos(2 * acos(-1) * uniform(state));
}

static double draw(const zoo_run *r, zoo_values values, uint64_t *state) {
    switch (values) {
    case VALUES_WEIGHTS: return normal(state) / sqrt(r->columns);
    case VALUES_GAINS: return 1 + 0.3 * normal(state);
    case VALUES_POSITIVE: return r->scale * pow(1e-6, uniform(state));
    case VALUES_TIED: return r->offset + r->scale * round(2 * normal(state)) / 2;
    default: return r->offset + r->scale * normal(state);
    }
}

int64_t zoo_count(const gt_array *a) {
    int64_t count = 1;
    for (int axis = 0; axis < a->shape.count; axis++) {
        count *= a->shape.at[axis];
    }
    return count;
}

static real *new_values(int64_t count) {
    real *values = calloc((size_t)count, sizeof *values);
    if (!values) abort();
    return values;
}

static gt_array new_array(const zoo_run *r, const char *name, zoo_shape shape) {
    const gt_dims shapes[] = {[SHAPE_MATRIX] = GT_DIMS(r->rows, r->columns),
                              [SHAPE_ROW] = GT_DIMS(r->columns),
                              [SHAPE_COLUMN] = GT_DIMS(r->rows),
                              [SHAPE_SQUARE] = GT_DIMS(r->columns, r->columns),
                              [SHAPE_SCALAR] = GT_NO_DIMS};
    gt_array a = {.name = name, .dtype = ZOO_DTYPE, .shape = shapes[shape]};
    a.data = new_values(zoo_count(&a));
    a.grad = new_values(zoo_count(&a));
    return a;
}

static void forward(void *user) {
    zoo_run *r = user;
    r->kernel->forward(r);
}

static real with_bug(const zoo_run *r, const gt_array *a, int64_t i, real gradient) {
    const int64_t width = a->shape.count > 0 ? a->shape.at[a->shape.count - 1] : 1;
    switch (r->bug) {
    case BUG_SCALE: return gradient * (real)1.001;
    case BUG_ONE_ENTRY: return i == r->bug_entry ? gradient * (real)1.01 : gradient;
    case BUG_LAST_ROW: return a->shape.count == 2 && i / width == a->shape.at[0] - 1 ? 0 : gradient;
    case BUG_VECTOR_TAIL: return i % width >= width / 4 * 4 ? 0 : gradient;
    default: return gradient;
    }
}

/* The kernel's gradient goes into `dx`, and from there to the arrays that the checker sees. */
static void backward(void *user) {
    zoo_run *r = user;
    for (int k = 0; k < r->checked.input_count; k++) {
        memset(r->dx[k], 0, (size_t)zoo_count(&r->inputs[k]) * sizeof(real));
    }
    r->kernel->backward(r);
    for (int k = 0; k < r->checked.input_count; k++) {
        real *grad = r->inputs[k].grad;
        const bool buggy = r->bug != BUG_NONE && k == r->bug_input;
        const bool adds = r->checked.accumulates && !(buggy && r->bug == BUG_OVERWRITES);
        const int64_t count = zoo_count(&r->inputs[k]);
        for (int64_t i = 0; i < count; i++) {
            grad[i] = (adds ? grad[i] : 0) + (buggy ? with_bug(r, &r->inputs[k], i, r->dx[k][i]) : r->dx[k][i]);
        }
    }
}

zoo_run *zoo_new(const char *name, int rows, int columns, double scale, double offset, uint64_t seed) {
    const zoo_kernel *kernel = zoo_kernels;
    while (strcmp(kernel->name, name) != 0) {
        kernel++;
    }
    zoo_run *r = malloc(sizeof *r);
    if (!r) abort();
    *r = (zoo_run){.kernel = kernel, .rows = rows, .columns = columns, .scale = scale, .offset = offset};
    r->checked = (gt_kernel){.forward = forward,
                             .backward = backward,
                             .user = r,
                             .inputs = r->inputs,
                             .outputs = &r->output,
                             .output_count = 1,
                             .accumulates = seed % 2 == 1};
    for (int k = 0; k < ZOO_INPUTS && kernel->inputs[k].shape != SHAPE_NONE; k++) {
        r->inputs[k] = new_array(r, kernel->inputs[k].name, kernel->inputs[k].shape);
        r->x[k] = r->inputs[k].data;
        r->dx[k] = new_values(zoo_count(&r->inputs[k]));
        for (int64_t i = 0; i < zoo_count(&r->inputs[k]); i++) {
            r->x[k][i] = (real)draw(r, kernel->inputs[k].values, &seed);
        }
        r->checked.input_count++;
    }
    r->output = new_array(r, "y", kernel->output);
    r->y = r->output.data;
    r->dy = r->output.grad;
    r->saved = new_values((int64_t)(rows > columns ? rows : columns) * (rows + 2));
    return r;
}

/* Scales are log-uniform from 1e-2 to 1e2. A third of the runs have an offset, of up to 10 scales either way. */
zoo_run *zoo_right(int index) {
    uint64_t state = (uint64_t)index;
    const int rows = 3 + below(&state, 4);
    const int columns = 5 + below(&state, 7);
    const double scale = pow(10, 4 * uniform(&state) - 2);
    const double offset = below(&state, 3) == 0 ? scale * (20 * uniform(&state) - 10) : 0;
    return zoo_new(zoo_kernels[index % zoo_kernel_count].name, rows, columns, scale, offset, state >> 8);
}

/* Whether the bug changes the gradient for the present `dy`. */
static bool takes_effect(zoo_run *r) {
    const zoo_bug bug = r->bug;
    const int64_t count = zoo_count(&r->inputs[r->bug_input]);
    real *grad = r->inputs[r->bug_input].grad;
    real *wrong = new_values(count);
    memset(grad, 0, (size_t)count * sizeof *grad);
    backward(r);
    memcpy(wrong, grad, (size_t)count * sizeof *grad);
    r->bug = BUG_NONE;
    backward(r);
    r->bug = bug;
    const real *right = r->dx[r->bug_input];
    double norm = 0;
    double change = 0;
    for (int64_t i = 0; i < count; i++) {
        norm = hypot(norm, right[i]);
        change = fmax(change, fabs((double)wrong[i] - right[i]));
    }
    free(wrong);
    return change > 5e-4 * norm / sqrt((double)count);
}

zoo_run *zoo_wrong(int index) {
    zoo_run *r = zoo_right(index);
    uint64_t state = ~(uint64_t)index;
    for (int64_t j = 0; j < zoo_count(&r->output); j++) {
        r->dy[j] = (real)normal(&state);
    }
    forward(r);
    for (int turn = index / zoo_kernel_count;; turn++) {
        r->bug = (zoo_bug)(1 + turn % (BUG_KINDS - 1));
        r->bug_input = r->bug <= BUG_OMITTED_EPS ? 0 : below(&state, r->checked.input_count);
        r->bug_entry = below(&state, zoo_count(&r->inputs[r->bug_input]));
        r->checked.accumulates |= r->bug == BUG_OVERWRITES;
        if (r->bug == BUG_OVERWRITES || takes_effect(r)) return r;
    }
}

void zoo_free(zoo_run *r) {
    for (int k = 0; k < r->checked.input_count; k++) {
        free(r->inputs[k].data);
        free(r->inputs[k].grad);
        free(r->dx[k]);
    }
    free(r->y);
    free(r->dy);
    free(r->saved);
    free(r);
}
