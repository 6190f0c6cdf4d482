/* Checks a function of tensors, or a model in place. The second order is the same check, of a function that returns
 * the first one's gradients. */
#include "arrays.h"
#include "base/context.h"
#include "numeric/check.h"
#include "report.h"

#include <gradtape/gradtape.h>
#include <string.h>

static const double DEFAULT_RTOL = 1e-3;

/* Of an error that is raised again; the context's own would not fit in a small stack frame. */
enum { KEPT_MESSAGE_SIZE = 256 };

/* A tensor that the function reads. */
typedef struct {
    const char *name;
    gt_tensor given;
    gt_tensor tensor; /* our own handle: to a contiguous copy, or to the model's tensor itself; may be GT_NONE */
    bool checked;
    void *data;  /* the tensor's elements, which stay within reach while an error stands */
    void *saved; /* what they were */
    size_t bytes;
} argument;

/* The tensors and the memory belong to the scope that `run` opens. */
typedef struct {
    const char *caller;
    gt_context *ctx;
    gt_function f;                 /* either this, */
    gt_tensor (*loss)(void *user); /* or this */
    void *user;
    int count;
    argument *arguments; /* [count + 1]; the last is the second order's seed */
    gt_tensor *lent;     /* [count]: what f gets */
    gt_tensor *leaves;   /* [count + 1]: the tensors of the subject's inputs */
    gt_tensor *grads;    /* [count + 1] */
    int64_t *stream;     /* the context's random state */
    int64_t draws;       /* what it is for every call */
    gt_tensor result;    /* of the last call */
    gt_dtype dtype;      /* of every result */
    gt_dims shape;
    double size;            /* the largest in the first result; only order 2 needs it */
    bool watching, reached; /* whether a backward pass reaches what f was lent */
    subject subject;
} tensor_check;

static bool ok(const tensor_check *t) { return gt_error(t->ctx) == GT_OK; }
static bool is_real(gt_tensor x) { return gt_dtype_of(x) == GT_F32 || gt_dtype_of(x) == GT_F64; }

/* NULL on an error. */
static void *scratch(const tensor_check *t, int64_t count, size_t size) {
    return gt_mutable_data(gt_empty(t->ctx, GT_U8, GT_DIMS(count * (int64_t)size + 1)), GT_U8);
}

/* ---- Calling the function */

static void note_reached(const gt_backward_args *args, gt_tensor *grads) {
    **(bool *const *)args->state = true;
    grads[0] = args->grad;
}

/* f gets fresh copies, so whatever it does to them, every call starts alike. */
static gt_tensor lend(tensor_check *t, const argument *a) {
    if (gt_is_none(a->tensor)) return GT_NONE;
    const gt_tensor copy = gt_clone(a->tensor);
    if (!t->watching || !a->checked) return copy;
    bool *const flag = &t->reached;
    return gt_record(copy, &(gt_closure){.name = t->caller,
                                         .backward = note_reached,
                                         .inputs = &copy,
                                         .input_count = 1,
                                         .state = (const void *)&flag,
                                         .state_size = sizeof flag,
                                         .higher_order = true});
}

static void call_user(void *user) {
    tensor_check *t = user;
    const gt_tensor result = t->f ? t->f(t->lent, t->user) : t->loss(t->user);
    if (gt_is_none(result) || gt_context_of(result) != t->ctx) {
        gt_fail(t->ctx, GT_ERROR_ARGUMENT, "%s: the function must return a tensor of its inputs' context", t->caller);
    }
    t->result = ok(t) ? gt_keep(result) : GT_NONE; /* it may be in a scope that the function has left open */
}

static gt_tensor call_function(tensor_check *t) {
    for (int i = 0; t->f && i < t->count; i++) {
        t->lent[i] = lend(t, &t->arguments[i]);
    }
    if (!ok(t)) return GT_NONE;
    gt_run_callback(t->ctx, call_user, t);
    *t->stream = t->draws;
    const gt_tensor y = ok(t) ? gt_clone(t->result) : GT_NONE;
    gt_release(t->result);
    return y;
}

static void restore_arguments(const tensor_check *t) {
    for (const argument *a = t->arguments; a < t->arguments + t->count; a++) {
        if (a->saved) memcpy(a->data, a->saved, a->bytes);
    }
}

/* Puts the gradients for the first `count` leaves in t->grads. */
static void differentiate(tensor_check *t, gt_tensor y, gt_tensor seed, int count, unsigned flags) {
    if (gt_requires_grad(y)) {
        gt_gradients(y, seed, t->leaves, count, t->grads, flags | GT_RETAIN_GRAPH | GT_ALLOW_UNUSED);
        return;
    }
    for (int k = 0; k < count; k++) {
        t->grads[k] = gt_full(t->ctx, gt_dtype_of(t->leaves[k]), gt_shape(t->leaves[k]), 0);
    }
}

static bool has_first_form(const tensor_check *t, gt_tensor y) {
    const gt_dims shape = gt_shape(y);
    return gt_dtype_of(y) == t->dtype && shape.count == t->shape.count &&
           memcmp(shape.at, t->shape.at, (size_t)shape.count * sizeof *shape.at) == 0;
}

/* The function being checked, at x. */
static gt_tensor evaluate(tensor_check *t, const double *x) {
    const part_list *inputs = &t->subject.inputs;
    if (t->loss) restore_arguments(t);
    for (const part *p = inputs->parts; p < inputs->parts + inputs->count; p++) {
        void *data = gt_mutable_data(t->arguments[p->position].tensor, (gt_dtype)p->dtype);
        if (data) gt__store_elements(contiguous_elements(data, p->dtype, p->count), x + p->first);
    }
    const gt_tensor y = call_function(t);
    if (!ok(t) || !has_first_form(t, y)) {
        return gt_fail(t->ctx, GT_ERROR_SHAPE, "%s: a later result has another shape or dtype than the first",
                       t->caller);
    }
    if (t->subject.options.order < 2) return y;
    const int count = inputs->count - 1;
    differentiate(t, y, t->leaves[count], count, GT_CREATE_GRAPH);
    for (int k = 0; k < count; k++) {
        t->grads[k] = gt_cast(gt_reshape(t->grads[k], GT_DIMS(-1)), GT_F64);
    }
    return gt_cat(t->grads, count, 0);
}

/* ---- The subject */

typedef void (*error_hook)(void *user, gt_status status, const char *message);

/* An error at a tentative point only marks the edge of the domain, so on_error, which may abort, is not told. */
static error_hook begin_attempt(const tensor_check *t, bool is_tentative) {
    const error_hook on_error = t->ctx->error.on_error;
    if (is_tentative) t->ctx->error.on_error = NULL;
    return on_error;
}

/* Turns such an error into NaN results, unless memory ran out. Returns whether the check can go on. */
static bool end_attempt(const tensor_check *t, bool is_tentative, error_hook on_error, double *results, int64_t count) {
    t->ctx->error.on_error = on_error;
    if (ok(t) || !is_tentative) return ok(t);
    const gt_status status = gt_error(t->ctx);
    char message[KEPT_MESSAGE_SIZE];
    (void)snprintf(message, sizeof message, "%s", gt_error_message(t->ctx));
    gt_clear_error(t->ctx);
    if (status == GT_ERROR_MEMORY) gt_fail(t->ctx, status, "%s", message); /* again, now that on_error listens */
    for (int64_t i = 0; i < count; i++) {
        results[i] = NAN;
    }
    return ok(t);
}

static bool forward(void *user, const double *x, bool is_tentative, double *y) {
    tensor_check *t = user;
    const error_hook on_error = begin_attempt(t, is_tentative);
    const gt_scope scope = gt_scope_begin(t->ctx);
    gt_read(evaluate(t, x), GT_F64, y, t->subject.outputs.size);
    gt_scope_end(scope);
    return end_attempt(t, is_tentative, on_error, y, t->subject.outputs.size);
}

/* The same values, in every other element of a larger tensor. */
static gt_tensor with_gaps(gt_context *ctx, gt_tensor seed) {
    const gt_tensor flat = gt_reshape(seed, GT_DIMS(-1));
    const gt_tensor filler = gt_full(ctx, gt_dtype_of(seed), gt_shape(flat), -3); /* unlike any seed */
    const gt_tensor pairs = gt_stack((gt_tensor[]){flat, filler}, 2, 1);
    return gt_reshape(gt_narrow(pairs, 1, 0, 1), gt_shape(seed));
}

static bool backward(void *user, const backward_call *call) {
    tensor_check *t = user;
    const part_list *inputs = &t->subject.inputs;
    const error_hook on_error = begin_attempt(t, call->is_tentative);
    const gt_scope scope = gt_scope_begin(t->ctx);
    const gt_tensor y = evaluate(t, call->x);
    gt_read(y, GT_F64, call->y, t->subject.outputs.size);
    const gt_tensor seed = gt_cast(gt_from_data(t->ctx, GT_F64, gt_shape(y), call->seed), gt_dtype_of(y));
    differentiate(t, y, call->is_strided ? with_gaps(t->ctx, seed) : seed, inputs->count, 0);
    for (int k = 0; k < inputs->count; k++) {
        gt_read(t->grads[k], GT_F64, call->gradient + inputs->parts[k].first, inputs->parts[k].count);
    }
    *t->stream = t->draws;
    gt_scope_end(scope);
    return end_attempt(t, call->is_tentative, on_error, call->gradient, inputs->size);
}

/* ---- Setting up */

static void add_input(tensor_check *t, int position) {
    const argument *a = &t->arguments[position];
    t->leaves[t->subject.inputs.count] = a->tensor;
    (void)gt__add_part(&t->subject.inputs, a->name, "input", position, (int)gt_dtype_of(a->tensor),
                       gt_shape(a->tensor));
}

static void save(const tensor_check *t, argument *a) {
    a->bytes = gt__size_of_dtype((int)gt_dtype_of(a->tensor)) * (size_t)gt_numel(a->tensor);
    a->saved = a->bytes > 0 ? scratch(t, 1, a->bytes) : NULL;
    if (a->saved) memcpy(a->saved, a->data, a->bytes);
}

static void copy_input(const tensor_check *t, argument *a) {
    a->tensor = gt_clone(gt_detach(a->given));
    a->checked = is_real(a->tensor) && gt_numel(a->tensor) > 0;
    if (is_real(a->tensor)) gt_require_grad(a->tensor);
    a->data = gt_mutable_data(a->tensor, gt_dtype_of(a->tensor));
    save(t, a);
}

/* A tensor that is listed twice, as tied weights are, is checked once. */
static void borrow_parameter(tensor_check *t, argument *a) {
    const gt_dtype dtype = gt_dtype_of(a->given);
    if (!gt_requires_grad(a->given) && !gt_is_writable(a->given)) return; /* nothing can change it */
    if (gt_numel(a->given) > 0 && !(gt_is_contiguous(a->given) && gt_is_writable(a->given))) {
        gt_fail(t->ctx, GT_ERROR_ARGUMENT, "%s: tensor %d must be contiguous, and not a recorded result", t->caller,
                (int)(a - t->arguments));
    }
    a->data = gt_mutable_data(a->given, dtype);
    for (const argument *earlier = t->arguments; earlier < a; earlier++) {
        if (earlier->data == a->data && (earlier->checked || !gt_requires_grad(a->given))) return;
    }
    if (!ok(t) || gt_numel(a->given) == 0) return;
    a->tensor = gt_keep(a->given);
    a->checked = gt_requires_grad(a->given);
    save(t, a);
}

static bool take_arguments(tensor_check *t) {
    for (int i = 0; i < t->count && ok(t); i++) {
        argument *a = &t->arguments[i];
        if (gt_is_none(a->given)) continue;
        if (gt_context_of(a->given) != t->ctx) {
            gt_fail(t->ctx, GT_ERROR_ARGUMENT, "%s: input %d is not of the first one's context", t->caller, i);
        } else if (t->f) {
            copy_input(t, a);
        } else {
            borrow_parameter(t, a);
        }
        if (ok(t) && a->checked) add_input(t, i);
    }
    if (t->subject.inputs.size == 0) {
        gt_fail(t->ctx, GT_ERROR_ARGUMENT, "%s: nothing to check: no input has F64 or F32 elements%s", t->caller,
                t->f ? "" : " and requires a gradient");
    }
    return ok(t);
}

/* The first input that reaches the result as the caller's own tensor, and not as f's argument; or -1. */
static int find_bypassed_input(tensor_check *t, gt_tensor y, gt_tensor seed) {
    const part_list *inputs = &t->subject.inputs;
    for (int k = 0; k < inputs->count && gt_requires_grad(y); k++) {
        const gt_tensor given = t->arguments[inputs->parts[k].position].given;
        if (!gt_requires_grad(given) || gt_item(gt_sum(gt_abs(t->grads[k]), GT_ALL_AXES, false)) != 0) continue;
        gt_tensor grad = GT_NONE;
        gt_gradients(y, seed, &given, 1, &grad, GT_RETAIN_GRAPH | GT_ALLOW_UNUSED);
        if (ok(t) && gt_item(gt_sum(gt_abs(grad), GT_ALL_AXES, false)) != 0) return inputs->parts[k].position;
    }
    return -1;
}

static gt_tensor random_seed(const tensor_check *t) {
    const gt_tensor seed = gt_empty(t->ctx, GT_F64, t->shape);
    double *values = gt_mutable_data(seed, GT_F64);
    const int64_t count = values ? gt_numel(seed) : 0;
    for (int64_t j = 0; j < count; j++) {
        values[j] = weight_at((uint64_t)(count + j));
    }
    return gt_cast(seed, t->dtype);
}

/* Learns the result's form, and how it is connected to the inputs. Returns whether the check can go on. */
static bool make_first_call(tensor_check *t, gt_gradcheck_report *report) {
    const gt_scope scope = gt_scope_begin(t->ctx);
    t->watching = true;
    const gt_tensor y = call_function(t);
    t->watching = false;
    t->dtype = gt_dtype_of(y);
    t->shape = gt_shape(y);
    if (!is_real(y)) gt_fail(t->ctx, GT_ERROR_DTYPE, "%s: the function's result must be F32 or F64", t->caller);
    if (gt_numel(y) == 0) {
        gt_fail(t->ctx, GT_ERROR_ARGUMENT, "%s: nothing to check: the function's result is empty", t->caller);
    }
    if (t->subject.options.order == 2) t->size = gt_item(gt_max(gt_abs(y), GT_ALL_AXES, false));
    int bypassed = -1;
    if (ok(t) && t->f) {
        const gt_tensor seed = random_seed(t);
        differentiate(t, y, seed, t->subject.inputs.count, 0);
        bypassed = find_bypassed_input(t, y, seed);
    }
    gt_scope_end(scope);
    if (bypassed < 0) return ok(t);
    gt__report_error(report, GT_OK,
                     "gradcheck: f did not use its arguments: it reads input %d from elsewhere, and not the copy "
                     "that it is given. For tensors that it keeps itself, use gt_gradcheck_model",
                     bypassed);
    report->input = bypassed;
    return false;
}

static void check_order(tensor_check *t, int order, gt_gradcheck_report *report) {
    subject *s = &t->subject;
    const gt_scope scope = gt_scope_begin(t->ctx);
    s->options.order = order;
    s->origin = scratch(t, s->inputs.size, sizeof(double));
    void *workspace = scratch(t, gt__workspace_size(s), 1);
    for (const part *p = s->inputs.parts; ok(t) && p < s->inputs.parts + s->inputs.count; p++) {
        void *saved = t->arguments[p->position].saved;
        gt__load_elements(contiguous_elements(saved, p->dtype, p->count), s->origin + p->first);
    }
    if (ok(t)) {
        checker *c = gt__new_checker(s, workspace);
        gt__check_by_differences(c);
        gt__report_diagnosis(s, &c->diagnosis, "finite differences", report);
    }
    gt_scope_end(scope);
}

/* The outputs become the inputs' gradients, and the seed one more input. */
static void raise_order(tensor_check *t) {
    subject *s = &t->subject;
    s->outputs.count = 0;
    s->outputs.size = 0;
    for (const part *p = s->inputs.parts; p < s->inputs.parts + s->inputs.count; p++) {
        char name[2 * sizeof p->name];
        (void)snprintf(name, sizeof name, "gradient of %s", p->name);
        (void)gt__add_part(&s->outputs, name, NULL, p->position, p->dtype, p->shape);
    }
    argument *seed = &t->arguments[t->count];
    *seed = (argument){.name = "seed", .given = random_seed(t)};
    copy_input(t, seed);
    if (ok(t)) add_input(t, t->count);
    s->may_be_constant = true;
    s->first_order_size = isfinite(t->size) ? t->size : 0;
}

static void check(tensor_check *t, gt_gradcheck_report *report) {
    subject *s = &t->subject;
    const int order = s->options.order;
    const int64_t room = (int64_t)t->count + 1;
    t->lent = scratch(t, room, sizeof(gt_tensor));
    t->leaves = scratch(t, room, sizeof(gt_tensor));
    t->grads = scratch(t, room, sizeof(gt_tensor));
    s->inputs.parts = scratch(t, room, sizeof(part));
    s->outputs.parts = scratch(t, room, sizeof(part));
    t->stream = gt_mutable_data(gt_random_state(t->ctx).tensor, GT_I64);
    if (!ok(t)) return;
    t->draws = *t->stream;
    if (!take_arguments(t) || !make_first_call(t, report)) return;
    s->may_be_constant = t->reached;
    (void)gt__add_part(&s->outputs, "output", NULL, 0, (int)t->dtype, t->shape);
    check_order(t, 1, report);
    if (!ok(t) || !report->passed || order < 2) return;
    raise_order(t);
    check_order(t, 2, report);
}

/* The arguments are `inputs` or, for a model, `named`. */
static void run(const char *caller, gt_function f, gt_tensor (*loss)(void *user), void *user, int count,
                const gt_tensor *inputs, const gt_named *named, const gt_gradcheck_options *options,
                gt_gradcheck_report *report) {
    tensor_check state = {.caller = caller, .f = f, .loss = loss, .user = user, .count = count};
    tensor_check *t = &state;
    for (int i = 0; (inputs || named) && i < t->count && !t->ctx; i++) {
        t->ctx = gt_context_of(inputs ? inputs[i] : named[i].tensor);
    }
    if (!t->ctx) {
        gt__report_error(report, GT_ERROR_ARGUMENT, "%s: nothing to check: no input is a usable tensor", t->caller);
        return;
    }
    t->subject = (subject){
        .user = t, .forward = forward, .backward = backward, .default_rtol = DEFAULT_RTOL, .takes_strided_seeds = true};
    if (options) t->subject.options = *options;
    const char *reason = t->f || t->loss ? gt__fault_of_options(&t->subject.options) : "the function is NULL";
    if (reason) gt_fail(t->ctx, GT_ERROR_ARGUMENT, "%s: %s", t->caller, reason);
    const gt_scope scope = gt_enable_grad_begin(t->ctx);
    t->arguments = scratch(t, (int64_t)t->count + 1, sizeof(argument));
    if (t->arguments) {
        for (int i = 0; i < t->count; i++) {
            t->arguments[i] =
                inputs ? (argument){.given = inputs[i]} : (argument){.name = named[i].name, .given = named[i].tensor};
        }
        check(t, report);
        restore_arguments(t);
        for (int i = 0; named && i < t->count; i++) {
            gt_release(t->arguments[i].tensor);
        }
    }
    gt_scope_end(scope);
    if (!ok(t)) gt__report_error(report, gt_error(t->ctx), "%s", gt_error_message(t->ctx));
}

gt_gradcheck_report gt_gradcheck(gt_function f, const gt_tensor *inputs, int count, void *user,
                                 const gt_gradcheck_options *options) {
    gt_gradcheck_report report = {0};
    run(__func__, f, NULL, user, count, inputs, NULL, options, &report);
    return report;
}

gt_gradcheck_report gt_gradcheck_model(gt_tensor (*loss)(void *user), const gt_named *tensors, int count, void *user,
                                       const gt_gradcheck_options *options) {
    gt_gradcheck_report report = {0};
    run(__func__, NULL, loss, user, count, NULL, tensors, options, &report);
    return report;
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
    indirection target = {.f = f, .user = user};
    gt_gradcheck_report report = {0};
    run(__func__, f ? call_indirectly : NULL, NULL, &target, count, inputs, NULL, options, &report);
    return report;
}
