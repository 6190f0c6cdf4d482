#include "findings.h"

/* In errors of the numeric value: how far a factor is in doubt, and where a gradient is no multiple of a numeric 0. */
static const double FACTOR_DOUBT = 2;
static const double FAR_FROM_ZERO = 20;

void gt__note_wrong(pattern *wrong, const part *p, int64_t element, double input, double analytic, double numeric,
                    double error) {
    int64_t at[GT_MAX_RANK];
    gt__coordinates_of(p, element, at);
    if (wrong->found == 0) {
        wrong->least_factor = -(double)INFINITY;
        wrong->greatest_factor = INFINITY;
    }
    for (int axis = 0; axis < p->shape.count; axis++) {
        if (wrong->found == 0 || at[axis] < wrong->low[axis]) wrong->low[axis] = at[axis];
        if (wrong->found == 0 || at[axis] > wrong->high[axis]) wrong->high[axis] = at[axis];
    }
    if (fabs(numeric) > FACTOR_DOUBT * error) {
        const double factor = analytic / numeric;
        const double doubt = fabs(factor) * FACTOR_DOUBT * error / fabs(numeric);
        wrong->least_factor = fmax(wrong->least_factor, factor - doubt);
        wrong->greatest_factor = fmin(wrong->greatest_factor, factor + doubt);
    } else if (fabs(analytic) > FAR_FROM_ZERO * error) {
        wrong->least_factor = INFINITY;
    }
    wrong->zeros += analytic == 0;
    wrong->at_zeros += input == 0;
    wrong->found++;
    wrong->count = wrong->found;
}

bool gt__is_in_box(const pattern *wrong, const part *p, int64_t element) {
    int64_t at[GT_MAX_RANK];
    gt__coordinates_of(p, element, at);
    for (int axis = 0; axis < p->shape.count; axis++) {
        if (at[axis] < wrong->low[axis] || at[axis] > wrong->high[axis]) return false;
    }
    return true;
}
