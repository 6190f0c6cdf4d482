/* What a capture has seen of a step: a list of tasks, each a kernel with its problem, and the buffers that they use.
 * It lasts only until a schedule has been built from it.
 *
 * A recording never makes the step fail. It notes the first thing that a replay could not repeat, and stops. */
#ifndef GT_REPLAY_RECORDING_H
#define GT_REPLAY_RECORDING_H

#include "replay/conditions.h"
#include "replay/trace.h"

typedef struct buffer buffer;
typedef struct task task;

/* A shape and its strides, which many tensors share. */
typedef struct {
    const int64_t *in_plan;
    int rank;
    int64_t at[];
} lengths;

/* What the tensors in a task's problem point to. */
typedef struct operand {
    tensor tensor; /* its address is that of the capture, and so means something only in an OLDER buffer */
    buffer *buffer;
    int64_t offset; /* in bytes */
    lengths *lengths;
    struct operand *next;       /* of the same buffer */
    const tensor *in_plan;      /* place.c */
    char *const *start_in_plan; /* likewise */
} operand;

typedef enum {
    OLDER,     /* than the capture */
    TEMPORARY, /* made by the step, and ended by it or given to a leaf */
    FETCHED,   /* a leaf's gradient, from the moment when the step reads it */
} buffer_kind;

/* A storage, as the step used it. */
struct buffer {
    storage *storage; /* of an OLDER one, referenced through its first view; else NULL */
    buffer_kind kind;
    operand whole; /* its first view, which covers it unless it is OLDER; its other operands follow */
    buffer *next;

    /* build.c */
    bool is_written;
    bool needs_storage; /* handles or a leaf will point to it */
    const task *last;   /* that uses it */

    /* place.c: at most one of these is set, while it is in use */
    char *address;
    struct block *block;
};

struct task {
    task *previous, *next;
    any_kernel *kernel;
    problem_form form;
    void *problem;
    const char *function; /* the user's call that it is part of */
    uint32_t digest;
};

/* One of autograd/leaf.h's actions, as a task. A replay does it on whatever the leaf then holds. */
typedef struct {
    WRITES(values, rows); /* what the leaf gets; or, where it is read, all of a FETCHED buffer */
    READS_NOTHING;
    node *leaf;
    leaf_action action;
} leaf_problem;
FORM(leaf_problem, USES_LEAF, leaf, action);

any_kernel *gt__leaf_kernel(leaf_action what);

/* An open hash table from the address of a storage, a node or a slot to what a recording knows of that. */
typedef struct {
    struct address_entry *entries;
    size_t capacity, count;
} address_table;

enum { REMEMBERED_LENGTHS = 61, REFUSAL_SIZE = 400 };

typedef struct {
    tracer tracer;
    gt_context *ctx;
    arena memory;
    task *first, *last;
    buffer *buffers;
    address_table known;
    conditions conditions;
    struct watched_handle *kept;
    uint64_t callers_scope; /* its id */
    uint64_t step_start;    /* the tape's, when it began */
    bool is_in_doubt;       /* the next call of the step may do other work, for all that the conditions can tell */
    lengths *remembered[REMEMBERED_LENGTHS];
    char refusal[REFUSAL_SIZE]; /* "" so far */
} recording;

static inline recording *recording_of(const gt_context *ctx) { return (recording *)ctx->observer; }

static inline bool has_stopped(const recording *r) { return r->refusal[0] || r->memory.is_exhausted; }

static inline const tensor **tensors_of(const task *t) {
    return (const tensor **)((char *)t->problem + t->form.tensors_at);
}

/* NULL for an absent tensor. */
static inline operand *operand_of(const task *t, uint32_t i) { return (operand *)tensors_of(t)[i]; }

static inline int64_t bytes_of(const tensor *t) { return t->count * size_of(t->dtype); }

/* ---- recording.c. Functions that give a pointer give NULL without memory. */

/* Makes r the context's observer. */
void gt__start_recording(recording *r, gt_context *ctx);

/* Drops its references and its memory. It is no longer the observer. */
void gt__end_recording(recording *r);

void gt__refuse(recording *r, const char *format, ...) GT_PRINTF(2, 3);

/* Where the table holds what is known of an address, which is NULL at first. Valid until the next call. */
void **gt__entry_for(recording *r, const void *address);

void gt__remove_task(recording *r, const task *t);

/* ---- watch.c. The first four are the observer's. */

void gt__watch_handle(gt_context *ctx, gt_tensor t);
void gt__watch_kept_handle(gt_context *ctx, gt_tensor t);
void gt__watch_node(gt_context *ctx, node *n, bool takes_turn);
void gt__watch_counter(gt_context *ctx, const uint64_t *counter);
void gt__watch_leaf(recording *r, const leaf_event *event);

/* Refuses what the step has left behind, and a replay would not. */
void gt__refuse_leftovers(recording *r);

#endif
