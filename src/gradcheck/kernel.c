/* Checks a kernel on the user's own arrays. */
#include "kernel.h"
#include "checker.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const double DEFAULT_RTOL = 1e-4;

/* In all the arrays of one side; it keeps every size in bytes within size_t. */
static const int64_t MAX_ELEMENTS = (int64_t)(SIZE_MAX >> 9);

/* -1 for a malformed shape. */
static int64_t count_of(const gt_array *a) {
    if (a->shape.count < 0 || a->shape.count > GT_MAX_RANK) return -1;
    int64_t count = 1;
    for (int axis = 0; axis < a->shape.count; axis++) {
        const int64_t extent = a->shape.at[axis];
        if (extent < 0 || (extent > 0 && count > MAX_ELEMENTS / extent)) return -1;
        count *= extent;
    }
    return count;
}

static size_t bytes_of(const gt_array *a) { return gt__bytes_of(a->dtype, count_of(a)); }

static bool overlap(const void *a, size_t a_size, const void *b, size_t b_size) {
    return (uintptr_t)a < (uintptr_t)b + b_size && (uintptr_t)b < (uintptr_t)a + a_size;
}

/* ---- The subject */

/* Inputs that are not checked may be read-only, so they are written only if the kernel itself has done so. */
static void restore_inputs(const kernel_check *k, bool checked_too) {
    for (int i = 0; i < k->kernel->input_count; i++) {
        const gt_array *a = &k->kernel->inputs[i];
        if (!k->saved[i] || (a->grad && !checked_too)) continue;
        if (memcmp(a->data, k->saved[i], bytes_of(a)) != 0) memcpy(a->data, k->saved[i], bytes_of(a));
    }
}

static void run_forward(const kernel_check *k, const double *x) {
    const layout *inputs = &k->subject.inputs;
    restore_inputs(k, false);
    for (const part *p = inputs->parts; p < inputs->parts + inputs->count; p++) {
        gt__store_part(p, x, k->kernel->inputs[p->position].data);
    }
    k->kernel->forward(k->kernel->user);
}

static bool forward(void *user, const double *x, bool tentative, double *y) {
    (void)tentative;
    const kernel_check *k = user;
    const layout *outputs = &k->subject.outputs;
    run_forward(k, x);
    for (const part *p = outputs->parts; p < outputs->parts + outputs->count; p++) {
        gt__load_part(p, k->kernel->outputs[p->position].data, y);
    }
    return true;
}

/* Whether an input's gradient is written over an array's data, which the backward may read first. */
static bool replaces_data(const gt_kernel *kernel, const part *p) {
    const void *grad = kernel->inputs[p->position].grad;
    const size_t bytes = gt__bytes_of(p->dtype, p->count);
    for (const gt_array *a = kernel->inputs; a < kernel->inputs + kernel->input_count; a++) {
        if (overlap(grad, bytes, a->data, bytes_of(a))) return true;
    }
    for (const gt_array *a = kernel->outputs; a < kernel->outputs + kernel->output_count; a++) {
        if (overlap(grad, bytes, a->data, bytes_of(a))) return true;
    }
    return false;
}

/* The seed is written last, as it may share its array with an input's grad. */
static bool backward(void *user, const double *x, bool tentative, const double *seed, double *gradient) {
    (void)tentative;
    const kernel_check *k = user;
    const layout *inputs = &k->subject.inputs;
    const layout *outputs = &k->subject.outputs;
    run_forward(k, x);
    for (int64_t i = 0; i < inputs->size; i++) {
        gradient[i] = k->old_gradient;
    }
    for (const part *p = inputs->parts; p < inputs->parts + inputs->count; p++) {
        if (!replaces_data(k->kernel, p)) gt__store_part(p, gradient, k->kernel->inputs[p->position].grad);
    }
    for (const part *p = outputs->parts; p < outputs->parts + outputs->count; p++) {
        gt__store_part(p, seed, k->kernel->outputs[p->position].grad);
    }
    k->kernel->backward(k->kernel->user);
    for (const part *p = inputs->parts; p < inputs->parts + inputs->count; p++) {
        gt__load_part(p, k->kernel->inputs[p->position].grad, gradient);
    }
    return true;
}

/* ---- Opening */

static bool refuse(gt_gradcheck_report *out, gt_status status, const char *caller, const char *kind, int index,
                   const char *fault) {
    gt__report_failure(out, status, "%s: %s %d %s", caller, kind, index, fault);
    return false;
}

static bool check_arrays(const char *caller, const char *kind, const gt_array *arrays, int count,
                         gt_gradcheck_report *out) {
    int64_t total = 0;
    for (int i = 0; i < count; i++) {
        const gt_array *a = &arrays[i];
        if ((unsigned)a->dtype > (a->grad ? GT_F64 : GT_U8)) {
            return refuse(out, GT_ERROR_DTYPE, caller, kind, i, "must be F32 or F64, or an integer with a NULL grad");
        }
        total += count_of(a);
        if (count_of(a) < 0 || total > MAX_ELEMENTS) {
            return refuse(out, GT_ERROR_SHAPE, caller, kind, i, "has a shape that is malformed or too large");
        }
        if (!a->data && count_of(a) > 0) return refuse(out, GT_ERROR_ARGUMENT, caller, kind, i, "has NULL data");
    }
    return true;
}

/* An array that is listed twice with the same grad is one array. */
static bool list_parts(layout *l, const char *caller, const char *kind, const gt_array *arrays, int count,
                       gt_gradcheck_report *out) {
    for (int i = 0; i < count; i++) {
        const gt_array *a = &arrays[i];
        bool is_new = a->grad != NULL;
        for (const part *p = l->parts; is_new && p < l->parts + l->count; p++) {
            const gt_array *b = &arrays[p->position];
            is_new = a->data != b->data || a->grad != b->grad || bytes_of(a) != bytes_of(b);
            if (is_new && (overlap(a->data, bytes_of(a), b->data, bytes_of(b)) ||
                           overlap(a->grad, bytes_of(a), b->grad, bytes_of(b)))) {
                return refuse(out, GT_ERROR_ARGUMENT, caller, kind, i,
                              "overlaps an earlier one; give it a data and a grad of its own, or the same two");
            }
        }
        if (is_new) gt__add_part(l, a->name, kind, i, a->dtype, a->shape);
    }
    if (l->size > 0) return true;
    gt__report_failure(out, GT_ERROR_ARGUMENT, "%s: nothing to check: no %s has elements and a grad", caller, kind);
    return false;
}

static const char *fault_of(const gt_kernel *kernel, const gt_gradcheck_options *options) {
    if (!kernel) return "the kernel is NULL";
    if (!kernel->forward || !kernel->backward) return "the kernel needs a forward and a backward";
    if (!kernel->inputs || !kernel->outputs || kernel->input_count < 1 || kernel->output_count < 1) {
        return "the kernel needs inputs and outputs, and their counts";
    }
    return options->order == 2 ? "a kernel has no order 2; check its backward as a kernel of its own" : NULL;
}

static bool out_of_memory(const char *caller, gt_gradcheck_report *out) {
    gt__report_failure(out, GT_ERROR_MEMORY, "%s: out of memory", caller);
    return false;
}

bool gt__open_kernel(kernel_check *k, const char *caller, const gt_kernel *kernel, const gt_gradcheck_options *options,
                     gt_gradcheck_report *out) {
    *k = (kernel_check){.kernel = kernel, .subject = {.user = k, .forward = forward, .backward = backward}};
    subject *s = &k->subject;
    const char *fault = gt__read_options(options, DEFAULT_RTOL, &s->options);
    if (!fault) fault = fault_of(kernel, &s->options);
    if (fault) {
        gt__report_failure(out, GT_ERROR_ARGUMENT, "%s: %s", caller, fault);
        return false;
    }
    if (!check_arrays(caller, "input", kernel->inputs, kernel->input_count, out) ||
        !check_arrays(caller, "output", kernel->outputs, kernel->output_count, out)) {
        return false;
    }
    s->inputs.parts = calloc((size_t)kernel->input_count, sizeof(part));
    s->outputs.parts = calloc((size_t)kernel->output_count, sizeof(part));
    k->saved = calloc((size_t)kernel->input_count, sizeof *k->saved);
    if (!s->inputs.parts || !s->outputs.parts || !k->saved) return out_of_memory(caller, out);
    if (!list_parts(&s->inputs, caller, "input", kernel->inputs, kernel->input_count, out) ||
        !list_parts(&s->outputs, caller, "output", kernel->outputs, kernel->output_count, out)) {
        return false;
    }
    s->origin = malloc(gt__bytes_of(GT_F64, s->inputs.size));
    k->workspace = malloc((size_t)gt__workspace_size(s));
    if (!s->origin || !k->workspace) return out_of_memory(caller, out);
    for (int i = 0; i < kernel->input_count; i++) {
        const size_t bytes = bytes_of(&kernel->inputs[i]);
        if (bytes == 0) continue;
        k->saved[i] = malloc(bytes);
        if (!k->saved[i]) return out_of_memory(caller, out);
        memcpy(k->saved[i], kernel->inputs[i].data, bytes);
    }
    for (const part *p = s->inputs.parts; p < s->inputs.parts + s->inputs.count; p++) {
        gt__load_part(p, kernel->inputs[p->position].data, s->origin);
    }
    return true;
}

void gt__close_kernel(kernel_check *k) {
    if (k->saved) restore_inputs(k, true);
    for (int i = 0; k->saved && i < k->kernel->input_count; i++) {
        free(k->saved[i]);
    }
    free((void *)k->saved);
    free(k->workspace);
    free(k->subject.origin);
    free(k->subject.inputs.parts);
    free(k->subject.outputs.parts);
}

/* ---- = and += */

static bool holds_a_seed(const kernel_check *k, const gt_array *input) {
    for (const gt_array *a = k->kernel->outputs; a < k->kernel->outputs + k->kernel->output_count; a++) {
        if (a->grad && overlap(a->grad, bytes_of(a), input->grad, bytes_of(input))) return true;
    }
    return false;
}

/* Compares one input's gradient over zeros with that over `old`. */
static bool check_writes_of(const kernel_check *k, const checker *c, const part *p, double old,
                            gt_gradcheck_report *out) {
    const bool accumulates = k->kernel->accumulates;
    int64_t first = -1;
    int64_t count = 0;
    bool any_written = false;
    for (int64_t i = p->first; i < p->first + p->count; i++) {
        const double kept = (c->gradient[i] - c->plain_gradient[i]) / old;
        if (fabs(kept - (accumulates ? 1 : 0)) <= 1e-3) continue;
        if (count++ == 0) first = i;
        any_written |= c->plain_gradient[i] != 0;
    }
    if (count == 0) return true;
    const char *fault = "leaves the gradient unwritten";
    if (any_written) fault = "adds to the gradient (+=), but `accumulates` is false";
    if (accumulates) fault = "overwrites the gradient (=), but `accumulates` promises +=";
    gt__report_failure(out, GT_OK,
                       "gradcheck: the backward %s, in %" PRId64 " of %" PRId64 " entries of %s, from %s on", fault,
                       count, p->count, p->name, gt__name_entry(&k->subject.inputs, first).text);
    const double expected = c->plain_gradient[first] + (accumulates ? old : 0);
    gt__blame(&k->subject, &(mismatch){.input = first, .analytic = c->gradient[first], .numeric = expected}, out);
    out->wrong = count;
    return false;
}

bool gt__check_writes(kernel_check *k, gt_gradcheck_report *out) {
    const subject *s = &k->subject;
    checker c = gt__new_checker(s, k->workspace);
    if (!gt__check_contract(&c, out)) return false;
    (void)gt__evaluate_origin(&c);
    double old = 1; /* large enough to survive being added to */
    for (int64_t i = 0; i < s->inputs.size; i++) {
        old = fmax(old, fabs(c.plain_gradient[i]));
    }
    k->old_gradient = old;
    gt__backward_at(&c, (span){0}, 0);
    k->old_gradient = 0;
    for (const part *p = s->inputs.parts; p < s->inputs.parts + s->inputs.count; p++) {
        if (holds_a_seed(k, &k->kernel->inputs[p->position]) || replaces_data(k->kernel, p)) continue;
        if (!check_writes_of(k, &c, p, old, out)) return false;
    }
    return true;
}

gt_gradcheck_report gt_gradcheck_kernel(const gt_kernel *kernel, const gt_gradcheck_options *options) {
    gt_gradcheck_report report = {0};
    kernel_check k;
    if (gt__open_kernel(&k, "gt_gradcheck_kernel", kernel, options, &report) && gt__check_writes(&k, &report)) {
        gt__check_subject(&k.subject, k.workspace, &report);
    }
    gt__close_kernel(&k);
    return report;
}
