/* For kernels that work along one axis, or a few, of tensors with any strides: where each line of elements starts. */
#ifndef GT_KERNELS_LINES_H
#define GT_KERNELS_LINES_H

#include "base/tensor.h"

enum { LINE_OPERANDS = 3 };

/* A number of elements for each operand. */
typedef struct {
    int64_t of[LINE_OPERANDS];
} offsets;

typedef struct {
    int64_t length;
    offsets step;
} line_axis;

/* Axes from the innermost outwards. None has length 1. */
typedef struct {
    int rank;
    int64_t count; /* the product of the lengths */
    line_axis at[GT_MAX_RANK];
} axis_list;

/* Lists are too large to zero for every op. */
static inline void clear_axes(axis_list *list) {
    list->rank = 0;
    list->count = 1;
}

ALWAYS_INLINE offsets moved(offsets from, const line_axis *axis, int64_t steps) {
    const int64_t *step = axis->step.of;
    return (offsets){{from.of[0] + steps * step[0], from.of[1] + steps * step[1], from.of[2] + steps * step[2]}};
}

/* Merges the axis into the last one, if every operand steps along it as if that one just went on. */
ALWAYS_INLINE void add_outer_axis(axis_list *list, line_axis axis) {
    if (axis.length == 1) return;
    list->count *= axis.length;
    if (list->rank > 0) {
        line_axis *last = &list->at[list->rank - 1];
        const offsets end = moved((offsets){{0}}, last, last->length);
        if (end.of[0] == axis.step.of[0] && end.of[1] == axis.step.of[1] && end.of[2] == axis.step.of[2]) {
            last->length *= axis.length;
            return;
        }
    }
    list->at[list->rank++] = axis;
}

static inline line_axis innermost_axis(const axis_list *list) {
    return list->rank ? list->at[0] : (line_axis){.length = 1};
}

/* Where an entry lies, counting through the list's axes from `first` on. */
ALWAYS_INLINE offsets locate_from(const axis_list *list, int first, int64_t entry) {
    offsets at = {{0}};
    for (int i = first; i < list->rank; i++) {
        const line_axis *axis = &list->at[i];
        if (entry < axis->length) return moved(at, axis, entry);
        at = moved(at, axis, entry % axis->length);
        entry /= axis->length;
    }
    return at;
}

/* Along `axis`, with the first tensor's length. A 0-d tensor is a vector of one element, and a NULL one stands still.
 */
static inline line_axis axis_through(const tensor *const *operands, int axis) {
    line_axis through = {.length = length_of(operands[0], axis)};
    for (int i = 0; i < LINE_OPERANDS; i++) {
        if (operands[i] && operands[i]->rank > 0) through.step.of[i] = operands[i]->stride[axis];
    }
    return through;
}

/* Lists these axes of LINE_OPERANDS tensors of one rank, so that entries count in row-major order. */
static inline void list_axes(axis_list *list, const tensor *const *operands, axis_set axes) {
    clear_axes(list);
    for (int axis = operands[0]->rank - 1; axis >= 0; axis--) {
        if (has_axis(axes, axis)) add_outer_axis(list, axis_through(operands, axis));
    }
}

#endif
