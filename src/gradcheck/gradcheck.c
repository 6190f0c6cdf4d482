/* Gradcheck. The second order is the same check, of a function that returns the first one's gradients. */
#include "autograd/walk.h"
#include "core/stream.h"

#include <string.h>

typedef struct {
    gt_context *ctx;
    gt_function f;
    void *user;
    gt_gradcheck_options options;
    uint64_t draws;      /* where the context's stream stands for each call of f */
    uint64_t directions; /* a stream of our own */
    int order;
    int given, count;  /* the user's inputs, and those with the second order's seed after them */
    gt_tensor *inputs; /* contiguous copies; the F64 ones are leaves */
    gt_dims output;    /* the shape of f's result */
    int64_t outputs;   /* elements of the function being checked */
} checker;

static bool is_checked(gt_tensor t) { return !is_none(t) && tensor_of(t)->dtype == GT_F64; }
static double *values_of(gt_tensor t) { return (double *)tensor_of(t)->data; }

static gt_tensor random_like(checker *c, const gt_dims *shape) {
    const gt_tensor t = gt__new(c->ctx, GT_F64, shape->count, shape->at);
    for (int64_t i = 0; ok(c->ctx) && i < tensor_of(t)->count; i++) {
        const double u = next_unit(&c->directions) - 0.5; /* sizes from 0.5 to 1, so that no entry hides */
        values_of(t)[i] = u + copysign(0.5, u);
    }
    return t;
}

/* f gets fresh copies, so whatever it does to them, every call starts alike. */
static gt_tensor call_f(checker *c) {
    gt_context *ctx = c->ctx;
    gt_tensor *lent = gt__scratch(ctx, c->given, sizeof *lent);
    for (int i = 0; lent && i < c->given; i++) {
        lent[i] = is_none(c->inputs[i]) ? GT_NONE : gt_clone(c->inputs[i]);
    }
    ctx->random = c->draws;
    const gt_tensor y = gt__call(ctx, c->f, lent, c->user);
    ctx->random = c->draws;
    return ok(ctx) && gt__check_dtype(ctx, tensor_of(y), GT_F64, "the function's result") ? y : failed(ctx);
}

/* The gradients of the first `count` inputs; GT_NONE for those that are not checked. */
static gt_tensor *gradients(const checker *c, gt_tensor y, gt_tensor seed, int count, unsigned flags) {
    gt_tensor *grads = gt__scratch(c->ctx, count, sizeof *grads);
    if (!grads) return NULL;
    for (int i = 0; i < count; i++)
        grads[i] = is_checked(c->inputs[i]) ? c->inputs[i] : GT_NONE;
    gt__some_gradients(c->ctx, y, seed, grads, count, flags | GT_RETAIN_GRAPH);
    return ok(c->ctx) ? grads : NULL;
}

/* The function being checked, as a vector of its own. */
static gt_tensor evaluate(checker *c) {
    const gt_tensor y = call_f(c);
    if (!ok(c->ctx) || !gt__check_like(c->ctx, tensor_of(y), GT_F64, c->output.count, c->output.at, "a later result"))
        return failed(c->ctx);
    if (c->order == 1) return gt_clone(gt_flatten(y, 0, -1));
    gt_tensor *grads = gradients(c, y, c->inputs[c->given], c->given, GT_CREATE_GRAPH);
    int checked = 0;
    for (int i = 0; grads && i < c->given; i++)
        if (!is_none(grads[i])) grads[checked++] = gt_flatten(grads[i], 0, -1);
    return grads ? gt_cat(grads, checked, 0) : failed(c->ctx);
}

/* The central difference along `direction` in one input. */
static gt_tensor difference(checker *c, int input, gt_tensor direction) {
    gt_context *ctx = c->ctx;
    const gt_tensor x = c->inputs[input], origin = gt_detach(x);
    gt_tensor ends[2];
    for (int side = 0; side < 2; side++) {
        c->inputs[input] =
            gt_require_grad(gt_add(origin, gt_scale(direction, side ? c->options.step : -c->options.step)));
        ends[side] = ok(ctx) ? gt_detach(evaluate(c)) : failed(ctx);
    }
    c->inputs[input] = x;
    return gt_scale(gt_sub(ends[1], ends[0]), 0.5 / c->options.step);
}

/* How far an entry is past its tolerance: above 1 fails, and so does NaN. */
static double excess(const checker *c, double analytic, double numeric) {
    const double ratio = fabs(analytic - numeric) / (c->options.atol + c->options.rtol * fabs(numeric));
    return isnan(ratio) ? (double)INFINITY : ratio;
}

static gt_tensor one_hot(gt_context *ctx, const gt_dims *shape, int64_t at) {
    const gt_tensor t = gt__zeros(ctx, GT_F64, shape->count, shape->at);
    if (ok(ctx)) values_of(t)[at] = 1;
    return t;
}

typedef struct {
    gt_gradcheck_report report;
    double excess;
    int64_t wrong, entries;
} findings;

static void note(const checker *c, findings *found, gt_gradcheck_report entry) {
    const double off = excess(c, entry.analytic, entry.numeric);
    found->entries++;
    found->wrong += off > 1;
    if (off > found->excess) found->report = entry, found->excess = off;
}

/* Compares every entry for one input. The tape gives rows and the differences columns, so the rows are stored. */
static void compare_jacobian(checker *c, gt_tensor y, int input, findings *found) {
    gt_context *ctx = c->ctx;
    const gt_dims shape = gt_shape(c->inputs[input]);
    const int64_t elements = gt_numel(c->inputs[input]);
    const gt_tensor rows = elements && is_tracked(y) ? gt_jacobian(y, c->inputs[input], GT_ALLOW_UNUSED)
                                                     : gt__zeros(ctx, GT_F64, 2, (int64_t[]){c->outputs, elements});
    for (int64_t j = 0; j < elements && ok(gt__open(ctx)); j++) {
        const gt_tensor column = difference(c, input, one_hot(ctx, &shape, j));
        for (int64_t i = 0; ok(ctx) && i < c->outputs; i++)
            note(c, found,
                 (gt_gradcheck_report){.input = input,
                                       .input_element = j,
                                       .output_element = i,
                                       .analytic = values_of(rows)[i * elements + j],
                                       .numeric = values_of(column)[i]});
        gt__close_sealed(ctx, GT_NONE);
    }
    gt__end_handle(rows);
}

static double dot(gt_tensor a, gt_tensor b) { return gt_item(gt_sum(gt_mul(a, b), GT_ALL_AXES, false)); }

/* Whether u^T J v agrees for random u and v. The relative tolerance goes by an entry's typical size, not by that of
 * the whole sum, so one wrong entry among many still shows. */
static bool projection_agrees(checker *c, gt_tensor y, int input) {
    const gt_dims shape = gt_shape(c->inputs[input]);
    const gt_tensor u = random_like(c, &GT_DIMS(c->outputs)), v = random_like(c, &shape);
    gt_tensor grad = failed(c->ctx);
    gt__gradients(c->ctx, y, u, &c->inputs[input], 1, &grad, GT_ALLOW_UNUSED | GT_RETAIN_GRAPH);
    const gt_tensor column = difference(c, input, v);
    const double terms = (double)max64(c->outputs, 1) * (double)max64(gt_numel(v), 1);
    const double typical = sqrt(dot(column, column) / terms);
    return fabs(dot(grad, v) - dot(column, u)) <= c->options.atol + c->options.rtol * typical;
}

static shape_text position(const gt_dims *shape, int64_t element) {
    int64_t at[GT_MAX_RANK];
    for (int axis = shape->count - 1; axis >= 0; element /= shape->at[axis--])
        at[axis] = element % shape->at[axis];
    return gt__shape_text(shape->count, at);
}

/* Names an element of an input, or of the seed after them. */
static void name_input(const checker *c, int input, int64_t element, char *name, size_t size) {
    const gt_dims shape = gt_shape(c->inputs[input]);
    const int start = input < c->given ? snprintf(name, size, "input %d", input) : snprintf(name, size, "seed");
    (void)snprintf(name + start, size - (size_t)start, "%.40s", shape.count ? position(&shape, element).text : "");
}

static void describe(const checker *c, findings *found) {
    gt_gradcheck_report *r = &found->report;
    char above[80], below[64];
    name_input(c, r->input, r->input_element, below, sizeof below);
    if (c->order == 1) {
        (void)snprintf(above, sizeof above, "output%.40s",
                       c->output.count ? position(&c->output, r->output_element).text : "");
    } else {
        int input = 0;
        int64_t element = r->output_element;
        for (; !is_checked(c->inputs[input]) || element >= gt_numel(c->inputs[input]); input++)
            element -= is_checked(c->inputs[input]) ? gt_numel(c->inputs[input]) : 0;
        const size_t start =
            strlen(strcpy(above, "gradient of ")); /* NOLINT(clang-analyzer-security.insecureAPI.strcpy) */
        name_input(c, input, element, above + start, sizeof above - start);
    }
    char text[2 * sizeof r->message];
    (void)snprintf(text, sizeof text,
                   "gradcheck%s: d %s / d %s is %.8g by backward, but %.8g by finite differences; %" PRId64
                   " of %" PRId64 " entries differ",
                   c->order == 2 ? " of order 2" : "", above, below, r->analytic, r->numeric, found->wrong,
                   found->entries);
    (void)snprintf(r->message, sizeof r->message, "%.255s", text);
}

/* The passes so far had contiguous seeds, but in real graphs a closure also gets strided gradients. */
static void compare_strided(checker *c, gt_tensor y, gt_gradcheck_report *report) {
    const gt_tensor seed = gt_squeeze(gt_narrow(random_like(c, &GT_DIMS(c->outputs, 2)), 1, 0, 1), 1);
    const gt_tensor *plain = gradients(c, y, gt_contiguous(seed), c->count, 0),
                    *strided = gradients(c, y, seed, c->count, 0);
    for (int i = 0; strided && i < c->count; i++)
        for (int64_t j = 0; is_checked(c->inputs[i]) && j < tensor_of(strided[i])->count; j++) {
            const double expected = values_of(plain[i])[j], found = values_of(strided[i])[j];
            if (excess(c, found, expected) <= 1) continue;
            char name[64];
            name_input(c, i, j, name, sizeof name);
            *report = (gt_gradcheck_report){.input = i, .input_element = j, .analytic = found, .numeric = expected};
            (void)snprintf(report->message, sizeof report->message,
                           "gradcheck: the gradient of %s is %.8g from a strided incoming gradient, but %.8g from a "
                           "contiguous one",
                           name, found, expected);
            return;
        }
}

static gt_gradcheck_report check_order(checker *c) {
    findings found = {.excess = -1};
    const gt_tensor y = evaluate(c);
    c->outputs = gt_numel(y);
    for (int i = 0; i < c->count && ok(c->ctx); i++)
        if (is_checked(c->inputs[i]) && !(c->options.fast && projection_agrees(c, y, i)))
            compare_jacobian(c, y, i, &found);
    found.report.passed = found.wrong == 0;
    if (found.wrong && ok(c->ctx)) describe(c, &found);
    if (!found.wrong && ok(c->ctx)) compare_strided(c, y, &found.report);
    return found.report;
}

static bool read_options(checker *c, const gt_gradcheck_options *given) {
    gt_gradcheck_options *o = &c->options;
    if (given) *o = *given;
    if (o->step == 0) o->step = 1e-6;
    if (o->atol == 0) o->atol = 1e-5;
    if (o->rtol == 0) o->rtol = 1e-3;
    return gt__check_range(c->ctx, "step", o->step, 0, INFINITY) &&
           gt__check_range(c->ctx, "atol", o->atol, 0, INFINITY) &&
           gt__check_range(c->ctx, "rtol", o->rtol, 0, INFINITY) && gt__check_range(c->ctx, "order", o->order, 0, 2);
}

static bool copy_inputs(checker *c, const gt_tensor *inputs) {
    gt_context *ctx = c->ctx;
    int64_t elements = 0;
    c->inputs = gt__scratch(ctx, (int64_t)c->given + 1, sizeof *c->inputs);
    for (int i = 0; i < c->given && ok(ctx); i++) {
        const tensor *t = is_none(inputs[i]) ? NULL : tensor_of(inputs[i]);
        if (t && t->dtype == GT_F32)
            return REJECT(ctx, GT_ERROR_DTYPE, "input %d is F32, which is too coarse for finite differences; use F64",
                          i);
        c->inputs[i] = t ? gt__duplicate(ctx, t, t->dtype) : GT_NONE;
        if (is_checked(inputs[i])) elements += gt_numel(gt_require_grad(c->inputs[i]));
    }
    return ok(ctx) && (elements > 0 || REJECT(ctx, GT_ERROR_ARGUMENT, "nothing to check: no input has F64 elements"));
}

static gt_gradcheck_report check(checker *c, const gt_tensor *inputs, const gt_gradcheck_options *options) {
    gt_context *ctx = c->ctx;
    if (!gt__check_pointer(ctx, c->f, "the function") || !read_options(c, options) || !copy_inputs(c, inputs))
        return (gt_gradcheck_report){0};
    ctx->scope->recording = true;
    const gt_tensor y = call_f(c);
    c->output = gt_shape(y);
    if (gt_numel(y) == 0) gt__report(ctx, GT_ERROR_ARGUMENT, "nothing to check: the function's result is empty");
    const gt_gradcheck_report first = check_order(c);
    if (!first.passed || !ok(ctx) || c->options.order < 2) return first;
    c->order = 2;
    c->inputs[c->count++] = gt_require_grad(random_like(c, &c->output));
    return ok(ctx) ? check_order(c) : first;
}

static gt_gradcheck_report gradcheck(const char *op, gt_function f, const gt_tensor *inputs, int count, void *user,
                                     const gt_gradcheck_options *options) {
    gt_context *ctx = gt__open(gt__enter_list(op, inputs, count, true));
    gt_gradcheck_report report = {0};
    if (ok(ctx)) {
        checker c = {
            .ctx = ctx, .f = f, .user = user, .draws = ctx->random, .order = 1, .given = count, .count = count};
        report = check(&c, inputs, options);
        gt__close_sealed(ctx, GT_NONE);
    }
    if (ok(ctx)) return report;
    report = (gt_gradcheck_report){.status = status_of(ctx)};
    (void)snprintf(report.message, sizeof report.message, "%.255s",
                   ctx ? ctx->message : "gt_gradcheck: nothing to check: no input is a usable tensor");
    return report;
}

gt_gradcheck_report gt_gradcheck(gt_function f, const gt_tensor *inputs, int count, void *user,
                                 const gt_gradcheck_options *options) {
    return gradcheck(__func__, f, inputs, count, user, options);
}

typedef struct {
    gt_indirect_function f;
    void *user;
} indirection;

static gt_tensor call_indirectly(const gt_tensor *inputs, void *user) {
    const indirection *target = user;
    gt_tensor result = GT_NONE;
    target->f(inputs, target->user, &result);
    return result;
}

gt_gradcheck_report gt_gradcheck_indirect(gt_indirect_function f, const gt_tensor *inputs, int count, void *user,
                                          const gt_gradcheck_options *options) {
    return gradcheck(__func__, f ? call_indirectly : NULL, inputs, count, &(indirection){f, user}, options);
}
