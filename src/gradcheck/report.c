/* Finds the pattern in wrong entries, and puts the findings into words. */
#include "checker.h"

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

static void coordinates_of(const part *p, int64_t element, int64_t *at) {
    for (int axis = p->shape.count - 1; axis >= 0; axis--) {
        at[axis] = element % p->shape.at[axis];
        element /= p->shape.at[axis];
    }
}

entry_name gt__name_entry(const layout *l, int64_t index) {
    const part *p = gt__part_at(l, index);
    entry_name name = {{0}};
    const text t = {name.text, sizeof name.text};
    int64_t at[GT_MAX_RANK];
    coordinates_of(p, index - p->first, at);
    add(t, "%s", p->name);
    for (int axis = 0; axis < p->shape.count; axis++) {
        add(t, "%s%" PRId64 "%s", axis == 0 ? "[" : ", ", at[axis], axis == p->shape.count - 1 ? "]" : "");
    }
    return name;
}

const char *gt__title(const subject *s) { return s->options.order == 2 ? "gradcheck of order 2" : "gradcheck"; }

void gt__report_failure(gt_gradcheck_report *out, gt_status status, const char *format, ...) {
    *out = (gt_gradcheck_report){.status = status};
    va_list values;
    va_start(values, format);
    add_values((text){out->message, sizeof out->message}, format, values);
    va_end(values);
}

void gt__blame(const subject *s, const mismatch *m, gt_gradcheck_report *out) {
    const part *p = gt__part_at(&s->inputs, m->input);
    out->input = p->position;
    out->input_element = m->input - p->first;
    out->output_element = m->output < 0 ? 0 : m->output;
    out->analytic = m->analytic;
    out->numeric = m->numeric;
}

/* ---- Patterns */

void gt__note_wrong(pattern *wrong, const part *p, int64_t element, double input, double analytic, double numeric,
                    double error) {
    int64_t at[GT_MAX_RANK];
    coordinates_of(p, element, at);
    if (wrong->found == 0) {
        wrong->least_factor = -(double)INFINITY;
        wrong->greatest_factor = INFINITY;
    }
    for (int axis = 0; axis < p->shape.count; axis++) {
        if (wrong->found == 0 || at[axis] < wrong->low[axis]) wrong->low[axis] = at[axis];
        if (wrong->found == 0 || at[axis] > wrong->high[axis]) wrong->high[axis] = at[axis];
    }
    if (fabs(numeric) > 2 * error) {
        const double factor = analytic / numeric;
        const double doubt = fabs(factor) * 2 * error / fabs(numeric);
        wrong->least_factor = fmax(wrong->least_factor, factor - doubt);
        wrong->greatest_factor = fmin(wrong->greatest_factor, factor + doubt);
    } else if (fabs(analytic) > 20 * error) {
        wrong->least_factor = INFINITY;
    }
    wrong->zeros += analytic == 0;
    wrong->at_zeros += input == 0;
    wrong->found++;
    wrong->count = wrong->found;
}

bool gt__is_in_box(const pattern *wrong, const part *p, int64_t element) {
    int64_t at[GT_MAX_RANK];
    coordinates_of(p, element, at);
    for (int axis = 0; axis < p->shape.count; axis++) {
        if (at[axis] < wrong->low[axis] || at[axis] > wrong->high[axis]) return false;
    }
    return true;
}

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
    if (narrowed == 0 || wrong->unconfined || is_vague) return;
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

static void add_pattern(text t, const findings *f, const part *p) {
    const pattern *wrong = &f->wrong;
    if (wrong->found == 0) {
        add(t, "a factor of %.5g in the sum, but no single entry stands out", f->worst.analytic / f->worst.numeric);
        if (f->kinks > 0) add(t, " (do tied entries each get the whole gradient?)");
        return;
    }
    const char *about = wrong->count > wrong->found ? "about " : "at least ";
    add(t, "%s%" PRId64 " of %" PRId64 " entries differ", wrong->incomplete ? about : "", wrong->count, p->count);
    if (wrong->found > 1) add_place(t, wrong, p);
    if (wrong->at_zeros == wrong->found) add(t, ", only where the input is zero");
    if (wrong->zeros == wrong->found) {
        add(t, ", and backward gives only zeros there");
    } else if (wrong->found > 1 && wrong->least_factor <= wrong->greatest_factor && isfinite(wrong->least_factor)) {
        add(t, ", all by a factor of %.10g", plainest_factor(wrong));
    }
}

/* ---- Findings */

typedef enum { INPUT_WRONG, INPUT_UNJUDGED, INPUT_RIGHT, INPUT_STANDINGS } standing;

static const char *const STANDING_NAMES[] = {"wrong", "not judged", "right"};

static standing standing_of(const findings *f) {
    if (f->worst.excess > 0) return INPUT_WRONG;
    return f->lacks_evidence ? INPUT_UNJUDGED : INPUT_RIGHT;
}

static void add_mismatch(text t, const checker *c, const mismatch *m, const char *source) {
    const subject *s = c->subject;
    if (c->elsewhere) add(t, "with the inputs moved off kinks and flats, ");
    const entry_name input = gt__name_entry(&s->inputs, m->input);
    if (m->entries > 1) {
        add(t, "the slope along %" PRId64 " entries from %s on", m->entries, input.text);
    } else if (m->output < 0) {
        add(t, "for a random seed, the gradient of %s", input.text);
    } else {
        add(t, "d %s / d %s", gt__name_entry(&s->outputs, m->output).text, input.text);
    }
    add(t, " is %.8g by backward, but %.8g by %s", m->analytic, m->numeric, source);
}

static void add_skipped(text t, int64_t kinks, int64_t unjudged) {
    if (kinks > 0) add(t, "; %" PRId64 " at kinks or ties", kinks);
    if (unjudged > 0) add(t, "; %" PRId64 " lost in rounding noise or at the edge of the domain", unjudged);
}

static void add_line(text t, const checker *c, int input, const char *source) {
    const findings *f = &c->found[input];
    const part *p = part_of(c, input);
    add(t, "\n  %s: %s: ", p->name, STANDING_NAMES[standing_of(f)]);
    if (standing_of(f) == INPUT_WRONG) {
        add_pattern(t, f, p);
    } else {
        add(t, "%" PRId64 " %s", p->count, p->count == 1 ? "entry" : "entries");
    }
    if (standing_of(f) == INPUT_RIGHT && f->sensitivity > 0) {
        add(t, "; an error of %.3g%% in one entry would have shown", 100 * f->sensitivity);
    } else if (standing_of(f) == INPUT_RIGHT && f->kinks < p->count) {
        add(t, "; the gradient is 0, as far as can be told");
    }
    add_skipped(t, f->kinks, f->unjudged);
    if (standing_of(f) != INPUT_WRONG) return;
    add(t, "\n    worst: ");
    add_mismatch(t, c, &f->worst, source);
}

/* Such as ". Wrong: x. Right: weight, bias". */
static void add_standings(text t, const checker *c) {
    static const char *const headings[] = {". Wrong: ", ". Not judged: ", ". Right: "};
    for (int wanted = 0; wanted < INPUT_STANDINGS; wanted++) {
        const char *separator = headings[wanted];
        for (int input = 0; input < c->subject->inputs.count; input++) {
            if (standing_of(&c->found[input]) != (standing)wanted) continue;
            add(t, "%s%s", separator, part_of(c, input)->name);
            separator = ", ";
        }
    }
}

/* The input to name in the summary. */
static int worst_input(const checker *c) {
    int worst = 0;
    for (int input = 1; input < c->subject->inputs.count; input++) {
        const findings *f = &c->found[input];
        const findings *held = &c->found[worst];
        if (standing_of(f) < standing_of(held) || f->worst.excess > held->worst.excess) worst = input;
    }
    return worst;
}

static void add_summary(text t, const checker *c, const findings *totals, const char *source) {
    const int input = worst_input(c);
    const findings *f = &c->found[input];
    const part *p = part_of(c, input);
    add(t, "%s: ", gt__title(c->subject));
    if (standing_of(f) == INPUT_RIGHT) {
        const int64_t entries = c->subject->inputs.size;
        add(t, "passed: %" PRId64 " %s", entries, entries == 1 ? "entry" : "entries");
        if (totals->sensitivity > 0) {
            add(t, "; an error of %.3g%% in one entry would have shown", 100 * totals->sensitivity);
        }
        add_skipped(t, totals->kinks, totals->unjudged);
        return;
    }
    if (standing_of(f) == INPUT_WRONG) {
        add_mismatch(t, c, &f->worst, source);
        add(t, "; ");
        add_pattern(t, f, p);
    } else {
        add(t, "too little could be judged: %s has %" PRId64 " %s", p->name, p->count,
            p->count == 1 ? "entry" : "entries");
        add_skipped(t, f->kinks, f->unjudged);
        add(t, f->unjudged > 0 ? ". Try other inputs, outputs without a large offset, or F64" : ". Try other inputs");
    }
    if (c->subject->inputs.count > 1) add_standings(t, c);
}

static findings totals_of(const checker *c) {
    findings totals = {0};
    for (const findings *f = c->found; f < c->found + c->subject->inputs.count; f++) {
        totals.wrong.count += f->wrong.count;
        totals.kinks += f->kinks;
        totals.unjudged += f->unjudged;
        totals.sensitivity = fmax(totals.sensitivity, f->sensitivity);
    }
    return totals;
}

void gt__report_findings(const checker *c, const char *source, gt_gradcheck_report *out) {
    const findings totals = totals_of(c);
    const int worst = worst_input(c);
    const findings *f = &c->found[worst];
    *out = (gt_gradcheck_report){.passed = standing_of(f) == INPUT_RIGHT};
    out->entries = c->subject->inputs.size;
    out->wrong = totals.wrong.count;
    out->kinks = totals.kinks;
    out->unjudged = totals.unjudged;
    out->sensitivity = totals.sensitivity;
    const text all = {out->message, sizeof out->message};
    add_summary(all, c, &totals, source);
    for (int wanted = 0; wanted < INPUT_STANDINGS && c->subject->inputs.count > 1; wanted++) {
        for (int input = 0; input < c->subject->inputs.count; input++) {
            if (standing_of(&c->found[input]) == (standing)wanted) add_line(all, c, input, source);
        }
    }
    if (standing_of(f) == INPUT_WRONG) gt__blame(c->subject, &f->worst, out);
    if (standing_of(f) == INPUT_UNJUDGED) out->input = part_of(c, worst)->position;
}
