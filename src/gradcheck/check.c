/* The check's memory, its calls of the subject, and the order of its stages. */
#include "checker.h"

#include <string.h>

enum { DOUBLES_PER_INPUT = 7, DOUBLES_PER_OUTPUT = 10 };

/* How far entries move to get off their kinks, as a share of their array's spread. */
static const double NUDGE = 0x1p-4;

int64_t gt__workspace_size(const subject *s) {
    const int64_t doubles = DOUBLES_PER_INPUT * s->inputs.size + DOUBLES_PER_OUTPUT * s->outputs.size;
    return 2 * (int64_t)sizeof(findings) * s->inputs.count + MAX_SAMPLES * (int64_t)sizeof(trial_point) +
           doubles * (int64_t)sizeof(double) + s->inputs.size + s->outputs.size;
}

static double coarsest_epsilon(const layout *l) {
    double epsilon = 0;
    for (int i = 0; i < l->count; i++) {
        epsilon = fmax(epsilon, epsilon_of(l->parts[i].dtype));
    }
    return epsilon;
}

checker gt__new_checker(const subject *s, void *workspace) {
    memset(workspace, 0, (size_t)gt__workspace_size(s));
    checker c = {.subject = s,
                 .epsilon = fmax(coarsest_epsilon(&s->inputs), coarsest_epsilon(&s->outputs)),
                 .found = workspace,
                 .closest = {.end = 1},
                 .origin = s->origin};
    double **const per_input[DOUBLES_PER_INPUT] = {&c.point,          &c.direction,  &c.gradient, &c.plain_gradient,
                                                   &c.gradient_noise, &c.resolution, &c.magnitude};
    double **const per_output[DOUBLES_PER_OUTPUT] = {&c.base,  &c.noise,      &c.values,     &c.seed,   &c.slope,
                                                     &c.error, &c.central[0], &c.central[1], &c.gap[0], &c.gap[1]};
    c.samples = (trial_point *)(c.found + 2 * (int64_t)s->inputs.count); /* the second half is for look_elsewhere */
    double *next = (double *)(c.samples + MAX_SAMPLES);
    for (int i = 0; i < DOUBLES_PER_INPUT; i++) {
        *per_input[i] = next;
        next += s->inputs.size;
    }
    for (int i = 0; i < DOUBLES_PER_OUTPUT; i++) {
        *per_output[i] = next;
        next += s->outputs.size;
    }
    c.flags = (uint8_t *)next;
    c.states = c.flags + s->inputs.size;
    memcpy(c.point, c.origin, gt__bytes_of(GT_F64, s->inputs.size));
    return c;
}

static void move(checker *c, span along, double t) {
    const gt_dtype dtype = part_of(c, along.input)->dtype;
    for (int64_t i = along.first; i < along.end; i++) {
        const double shift = t * c->direction[i];
        c->point[i] = shift == 0 ? c->origin[i] : rounded(dtype, c->origin[i] + shift);
    }
}

static void move_back(checker *c, span along) {
    memcpy(c->point + along.first, c->origin + along.first, gt__bytes_of(GT_F64, along.end - along.first));
}

static void fill_with_nan(double *values, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        values[i] = NAN;
    }
}

void gt__forward_at(checker *c, span along, double t, double *y) {
    const subject *s = c->subject;
    move(c, along, t);
    c->stopped = c->stopped || !s->forward(s->user, c->point, t != 0 || c->elsewhere, y);
    move_back(c, along);
    if (c->stopped) fill_with_nan(y, s->outputs.size);
}

void gt__backward_at(checker *c, span along, double t) {
    const subject *s = c->subject;
    move(c, along, t);
    c->stopped = c->stopped || !s->backward(s->user, c->point, t != 0 || c->elsewhere, c->seed, c->gradient);
    move_back(c, along);
    if (c->stopped) fill_with_nan(c->gradient, s->inputs.size);
}

void gt__backward_shrunk(checker *c, int roundings) {
    const int64_t count = c->subject->inputs.size;
    for (int64_t i = 0; i < count; i++) {
        c->point[i] = c->origin[i] * (1 - c->epsilon * roundings);
    }
    gt__backward_at(c, (span){0}, 1);
    memcpy(c->point, c->origin, gt__bytes_of(GT_F64, count));
}

static bool any_wrong(const checker *c) {
    for (int input = 0; input < c->subject->inputs.count; input++) {
        if (c->found[input].worst.excess > 0) return true;
    }
    return false;
}

static void search_input(checker *c, int input) {
    gt__choose_step(c, input);
    gt__search(c, input);
}

double gt__mean_size(const checker *c, span all) {
    double mean = 0;
    for (int64_t i = all.first; i < all.end; i++) {
        if (isfinite(c->origin[i])) mean += fabs(c->origin[i]) / (double)(all.end - all.first);
    }
    return mean;
}

static bool is_unclear(const findings *f) { return f->unjudged > 0 || f->is_flat; }

/* Moves entries off their kinks and away from 0. With `shrink`, large ones also come down to where little saturates. */
static void move_origin(checker *c, int input, bool shrink) {
    const findings *f = &c->found[input];
    const span all = whole(c, input);
    const double size = gt__mean_size(c, all);
    const double factor = shrink && size > 2 ? ldexp(1, -ilogb(size)) : 1;
    const double nudge =
        f->kinks > 0 || is_unclear(f) ? NUDGE * (f->keeps_sign ? fmax(size, f->spread) : f->spread) : 0;
    for (int64_t i = all.first; i < all.end; i++) {
        const double shift = copysign(nudge * (2 * fabs(next_weight(c)) - 0.9), c->origin[i]);
        c->origin[i] = rounded(part_of(c, input)->dtype, factor * (c->origin[i] + shift));
        c->flags[i] = 0;
    }
    move_back(c, all);
}

/* Kinks, saturation and the domain's edge hide gradients, so the arrays that have them are checked again at another
 * point. Only a wrong gradient that is found there counts. */
static void look_elsewhere(checker *c) {
    const int count = c->subject->inputs.count;
    findings *at_origin = c->found;
    bool shrink = false;
    for (const findings *f = at_origin; f < at_origin + count; f++) {
        c->elsewhere |= f->kinks > 0 || is_unclear(f);
        shrink |= is_unclear(f) && !f->keeps_sign;
    }
    if (!c->elsewhere) return;
    for (int input = 0; input < count; input++) {
        move_origin(c, input, shrink);
    }
    if (!gt__evaluate_origin(c)) return;
    c->found += count;
    gt__measure_gradient_noise(c);
    gt__measure_noise(c);
    for (int input = 0; input < count; input++) {
        if (at_origin[input].kinks == 0 && !is_unclear(&at_origin[input])) continue;
        search_input(c, input);
        at_origin[input].wrong = c->found[input].wrong;
        at_origin[input].worst = c->found[input].worst;
    }
    c->found = at_origin;
}

void gt__check_subject(const subject *s, void *workspace, gt_gradcheck_report *out) {
    checker c = gt__new_checker(s, workspace);
    if (!gt__check_contract(&c, out)) return;
    gt__measure_noise(&c);
    for (int input = 0; input < s->inputs.count; input++) {
        search_input(&c, input);
    }
    if (!any_wrong(&c) && !s->may_be_constant && !gt__uses_inputs(&c)) {
        gt__report_failure(out, GT_OK,
                           "%s: the function did not use its arguments: no output changes, whatever they hold, so "
                           "nothing was checked. For tensors that it keeps itself, use gt_gradcheck_model",
                           gt__title(s));
        return;
    }
    gt__weigh_evidence(&c);
    const mismatch closest = gt__compare_entry(&c, c.closest);
    if (!any_wrong(&c) && s->options.step == 0) look_elsewhere(&c);
    gt__report_findings(&c, "finite differences", out);
    if (out->passed) gt__blame(s, &closest, out);
}
