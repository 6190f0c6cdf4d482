/* Compares a kernel, entry by entry, with a reference in gradtape's ops and F64. */
#include "checker.h"
#include "kernel.h"

#include <gradtape/gradtape.h>
#include <inttypes.h>

static const char CALLER[] = "gt_gradcheck_reference";

enum { JITTERS = 6 };

/* An entry may be off by this many times its own noise, and this many roundings of its array's typical entry. */
static const double NOISE_ALLOWED = 6;
static const double ROUNDINGS_ALLOWED = 32;

/* The reference's results borrow arrays that only finite differences need. */
static double *exact_outputs(const checker *c) { return c->slope; }
static double *exact_gradient(const checker *c) { return c->magnitude; }

typedef struct {
    gt_context *ctx;
    const kernel_check *kernel;
    checker *checker;
    gt_function reference;
    void *user;
} reference_call;

/* Fills tensors[input_count] with the reference's arguments, and leaves[parts] with the checked ones among them. */
static void make_inputs(const reference_call *call, gt_tensor *tensors, gt_tensor *leaves) {
    const gt_kernel *kernel = call->kernel->kernel;
    const layout *inputs = &call->kernel->subject.inputs;
    for (int k = 0; k < inputs->count; k++) {
        const part *p = &inputs->parts[k];
        leaves[k] = gt_require_grad(gt_from_data(call->ctx, GT_F64, p->shape, call->checker->origin + p->first));
    }
    for (int i = 0; i < kernel->input_count; i++) {
        const gt_array *a = &kernel->inputs[i];
        const void *data = call->kernel->saved[i];
        tensors[i] = data ? gt_from_data(call->ctx, a->dtype, a->shape, data) : gt_empty(call->ctx, a->dtype, a->shape);
        if (a->dtype == GT_F32) tensors[i] = gt_cast(tensors[i], GT_F64);
        for (int k = 0; k < inputs->count && data; k++) {
            const gt_array *checked = &kernel->inputs[inputs->parts[k].position];
            if (checked->data == a->data && checked->grad == a->grad) tensors[i] = gt_reshape(leaves[k], a->shape);
        }
    }
}

static void run_reference(void *user) {
    const reference_call *call = user;
    const checker *c = call->checker;
    const subject *s = c->subject;
    const int count = call->kernel->kernel->input_count;
    const int64_t bytes = ((int64_t)count + s->inputs.count) * (int64_t)sizeof(gt_tensor);
    gt_tensor *tensors = gt_mutable_data(gt_empty(call->ctx, GT_U8, GT_DIMS(bytes)), GT_U8);
    if (!tensors) return;
    gt_tensor *leaves = tensors + count;
    make_inputs(call, tensors, leaves);
    if (gt_error(call->ctx) != GT_OK) return;
    const gt_tensor y = call->reference(tensors, call->user);
    if (gt_numel(y) != s->outputs.size || gt_dtype_of(y) != GT_F64) {
        gt_fail(call->ctx, GT_ERROR_SHAPE, "the reference must give %" PRId64 " elements of F64, as the outputs have",
                s->outputs.size);
        return;
    }
    gt_read(y, GT_F64, exact_outputs(c), s->outputs.size);
    gt_gradients(y, gt_from_data(call->ctx, GT_F64, gt_shape(y), c->seed), leaves, s->inputs.count, leaves,
                 GT_ALLOW_UNUSED);
    for (int k = 0; k < s->inputs.count; k++) {
        gt_read(leaves[k], GT_F64, exact_gradient(c) + s->inputs.parts[k].first, s->inputs.parts[k].count);
    }
}

static bool evaluate_reference(reference_call *call, gt_gradcheck_report *out) {
    call->ctx = gt_context_new(NULL);
    if (call->ctx) gt_run_callback(call->ctx, run_reference, call);
    const gt_status status = call->ctx ? gt_error(call->ctx) : GT_ERROR_MEMORY;
    if (status != GT_OK) gt__report_failure(out, status, "%s: %s", CALLER, gt_error_message(call->ctx));
    gt_context_free(call->ctx);
    return status == GT_OK;
}

static void widen(double *noise, const double *values, const double *base, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        if (isfinite(values[i] - base[i])) noise[i] = fmax(noise[i], fabs(values[i] - base[i]));
    }
}

/* A kernel that rounds well is exact for inputs a few places off. So its noise is how far such a change moves it: into
 * `noise` for the outputs, and `resolution` for the gradient. That also covers kinks, where any choice is right. */
static void measure_noise(checker *c) {
    const subject *s = c->subject;
    for (int64_t i = 0; i < s->inputs.size; i++) {
        c->resolution[i] = 2 * c->gradient_noise[i];
    }
    for (int k = 0; k < JITTERS; k++) {
        for (const part *p = s->inputs.parts; p < s->inputs.parts + s->inputs.count; p++) {
            for (int64_t i = p->first; i < p->first + p->count; i++) {
                const double x = c->origin[i];
                if (k % 2 == 0) c->direction[i] = round(8 * next_weight(c) * fabs(next_weight(c))) / 2;
                const double unit = x == 0 ? tiniest(p->dtype) : c->epsilon * fabs(x);
                c->point[i] = isfinite(x) ? x + (k % 2 == 0 ? unit : -unit) * c->direction[i] : x;
            }
        }
        gt__forward_at(c, (span){0}, 0, c->values);
        gt__backward_at(c, (span){0}, 0);
        widen(c->noise, c->values, c->base, s->outputs.size);
        widen(c->resolution, c->gradient, c->plain_gradient, s->inputs.size);
    }
}

/* Turns each entry's noise into all that it may be off by. Returns the array's typical size. */
static double set_allowances(const checker *c, const part *p, const double *exact, double *noise) {
    const gt_gradcheck_options *options = &c->subject->options;
    double typical = 0;
    double largest = 0;
    for (int64_t i = p->first; i < p->first + p->count; i++) {
        if (!isfinite(exact[i])) continue;
        typical += fabs(exact[i]) / (double)p->count;
        largest = fmax(largest, fabs(exact[i]));
    }
    /* The mean noise, without the jumps at kinks. Where the exact values are 0 by cancellation, all of it counts. */
    double rounding = 0;
    for (int64_t i = p->first; i < p->first + p->count; i++) {
        if (noise[i] < typical / 100 || typical < noise[i] * sqrt(c->epsilon)) rounding += noise[i] / (double)p->count;
    }
    const double floor =
        ROUNDINGS_ALLOWED * c->epsilon * typical + c->epsilon * largest + rounding + tiniest(p->dtype) + options->atol;
    for (int64_t i = p->first; i < p->first + p->count; i++) {
        noise[i] = floor + NOISE_ALLOWED * noise[i] + (isfinite(exact[i]) ? options->rtol * fabs(exact[i]) : 0);
    }
    return typical;
}

static double excess_of(double value, double exact, double allowed) {
    const double excess = value == exact ? 0 : fabs(value - exact) / allowed;
    return isnan(excess) ? (double)INFINITY : excess;
}

static bool check_outputs(const checker *c, gt_gradcheck_report *out) {
    const layout *outputs = &c->subject->outputs;
    const double *exact = exact_outputs(c);
    for (const part *p = outputs->parts; p < outputs->parts + outputs->count; p++) {
        (void)set_allowances(c, p, exact, c->noise);
        mismatch worst = {0};
        for (int64_t j = p->first; j < p->first + p->count; j++) {
            const double excess = excess_of(c->base[j], exact[j], c->noise[j]);
            worst.entries += excess > 1;
            if (excess <= worst.excess) continue;
            worst.excess = excess;
            worst.output = j;
        }
        if (worst.entries == 0) continue;
        const int64_t j = worst.output;
        gt__report_failure(out, GT_OK,
                           "gradcheck: the forward is wrong: %s is %.8g, but %.8g by the reference; %" PRId64
                           " of %" PRId64 " entries differ",
                           gt__name_entry(outputs, j).text, c->base[j], exact[j], worst.entries, p->count);
        out->input = -1;
        out->output_element = j;
        out->analytic = c->base[j];
        out->numeric = exact[j];
        return false;
    }
    return true;
}

static void compare_gradient(checker *c, int input) {
    const part *p = part_of(c, input);
    findings *f = &c->found[input];
    const double *exact = exact_gradient(c);
    const double *allowed = c->resolution;
    const double typical = set_allowances(c, p, exact, c->resolution);
    /* A gradient too small to move the outputs may round to 0, as it does where a softmax saturates. */
    const double size = gt__mean_size(c, whole(c, input));
    const double vanishing = size > 0 ? 2 * ROUNDINGS_ALLOWED * c->epsilon * gt__range_of_outputs(c) / size : 0;
    double *shares = c->gradient;
    int64_t share_count = 0;
    for (int64_t i = p->first; i < p->first + p->count; i++) {
        const double value = c->plain_gradient[i];
        const double excess = excess_of(value, exact[i], allowed[i]);
        if (excess > 1 && value == 0 && fabs(exact[i]) < vanishing) {
            f->unjudged++;
            continue;
        }
        if (excess > 1) {
            gt__note_wrong(&f->wrong, p, i - p->first, c->origin[i], value, exact[i], allowed[i] / 2);
        } else if (fabs(value - exact[i]) > CLEAR * fmax(fabs(exact[i]), typical) + c->subject->options.atol) {
            f->unjudged += !f->is_only_noise;
        } else if (fabs(exact[i]) > allowed[i]) {
            shares[share_count++] = allowed[i] / fabs(exact[i]);
        }
        if (excess > fmax(1, f->worst.excess)) {
            f->worst = (mismatch){
                .input = i, .output = -1, .entries = 1, .analytic = value, .numeric = exact[i], .excess = excess};
        }
    }
    f->lacks_evidence = 2 * f->unjudged > p->count;
    if (share_count > 0) f->sensitivity = gt__median(shares, share_count);
}

/* Apart from its caller, whose frame holds the report. */
__attribute__((noinline)) static void compare(kernel_check *k, gt_function reference, void *user,
                                              gt_gradcheck_report *out) {
    if (!reference) {
        gt__report_failure(out, GT_ERROR_ARGUMENT, "%s: the reference is NULL", CALLER);
        return;
    }
    if (!gt__check_writes(k, out)) return;
    checker c = gt__new_checker(&k->subject, k->workspace);
    reference_call call = {.kernel = k, .checker = &c, .reference = reference, .user = user};
    if (!gt__check_contract(&c, out) || !gt__evaluate_origin(&c) || !evaluate_reference(&call, out)) return;
    measure_noise(&c);
    if (!check_outputs(&c, out)) return;
    for (int input = 0; input < k->subject.inputs.count; input++) {
        compare_gradient(&c, input);
    }
    gt__report_findings(&c, "the reference", out);
}

gt_gradcheck_report gt_gradcheck_reference(const gt_kernel *kernel, gt_function reference, void *user,
                                           const gt_gradcheck_options *options) {
    gt_gradcheck_report report = {0};
    kernel_check k;
    if (gt__open_kernel(&k, CALLER, kernel, options, &report)) compare(&k, reference, user, &report);
    gt__close_kernel(&k);
    return report;
}
