/* The inside of a parameter set: a list of names, with a hash table for the names and one for the tensors. */
#ifndef GT_TRAIN_PARAMS_SET_H
#define GT_TRAIN_PARAMS_SET_H

#include "core/call.h"
#include "train/optim/lasting.h"

#include <gradtape/params.h>

enum { NO_MEMBER = -1 };

/* One name. All its handles are kept. */
typedef struct {
    owned_block name; /* a string, which never moves */
    gt_tensor tensor; /* users never see this handle, so it is live while the set is */
    gt_tensor lent;   /* the one that they do see, and may have released */
    int first;        /* the member with the first name of this tensor */
    bool is_buffer;
    int next_by_name, next_by_tensor; /* earlier members in the same buckets */
} member;

typedef struct {
    int by_name, by_tensor; /* the latest member with that hash */
} bucket;

/* In permanent memory. */
struct gt_params {
    gt_context *ctx;
    gt_dtype dtype;
    owned_block memory; /* holds `members` and then `buckets` */
    member *members;
    bucket *buckets;
    int count;
    int capacity; /* of both arrays; a power of 2 */
};

static inline const char *name_of(const member *m) { return m->name.data; }

/* Whether this is the first name of a parameter. Loops over parameters take only those, and so meet each once. */
static inline bool is_parameter(const gt_params *set, int index) {
    return !set->members[index].is_buffer && set->members[index].first == index;
}

/* Expanded views take no memory, so their sizes may add up to any number. The sum stops at INT64_MAX. */
static inline int64_t add_sizes(int64_t a, int64_t b) { return a > INT64_MAX - b ? INT64_MAX : a + b; }

/* Whether the set is one of ctx, and has not been freed. */
bool gt__check_set(gt_context *ctx, const gt_params *set);

/* `enter` for a set. While the context is ok after it, the set may be used. */
gt_context *gt__enter_set(call *c, const char *function, const gt_params *set);

int gt__find_member(const gt_params *set, const char *name);

/* Adds a name for a live handle, and returns the handle to lend. */
gt_tensor gt__add_member(gt_params *set, const char *name, gt_tensor t, bool is_buffer);

/* Takes back all but the first `count` members. */
void gt__truncate_set(gt_params *set, int count);

/* The member's handle for users. Only if they have released it does this need memory. */
gt_tensor gt__lend(gt_context *ctx, member *m);

/* For each member, whether it is the first name of a parameter that the pattern matches. The array ends with the
 * innermost scope. NULL, and a report, if the pattern, or a name in it, matches no parameter. */
const bool *gt__select_parameters(const gt_params *set, const char *pattern);

/* ---- Making names; see names.c */

typedef struct {
    char text[GT_MAX_NAME + 1];
} name_text;

/* NULL gives "". A name that is too long is reported, and also gives "". */
void gt__format_name(gt_context *ctx, name_text *name, const char *format, va_list values) GT_PRINTF(3, 0);

/* "layer.field", or "field" if the layer's name is empty. */
void gt__join_names(gt_context *ctx, name_text *name, const name_text *layer, const char *field);

/* In a function whose last named parameter is `format`. It must be a macro, for va_start. */
#define FORMAT_NAME(ctx, name, format)                                                                                 \
    do {                                                                                                               \
        va_list values;                                                                                                \
        va_start(values, format);                                                                                      \
        gt__format_name(ctx, name, format, values);                                                                    \
        va_end(values);                                                                                                \
    } while (0)

#endif
