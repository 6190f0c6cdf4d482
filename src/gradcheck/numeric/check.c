#include "check.h"
#include "confirm.h"
#include "contract.h"
#include "evaluate.h"
#include "evidence.h"
#include "noise.h"
#include "search.h"
#include "second_point.h"

/* So many entries with no more digits than F16 are no accident, given a random seed. */
enum { ENOUGH_SHORT_ENTRIES = 4 };

void gt__describe_gradient(checker *c, int input) {
    const part *p = part_of(c, input);
    findings *f = findings_of(c, input);
    const precision short_digits = {.epsilon = precision_of(GT_F16).epsilon, .least_normal = FLT_MIN};
    int64_t nonzero = 0;
    int64_t fitting = 0;
    for (int64_t i = p->first; i < p->first + p->count; i++) {
        if (c->plain_gradient[i] == 0) continue;
        nonzero++;
        fitting += rounded(short_digits, c->plain_gradient[i]) == c->plain_gradient[i];
    }
    f->fits_16_bits = fitting == nonzero && fitting >= ENOUGH_SHORT_ENTRIES;
    f->typical_gradient = gt__norm(c->plain_gradient + p->first, p->count) / sqrt((double)p->count);
    f->is_at_second_point = c->is_at_second_point;
}

static void check_given_point(checker *c) {
    gt__measure_output_noise(c);
    for (int input = 0; input < c->subject->inputs.count; input++) {
        if (!is_wrong(findings_of(c, input))) {
            gt__choose_step(c, input);
            gt__search(c, input, SEARCH_THOROUGH);
        }
        if (is_wrong(findings_of(c, input))) {
            gt__describe_gradient(c, input);
        } else {
            gt__weigh_evidence(c, input);
        }
    }
}

static bool is_unclear(const findings *f) { return f->unjudged > 0 || f->lacks_evidence; }

/* The counts of kinks and of unjudged entries stay those of the given point. */
static void check_input_again(checker *c, int input) {
    findings *f = findings_of(c, input);
    const findings given = *f;
    const bool saw_little = given.lacks_evidence || is_16_bit(c->precision);
    if (saw_little || given.kinks > 0 || given.unjudged > 0 || given.sensitivity == 0) gt__choose_step(c, input);
    gt__search(c, input, saw_little ? SEARCH_THOROUGH : SEARCH_QUICK);
    if (is_wrong(f)) {
        gt__describe_gradient(c, input);
    } else if (given.lacks_evidence) {
        gt__weigh_evidence(c, input);
    }
    f->kinks = given.kinks;
    if (!f->lacks_evidence) f->unjudged = given.unjudged;
}

/* A backward can be right at the given point by accident: a saved value is still fresh, or a forgotten factor is 1. */
static void check_second_point(checker *c) {
    const int count = c->subject->inputs.count;
    bool shrinks = false;
    for (int input = 0; input < count; input++) {
        shrinks |= is_unclear(findings_of(c, input)) && !c->inputs[input].keeps_sign && c->options.step == 0;
    }
    if (!gt__move_to_second_point(c, shrinks)) return;
    gt__measure_output_noise(c);
    for (int input = 0; input < count; input++) {
        if (!is_wrong(findings_of(c, input))) check_input_again(c, input);
    }
    for (int input = 0; input < count; input++) {
        const findings *f = findings_of(c, input);
        if (f->lacks_evidence && !is_wrong(f)) gt__seek_more_evidence(c, input);
    }
}

static bool any_lacks_evidence(const checker *c) {
    for (int input = 0; input < c->subject->inputs.count; input++) {
        if (findings_of(c, input)->lacks_evidence) return true;
    }
    return false;
}

/* A race in one call of 20 shows in 100 calls 99 times in 100. For a few entries, so many would be most of the cost. */
static void repeat_backward(checker *c) {
    enum { LEAST_CALLS = 45, CALLS_PER_ENTRY = 2, ENOUGH_CALLS = 100 };
    const int64_t worthwhile = LEAST_CALLS + CALLS_PER_ENTRY * c->subject->inputs.size;
    gt__set_plain_seed(c, 1);
    while (c->backwards < worthwhile && c->backwards < ENOUGH_CALLS && !gt__any_wrong(c) && !c->is_stopped) {
        gt__backward(c);
    }
}

void gt__check_by_differences(checker *c) {
    if (!gt__check_contract(c)) return;
    check_given_point(c);
    if (!gt__any_wrong(c)) {
        if (!c->subject->may_be_constant && !gt__uses_inputs(c) && !c->is_stopped) {
            c->diagnosis.forward.kind = FAULT_INPUTS_UNUSED;
            return;
        }
        c->diagnosis.closest = gt__compare_entry(c, c->closest);
    }
    /* After a fault, the second point serves only to say something of the inputs that could not be judged. */
    if (!gt__any_wrong(c) || any_lacks_evidence(c)) check_second_point(c);
    if (c->subject->may_race) repeat_backward(c);
    gt__finish_batch(c);
}
