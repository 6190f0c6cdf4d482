#include "report.h"

#include "base/compiler.h" /* which gives newlib a vsnprintf that works */

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

/* A buffer that cuts off what does not fit. */
typedef struct {
    char *start;
    size_t size;
} text;

static void add_values(text t, const char *format, va_list values) GT_PRINTF(2, 0);
static void add(text t, const char *format, ...) GT_PRINTF(2, 3);

static void add_values(text t, const char *format, va_list values) {
    const size_t used = strlen(t.start);
    const int length = vsnprintf(t.start + used, t.size - used, format, values);
    if (used + (size_t)length >= t.size) memcpy(t.start + t.size - sizeof "...", "...", sizeof "...");
}

static void add(text t, const char *format, ...) {
    va_list values;
    va_start(values, format);
    add_values(t, format, values);
    va_end(values);
}

static text message_of(gt_gradcheck_report *report) { return (text){report->message, sizeof report->message}; }

void gt__report_error(gt_gradcheck_report *report, gt_status status, const char *format, ...) {
    memset(report, 0, sizeof *report);
    report->status = status;
    va_list values;
    va_start(values, format);
    add_values(message_of(report), format, values);
    va_end(values);
}

/* Such as "weight[2, 5]". */
static void add_entry(text t, const part_list *list, int64_t index) {
    const part *p = gt__part_at(list, index);
    int64_t at[GT_MAX_RANK];
    gt__coordinates_of(p, index - p->first, at);
    add(t, "%s", p->name);
    for (int axis = 0; axis < p->shape.count; axis++) {
        add(t, "%s%" PRId64 "%s", axis == 0 ? "[" : ", ", at[axis], axis == p->shape.count - 1 ? "]" : "");
    }
}

static void add_entries(text t, int64_t count) { add(t, "%" PRId64 " %s", count, count == 1 ? "entry" : "entries"); }

/* ---- Patterns */

static bool spans_axis(const pattern *wrong, const part *p, int axis) {
    return wrong->low[axis] == 0 && wrong->high[axis] == p->shape.at[axis] - 1;
}

/* Such as ", only in the last row" or ", only in [:, 2:5]". */
static void add_place(text t, const pattern *wrong, const part *p) {
    const int rank = p->shape.count;
    int narrowed = 0;
    int axis = 0;
    int64_t box_size = 1;
    for (int k = 0; k < rank; k++) {
        box_size *= wrong->high[k] - wrong->low[k] + 1;
        if (spans_axis(wrong, p, k)) continue;
        narrowed++;
        axis = k;
    }
    /* A box with holes that takes in most of the array says only which entries happened to be clear. */
    const bool is_vague = 2 * box_size > p->count && wrong->count < box_size;
    if (narrowed == 0 || wrong->is_unconfined || is_vague) return;
    const int64_t length = wrong->high[axis] - wrong->low[axis] + 1;
    if (narrowed == 1 && wrong->high[axis] == p->shape.at[axis] - 1 && axis >= rank - 2) {
        const char *const units[2][2] = {{"row", "rows"}, {"column", "columns"}};
        const char *const *unit = units[axis == rank - 1];
        if (length == 1) {
            add(t, ", only in the last %s", unit[0]);
        } else {
            add(t, ", only in the last %" PRId64 " %s", length, rank == 1 ? "entries" : unit[1]);
        }
        return;
    }
    for (int k = 0; k < rank; k++) {
        add(t, k == 0 ? ", only in [" : ", ");
        if (spans_axis(wrong, p, k)) {
            add(t, ":");
        } else if (wrong->low[k] == wrong->high[k]) {
            add(t, "%" PRId64, wrong->low[k]);
        } else {
            add(t, "%" PRId64 ":%" PRId64, wrong->low[k], wrong->high[k] + 1);
        }
    }
    add(t, "]");
}

/* The factor of the fewest digits that fits, so that no digit claims more than is known. */
static double plainest_factor(const pattern *wrong) {
    enum { MAX_DIGITS = 9 };
    const double middle = (wrong->least_factor + wrong->greatest_factor) / 2;
    for (int digits = 1; digits < MAX_DIGITS && isnormal(middle); digits++) {
        const double unit = pow(10, floor(log10(fabs(middle))) + 1 - digits);
        const double factor = unit * round(middle / unit);
        if (factor >= wrong->least_factor && factor <= wrong->greatest_factor && fabs(factor - 1) > unit / 2) {
            return factor;
        }
    }
    return middle;
}

/* The pattern is of sums over the outputs, and in 16 bits their errors let many factors fit. So the entry that the
 * report shows must bear the factor out. */
static bool has_one_factor(const findings *f) {
    const pattern *wrong = &f->wrong;
    if (wrong->found <= 1 || wrong->least_factor > wrong->greatest_factor || !isfinite(wrong->least_factor)) {
        return false;
    }
    const double factor = plainest_factor(wrong);
    return fabs(f->worst.analytic / f->worst.numeric - factor) <= fabs(1 - factor) / 2;
}

static void add_pattern(text t, const findings *f, const part *p) {
    const pattern *wrong = &f->wrong;
    if (wrong->found == 0) {
        add(t, "a factor of %.5g in the sum, but no single entry stands out", f->worst.analytic / f->worst.numeric);
        if (f->kinks > 0 && !f->is_at_second_point) add(t, " (do tied entries each get the whole gradient?)");
        return;
    }
    const char *about = wrong->count > wrong->found ? "about " : "at least ";
    add(t, "%s%" PRId64 " of %" PRId64 " entries differ", wrong->is_incomplete ? about : "", wrong->count, p->count);
    if (wrong->found > 1) add_place(t, wrong, p);
    if (wrong->at_zeros == wrong->found) add(t, ", only where the input is zero");
    if (wrong->zeros == wrong->found) {
        add(t, ", and backward gives only zeros there");
    } else if (has_one_factor(f)) {
        add(t, ", all by a factor of %.10g", plainest_factor(wrong));
    }
}

/* ---- Faults */

static const char *not_finite(double value) { return isnan(value) ? "NaN" : "infinite"; }

static void add_forward_fault(text t, const subject *s, const fault *f) {
    if (f->kind == FAULT_INPUTS_UNUSED) {
        add(t, "the function did not use its arguments: no output changes, whatever they hold, so nothing was "
               "checked. For tensors that it keeps itself, use gt_gradcheck_model");
        return;
    }
    if (f->kind == FAULT_FORWARD_VARIES) add(t, "the forward is not repeatable: ");
    if (f->kind == FAULT_FORWARD_IS_WRONG) add(t, "the forward is wrong: ");
    add_entry(t, &s->outputs, f->entry);
    if (f->kind == FAULT_FORWARD_VARIES) {
        add(t,
            " is %.8g, and then %.8g for the same inputs. Does it draw random numbers, keep state, add to its output, "
            "or race?",
            f->expected, f->value);
    } else if (f->kind == FAULT_FORWARD_IS_WRONG) {
        add(t, " is %.8g, but %.8g by the reference; %" PRId64 " of %" PRId64 " entries differ", f->value, f->expected,
            f->count, gt__part_at(&s->outputs, f->entry)->count);
    } else {
        add(t, " is %s, so it has no gradient to check", not_finite(f->value));
    }
}

static void add_backward_fault(text t, const subject *s, const fault *f) {
    static const char *const descriptions[] = {
        [FAULT_GRADIENT_NOT_FINITE] = "gives a gradient that is not finite",
        [FAULT_BACKWARD_VARIES] = "is not repeatable (does it race, or keep state from call to call?)",
        [FAULT_STALE] = "depends on an earlier forward (is a saved value stale?)",
        [FAULT_IGNORES_SEED] = "ignores its seed, the outputs' gradient",
        [FAULT_NOT_LINEAR] = "is not linear in its seed",
        [FAULT_CLIPS] = "is not linear in its seed (are large values clipped?)",
        [FAULT_FLUSHES] = "is not linear in its seed (are small values flushed to 0?)",
        [FAULT_IGNORES_STRIDES] = "ignores its seed's strides",
        [FAULT_ADDS] = "adds to the gradient (+=), but `accumulates` is false",
        [FAULT_OVERWRITES] = "overwrites the gradient (=), but `accumulates` promises +=",
        [FAULT_LEAVES_UNWRITTEN] = "leaves the gradient unwritten",
    };
    add(t, "the backward %s", descriptions[f->kind]);
    if (f->kind == FAULT_ADDS || f->kind == FAULT_OVERWRITES || f->kind == FAULT_LEAVES_UNWRITTEN) {
        const part *p = gt__part_at(&s->inputs, f->entry);
        add(t, ", in %" PRId64 " of %" PRId64 " entries of %s, from ", f->count, p->count, p->name);
        add_entry(t, &s->inputs, f->entry);
        add(t, " on");
        return;
    }
    add(t, ": the gradient of ");
    add_entry(t, &s->inputs, f->entry);
    switch (f->kind) {
    case FAULT_GRADIENT_NOT_FINITE:
        add(t, ", which holds %.8g, is %s by backward", f->given, not_finite(f->value));
        break;
    case FAULT_BACKWARD_VARIES: add(t, " changes by %.8g for the same inputs and seeds", f->value - f->expected); break;
    case FAULT_STALE: add(t, " is %.8g, but %.8g if the forward before had other inputs", f->expected, f->value); break;
    case FAULT_IGNORES_STRIDES:
        add(t, " is %.8g from a strided incoming gradient, but %.8g from a contiguous one", f->value, f->expected);
        break;
    default: add(t, " is %.8g, but %.8g for the seed times %g", f->expected / f->given, f->value, f->given);
    }
}

static void add_mismatch(text t, const subject *s, const findings *f, const char *source) {
    const mismatch *m = &f->worst;
    if (f->is_at_second_point) add(t, "at a second point, with the inputs moved off zeros, ones and kinks, ");
    if (m->entries > 1) {
        add(t, "the slope along %" PRId64 " entries from ", m->entries);
    } else if (m->output < 0) {
        add(t, "for a random seed, the gradient of ");
    } else {
        add(t, "d ");
        add_entry(t, &s->outputs, m->output);
        add(t, " / d ");
    }
    add_entry(t, &s->inputs, m->input);
    add(t, "%s is %.8g by backward, but %.8g by %s", m->entries > 1 ? " on" : "", m->analytic, m->numeric, source);
}

/* ---- Advice */

/* A backward that is further off than this is not taken for an approximation. One that was right at the given point
 * can only just have missed the tolerance at the second; more is the bug that this point is there to find. */
static const double ROUGHEST_APPROXIMATION = 0.1;
static const double ROUGHEST_AT_SECOND_POINT = 0.01;

/* The largest error in an array may be this many times the largest that was seen. */
static const double MARGIN = 2;

/* Up to 1, 2 or 5 times a power of 10. */
static double round_up(double x) {
    const double unit = pow(10, floor(log10(x)));
    if (x <= 2 * unit) return 2 * unit;
    return x <= 5 * unit ? 5 * unit : 10 * unit;
}

/* An approximation is off in many entries, by a little. Where its error does not vanish with the gradient, as at a
 * change of sign, no rtol is enough by itself. */
static void add_tolerances(text t, const findings *f, double roughest) {
    static const double PROPORTIONAL = 3; /* the largest relative error, over that of a typical entry */
    const double typical_error = f->absolute_error / f->typical_gradient;
    if (f->wrong.found == 1 || f->wrong.zeros > 0 || !(f->relative_error > 0)) return;
    const bool is_proportional =
        f->wrong.found == 0 || has_one_factor(f) || f->relative_error <= PROPORTIONAL * typical_error;
    const double error = is_proportional ? f->relative_error : typical_error;
    if (!(error > 0 && error <= roughest)) return;
    add(t, ". If the backward is meant to be approximate, set rtol = %g", round_up(MARGIN * error));
    if (!is_proportional) add(t, " and atol = %g", round_up(MARGIN * f->absolute_error));
}

static void add_advice_on_fault(text t, const subject *s, const diagnosis *d, const findings *f) {
    const fault_kind kind = f->fault.kind;
    const bool may_be_rounding = kind == FAULT_NONE || kind == FAULT_CLIPS || kind == FAULT_FLUSHES;
    if (may_be_rounding && f->fits_16_bits && !is_16_bit(d->precision)) {
        add(t, ". The gradient has only 16 bits: if that is meant, set `precision` to GT_F16 or GT_BF16");
    } else if (kind == FAULT_LEAVES_UNWRITTEN) {
        add(t, ". If those are padding, give the array `strides`");
    } else if (kind == FAULT_IGNORES_SEED && !s->takes_strided_seeds) {
        add(t, ". If it is a loss that takes none, give its output a `fixed_seed`");
    } else if (kind == FAULT_NONE && f->is_at_second_point && f->is_unchanged) {
        add(t, ". The gradient is the same as at the given point: is a saved value stale, or an input forgotten?");
    } else if (kind == FAULT_NONE && f->is_at_second_point && s->options.rtol == 0) {
        add(t, ". No error showed at the given point, as when a saved value is stale, or a 0 or a 1 is forgotten");
        add_tolerances(t, f, ROUGHEST_AT_SECOND_POINT);
    } else if (kind == FAULT_NONE) {
        add_tolerances(t, f, ROUGHEST_APPROXIMATION);
    }
}

static void add_advice_on_evidence(text t, const diagnosis *d, const findings *f) {
    if (f->step_over_stairs > 0) {
        add(t, ". The forward moves in stairs. For a table, set step = %g and rtol = 0.05", f->step_over_stairs);
        if (!is_16_bit(d->precision)) add(t, "; for work in 16 bits, set `precision`");
        return;
    }
    add(t, ". Try other inputs");
    if (f->unjudged == 0) return;
    add(t, ", outputs without a large offset, or %s", is_f64(d->precision) ? "another `step`" : "more precision");
}

/* ---- The whole report */

typedef enum { INPUT_WRONG, INPUT_UNJUDGED, INPUT_RIGHT, INPUT_STANDINGS } standing;

static standing standing_of(const findings *f) {
    if (is_wrong(f)) return INPUT_WRONG;
    return f->lacks_evidence ? INPUT_UNJUDGED : INPUT_RIGHT;
}

static void add_skipped(text t, int64_t kinks, int64_t unjudged) {
    if (kinks > 0) add(t, "; %" PRId64 " at kinks or ties", kinks);
    if (unjudged > 0) add(t, "; %" PRId64 " lost in rounding noise or at the edge of the domain", unjudged);
}

static void add_sensitivity(text t, double sensitivity) {
    if (sensitivity > 0) add(t, "; an error of %.3g%% in one entry would have shown", 100 * sensitivity);
}

static void add_wrong(text t, const subject *s, const findings *f, const part *p, const char *source) {
    if (f->fault.kind != FAULT_NONE) {
        add_backward_fault(t, s, &f->fault);
        return;
    }
    add_mismatch(t, s, f, source);
    add(t, "; ");
    add_pattern(t, f, p);
}

static void add_line(text t, const subject *s, const findings *f, const part *p, const char *source) {
    static const char *const names[] = {"wrong", "not judged", "right"};
    add(t, "\n  %s: %s: ", p->name, names[standing_of(f)]);
    if (standing_of(f) == INPUT_WRONG) {
        add_wrong(t, s, f, p, source);
        return;
    }
    add_entries(t, p->count);
    add_sensitivity(t, f->sensitivity);
    if (standing_of(f) == INPUT_RIGHT && f->sensitivity == 0 && f->kinks < p->count) {
        add(t, "; the gradient is 0, as far as can be told");
    }
    add_skipped(t, f->kinks, f->unjudged);
}

/* Such as ". Wrong: x. Right: weight, bias". */
static void add_standings(text t, const subject *s, const diagnosis *d) {
    static const char *const headings[] = {". Wrong: ", ". Not judged: ", ". Right: "};
    for (int wanted = 0; wanted < INPUT_STANDINGS; wanted++) {
        const char *separator = headings[wanted];
        for (int input = 0; input < s->inputs.count; input++) {
            if (standing_of(&d->inputs[input]) != (standing)wanted) continue;
            add(t, "%s%s", separator, s->inputs.parts[input].name);
            separator = ", ";
        }
    }
}

static double severity_of(const findings *f) {
    return f->fault.kind != FAULT_NONE ? (double)INFINITY : f->worst.excess;
}

/* The input to name in the summary. */
static int worst_input(const subject *s, const diagnosis *d) {
    int worst = 0;
    for (int input = 1; input < s->inputs.count; input++) {
        const findings *f = &d->inputs[input];
        const findings *held = &d->inputs[worst];
        if (standing_of(f) < standing_of(held) || severity_of(f) > severity_of(held)) worst = input;
    }
    return worst;
}

static void set_totals(const subject *s, const diagnosis *d, gt_gradcheck_report *report) {
    report->entries = s->inputs.size;
    for (const findings *f = d->inputs; f < d->inputs + s->inputs.count; f++) {
        report->wrong += f->fault.kind != FAULT_NONE ? f->fault.count : f->wrong.count;
        report->kinks += f->kinks;
        report->unjudged += f->unjudged;
        report->sensitivity = fmax(report->sensitivity, f->sensitivity);
    }
}

static void set_entry(const subject *s, const mismatch *m, gt_gradcheck_report *report) {
    const part *p = gt__part_at(&s->inputs, m->input);
    report->input = p->position;
    report->input_element = m->input - p->first;
    report->output_element = m->output < 0 ? 0 : m->output;
    report->analytic = m->analytic;
    report->numeric = m->numeric;
}

static void summarize(const subject *s, const diagnosis *d, int worst, const char *source,
                      gt_gradcheck_report *report) {
    const text t = message_of(report);
    const findings *f = &d->inputs[worst];
    const part *p = &s->inputs.parts[worst];
    if (standing_of(f) == INPUT_RIGHT) {
        report->passed = true;
        set_entry(s, &d->closest, report);
        add(t, "passed: ");
        add_entries(t, report->entries);
        add_sensitivity(t, report->sensitivity);
        add_skipped(t, report->kinks, report->unjudged);
        if (d->lacks_second_point) add(t, "; at no second point, as those nearby are outside the domain");
        return;
    }
    if (standing_of(f) == INPUT_WRONG) {
        const mismatch of_fault = {.input = f->fault.entry, .analytic = f->fault.value, .numeric = f->fault.expected};
        set_entry(s, f->fault.kind != FAULT_NONE ? &of_fault : &f->worst, report);
        add_wrong(t, s, f, p, source);
    } else {
        report->input = p->position;
        add(t, "too little could be judged: %s has ", p->name);
        add_entries(t, p->count);
        add_skipped(t, f->kinks, f->unjudged);
    }
    if (s->inputs.count > 1) add_standings(t, s, d);
    if (standing_of(f) == INPUT_WRONG) {
        add_advice_on_fault(t, s, d, f);
    } else {
        add_advice_on_evidence(t, d, f);
    }
}

void gt__report_diagnosis(const subject *s, const diagnosis *d, const char *source, gt_gradcheck_report *report) {
    memset(report, 0, sizeof *report);
    const text t = message_of(report);
    add(t, s->options.order == 2 ? "gradcheck of order 2: " : "gradcheck: ");
    if (d->forward.kind != FAULT_NONE) {
        add_forward_fault(t, s, &d->forward);
        report->input = -1;
        report->output_element = d->forward.entry;
        report->analytic = d->forward.value;
        report->numeric = d->forward.expected;
        return;
    }
    set_totals(s, d, report);
    const int worst = worst_input(s, d);
    summarize(s, d, worst, source, report);
    for (int wanted = 0; wanted < INPUT_STANDINGS && s->inputs.count > 1; wanted++) {
        for (int input = 0; input < s->inputs.count; input++) {
            const findings *f = &d->inputs[input];
            const bool is_in_summary = input == worst && !report->passed;
            if (standing_of(f) == (standing)wanted && !is_in_summary)
                add_line(t, s, f, &s->inputs.parts[input], source);
        }
    }
}
