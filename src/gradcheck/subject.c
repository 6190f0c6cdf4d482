/* Lays users' arrays out in one vector, and reads the options. */
#include "subject.h"

#include "base/compiler.h"

#include <math.h>
#include <string.h>

void gt__add_part(layout *l, const char *name, const char *kind, int position, gt_dtype dtype, gt_dims shape) {
    part p = {.position = position, .dtype = dtype, .shape = shape, .first = l->size, .count = 1};
    for (int axis = 0; axis < shape.count; axis++) {
        if (shape.at[axis] == 0) return;
    }
    for (int axis = 0; axis < shape.count; axis++) {
        p.count *= shape.at[axis];
    }
    if (name) {
        (void)snprintf(p.name, sizeof p.name, "%s", name);
    } else {
        (void)snprintf(p.name, sizeof p.name, "%s %d", kind, position);
    }
    l->parts[l->count++] = p;
    l->size += p.count;
}

const part *gt__part_at(const layout *l, int64_t index) {
    INVARIANT(index >= 0 && index < l->size);
    const part *p = l->parts;
    while (index >= p->first + p->count) {
        p++;
    }
    return p;
}

void gt__load_part(const part *p, const void *array, double *vector) {
    double *to = vector + p->first;
    if (p->dtype == GT_F64) {
        memcpy(to, array, gt__bytes_of(GT_F64, p->count));
        return;
    }
    const float *from = array;
    const int64_t count = p->count;
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        to[i] = from[i];
    }
}

void gt__store_part(const part *p, const double *vector, void *array) {
    const double *from = vector + p->first;
    if (p->dtype == GT_F64) {
        memcpy(array, from, gt__bytes_of(GT_F64, p->count));
        return;
    }
    float *to = array;
    const int64_t count = p->count;
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        to[i] = (float)from[i];
    }
}

size_t gt__bytes_of(gt_dtype dtype, int64_t count) {
    static const size_t sizes[] = {[GT_F32] = 4, [GT_F64] = 8, [GT_I64] = 8, [GT_U8] = 1};
    return sizes[dtype] * (size_t)count;
}

static bool is_size(double number) { return isfinite(number) && number >= 0; }

const char *gt__read_options(const gt_gradcheck_options *given, double default_rtol, gt_gradcheck_options *options) {
    *options = given ? *given : (gt_gradcheck_options){0};
    if (options->rtol == 0) options->rtol = default_rtol;
    if (!is_size(options->step)) return "step must be finite, and not negative";
    if (!is_size(options->atol)) return "atol must be finite, and not negative";
    if (!is_size(options->rtol)) return "rtol must be finite, and not negative";
    if (options->order < 0 || options->order > 2) return "order must be 0, 1 or 2";
    return NULL;
}
