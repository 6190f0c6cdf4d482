/* Draws the zoo's inputs, and plants its bugs. */
#include "zoo.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const char *const zoo_bug_names[BUG_KINDS] = {"none",
                                              "a missing term",
                                              "an omitted eps",
                                              "a small scale",
                                              "one entry off",
                                              "a lost last row",
                                              "a lost vector tail",
                                              "= for +=",
                                              "a saved value never refreshed",
                                              "a saved value one behind",
                                              "a forgotten gain",
                                              "a race"};

const char *const zoo_form_names[FORM_KINDS] = {
    "plain", "= and += mixed", "padded rows", "initial values", "sums in any order", "no seed",
    "F16",   "BF16",           "F16 inside",  "BF16 inside"};

enum { RACE_ODDS = 20, DATA_PADDING = 3, GRAD_PADDING = 1 };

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

/* What values are rounded to. */
static int precision_of(zoo_form form) {
    if (form == FORM_F16 || form == FORM_F16_INSIDE) return GT_F16;
    return form == FORM_BF16 || form == FORM_BF16_INSIDE ? GT_BF16 : ZOO_DTYPE;
}

/* Of 16 bits; otherwise 0. */
static double epsilon_of(zoo_form form) {
    if (precision_of(form) == ZOO_DTYPE) return 0;
    return precision_of(form) == GT_F16 ? 0x1p-10 : 0x1p-7;
}

static bool is_in_middle(const zoo_run *r, int64_t i) {
    const int64_t row = i / r->columns;
    const int64_t column = i % r->columns;
    return 3 * row >= r->rows - 1 && 3 * row < 2 * (int64_t)r->rows && 3 * column >= r->columns &&
           3 * column < 2 * (int64_t)r->columns;
}

static double draw(const zoo_run *r, zoo_values values, int64_t i, uint64_t *state) {
    const bool is_initial = r->form == FORM_INITIAL_VALUES;
    switch (values) {
    case VALUES_WEIGHTS: return normal(state) / sqrt(r->columns);
    case VALUES_BIASES: return is_initial ? 0 : normal(state) / sqrt(r->columns);
    case VALUES_SPARSE: return is_in_middle(r, i) ? r->scale * uniform(state) : 0;
    case VALUES_GAINS: return is_initial ? 1 : 1 + 0.3 * normal(state);
    case VALUES_POSITIVE:
        return r->scale * pow(epsilon_of(r->form) > 0 ? 8 * epsilon_of(r->form) : 1e-6, uniform(state));
    case VALUES_TIED: return r->offset + r->scale * round(2 * normal(state)) / 2;
    default: return r->offset + r->scale * normal(state);
    }
}

static void *new_memory(int64_t count, size_t size) {
    void *memory = calloc((size_t)count, size);
    if (!memory) abort();
    return memory;
}

static real *new_values(int64_t count) { return new_memory(count, sizeof(real)); }

static real *new_padded_values(int64_t count) {
    real *values = new_values(count);
    for (int64_t i = 0; i < count; i++) {
        values[i] = NAN;
    }
    return values;
}

static gt_array new_array(const zoo_run *r, const char *name, zoo_shape shape) {
    const gt_dims shapes[] = {[SHAPE_MATRIX] = GT_DIMS(r->rows, r->columns),
                              [SHAPE_ROW] = GT_DIMS(r->columns),
                              [SHAPE_COLUMN] = GT_DIMS(r->rows),
                              [SHAPE_SQUARE] = GT_DIMS(r->columns, r->columns),
                              [SHAPE_SCALAR] = GT_NO_DIMS};
    gt_array a = {.name = name, .dtype = ZOO_DTYPE, .shape = shapes[shape]};
    if ((r->form == FORM_F16 || r->form == FORM_BF16) && shape != SHAPE_SCALAR) a.dtype = precision_of(r->form);
    if (r->form == FORM_PADDED && a.shape.count == 2) {
        a.strides = GT_DIMS(r->columns + DATA_PADDING, 1);
        a.grad_strides = GT_DIMS(r->columns + GRAD_PADDING, 1);
        a.data = new_padded_values(a.shape.at[0] * a.strides.at[0]);
        a.grad = new_padded_values(a.shape.at[0] * a.grad_strides.at[0]);
    } else {
        a.data = new_values(zoo_count(&a));
        a.grad = new_values(zoo_count(&a));
    }
    return a;
}

/* ---- Between the checker's arrays and the kernel's */

static void load(const zoo_run *r, const gt_array *a, bool of_grad, real *to) {
    const int64_t count = zoo_count(a);
    if (r->form == FORM_PLAIN) {
        memcpy(to, of_grad ? a->grad : a->data, (size_t)count * sizeof *to);
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        to[i] = zoo_round(precision_of(r->form), zoo_get(a, of_grad, i));
    }
}

static void load_inputs(zoo_run *r) {
    for (int k = 0; k < r->input_count; k++) {
        load(r, &r->inputs[k], false, r->x[k]);
    }
}

static void copy_inputs(const zoo_run *r, real *const *to, real *const *from) {
    for (int k = 0; k < r->input_count; k++) {
        memcpy(to[k], from[k], (size_t)zoo_count(&r->inputs[k]) * sizeof(real));
    }
}

/* A backward that reads the outputs gets the rounded ones. */
static void forward(void *user) {
    zoo_run *r = user;
    if (r->bug == BUG_ONE_BEHIND) copy_inputs(r, r->earlier_x, r->x);
    load_inputs(r);
    if (r->forwards++ == 0) copy_inputs(r, r->earlier_x, r->x);
    r->kernel->forward(r);
    const int64_t count = zoo_count(&r->output);
    for (int64_t j = 0; j < count; j++) {
        if (r->output.shape.count > 0) r->y[j] = zoo_round(precision_of(r->form), r->y[j]);
        zoo_set(&r->output, false, j, r->y[j]);
    }
}

static real with_bug(const zoo_run *r, const gt_array *a, int64_t i, real gradient) {
    const int64_t width = a->shape.count > 0 ? a->shape.at[a->shape.count - 1] : 1;
    switch (r->bug) {
    case BUG_SCALE: return gradient * (real)(1 + fmax(1e-3, 16 * epsilon_of(r->form)));
    case BUG_ONE_ENTRY: return i == r->bug_entry ? gradient * (real)(epsilon_of(r->form) > 0 ? 2 : 1.01) : gradient;
    case BUG_LAST_ROW: return a->shape.count == 2 && i / width == a->shape.at[0] - 1 ? 0 : gradient;
    case BUG_VECTOR_TAIL: return i % width >= width / 4 * 4 ? 0 : gradient;
    default: return gradient;
    }
}

static void set_gains_to_one(const zoo_run *r) {
    for (int k = 0; k < r->input_count; k++) {
        for (int i = 0; r->kernel->inputs[k].values == VALUES_GAINS && i < r->columns; i++) {
            r->x[k][i] = 1;
        }
    }
}

/* Adds to `dx`, for each of a few shares of the outputs in turn, from a random one on. */
static void backward_in_any_order(zoo_run *r) {
    enum { SHARES = 3 };
    const int first = below(&r->random_state, SHARES);
    for (int turn = 0; turn < SHARES; turn++) {
        for (int64_t j = 0; j < zoo_count(&r->output); j++) {
            r->dy[j] = j % SHARES == (first + turn) % SHARES ? zoo_get(&r->output, true, j) : 0;
        }
        r->kernel->backward(r);
    }
}

/* Sets `dx`, with the bugs that lie in what the backward reads. */
static void differentiate(zoo_run *r) {
    for (int k = 0; k < r->input_count; k++) {
        memset(r->dx[k], 0, (size_t)zoo_count(&r->inputs[k]) * sizeof(real));
    }
    const bool is_stale = r->bug == BUG_NEVER_REFRESHED || r->bug == BUG_ONE_BEHIND;
    if (is_stale) {
        copy_inputs(r, r->x, r->earlier_x);
        r->kernel->forward(r);
    }
    if (r->bug == BUG_FORGOTTEN_GAIN) set_gains_to_one(r);
    if (r->form == FORM_NO_SEED) {
        for (int64_t j = 0; j < zoo_count(&r->output); j++) {
            r->dy[j] = (real)r->output.fixed_seed;
        }
    } else {
        load(r, &r->output, true, r->dy);
    }
    if (r->form == FORM_ANY_ORDER) {
        backward_in_any_order(r);
    } else {
        r->kernel->backward(r);
    }
    if (is_stale) load_inputs(r);
}

static void backward(void *user) {
    zoo_run *r = user;
    r->backwards++;
    differentiate(r);
    if (r->bug == BUG_RACE && below(&r->random_state, RACE_ODDS) == 0) r->dx[r->bug_input][r->bug_entry] /= 2;
    for (int k = 0; k < r->input_count; k++) {
        const gt_array *a = &r->inputs[k];
        const bool is_buggy = r->bug != BUG_NONE && k == r->bug_input;
        const bool adds = (r->checked.accumulates || a->accumulates) && !(is_buggy && r->bug == BUG_OVERWRITES);
        const int64_t count = zoo_count(a);
        for (int64_t i = 0; i < count; i++) {
            const real gradient = is_buggy ? with_bug(r, a, i, r->dx[k][i]) : r->dx[k][i];
            zoo_set(a, true, i, zoo_round(precision_of(r->form), (adds ? zoo_get(a, true, i) : 0) + gradient));
        }
    }
}

/* ---- Runs */

static void add_input(zoo_run *r, uint64_t *state) {
    const int k = r->input_count++;
    gt_array *a = &r->inputs[k];
    *a = new_array(r, r->kernel->inputs[k].name, r->kernel->inputs[k].shape);
    a->accumulates = r->form == FORM_MIXED_WRITES && k > 0;
    r->x[k] = new_values(zoo_count(a));
    r->dx[k] = new_values(zoo_count(a));
    r->earlier_x[k] = new_values(zoo_count(a));
    for (int64_t i = 0; i < zoo_count(a); i++) {
        zoo_set(a, false, i, (real)draw(r, r->kernel->inputs[k].values, i, state));
    }
}

zoo_run *zoo_new(const char *name, zoo_form form, int rows, int columns, double scale, double offset, uint64_t seed) {
    const zoo_kernel *kernel = zoo_kernels;
    while (strcmp(kernel->name, name) != 0) {
        kernel++;
    }
    zoo_run *r = new_memory(1, sizeof *r);
    *r = (zoo_run){.kernel = kernel, .form = form, .rows = rows, .columns = columns, .scale = scale, .offset = offset};
    r->checked = (gt_kernel){.forward = forward,
                             .backward = backward,
                             .user = r,
                             .inputs = r->inputs,
                             .outputs = &r->output,
                             .output_count = 1,
                             .accumulates = seed % 2 == 1 && form != FORM_MIXED_WRITES};
    if (form == FORM_F16_INSIDE || form == FORM_BF16_INSIDE) r->options.precision = (gt_array_dtype)precision_of(form);
    while (r->input_count < ZOO_INPUTS && kernel->inputs[r->input_count].shape != SHAPE_NONE) {
        add_input(r, &seed);
    }
    r->labels = new_memory(rows, sizeof *r->labels);
    for (int row = 0; row < rows; row++) {
        r->labels[row] = below(&seed, columns);
    }
    r->inputs[r->input_count] =
        (gt_array){.name = "labels", .dtype = GT_I32, .shape = GT_DIMS(rows), .data = r->labels};
    r->checked.input_count = r->input_count + kernel->has_labels;
    r->output = new_array(r, "y", kernel->output);
    if (form == FORM_NO_SEED) r->output.fixed_seed = 1 / (double)zoo_count(&r->output);
    r->y = new_values(zoo_count(&r->output));
    r->dy = new_values(zoo_count(&r->output));
    r->saved = new_values((int64_t)(rows > columns ? rows : columns) * (rows + 2));
    r->random_state = seed;
    return r;
}

/* A third of the runs are plain, and so is one whose kernel cannot take the form that was drawn. */
static zoo_form draw_form(const zoo_kernel *kernel, uint64_t *state) {
    const zoo_form form = below(state, 3) == 0 ? FORM_PLAIN : (zoo_form)(1 + below(state, FORM_KINDS - 1));
    const bool is_loss = kernel->output == SHAPE_SCALAR || kernel->output == SHAPE_COLUMN;
    if (form == FORM_NO_SEED && !is_loss) return FORM_PLAIN;
    return precision_of(form) == GT_F16 && kernel->needs_wide_range ? FORM_PLAIN : form;
}

/* Scales are log-uniform from 1e-2 to 1e2. A third of the runs have an offset, of up to 10 scales either way. In 16
 * bits, scales are from 0.1 to 4, and offsets up to 2 scales. */
zoo_run *zoo_right(int index) {
    uint64_t state = (uint64_t)index;
    const zoo_kernel *kernel = &zoo_kernels[index % zoo_kernel_count];
    const zoo_form form = draw_form(kernel, &state);
    const bool is_16_bit = epsilon_of(form) > 0;
    const int rows = 3 + below(&state, 4);
    const int columns = 5 + below(&state, 7);
    const double scale = is_16_bit ? 0.1 * pow(40, uniform(&state)) : 1e-2 * pow(1e4, uniform(&state));
    const double offset = below(&state, 3) == 0 ? scale * (is_16_bit ? 2 : 10) * (2 * uniform(&state) - 1) : 0;
    return zoo_new(kernel->name, form, rows, columns, scale, offset, state >> 8);
}

/* The gradient of the bug's input, after two forwards. Bugs that wait for other inputs get them in the second. */
static void gradient_with(zoo_run *r, zoo_bug bug, bool moves, real *gradient) {
    uint64_t state = 0;
    zoo_run *fresh = zoo_new(r->kernel->name, r->form, r->rows, r->columns, r->scale, r->offset, 0);
    fresh->bug = bug;
    fresh->bug_input = r->bug_input;
    fresh->bug_entry = r->bug_entry;
    memcpy(fresh->labels, r->labels, (size_t)r->rows * sizeof *r->labels);
    for (int pass = 0; pass < 2; pass++) {
        for (int k = 0; k < r->input_count; k++) {
            for (int64_t i = 0; i < zoo_count(&r->inputs[k]); i++) {
                const double factor = moves && pass == 1 ? 0.5 + uniform(&state) : 1;
                zoo_set(&fresh->inputs[k], false, i, (real)(factor * zoo_get(&r->inputs[k], false, i)));
            }
        }
        forward(fresh);
    }
    for (int64_t j = 0; j < zoo_count(&r->output); j++) {
        zoo_set(&fresh->output, true, j, (real)normal(&state));
    }
    backward(fresh);
    load(fresh, &fresh->inputs[r->bug_input], true, gradient);
    if (bug == BUG_RACE) gradient[r->bug_entry] = fresh->dx[r->bug_input][r->bug_entry] / 2;
    zoo_free(fresh);
}

static bool takes_effect(zoo_run *r) {
    const int64_t count = zoo_count(&r->inputs[r->bug_input]);
    const bool moves = r->bug == BUG_NEVER_REFRESHED || r->bug == BUG_ONE_BEHIND || r->bug == BUG_FORGOTTEN_GAIN;
    real *right = new_values(count);
    real *wrong = new_values(count);
    gradient_with(r, BUG_NONE, moves, right);
    gradient_with(r, r->bug, moves, wrong);
    double norm = 0;
    double change = 0;
    for (int64_t i = 0; i < count; i++) {
        norm = hypot(norm, right[i]);
        change = fmax(change, fabs((double)wrong[i] - right[i]));
    }
    free(right);
    free(wrong);
    const double least = fmax(5e-4, r->bug == BUG_SCALE ? 0 : 4 * sqrt(epsilon_of(r->form)));
    return change > least * norm / sqrt((double)count);
}

zoo_run *zoo_wrong(int index) {
    zoo_run *r = zoo_right(index);
    uint64_t state = ~(uint64_t)index;
    for (int turn = index / zoo_kernel_count;; turn++) {
        r->bug = (zoo_bug)(1 + turn % (BUG_KINDS - 1));
        const bool is_in_any_input = r->bug > BUG_OMITTED_EPS && r->bug != BUG_FORGOTTEN_GAIN;
        r->bug_input = is_in_any_input ? below(&state, r->input_count) : 0;
        r->bug_entry = below(&state, zoo_count(&r->inputs[r->bug_input]));
        if (r->bug == BUG_OVERWRITES || takes_effect(r)) break;
    }
    r->inputs[r->bug_input].accumulates |= r->bug == BUG_OVERWRITES;
    for (int i = 0; r->bug == BUG_FORGOTTEN_GAIN && i < r->columns; i++) {
        zoo_set(&r->inputs[1], false, i, 1);
    }
    return r;
}

void zoo_free(zoo_run *r) {
    for (int k = 0; k < r->input_count; k++) {
        free(r->inputs[k].data);
        free(r->inputs[k].grad);
        free(r->x[k]);
        free(r->dx[k]);
        free(r->earlier_x[k]);
    }
    free(r->output.data);
    free(r->output.grad);
    free(r->y);
    free(r->dy);
    free(r->saved);
    free(r->labels);
    free(r);
}
