/* Checks a kernel on the user's own arrays. */
#include "kernel.h"
#include "arrays.h"
#include "base/compiler.h"
#include "numeric/check.h"
#include "report.h"

#include <stdlib.h>

static const double DEFAULT_RTOL = 1e-4;

/* In all the arrays of one side, and from an array's first element to its last; it keeps every size in bytes within
 * size_t. */
static const int64_t MAX_ELEMENTS = (int64_t)(SIZE_MAX >> 10);

/* ---- The subject */

static void restore_inputs(const kernel_check *k, bool checked_too) {
    for (int i = 0; i < k->kernel->input_count; i++) {
        const gt_array *a = &k->kernel->inputs[i];
        if (k->inputs[i].saved && (checked_too || !a->grad)) gt__restore_elements(gt__data_of(a), k->inputs[i].saved);
    }
}

static double loss_of(const kernel_check *k) {
    double loss = 0;
    for (const part *p = k->outputs.parts; p < k->outputs.parts + k->outputs.count; p++) {
        for (int64_t j = p->first; j < p->first + p->count; j++) {
            loss += k->kernel->outputs[p->position].fixed_seed * k->output_values[j];
        }
    }
    return loss;
}

static bool forward(void *user, const double *x, bool is_tentative, double *y) {
    (void)is_tentative;
    const kernel_check *k = user;
    const part_list *inputs = &k->subject.inputs;
    restore_inputs(k, false);
    for (const part *p = inputs->parts; p < inputs->parts + inputs->count; p++) {
        gt__store_elements(gt__data_of(&k->kernel->inputs[p->position]), x + p->first);
    }
    k->kernel->forward(k->kernel->user);
    double *values = k->output_values ? k->output_values : y;
    for (const part *p = k->outputs.parts; p < k->outputs.parts + k->outputs.count; p++) {
        gt__load_elements(gt__data_of(&k->kernel->outputs[p->position]), values + p->first);
    }
    if (k->output_values) y[0] = loss_of(k);
    return true;
}

static void store_old_gradients(const kernel_check *k, const double *old) {
    const part_list *inputs = &k->subject.inputs;
    for (const part *p = inputs->parts; p < inputs->parts + inputs->count; p++) {
        if (k->inputs[p->position].replaces_data) continue;
        gt__store_elements(gt__grad_of(&k->kernel->inputs[p->position]), old + p->first);
    }
}

/* The seed is written last, as it may share its array with an input's grad. A loss that takes no seed may give its
 * gradient in the forward already. */
static bool backward(void *user, const backward_call *call) {
    const kernel_check *k = user;
    const part_list *inputs = &k->subject.inputs;
    for (int64_t i = 0; k->has_own_seeds && call->seed[0] != 0 && i < inputs->size; i++) {
        call->gradient[i] /= call->seed[0]; /* as the result is scaled, with the old values in it */
    }
    if (k->has_own_seeds) store_old_gradients(k, call->gradient);
    (void)forward(user, call->x, call->is_tentative, call->y);
    if (!k->has_own_seeds) store_old_gradients(k, call->gradient);
    for (const part *p = k->outputs.parts; p < k->outputs.parts + k->outputs.count; p++) {
        const gt_array *a = &k->kernel->outputs[p->position];
        if (!k->has_own_seeds) {
            gt__store_elements(gt__grad_of(a), call->seed + p->first);
        } else if (a->grad) {
            gt__fill_elements(gt__grad_of(a), a->fixed_seed);
        }
    }
    k->kernel->backward(k->kernel->user);
    for (const part *p = inputs->parts; p < inputs->parts + inputs->count; p++) {
        gt__load_elements(gt__grad_of(&k->kernel->inputs[p->position]), call->gradient + p->first);
    }
    for (int64_t i = 0; k->has_own_seeds && i < inputs->size; i++) {
        call->gradient[i] *= call->seed[0];
    }
    return true;
}

/* ---- Opening */

/* The arrays of one side, and where to say what is wrong with them. */
typedef struct {
    const char *caller;
    const char *kind; /* "input" or "output" */
    const gt_array *arrays;
    int count;
    gt_gradcheck_report *report;
} side;

static bool refuse(const side *s, gt_status status, int index, const char *reason) {
    gt__report_error(s->report, status, "%s: %s %d %s", s->caller, s->kind, index, reason);
    return false;
}

static bool out_of_memory(const side *s) {
    gt__report_error(s->report, GT_ERROR_MEMORY, "%s: out of memory", s->caller);
    return false;
}

/* -1 for a malformed shape. */
static int64_t count_of(gt_dims shape) {
    if (shape.count < 0 || shape.count > GT_MAX_RANK) return -1;
    int64_t count = 1;
    bool is_empty = false;
    for (int axis = 0; axis < shape.count; axis++) {
        const int64_t extent = shape.at[axis];
        if (extent < 0 || (extent > 0 && count > MAX_ELEMENTS / extent)) return -1;
        is_empty |= extent == 0;
        if (extent > 0) count *= extent;
    }
    return is_empty ? 0 : count;
}

static bool strides_fit(gt_dims strides, gt_dims shape) {
    if (strides.count != 0 && strides.count != shape.count) return false;
    for (int axis = 0; axis < strides.count; axis++) {
        const int64_t most = MAX_ELEMENTS / (shape.at[axis] + 1);
        if (strides.at[axis] > most || strides.at[axis] < -most) return false;
    }
    return true;
}

static bool is_checked(const gt_array *a) { return a->grad || a->fixed_seed != 0; }

static bool check_arrays(const side *s) {
    int64_t total = 0;
    for (int i = 0; i < s->count; i++) {
        const gt_array *a = &s->arrays[i];
        if (is_checked(a) ? !is_real_dtype(a->dtype) : gt__size_of_dtype(a->dtype) == 0) {
            return refuse(s, GT_ERROR_DTYPE, i, "must be F32, F64, F16 or BF16, or an integer with a NULL grad");
        }
        const int64_t count = count_of(a->shape);
        total += count;
        if (count < 0 || total > MAX_ELEMENTS) {
            return refuse(s, GT_ERROR_SHAPE, i, "has a shape that is malformed or too large");
        }
        if (!strides_fit(a->strides, a->shape) || !strides_fit(a->grad_strides, a->shape)) {
            return refuse(s, GT_ERROR_SHAPE, i, "has strides that are too large, or not one for each axis");
        }
        if (!a->data && count > 0) return refuse(s, GT_ERROR_ARGUMENT, i, "has NULL data");
    }
    return true;
}

/* The worse of two. */
static overlap either(overlap a, overlap b) { return a > b ? a : b; }

/* An array that is listed twice with the same grad is one array. */
static bool list_parts(const side *s, part_list *list) {
    for (int i = 0; i < s->count; i++) {
        const gt_array *a = &s->arrays[i];
        if (!is_checked(a)) continue;
        const elements data = gt__data_of(a);
        const elements grad = gt__grad_of(a);
        const overlap within = either(gt__overlap_within(data), gt__overlap_within(grad));
        if (within == ARE_OVERLAPPING) return refuse(s, GT_ERROR_SHAPE, i, "has strides that repeat an element");
        overlap between = ARE_APART;
        bool is_new = true;
        for (const part *p = list->parts; p < list->parts + list->count; p++) {
            const gt_array *b = &s->arrays[p->position];
            is_new &= !gt__same_elements(data, gt__data_of(b)) || !gt__same_elements(grad, gt__grad_of(b));
            between = either(between, either(gt__overlap(data, gt__data_of(b)), gt__overlap(grad, gt__grad_of(b))));
        }
        if (!is_new) continue;
        if (either(within, between) == OVERLAP_NEEDS_MEMORY) return out_of_memory(s);
        if (between == ARE_OVERLAPPING) {
            return refuse(s, GT_ERROR_ARGUMENT, i,
                          "overlaps an earlier one; give it a data and a grad of its own, or the same two");
        }
        (void)gt__add_part(list, a->name, s->kind, i, a->dtype, a->shape);
    }
    if (list->size > 0) return true;
    gt__report_error(s->report, GT_ERROR_ARGUMENT, "%s: nothing to check: no %s has elements and a grad", s->caller,
                     s->kind);
    return false;
}

static overlap overlap_with(elements e, const side *s, elements (*of)(const gt_array *a)) {
    overlap result = ARE_APART;
    for (const gt_array *a = s->arrays; a < s->arrays + s->count; a++) {
        result = either(result, gt__overlap(e, of(a)));
    }
    return result;
}

/* A gradient that shares its array with a seed or with data has no old values to add to. */
static bool set_promises(kernel_check *k, const side *inputs, const side *outputs) {
    const part_list *list = &k->subject.inputs;
    for (part *p = list->parts; p < list->parts + list->count; p++) {
        const gt_array *a = &inputs->arrays[p->position];
        const elements grad = gt__grad_of(a);
        const overlap with_data =
            either(overlap_with(grad, inputs, gt__data_of), overlap_with(grad, outputs, gt__data_of));
        const overlap with_any = either(with_data, overlap_with(grad, outputs, gt__grad_of));
        if (with_any == OVERLAP_NEEDS_MEMORY) return out_of_memory(inputs);
        k->inputs[p->position].replaces_data = with_data == ARE_OVERLAPPING;
        if (with_any == ARE_OVERLAPPING) continue;
        p->promise = k->kernel->accumulates || a->accumulates ? GRAD_IS_ADDED_TO : GRAD_IS_OVERWRITTEN;
    }
    return true;
}

static bool check_fixed_seeds(kernel_check *k, const side *inputs, const side *outputs) {
    for (int i = 0; i < inputs->count; i++) {
        if (inputs->arrays[i].fixed_seed != 0) return refuse(inputs, GT_ERROR_ARGUMENT, i, "cannot have a fixed_seed");
    }
    for (int i = 0; i < outputs->count; i++) {
        k->has_own_seeds |= outputs->arrays[i].fixed_seed != 0;
    }
    for (int i = 0; i < outputs->count && k->has_own_seeds; i++) {
        const gt_array *a = &outputs->arrays[i];
        if (is_checked(a) && !isnormal(a->fixed_seed)) {
            return refuse(outputs, GT_ERROR_ARGUMENT, i,
                          "needs a finite fixed_seed: all checked outputs or none have one");
        }
    }
    return true;
}

/* With fixed seeds the backward knows only one number: the outputs' sum, weighted by them. */
static bool sum_outputs(kernel_check *k) {
    int dtype = GT_F64;
    for (const part *p = k->outputs.parts; p < k->outputs.parts + k->outputs.count; p++) {
        if (precision_of(p->dtype).epsilon > precision_of(dtype).epsilon) dtype = p->dtype;
    }
    k->subject.outputs = (part_list){.parts = &k->loss};
    (void)gt__add_part(&k->subject.outputs, "loss", NULL, 0, dtype, GT_NO_DIMS);
    k->output_values = malloc((size_t)k->outputs.size * sizeof *k->output_values);
    return k->output_values != NULL;
}

static bool save_inputs(kernel_check *k) {
    subject *s = &k->subject;
    for (int i = 0; i < k->kernel->input_count; i++) {
        const elements data = gt__data_of(&k->kernel->inputs[i]);
        if (data.count == 0) continue;
        k->inputs[i].saved = malloc(bytes_of(data));
        if (!k->inputs[i].saved) return false;
        gt__save_elements(data, k->inputs[i].saved);
    }
    s->origin = malloc((size_t)s->inputs.size * sizeof *s->origin);
    for (const part *p = s->inputs.parts; s->origin && p < s->inputs.parts + s->inputs.count; p++) {
        gt__load_elements(gt__data_of(&k->kernel->inputs[p->position]), s->origin + p->first);
    }
    return s->origin != NULL;
}

static const char *fault_of(const gt_kernel *kernel, const gt_gradcheck_options *options) {
    if (!kernel) return "the kernel is NULL";
    if (!kernel->forward || !kernel->backward) return "the kernel needs a forward and a backward";
    if (!kernel->inputs || !kernel->outputs || kernel->input_count < 1 || kernel->output_count < 1) {
        return "the kernel needs inputs and outputs, and their counts";
    }
    if (options->order == 2) return "a kernel has no order 2; check its backward as a kernel of its own";
    return gt__fault_of_options(options);
}

static bool open_kernel(kernel_check *k, const kernel_method *method, gt_gradcheck_report *report) {
    const gt_kernel *kernel = k->kernel;
    subject *s = &k->subject;
    const char *reason = fault_of(kernel, &s->options);
    if (reason) {
        gt__report_error(report, GT_ERROR_ARGUMENT, "%s: %s", method->caller, reason);
        return false;
    }
    const side inputs = {method->caller, "input", kernel->inputs, kernel->input_count, report};
    const side outputs = {method->caller, "output", kernel->outputs, kernel->output_count, report};
    if (!check_arrays(&inputs) || !check_arrays(&outputs) || !check_fixed_seeds(k, &inputs, &outputs)) return false;
    s->inputs.parts = calloc((size_t)inputs.count, sizeof(part));
    k->outputs.parts = calloc((size_t)outputs.count, sizeof(part));
    k->inputs = calloc((size_t)inputs.count, sizeof *k->inputs);
    if (!s->inputs.parts || !k->outputs.parts || !k->inputs) return out_of_memory(&inputs);
    if (!list_parts(&inputs, &s->inputs) || !list_parts(&outputs, &k->outputs) || !set_promises(k, &inputs, &outputs)) {
        return false;
    }
    s->outputs = k->outputs;
    if (k->has_own_seeds && !method->needs_each_output && !sum_outputs(k)) return out_of_memory(&inputs);
    void *workspace = save_inputs(k) ? malloc((size_t)gt__workspace_size(s)) : NULL;
    if (!workspace) return out_of_memory(&inputs);
    k->checker = gt__new_checker(s, workspace);
    return true;
}

static void close_kernel(kernel_check *k) {
    if (k->inputs) restore_inputs(k, true);
    for (int i = 0; k->inputs && i < k->kernel->input_count; i++) {
        free(k->inputs[i].saved);
    }
    free(k->inputs);
    free(k->checker);
    free(k->output_values);
    free(k->subject.origin);
    free(k->subject.inputs.parts);
    free(k->outputs.parts);
}

/* Apart from its callers, whose frames hold the report. */
NEVER_INLINE void gt__check_kernel(const kernel_method *method, const gt_kernel *kernel,
                                   const gt_gradcheck_options *options, gt_gradcheck_report *report) {
    kernel_check k = {.kernel = kernel};
    k.subject =
        (subject){.user = &k, .forward = forward, .backward = backward, .default_rtol = DEFAULT_RTOL, .may_race = true};
    if (options) k.subject.options = *options;
    if (open_kernel(&k, method, report)) method->run(&k, method->user, report);
    close_kernel(&k);
}

static void check_by_differences(kernel_check *k, void *user, gt_gradcheck_report *report) {
    (void)user;
    gt__check_by_differences(k->checker);
    gt__report_diagnosis(&k->subject, &k->checker->diagnosis, "finite differences", report);
}

gt_gradcheck_report gt_gradcheck_kernel(const gt_kernel *kernel, const gt_gradcheck_options *options) {
    gt_gradcheck_report report = {0};
    gt__check_kernel(&(kernel_method){.caller = __func__, .run = check_by_differences}, kernel, options, &report);
    return report;
}
