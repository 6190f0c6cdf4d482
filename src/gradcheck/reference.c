/* Compares a kernel, entry by entry, with a reference in gradtape's ops and F64. */
#include "arrays.h"
#include "kernel.h"
#include "numeric/check.h"
#include "numeric/contract.h"
#include "numeric/evaluate.h"
#include "numeric/noise.h"
#include "numeric/second_point.h"
#include "report.h"

#include <gradtape/gradtape.h>
#include <inttypes.h>

static const char CALLER[] = "gt_gradcheck_reference";

enum { JITTERS = 6 };

/* An entry may be off by this many times its own noise, and by so many roundings of its array's typical entry. In 16
 * bits, where sums are mostly kept in F32, as many would allow anything. */
static double noise_allowed(const checker *c) { return is_16_bit(c->precision) ? 2 : 6; }
static double roundings_allowed(const checker *c) { return is_16_bit(c->precision) ? 2 : 32; }

/* A noise above this share of a typical entry is the jump at a kink. */
static double least_jump(const checker *c) { return clear_share(c) / 5; }

/* The tensors belong to `ctx`. */
typedef struct {
    gt_function function;
    void *user;
    const kernel_check *kernel;
    gt_context *ctx;
    double *outputs, *gradient; /* the reference's */
    double *allowed;            /* per input entry: first its noise, and then all that it may be off by */
} reference_check;

static void *scratch(const reference_check *r, int64_t count, size_t size) {
    return gt_mutable_data(gt_empty(r->ctx, GT_U8, GT_DIMS(count * (int64_t)size)), GT_U8);
}

/* An input as it was given: reals as F64, and I32 as I64. */
static gt_tensor constant_of(const reference_check *r, int position) {
    const gt_array *a = &r->kernel->kernel->inputs[position];
    void *saved = r->kernel->inputs[position].saved;
    if (a->dtype == GT_I64 || a->dtype == GT_U8) {
        const gt_dtype dtype = (gt_dtype)a->dtype;
        return saved ? gt_from_data(r->ctx, dtype, a->shape, saved) : gt_empty(r->ctx, dtype, a->shape);
    }
    const gt_tensor values = gt_empty(r->ctx, GT_F64, a->shape);
    double *data = gt_mutable_data(values, GT_F64);
    if (saved && data) gt__load_elements(contiguous_elements(saved, a->dtype, gt_numel(values)), data);
    return a->dtype == GT_I32 ? gt_cast(values, GT_I64) : values;
}

/* Fills tensors[input_count] with the reference's arguments, and leaves[parts] with the checked ones among them. */
static void make_inputs(const reference_check *r, gt_tensor *tensors, gt_tensor *leaves) {
    const gt_kernel *kernel = r->kernel->kernel;
    const part_list *inputs = &r->kernel->subject.inputs;
    for (int k = 0; k < inputs->count; k++) {
        const part *p = &inputs->parts[k];
        leaves[k] = gt_require_grad(gt_from_data(r->ctx, GT_F64, p->shape, r->kernel->checker->origin + p->first));
    }
    for (int i = 0; i < kernel->input_count; i++) {
        const gt_array *a = &kernel->inputs[i];
        tensors[i] = GT_NONE;
        for (int k = 0; k < inputs->count; k++) {
            const gt_array *checked = &kernel->inputs[inputs->parts[k].position];
            if (checked->grad == a->grad && gt__same_elements(gt__data_of(checked), gt__data_of(a))) {
                tensors[i] = gt_reshape(leaves[k], a->shape);
            }
        }
        if (gt_is_none(tensors[i])) tensors[i] = constant_of(r, i);
    }
}

/* Sets `seed` to what the kernel's plain gradient is for. */
static void set_seed(const kernel_check *k) {
    checker *c = k->checker;
    gt__set_plain_seed(c, 1);
    const double scale = c->seed[0];
    for (const part *p = k->outputs.parts; k->has_own_seeds && p < k->outputs.parts + k->outputs.count; p++) {
        fill_values(c->seed + p->first, scale * k->kernel->outputs[p->position].fixed_seed, p->count);
    }
}

static void run_reference(void *user) {
    const reference_check *r = user;
    const subject *s = &r->kernel->subject;
    const int count = r->kernel->kernel->input_count;
    gt_tensor *tensors = scratch(r, (int64_t)count + s->inputs.count, sizeof(gt_tensor));
    if (!tensors) return;
    gt_tensor *leaves = tensors + count;
    make_inputs(r, tensors, leaves);
    if (gt_error(r->ctx) != GT_OK) return;
    const gt_tensor y = r->function(tensors, r->user);
    if (gt_numel(y) != s->outputs.size || gt_dtype_of(y) != GT_F64) {
        gt_fail(r->ctx, GT_ERROR_SHAPE, "the reference must give %" PRId64 " elements of F64, as the outputs have",
                s->outputs.size);
        return;
    }
    gt_read(y, GT_F64, r->outputs, s->outputs.size);
    set_seed(r->kernel);
    const gt_tensor seed = gt_from_data(r->ctx, GT_F64, gt_shape(y), r->kernel->checker->seed);
    gt_gradients(y, seed, leaves, s->inputs.count, leaves, GT_ALLOW_UNUSED);
    for (int k = 0; k < s->inputs.count; k++) {
        gt_read(leaves[k], GT_F64, r->gradient + s->inputs.parts[k].first, s->inputs.parts[k].count);
    }
}

static void widen(double *noise, const double *values, const double *base, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        if (isfinite(values[i] - base[i])) noise[i] = fmax(noise[i], fabs(values[i] - base[i]));
    }
}

/* A kernel that rounds well is exact for inputs a few places off. So its noise is how far such a change moves it. That
 * also covers kinks, where any choice is right. */
static void measure_noise(const reference_check *r) {
    checker *c = r->kernel->checker;
    const subject *s = c->subject;
    const double most_places = is_16_bit(c->precision) ? 1 : 4;
    gt__measure_gradient_noise(c);
    for (int64_t i = 0; i < s->inputs.size; i++) {
        r->allowed[i] = 2 * c->gradient_noise[i];
    }
    fill_values(c->noise, 0, s->outputs.size);
    gt__set_plain_seed(c, 1);
    for (int k = 0; k < JITTERS; k++) { /* in pairs, to either side */
        for (int input = 0; input < s->inputs.count; input++) {
            const range all = whole(c, input);
            const double least = grid_of(c, input).least_normal;
            for (int64_t i = all.first; i < all.end; i++) {
                const double x = c->origin[i];
                if (k % 2 == 0) c->direction[i] = round(2 * most_places * next_weight(c) * fabs(next_weight(c))) / 2;
                const double unit = x == 0 ? least : c->precision.epsilon * fabs(x);
                c->point[i] = isfinite(x) ? x + (k % 2 == 0 ? unit : -unit) * c->direction[i] : x;
            }
        }
        gt__backward_at_point(c);
        widen(c->noise, c->values, c->base, s->outputs.size);
        widen(r->allowed, c->gradient, c->plain_gradient, s->inputs.size);
    }
    gt__put_point_back(c);
}

static double mean_size(const double *vector, const part *p) {
    double mean = 0;
    for (int64_t i = p->first; i < p->first + p->count; i++) {
        if (isfinite(vector[i])) mean += fabs(vector[i]) / (double)p->count;
    }
    return mean;
}

/* Turns each entry's noise into all that it may be off by. */
static void set_allowances(const checker *c, const part *p, const double *exact, double *noise) {
    const double epsilon = c->precision.epsilon;
    const double typical = mean_size(exact, p);
    /* The mean noise, without the jumps at kinks. Where the exact values are 0 by cancellation, all of it counts. */
    double rounding = 0;
    for (int64_t i = p->first; i < p->first + p->count; i++) {
        if (noise[i] < least_jump(c) * typical || typical < noise[i] * sqrt(epsilon)) {
            rounding += noise[i] / (double)p->count;
        }
    }
    const double floor = epsilon * (roundings_allowed(c) * typical + gt__largest_size(exact, p)) + rounding +
                         c->precision.underflow + c->options.atol;
    for (int64_t i = p->first; i < p->first + p->count; i++) {
        noise[i] = floor + noise_allowed(c) * noise[i] + (isfinite(exact[i]) ? c->options.rtol * fabs(exact[i]) : 0);
    }
}

static double excess_over(double allowed, double value, double exact) {
    const double excess = value == exact ? 0 : fabs(value - exact) / allowed;
    return isnan(excess) ? (double)INFINITY : excess;
}

/* Returns whether they agree. */
static bool compare_outputs(const reference_check *r) {
    checker *c = r->kernel->checker;
    const part_list *outputs = &c->subject->outputs;
    for (const part *p = outputs->parts; p < outputs->parts + outputs->count; p++) {
        set_allowances(c, p, r->outputs, c->noise);
        fault f = {.kind = FAULT_FORWARD_IS_WRONG};
        double worst = 1;
        for (int64_t j = p->first; j < p->first + p->count; j++) {
            const double excess = excess_over(c->noise[j], c->base[j], r->outputs[j]);
            f.count += excess > 1;
            if (excess <= worst) continue;
            worst = excess;
            f.entry = j;
            f.value = c->base[j];
            f.expected = r->outputs[j];
        }
        if (f.count == 0) continue;
        c->diagnosis.forward = f;
        return false;
    }
    return true;
}

static void note_wrong(const reference_check *r, int input, int64_t i, double excess) {
    const checker *c = r->kernel->checker;
    const part *p = part_of(c, input);
    findings *f = findings_of(c, input);
    const double value = c->plain_gradient[i];
    const double exact = r->gradient[i];
    gt__note_wrong(&f->wrong, p, i - p->first, c->origin[i], value, exact, r->allowed[i] / 2);
    f->absolute_error = fmax(f->absolute_error, fabs(value - exact));
    f->relative_error = fmax(f->relative_error, fabs((value - exact) / exact));
    if (excess <= f->worst.excess) return;
    f->worst =
        (mismatch){.input = i, .output = -1, .entries = 1, .analytic = value, .numeric = exact, .excess = excess};
}

static void compare_gradient(const reference_check *r, int input) {
    checker *c = r->kernel->checker;
    const part *p = part_of(c, input);
    findings *f = findings_of(c, input);
    set_allowances(c, p, r->gradient, r->allowed);
    const double typical = mean_size(r->gradient, p);
    /* A part of a gradient that is too small to move the outputs may round away, as where a softmax saturates. In 16
     * bits that would excuse too much, so there only a gradient of 0 is excused. */
    const double size = mean_size(c->origin, p);
    const double output_range = gt__range(c->base, c->subject->outputs.size);
    const double vanishing = size > 0 ? 2 * roundings_allowed(c) * c->precision.epsilon * output_range / size : 0;
    double *shares = c->gradient;
    int64_t share_count = 0;
    int64_t unjudged = 0;
    for (int64_t i = p->first; i < p->first + p->count; i++) {
        const double value = c->plain_gradient[i];
        const double exact = r->gradient[i];
        const double excess = excess_over(r->allowed[i], value, exact);
        const bool has_vanished = fabs(value - exact) < vanishing && (value == 0 || !is_16_bit(c->precision));
        if (excess > 1 && has_vanished) {
            unjudged++;
        } else if (excess > 1) {
            note_wrong(r, input, i, excess);
        } else if (fabs(value - exact) > clear_share(c) * fmax(fabs(exact), typical) + c->options.atol) {
            unjudged += !c->inputs[input].is_only_noise;
        } else if (fabs(exact) > r->allowed[i]) {
            shares[share_count++] = r->allowed[i] / fabs(exact);
        }
    }
    if (c->is_at_second_point && !f->lacks_evidence) return;
    f->unjudged = unjudged;
    f->lacks_evidence = 2 * unjudged > p->count;
    if (share_count > 0) f->sensitivity = gt__median(shares, share_count);
}

static bool reference_is_finite(const reference_check *r) {
    const checker *c = r->kernel->checker;
    for (int64_t j = 0; j < c->subject->outputs.size; j++) {
        if (isnan(r->outputs[j])) return false;
    }
    return true;
}

/* Returns whether nothing is wrong at the origin. */
static bool compare_at_origin(reference_check *r) {
    checker *c = r->kernel->checker;
    gt_run_callback(r->ctx, run_reference, r);
    if (c->is_at_second_point && gt_error(r->ctx) != GT_ERROR_MEMORY &&
        (gt_error(r->ctx) != GT_OK || !reference_is_finite(r))) { /* the reference's domain is the smaller one */
        gt_clear_error(r->ctx);
        c->diagnosis.lacks_second_point = true;
        return true;
    }
    if (gt_error(r->ctx) != GT_OK) return false;
    measure_noise(r);
    if (c->is_stopped || !compare_outputs(r)) return false;
    for (int input = 0; input < c->subject->inputs.count; input++) {
        if (!is_wrong(findings_of(c, input))) compare_gradient(r, input);
        gt__describe_gradient(c, input);
    }
    return !gt__any_wrong(c);
}

static void compare(kernel_check *k, void *user, gt_gradcheck_report *report) {
    reference_check *r = user;
    checker *c = k->checker;
    if (!r->function) {
        gt__report_error(report, GT_ERROR_ARGUMENT, "%s: the reference is NULL", CALLER);
        return;
    }
    r->kernel = k;
    r->ctx = gt_context_new(NULL);
    r->outputs = scratch(r, k->subject.outputs.size, sizeof(double));
    r->gradient = scratch(r, k->subject.inputs.size, sizeof(double));
    r->allowed = scratch(r, k->subject.inputs.size, sizeof(double));
    if (r->allowed && gt__check_contract(c) && compare_at_origin(r) && gt__move_to_second_point(c, false)) {
        (void)compare_at_origin(r);
    }
    gt__finish_batch(c);
    const gt_status status = r->ctx ? gt_error(r->ctx) : GT_ERROR_MEMORY;
    if (status == GT_OK) {
        gt__report_diagnosis(&k->subject, &c->diagnosis, "the reference", report);
    } else {
        gt__report_error(report, status, "%s: %s", CALLER, gt_error_message(r->ctx));
    }
    gt_context_free(r->ctx);
}

gt_gradcheck_report gt_gradcheck_reference(const gt_kernel *kernel, gt_function reference, void *user,
                                           const gt_gradcheck_options *options) {
    gt_gradcheck_report report = {0};
    reference_check r = {.function = reference, .user = user};
    const kernel_method method = {.caller = CALLER, .run = compare, .user = &r, .needs_each_output = true};
    gt__check_kernel(&method, kernel, options, &report);
    return report;
}
