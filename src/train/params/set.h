/* The inside of a parameter set: a list of names, with a tree of the names and a hash table of the tensors. */
#ifndef GT_TRAIN_PARAMS_SET_H
#define GT_TRAIN_PARAMS_SET_H

#include "core/call.h"
#include "train/optim/lasting.h"

#include <gradtape/params.h>

enum { NO_MEMBER = -1 };

/* A fork of the tree of names; see name_tree.c. */
typedef struct {
    int bit;
    int child[2];
} name_fork;

/* One name. All its handles are kept. */
typedef struct {
    owned_block name;   /* a string, which never moves. Its owner is GT_NONE if it lies in an earlier member's block */
    gt_tensor tensor;   /* users never see this handle, so it is live while the set is */
    gt_tensor lent;     /* the one that they do see, and may have released */
    int first;          /* the member with the first name of this tensor */
    name_fork fork;     /* that adding it made; the set's first member has none */
    int next_in_bucket; /* an earlier member */
    const gt_optimizer
        *optimizer; /* the latest that took it from this set, or from the one that it came from, or NULL */
    int next_selected;
    bool is_selected; /* only while a pattern is being matched */
    bool is_buffer;
} member;

/* In permanent memory. */
struct gt_params {
    gt_context *ctx;
    gt_dtype dtype;
    owned_block memory; /* holds `members` and then `buckets` */
    member *members;
    int *buckets;    /* the latest member whose tensor has that hash */
    char *name_room; /* the rest of the latest block of names */
    size_t name_room_size;
    int count;
    int capacity;     /* of both arrays */
    int root;         /* of the tree of names */
    bool has_views;   /* some tensor's memory was not its alone when it was added */
    uint64_t changes; /* how often it has grown, got an optimizer, or been freed */
    int known_apart;  /* so many of the first members have been found to share no element */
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

/* The first member that is this very tensor, or NO_MEMBER. */
int gt__find_tensor(const gt_params *set, gt_tensor t);

/* Whether another tensor may lie in t's memory. */
static inline bool may_have_neighbours(const tensor *t) { return t->storage->refs > 1 || t->storage->is_wrapped; }

/* Whether no two tensors of the set share an element that can be written. It looks again only once the set has grown.
 */
bool gt__check_apart(gt_params *set);

/* Adds a name for a live handle, and returns the handle to lend. */
gt_tensor gt__add_member(gt_params *set, const char *name, gt_tensor t, bool is_buffer);

/* Makes room for so many more members at once, which leaves less unused than adding them one by one. */
void gt__reserve_members(gt_params *set, int64_t count);

/* Takes back all but the first `count` members. */
void gt__truncate_set(gt_params *set, int count);

/* The member's handle for users. Only if they have released it does this need memory. */
gt_tensor gt__lend(gt_context *ctx, member *m);

/* The first of the parameters that the pattern matches. Each is there once, by its first name, and leads to the next
 * by `next_selected`, in no order. NO_MEMBER, and a report, if the pattern, or a name in it, matches no parameter. */
int gt__select_parameters(const gt_params *set, const char *pattern);

/* ---- The tree of names. What is not found is NO_MEMBER. */

int gt__find_member(const gt_params *set, const char *name);

/* In the order of the names' bytes: the first that starts with these `length` bytes, and the one after a member. */
int gt__first_with_start(const gt_params *set, const char *start, size_t length);
int gt__next_by_name(const gt_params *set, int index);

/* For the member at set->count, which has a new name. */
void gt__link_name(gt_params *set);
void gt__unlink_name(gt_params *set);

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
