/* Lays users' arrays out in one vector, and checks the options. */
#include "subject.h"

#include "base/compiler.h"

part *gt__add_part(part_list *list, const char *name, const char *kind, int position, int dtype, gt_dims shape) {
    for (int axis = 0; axis < shape.count; axis++) {
        if (shape.at[axis] == 0) return NULL;
    }
    part *p = &list->parts[list->count++];
    *p = (part){.position = position, .dtype = dtype, .shape = shape, .first = list->size, .count = 1};
    for (int axis = 0; axis < shape.count; axis++) {
        p->count *= shape.at[axis];
    }
    if (name) {
        (void)snprintf(p->name, sizeof p->name, "%s", name);
    } else {
        (void)snprintf(p->name, sizeof p->name, "%s %d", kind, position);
    }
    list->size += p->count;
    return p;
}

const part *gt__part_at(const part_list *list, int64_t index) {
    INVARIANT(index >= 0 && index < list->size);
    const part *p = list->parts;
    while (index >= p->first + p->count) {
        p++;
    }
    return p;
}

void gt__coordinates_of(const part *p, int64_t element, int64_t *at) {
    for (int axis = p->shape.count - 1; axis >= 0; axis--) {
        at[axis] = element % p->shape.at[axis];
        element /= p->shape.at[axis];
    }
}

int64_t gt__element_at(const part *p, const int64_t *at) {
    int64_t element = 0;
    for (int axis = 0; axis < p->shape.count; axis++) {
        element = element * p->shape.at[axis] + at[axis];
    }
    return element;
}

static bool is_size(double number) { return isfinite(number) && number >= 0; }

const char *gt__fault_of_options(const gt_gradcheck_options *options) {
    if (!is_size(options->step)) return "step must be finite, and not negative";
    if (!is_size(options->atol)) return "atol must be finite, and not negative";
    if (!is_size(options->rtol)) return "rtol must be finite, and not negative";
    if (options->order < 0 || options->order > 2) return "order must be 0, 1 or 2";
    if (options->precision != 0 && options->precision != GT_F16 && options->precision != GT_BF16) {
        return "precision must be 0, GT_F16 or GT_BF16";
    }
    return NULL;
}
