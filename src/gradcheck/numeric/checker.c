#include "checker.h"

enum { DOUBLES_PER_INPUT = 10, DOUBLES_PER_OUTPUT = 11 + BATCH + 1 };

/* The default rtol is at least this many times epsilon, which a 16-bit backward loses in its few roundings. */
static const double LEAST_RTOL = 2;

int64_t gt__workspace_size(const subject *s) {
    const int64_t doubles =
        DOUBLES_PER_INPUT * s->inputs.size + DOUBLES_PER_OUTPUT * s->outputs.size + s->outputs.count;
    return (int64_t)sizeof(checker) + (int64_t)(sizeof(findings) + sizeof(input_state)) * s->inputs.count +
           doubles * (int64_t)sizeof(double) + s->inputs.size + s->outputs.size;
}

static precision coarsest(precision so_far, const part_list *list) {
    for (const part *p = list->parts; p < list->parts + list->count; p++) {
        so_far = coarser(so_far, precision_of(p->dtype));
    }
    return so_far;
}

static double *take(double **next, int64_t count) {
    double *taken = *next;
    *next += count;
    return taken;
}

static void share_out_memory(checker *c) {
    const subject *s = c->subject;
    double **const per_input[DOUBLES_PER_INPUT] = {
        &c->point,     &c->direction,      &c->gradient,   &c->plain_gradient, &c->left_gradient, &c->earlier_gradient,
        &c->batch_sum, &c->gradient_noise, &c->resolution, &c->magnitude};
    double **const per_output[DOUBLES_PER_OUTPUT - BATCH - 1] = {&c->base,       &c->noise,  &c->values, &c->seed,
                                                                 &c->probe_seed, &c->slope,  &c->error,  &c->central[0],
                                                                 &c->central[1], &c->gap[0], &c->gap[1]};
    c->diagnosis.inputs = (findings *)(c + 1);
    c->inputs = (input_state *)(c->diagnosis.inputs + s->inputs.count);
    double *next = (double *)(c->inputs + s->inputs.count);
    c->output_variation = take(&next, s->outputs.count);
    for (size_t k = 0; k < sizeof per_input / sizeof *per_input; k++) {
        *per_input[k] = take(&next, s->inputs.size);
    }
    for (size_t k = 0; k < sizeof per_output / sizeof *per_output; k++) {
        *per_output[k] = take(&next, s->outputs.size);
    }
    for (int k = 0; k <= BATCH; k++) {
        c->batch_seeds[k] = take(&next, s->outputs.size);
    }
    c->flags = (uint8_t *)next;
    c->states = c->flags + s->inputs.size;
}

checker *gt__new_checker(const subject *s, void *workspace) {
    checker *c = memset(workspace, 0, (size_t)gt__workspace_size(s));
    c->subject = s;
    c->options = s->options;
    const precision stated = precision_of(s->options.precision != 0 ? (int)s->options.precision : GT_F64);
    c->precision = coarsest(coarsest(stated, &s->inputs), &s->outputs);
    c->diagnosis.precision = c->precision;
    if (c->options.rtol == 0) c->options.rtol = fmax(s->default_rtol, LEAST_RTOL * c->precision.epsilon);
    c->closest = single(0, 0);
    c->origin = s->origin;
    share_out_memory(c);
    copy_values(c->point, c->origin, s->inputs.size);
    return c;
}

bool gt__any_wrong(const checker *c) {
    for (int input = 0; input < c->subject->inputs.count; input++) {
        if (is_wrong(findings_of(c, input))) return true;
    }
    return false;
}
