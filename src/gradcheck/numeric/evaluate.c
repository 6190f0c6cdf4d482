#include "evaluate.h"

/* Two runs may differ by so many roundings of an array's scale, as threads may add in any order. In 16 bits, as many
 * would allow anything; there, a backward whose first two runs gave the same bits is held to fewer still. */
static const double REORDERING = 64;
static const double REORDERING_IN_16_BITS = 8;
static const double STEADY_IN_16_BITS = 1;

static double reordering(const checker *c) { return is_16_bit(c->precision) ? REORDERING_IN_16_BITS : REORDERING; }

/* Beyond this many roundings, a 16-bit input is at another point altogether. */
enum { MOST_SHRINKING_IN_16_BITS = 2 };

void gt__note_fault(checker *c, int input, fault f) {
    findings *found = findings_of(c, input);
    if (found->fault.kind == FAULT_NONE && !c->is_stopped) found->fault = f;
}

static bool differ(double a, double b, double allowed) {
    return !(a == b || fabs(a - b) <= allowed || (isnan(a) && isnan(b)));
}

/* ---- The forward */

static void move(checker *c, range along, double t) {
    const precision storage = storage_of(c, along.input);
    for (int64_t i = along.first; i < along.end; i++) {
        const double shift = t * c->direction[i];
        c->point[i] = shift == 0 ? c->origin[i] : rounded(storage, c->origin[i] + shift);
    }
}

static void move_back(checker *c, range along) {
    copy_values(c->point + along.first, c->origin + along.first, length_of(along));
}

void gt__put_point_back(checker *c) { copy_values(c->point, c->origin, c->subject->inputs.size); }

static void call_forward(checker *c, bool is_tentative, double *y) {
    const subject *s = c->subject;
    c->is_stopped = c->is_stopped || !s->forward(s->user, c->point, is_tentative, y);
    if (c->is_stopped) fill_values(y, NAN, s->outputs.size);
}

void gt__forward_at_point(checker *c, double *y) { call_forward(c, true, y); }

void gt__forward_along(checker *c, range along, double t, double *y) {
    move(c, along, t);
    gt__forward_at_point(c, y);
    move_back(c, along);
}

/* Each backward at the origin follows a forward, whose outputs are in `values`. */
static void check_forward_repeats(checker *c) {
    const part_list *outputs = &c->subject->outputs;
    if (c->is_stopped || memcmp(c->values, c->base, (size_t)outputs->size * sizeof *c->base) == 0) return;
    for (int output = 0; output < outputs->count; output++) {
        const part *p = &outputs->parts[output];
        for (int64_t j = p->first; j < p->first + p->count; j++) {
            if (!differ(c->values[j], c->base[j], c->output_variation[output])) continue;
            c->diagnosis.forward =
                (fault){.kind = FAULT_FORWARD_VARIES, .entry = j, .value = c->values[j], .expected = c->base[j]};
            c->is_stopped = true;
            return;
        }
    }
}

/* ---- The backward */

static void call_backward(checker *c, backward_call call) {
    const subject *s = c->subject;
    c->backwards++;
    call.x = c->point;
    call.y = c->values;
    call.is_tentative |= c->is_at_second_point;
    c->is_stopped = c->is_stopped || !s->backward(s->user, &call);
    if (c->is_stopped) fill_values(call.gradient, NAN, s->inputs.size);
}

static void backward_from_zeros(checker *c, const double *seed, bool is_tentative, double *gradient) {
    fill_values(gradient, 0, c->subject->inputs.size);
    call_backward(c, (backward_call){.seed = seed, .is_tentative = is_tentative, .gradient = gradient});
}

void gt__backward_once(checker *c, bool is_strided) {
    call_backward(c, (backward_call){.seed = c->seed, .is_strided = is_strided, .gradient = c->gradient});
    check_forward_repeats(c);
}

double gt__allowed_variation(const checker *c, int input, int64_t i, double factor) {
    const double plain = c->inputs[input].variation + c->options.atol + c->options.rtol * fabs(c->plain_gradient[i]);
    return fabs(factor) * plain + reordering(c) * c->precision.underflow;
}

static void compare_runs(checker *c, const double *earlier, const double *later, double factor) {
    for (int input = 0; input < c->subject->inputs.count; input++) {
        const range all = whole(c, input);
        for (int64_t i = all.first; i < all.end; i++) {
            if (earlier[i] == later[i]) continue;
            /* Away from the origin the gradient may be far larger than the plain one. */
            const double own = isfinite(later[i]) ? c->options.rtol * fabs(later[i]) : 0;
            if (!differ(earlier[i], later[i], gt__allowed_variation(c, input, i, factor) + own)) continue;
            gt__note_fault(
                c, input,
                (fault){.kind = FAULT_BACKWARD_VARIES, .entry = i, .value = later[i], .expected = earlier[i]});
            break;
        }
    }
}

void gt__compare_with_earlier(checker *c, double factor) { compare_runs(c, c->earlier_gradient, c->gradient, factor); }

void gt__backward_at_point(checker *c) {
    backward_from_zeros(c, c->seed, true, c->earlier_gradient);
    backward_from_zeros(c, c->seed, true, c->gradient);
    gt__compare_with_earlier(c, 1);
}

void gt__backward_along(checker *c, range along, double t) {
    move(c, along, t);
    gt__backward_at_point(c);
    move_back(c, along);
}

void gt__backward_shrunk(checker *c, int roundings) {
    if (is_16_bit(c->precision)) roundings = 1 + roundings % MOST_SHRINKING_IN_16_BITS;
    for (int64_t i = 0; i < c->subject->inputs.size; i++) {
        c->point[i] = c->origin[i] * (1 - c->precision.epsilon * roundings);
    }
    gt__backward_at_point(c);
    gt__put_point_back(c);
}

/* ---- Batches. Most backwards are at the origin, and running each twice would cost too much. But a backward is linear,
 * so the gradients for a batch of seeds, and for minus their sum, add up to 0. Only if they do not are they run again,
 * which tells a spoiled gradient from rounding. */

static void add_values(double *sum, const double *values, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        sum[i] += values[i];
    }
}

static bool batch_cancels(const checker *c) {
    for (int input = 0; input < c->subject->inputs.count; input++) {
        const range all = whole(c, input);
        if (findings_of(c, input)->fault.kind != FAULT_NONE) continue;
        for (int64_t i = all.first; i < all.end; i++) {
            if (!(fabs(c->batch_sum[i]) <= gt__allowed_variation(c, input, i, 1))) return false;
        }
    }
    return true;
}

/* Overwrites `gradient`. */
void gt__finish_batch(checker *c) {
    const subject *s = c->subject;
    if (c->batch_size == 0) return;
    double *balance = c->batch_seeds[c->batch_size];
    fill_values(balance, 0, s->outputs.size);
    for (int k = 0; k < c->batch_size; k++) {
        add_values(balance, c->batch_seeds[k], s->outputs.size);
    }
    for (int64_t j = 0; j < s->outputs.size; j++) {
        balance[j] = -balance[j];
    }
    backward_from_zeros(c, balance, false, c->gradient);
    check_forward_repeats(c);
    add_values(c->batch_sum, c->gradient, s->inputs.size);
    if (!batch_cancels(c)) {
        double *second_sum = c->earlier_gradient;
        fill_values(second_sum, 0, s->inputs.size);
        for (int k = 0; k <= c->batch_size; k++) {
            backward_from_zeros(c, c->batch_seeds[k], false, c->gradient);
            add_values(second_sum, c->gradient, s->inputs.size);
        }
        compare_runs(c, c->batch_sum, second_sum, sqrt(c->batch_size + 1));
    }
    fill_values(c->batch_sum, 0, s->inputs.size);
    c->batch_size = 0;
}

void gt__backward(checker *c) {
    const subject *s = c->subject;
    if (c->batch_size == BATCH) gt__finish_batch(c);
    backward_from_zeros(c, c->seed, false, c->gradient);
    check_forward_repeats(c);
    copy_values(c->batch_seeds[c->batch_size++], c->seed, s->outputs.size);
    add_values(c->batch_sum, c->gradient, s->inputs.size);
}

/* ---- The origin */

double gt__exact_seed(const checker *c, double value) {
    return rounded(is_16_bit(c->precision) ? c->precision : precision_of(GT_F32), value);
}

/* An infinite output, such as a masked logit, takes no part. */
void gt__set_plain_seed(checker *c, double factor) {
    for (int64_t j = 0; j < c->subject->outputs.size; j++) {
        c->seed[j] = isfinite(c->base[j]) ? factor * gt__exact_seed(c, weight_at((uint64_t)j)) : 0;
    }
}

static int64_t first_unusable_output(const checker *c) {
    bool any_finite = false;
    for (int64_t j = 0; j < c->subject->outputs.size; j++) {
        if (isnan(c->base[j])) return j;
        any_finite |= isfinite(c->base[j]) != 0;
    }
    return any_finite ? -1 : 0;
}

/* A sum that cancels is rounded by the size of its terms, and not by its own. So a gradient's scale includes the slope
 * that would move the outputs by their size, and an output's includes what the inputs contribute. An iterative solver,
 * which starts from its last result, repeats only within its tolerance; hence rtol. `gradient` is a second plain one.
 */
static void set_variations(checker *c) {
    const subject *s = c->subject;
    const double output_norm = gt__norm(c->base, s->outputs.size);
    double contribution = 0;
    for (int input = 0; input < s->inputs.count; input++) {
        const part *p = part_of(c, input);
        input_state *state = &c->inputs[input];
        const double slope = output_norm / (state->spread * sqrt((double)p->count));
        const bool is_steady =
            memcmp(c->gradient + p->first, c->plain_gradient + p->first, (size_t)p->count * sizeof *c->gradient) == 0;
        const double roundings = is_steady && is_16_bit(c->precision) ? STEADY_IN_16_BITS : reordering(c);
        state->variation = roundings * c->precision.epsilon * (gt__largest_size(c->plain_gradient, p) + slope);
        contribution = hypot(contribution, state->spread * gt__norm(c->plain_gradient + p->first, p->count));
    }
    for (int output = 0; output < s->outputs.count; output++) {
        const double scale =
            gt__largest_size(c->base, &s->outputs.parts[output]) + contribution / sqrt((double)s->outputs.size);
        c->output_variation[output] = (reordering(c) * c->precision.epsilon + c->options.rtol) * scale;
    }
}

static double fingerprint_of(const checker *c, range all) {
    double sum = 0;
    for (int64_t i = all.first; i < all.end; i++) {
        sum += weight_at((uint64_t)i) * c->plain_gradient[i];
    }
    return sum;
}

int64_t gt__evaluate_origin(checker *c) {
    const subject *s = c->subject;
    call_forward(c, c->is_at_second_point, c->base);
    const int64_t unusable = first_unusable_output(c);
    if (unusable >= 0) return unusable;
    gt__set_plain_seed(c, 1);
    backward_from_zeros(c, c->seed, false, c->plain_gradient);
    for (int input = 0; input < s->inputs.count; input++) {
        input_state *state = &c->inputs[input];
        /* At the second point, the spread of what were all ones alone would say only how far they have moved. */
        state->spread = fmax(state->spread, gt__spread(c->origin, part_of(c, input)));
        const double fingerprint = fingerprint_of(c, whole(c, input));
        findings_of(c, input)->is_unchanged = c->is_at_second_point && fingerprint == state->fingerprint;
        state->fingerprint = fingerprint;
        state->is_only_noise = false;
        state->is_confirmed = false;
    }
    c->has_gradient_noise = false;
    backward_from_zeros(c, c->seed, false, c->gradient);
    set_variations(c);
    check_forward_repeats(c);
    compare_runs(c, c->plain_gradient, c->gradient, 1);
    return -1;
}
