/* Printing a set. */
#include "train/params/set.h"

#include <gradtape/params.h>
#include <string.h>

typedef enum { TRAINABLE, FROZEN, BUFFER, ROLES } role;

static role role_of(const member *m) {
    if (m->is_buffer) return BUFFER;
    return is_tracked(m->tensor) ? TRAINABLE : FROZEN;
}

static void print_summary(FILE *stream, const gt_params *set) {
    static const char *const remarks[ROLES] = {[TRAINABLE] = "", [FROZEN] = "  frozen", [BUFFER] = "  buffer"};
    int name_width = 0;
    int shape_width = 0;
    for (int i = 0; i < set->count; i++) {
        name_width = (int)max64(name_width, (int64_t)strlen(name_of(&set->members[i])));
        shape_width = (int)max64(shape_width, (int64_t)strlen(SHAPE(tensor_of(set->members[i].tensor))));
    }
    int64_t totals[ROLES] = {0};
    for (int i = 0; i < set->count; i++) {
        const member *m = &set->members[i];
        const tensor *t = tensor_of(m->tensor);
        (void)fprintf(stream, "%-*s  %-3s %-*s", name_width, name_of(m), gt_dtype_name(t->dtype), shape_width,
                      SHAPE(t));
        if (m->first == i) {
            (void)fprintf(stream, " %9" PRId64 "%s\n", t->count, remarks[role_of(m)]);
            totals[role_of(m)] = add_sizes(totals[role_of(m)], t->count);
        } else {
            (void)fprintf(stream, " tied to %s\n", name_of(&set->members[m->first]));
        }
    }
    (void)fprintf(stream, "%" PRId64 " trainable values, %" PRId64 " frozen, %" PRId64 " in buffers\n",
                  totals[TRAINABLE], totals[FROZEN], totals[BUFFER]);
}

gt_status gt_params_print(FILE *stream, gt_params *params) {
    call c;
    gt_context *ctx = gt__enter_set(&c, __func__, params);
    if (ok(ctx) && gt__check_pointer(ctx, stream, "the stream")) {
        print_summary(stream, params);
        gt__check_stream(ctx, stream);
    }
    return leave_with_status(&c);
}
