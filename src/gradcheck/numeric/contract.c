#include "contract.h"
#include "evaluate.h"
#include "second_point.h"

/* A backward whose result is known from the plain gradient. */
typedef struct {
    fault_kind fault; /* if it gives anything else */
    double factor;    /* of the plain seed */
    bool follows_other_point, is_strided, is_over_old_values;
} trial;

/* Old values are this many times the largest gradient: enough to tell from it, and not so large as to swallow it. */
static const double OLD_OVER_LARGEST = 4;

/* F16 ends at 65504. */
static const double LARGEST_OLD_IN_F16 = 0x1p14;

/* Many small terms that are added to an old value are each rounded by its size, and in 16 bits they may vanish. */
static double share_of_old_allowed(const checker *c) { return is_16_bit(c->precision) ? 0.5 : 1e-3; }

static bool has_f16_range(const checker *c) { return c->precision.least_normal > (double)FLT_MIN; }

/* What an input's gradient holds before a trial. */
static double old_value(const checker *c, int input, const trial *t) {
    const part *p = part_of(c, input);
    if (!t->is_over_old_values || p->promise == GRAD_IS_NEW) return 0;
    const double largest = gt__largest_size(c->plain_gradient, p) + c->inputs[input].variation;
    const double least = c->precision.least_normal / c->precision.epsilon;
    const double old = ldexp(2, ilogb(largest > 0 ? fmax(OLD_OVER_LARGEST * largest, least) : 1));
    return has_f16_range(c) ? fmin(old, LARGEST_OLD_IN_F16) : old;
}

static void run(checker *c, const trial *t) {
    if (t->follows_other_point) gt__forward_elsewhere(c);
    gt__set_plain_seed(c, t->factor);
    for (int input = 0; input < c->subject->inputs.count; input++) {
        const part *p = part_of(c, input);
        fill_values(c->gradient + p->first, old_value(c, input, t), p->count);
    }
    gt__backward_once(c, t->is_strided);
}

static fault_kind broken_promise(const part *p, bool any_written) {
    if (p->promise == GRAD_IS_ADDED_TO) return FAULT_OVERWRITES;
    return any_written ? FAULT_ADDS : FAULT_LEAVES_UNWRITTEN;
}

/* The entries of one input that are not what the trial should give. */
static fault find_departures(const checker *c, int input, const trial *t) {
    const part *p = part_of(c, input);
    const double old = old_value(c, input, t);
    fault f = {.given = t->factor};
    if (findings_of(c, input)->fault.kind != FAULT_NONE) return f;
    bool any_written = false;
    bool is_plain = true;
    for (int64_t i = p->first; i < p->first + p->count; i++) {
        const double plain = c->plain_gradient[i];
        const double expected = t->factor * plain + (p->promise == GRAD_IS_ADDED_TO ? old : 0);
        const double allowed = old > 0 ? share_of_old_allowed(c) * old : gt__allowed_variation(c, input, i, t->factor);
        const bool has_overflowed = t->factor > 1 && !isfinite(c->gradient[i]);
        is_plain &= fabs(c->gradient[i] - plain) <= allowed;
        if (has_overflowed || fabs(c->gradient[i] - expected) <= allowed) continue;
        any_written |= plain != 0;
        if (f.count++ > 0) continue;
        f.entry = i;
        f.value = c->gradient[i];
        f.expected = expected;
    }
    if (f.count > 0) f.kind = old > 0 ? broken_promise(p, any_written) : t->fault;
    if (f.kind == FAULT_NOT_LINEAR && is_plain) f.kind = FAULT_IGNORES_SEED;
    return f;
}

static void try_trial(checker *c, const trial *t) {
    const part_list *inputs = &c->subject->inputs;
    run(c, t);
    bool any_departs = false;
    for (int input = 0; input < inputs->count; input++) {
        any_departs |= find_departures(c, input, t).count > 0;
    }
    if (!any_departs) return;
    /* A departure that a second look does not repeat is another fault.  */
    copy_values(c->earlier_gradient, c->gradient, inputs->size);
    run(c, t);
    for (int input = 0; input < inputs->count; input++) {
        const fault f = find_departures(c, input, t);
        if (f.count > 0) gt__note_fault(c, input, f);
    }
    gt__compare_with_earlier(c, t->factor);
}

static void check_gradient_is_finite(checker *c, int input) {
    const range all = whole(c, input);
    fault f = {.kind = FAULT_GRADIENT_NOT_FINITE};
    for (int64_t i = all.first; i < all.end; i++) {
        if (isfinite(c->plain_gradient[i]) || f.count++ > 0) continue;
        f.entry = i;
        f.value = c->plain_gradient[i];
        f.given = c->origin[i];
    }
    if (f.count > 0) gt__note_fault(c, input, f);
}

static bool any_promise(const checker *c) {
    for (int input = 0; input < c->subject->inputs.count; input++) {
        if (part_of(c, input)->promise != GRAD_IS_NEW) return true;
    }
    return false;
}

bool gt__check_contract(checker *c) {
    const int64_t unusable = gt__evaluate_origin(c);
    if (unusable >= 0) {
        c->diagnosis.forward = (fault){.kind = FAULT_OUTPUT_NOT_FINITE, .entry = unusable, .value = c->base[unusable]};
        return false;
    }
    for (int input = 0; input < c->subject->inputs.count; input++) {
        check_gradient_is_finite(c, input);
    }
    /* Powers of two commute with rounding, so a linear backward follows them exactly, short of the range's ends. */
    try_trial(c, &(trial){.fault = FAULT_NOT_LINEAR, .factor = -1});
    try_trial(c, &(trial){.fault = FAULT_CLIPS, .factor = has_f16_range(c) ? 0x1p4 : 0x1p20});
    try_trial(c, &(trial){.fault = FAULT_FLUSHES, .factor = has_f16_range(c) ? 0x1p-4 : 0x1p-30});
    if (c->subject->takes_strided_seeds) {
        try_trial(c, &(trial){.fault = FAULT_IGNORES_STRIDES, .factor = 1, .is_strided = true});
    }
    if (any_promise(c)) try_trial(c, &(trial){.fault = FAULT_BACKWARD_VARIES, .factor = 1, .is_over_old_values = true});
    try_trial(c, &(trial){.fault = FAULT_STALE, .factor = 1, .follows_other_point = true});
    return !c->is_stopped;
}
