/* Every row of the op table at odd lengths that pass the widest vector, where no fixture says what is right.
 *
 * The reference is the row itself in F64. What must agree with it shares few of its mistakes: F32, whose vectors have
 * twice the lanes and so end elsewhere; the other instruction sets; strided inputs; the composed backward; and finite
 * differences. Fresh memory holds other bytes than it did for the reference, so what a kernel leaves unwritten shows.
 */
#include "op_table.h"
#include "support.h"

#include <float.h>
#include <string.h>

/* Between them they leave tails of 1, 2, 3 and 4 elements, and one that is a lane short of a vector of any width. */
static const int64_t LENGTHS[] = {5, 9, 14, 20, 47};
enum { MOST_LANES = 16 };

/* Of a stretched input. A length that stands on several of its axes would else take all memory. */
enum { MOST_ELEMENTS = 20000 };

/* A part may be off by so many of the rounding errors that its inputs or its own values have. */
enum { ROUNDINGS = 100 };

/* Of the finite differences, relative to each input. They also show how much the op magnifies its inputs' rounding. */
static const double STEP = 1e-7;
enum { DIRECTIONS = 3 }; /* one alone may miss the direction in which the op is sensitive */

static op_row row;
static gt_context *keeper; /* of inputs and outcomes, as each run has a new `ctx` */
static int first_isa;

/* ---- Running a row */

typedef struct {
    const char *name;
    gt_dtype real;
    bool strided;
    unsigned flags; /* of the backward pass */
    unsigned char fresh_byte;
} way;

enum { NANS = 0xFF, HUGE_NUMBERS = 0x7F };

static const way REFERENCE = {"in F64", GT_F64, .fresh_byte = NANS};
static const way OTHER_WAYS[] = {
    {"in F32", GT_F32, .fresh_byte = HUGE_NUMBERS},
    {"in F64 and other fresh memory", GT_F64, .fresh_byte = HUGE_NUMBERS},
    {"from strided inputs and the composed backward", GT_F64, true, GT_CREATE_GRAPH, NANS},
};

/* The result, and then the gradient of each input or GT_NONE. All are flat and F64. */
enum { RESULT, FIRST_GRADIENT, PARTS = FIRST_GRADIENT + MAX_INPUTS };
typedef struct {
    gt_tensor parts[PARTS];
    bool is_differentiable;
} outcome;

static bool is_float(gt_tensor t) { return gt_dtype_of(t) <= GT_F64; }
static gt_tensor flat(gt_tensor t) { return gt_flatten(t, 0, -1); }
static double dot(gt_tensor a, gt_tensor b) { return gt_item(total(gt_mul(flat(a), flat(b)))); }
static double largest(gt_tensor t) { return gt_item(gt_max(gt_abs(t), GT_ALL_AXES, false)); }
static gt_tensor seed_of(int64_t count) { return gt_cos(gt_arange(keeper, GT_F64, 1, (double)count + 1, 1)); }

/* It leaves nothing in the pool, so that the op gets fresh memory. */
static gt_tensor borrowed(gt_tensor t, gt_dtype real, bool strided) {
    const gt_dtype dtype = is_float(t) ? real : gt_dtype_of(t);
    void *data = gt_mutable_data(gt_clone(gt_cast(t, dtype)), dtype);
    return guarded(gt_wrap(ctx, dtype, gt_shape(t), data, NULL, NULL), strided);
}

static gt_tensor kept(gt_tensor t) {
    const gt_tensor copy = gt_empty(keeper, GT_F64, GT_DIMS(gt_numel(t)));
    gt_read(t, GT_F64, gt_mutable_data(copy, GT_F64), gt_numel(t));
    return copy;
}

/* False if the op refuses these inputs, whose error then stands. */
static bool try_running(const gt_tensor *inputs, way how, int isa, bool with_gradients, outcome *out) {
    fill_fresh_memory_with(how.fresh_byte);
    ck_assert(restart_on(isa, 1));
    gt_tensor x[MAX_INPUTS];
    for (int i = 0; i < op_input_count(&row); i++) {
        x[i] = borrowed(inputs[i], how.real, how.strided);
        if (with_gradients && is_float(x[i])) gt_require_grad(x[i]);
    }
    const gt_tensor y = op_call(&row, x);
    if (gt_error(ctx)) return false;
    *out = (outcome){.parts = {kept(y)}, .is_differentiable = gt_requires_grad(y)};
    if (!out->is_differentiable) return true;
    gt_backward_with(y, borrowed(gt_reshape(seed_of(gt_numel(y)), gt_shape(y)), gt_dtype_of(y), false), how.flags);
    for (int i = 0; i < op_input_count(&row); i++) {
        if (is_float(x[i])) out->parts[FIRST_GRADIENT + i] = kept(gt_grad(x[i]));
    }
    if (gt_error(ctx)) fail_case("%s: %s", how.name, gt_error_message(ctx));
    return true;
}

static outcome run(const gt_tensor *inputs, way how, int isa, bool with_gradients) {
    outcome out;
    if (!try_running(inputs, how, isa, with_gradients, &out)) fail_case("%s: %s", how.name, gt_error_message(ctx));
    return out;
}

/* ---- Comparing */

static const char *part_name(int part) {
    static char name[32];
    (void)snprintf(name, sizeof name, "input %d's gradient", part - FIRST_GRADIENT);
    return part == RESULT ? "the result" : name;
}

static void expect_finite(const outcome *reference) {
    for (int part = 0; part < PARTS; part++) {
        const gt_tensor t = reference->parts[part];
        const double *values = gt_is_none(t) ? NULL : gt_data(t, GT_F64);
        for (int64_t i = 0; values && i < gt_numel(t); i++) {
            if (!isfinite(values[i]))
                fail_case("element %d of %s is %g; was it left unwritten?", (int)i, part_name(part), values[i]);
        }
    }
}

/* What a relative error of 1 in the inputs and in the arithmetic does to a part. One whose terms cancel to 0 has the
 * errors of those terms, for which the other parts stand. */
static double error_scale(const outcome *reference, const outcome *moved, int part) {
    double of_terms = 0;
    for (int other = 0; other < PARTS; other++) {
        if (!gt_is_none(reference->parts[other])) of_terms = fmax(of_terms, fmin(largest(reference->parts[other]), 1));
    }
    const gt_tensor t = reference->parts[part];
    return fmax(largest(t), of_terms) + largest(gt_sub(moved->parts[part], t)) / STEP;
}

static void expect_part(way how, int part, gt_tensor actual, gt_tensor expected, double scale) {
    const double allowed = ROUNDINGS * scale * (how.real == GT_F32 ? (double)FLT_EPSILON : DBL_EPSILON);
    ck_assert_int_eq(gt_numel(actual), gt_numel(expected));
    const double *a = gt_data(actual, GT_F64);
    const double *e = gt_data(expected, GT_F64);
    for (int64_t i = 0, count = gt_numel(expected); i < count; i++) {
        if (fabs(a[i] - e[i]) <= allowed) continue;
        fail_case("element %d of %s is %.17g %s, but %.17g in F64 on %s", (int)i, part_name(part), a[i], how.name, e[i],
                  instruction_sets[first_isa]);
    }
}

/* The gradients must foretell how seed . result changes between inputs - steps and inputs + steps. */
static void expect_differences(const outcome *reference, const gt_tensor *steps, gt_tensor above, gt_tensor below) {
    const gt_tensor seed = seed_of(gt_numel(above));
    const double change = dot(seed, gt_sub(above, below)) / 2;
    double foretold = 0;
    double allowed = ROUNDINGS * DBL_EPSILON * dot(gt_abs(seed), gt_abs(above));
    for (int i = 0; i < op_input_count(&row); i++) {
        const gt_tensor gradient = reference->parts[FIRST_GRADIENT + i];
        if (gt_is_none(gradient)) continue;
        foretold += dot(gradient, steps[i]);
        allowed += ROUNDINGS * STEP * dot(gt_abs(gradient), gt_abs(steps[i]));
    }
    if (!(fabs(change - foretold) <= allowed))
        fail_case("its slope along a random direction is %.9g by its gradients, but %.9g by finite differences",
                  foretold / STEP, change / STEP);
}

/* Moves the inputs in a random direction, and raises each part's `scales` to what that shows. */
static void probe(const gt_tensor *inputs, const outcome *reference, double *scales) {
    gt_tensor steps[MAX_INPUTS], raised[MAX_INPUTS], lowered[MAX_INPUTS];
    for (int i = 0; i < op_input_count(&row); i++) {
        const gt_tensor x = inputs[i];
        steps[i] = is_float(x) ? gt_mul(x, gt_uniform(keeper, GT_F64, gt_shape(x), -STEP, STEP)) : gt_scale(x, 0);
        raised[i] = gt_add(x, steps[i]);
        lowered[i] = gt_sub(x, steps[i]);
    }
    const outcome above = run(raised, REFERENCE, first_isa, true);
    expect_differences(reference, steps, above.parts[RESULT], run(lowered, REFERENCE, first_isa, false).parts[RESULT]);
    for (int part = 0; part < PARTS; part++) {
        if (!gt_is_none(above.parts[part])) scales[part] = fmax(scales[part], error_scale(reference, &above, part));
    }
}

static void expect_agreement(const gt_tensor *inputs, const outcome *reference) {
    expect_finite(reference);
    double scales[PARTS] = {0}; /* integers must be equal */
    for (int direction = 0; direction < DIRECTIONS && reference->is_differentiable; direction++) {
        probe(inputs, reference, scales);
    }
    for (int isa = first_isa; isa < INSTRUCTION_SETS && can_run(isa); isa++) {
        for (size_t w = 0; w < sizeof OTHER_WAYS / sizeof *OTHER_WAYS; w++) {
            const outcome other = run(inputs, OTHER_WAYS[w], isa, true);
            for (int part = 0; part < PARTS; part++) {
                const gt_tensor expected = reference->parts[part];
                if (!gt_is_none(expected)) expect_part(OTHER_WAYS[w], part, other.parts[part], expected, scales[part]);
            }
        }
    }
}

static void name_inputs(const gt_tensor *inputs) {
    char text[200] = "";
    for (int i = 0; i < op_input_count(&row); i++) {
        const size_t used = strlen(text);
        (void)snprintf(text + used, sizeof text - used, " %s", strchr(tensor_text(inputs[i]), '['));
    }
    name_case("%s of%s", row.name, text);
}

/* Checks `row` at the lengths that it has now. False if the op refuses them. */
static bool try_checking(void) {
    const gt_scope scope = gt_scope_begin(keeper);
    gt_tensor inputs[MAX_INPUTS] = {{0}};
    for (int i = 0; i < op_input_count(&row); i++) {
        const gt_tensor drawn = op_draw(keeper, &row.inputs[i], GT_F32); /* so that both dtypes have the same values */
        inputs[i] = is_float(drawn) ? gt_cast(drawn, GT_F64) : drawn;
    }
    name_inputs(inputs);
    outcome reference;
    const bool fits = try_running(inputs, REFERENCE, first_isa, true, &reference);
    if (fits) expect_agreement(inputs, &reference);
    if (!fits && gt_error(ctx) != GT_ERROR_SHAPE && gt_error(ctx) != GT_ERROR_ARGUMENT)
        fail_case("%s", gt_error_message(ctx));
    if (gt_error(keeper)) fail_case("%s", gt_error_message(keeper));
    gt_clear_error(ctx);
    restart((gt_options){.threads = 1}, NULL); /* it borrows from the scope */
    gt_scope_end(scope);
    return fits;
}

/* ---- Stretching a row. Lengths that are equal at every op_size are one `extent`, and change together. */

typedef struct {
    int64_t at[SIZE_COUNT];
} extent;

/* Each input has GT_MAX_RANK places for the lengths of its axes, and one for the end of its indices. Unused ones are 0.
 */
enum { PLACES_PER_INPUT = GT_MAX_RANK + 1, PLACES = MAX_INPUTS * PLACES_PER_INPUT };

static op_row at_size[SIZE_COUNT];

static int64_t *length_in(op_row *r, int place) {
    op_input *input = &r->inputs[place / PLACES_PER_INPUT];
    const int axis = place % PLACES_PER_INPUT;
    return axis == GT_MAX_RANK ? &input->end : &input->shape.at[axis];
}

static extent extent_at(int place) {
    extent e;
    for (op_size size = SIZE_TEST; size < SIZE_COUNT; size++) {
        e.at[size] = *length_in(&at_size[size], place);
    }
    return e;
}

/* The k for which a = k b, or 0. */
static int64_t multiple_of(extent a, extent b) {
    const int64_t k = a.at[SIZE_TEST] / b.at[SIZE_TEST];
    for (op_size size = SIZE_TEST; size < SIZE_COUNT; size++) {
        if (a.at[size] != k * b.at[size]) return 0;
    }
    return k;
}

static bool is_first_of_its_extent(int place) {
    const extent e = extent_at(place);
    if (e.at[SIZE_MEDIUM] <= 1) return false; /* unused, or there to be broadcast */
    for (int earlier = 0; earlier < place; earlier++) {
        if (multiple_of(extent_at(earlier), e) == 1) return false;
    }
    return true;
}

static bool try_length(op_size size, extent stretched, int64_t length, bool with_multiples) {
    row = at_size[size];
    for (int place = 0; place < PLACES; place++) {
        const int64_t k = multiple_of(extent_at(place), stretched);
        if (k == 1 || (k > 1 && with_multiples)) *length_in(&row, place) = k * length;
    }
    for (int i = 0; i < op_input_count(&row); i++) {
        if (op_element_count(&row.inputs[i]) > MOST_ELEMENTS) return false;
    }
    return try_checking();
}

/* Other lengths may have to follow it, as an LSTM's 4 * hidden does, or it may have to be even. */
static bool try_stretching(op_size size, extent e, int64_t length) {
    if (length <= e.at[size]) return false;
    const bool is_sized = e.at[SIZE_MEDIUM] != e.at[SIZE_TEST]; /* plain numbers are multiples only by chance */
    if (is_sized && try_length(size, e, length, true)) return true;
    return try_length(size, e, length, false) || try_length(size, e, 2 * length, is_sized);
}

TEST_EACH(agrees_with_itself_at_odd_lengths, EACH_OP) {
    keeper = gt_context_new(&(gt_options){.threads = 1});
    while (!can_run(first_isa)) {
        first_isa++;
    }
    for (op_size size = SIZE_TEST; size < SIZE_COUNT; size++) {
        at_size[size] = op_at(_i, size);
    }
    row = at_size[SIZE_SMALL];
    if (!try_checking()) fail_case("its lengths at the small size do not fit each other");
    int extents = 0;
    int stretched = 0;
    for (int place = 0; place < PLACES; place++) {
        if (!is_first_of_its_extent(place)) continue;
        const extent e = extent_at(place);
        extents++;
        for (size_t i = 0; i < sizeof LENGTHS / sizeof *LENGTHS; i++) {
            stretched += try_stretching(SIZE_TEST, e, LENGTHS[i]);
        }
        /* With the other lengths at the small size too, and again a lane short of whole vectors. */
        stretched += try_stretching(SIZE_SMALL, e, (e.at[SIZE_SMALL] / MOST_LANES + 2) * MOST_LANES - 1);
    }
    if (extents > 0 && stretched == 0) fail_case("the op refuses every other length than its row's");
    gt_context_free(keeper);
}
