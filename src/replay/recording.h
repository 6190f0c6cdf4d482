/* What a capture has seen of a step: a list of tasks, each a kernel with its problem, and the buffers that they use.
 * It lasts only until a plan has been built from it.
 *
 * A recording never makes the step fail. It notes the first thing that a replay could not repeat, and stops. */
#ifndef GT_REPLAY_RECORDING_H
#define GT_REPLAY_RECORDING_H

#include "core/call.h"
#include "kernels/kernel.h"
#include "replay/arena.h"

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
    struct packing *packing;    /* rewrite.c */
    bool is_backed_up;          /* likewise */
    const tensor *in_plan;      /* place.c */
    char *const *start_in_plan; /* likewise */
} operand;

typedef enum {
    OLDER,     /* than the capture */
    TEMPORARY, /* made by the step, and ended by it */
    GRADIENT,  /* made by the step, and left in a leaf or copied to its gradient */
    HIDDEN,    /* made inside a raw kernel */
} buffer_kind;

/* A storage, as the step used it. */
struct buffer {
    storage *storage; /* NULL once it has ended. An OLDER one is referenced, through its first view */
    buffer_kind kind;
    bool is_replaced;  /* a GRADIENT that the next replay drops before it starts */
    operand whole;     /* its first view, which covers it unless it is OLDER; its other operands follow */
    const char *maker; /* the public function that made it */
    bool is_saved;     /* by a graph that is older than the capture, and that the step walks */
    uint64_t saved_version;
    bool is_set_by_step; /* the step itself decides whether it requires a gradient */
    buffer *next;

    /* rewrite.c */
    bool is_needed;
    bool needs_storage;     /* handles or a leaf will point to it */
    const operand *made_as; /* if not NULL, the shape that its first view must have in a replay */
    int64_t writes;
    task *first, *last; /* that use it */
    buffer *home;       /* if not NULL, the buffer whose memory it has taken over */

    /* place.c: at most one of these is set, while it is in use */
    char *address;
    struct block *block;
    int64_t scratch_at, scratch_end; /* its piece in a chain's scratch */
};

struct task {
    task *previous, *next;
    any_kernel *kernel;
    problem_form form;
    void *problem;
    bool is_backup;      /* a copy, to be copied back if the replay fails */
    bool rewinds_stream; /* what it writes is where the stream must stand if the replay fails while that is in use */
};

enum { REMEMBERED_LENGTHS = 61, REFUSAL_SIZE = 400 };

typedef struct {
    observer observer; /* ctx->observer points here */
    gt_context *ctx;
    arena memory;
    task *first, *last;
    buffer *buffers;
    struct watched_node *nodes;
    struct dependency_list *dependencies;
    uint64_t newest_older_node; /* its number */
    bool has_passes;
    bool is_paused; /* while a raw kernel runs */
    uint64_t newest_node_before_pause;
    lengths *remembered[REMEMBERED_LENGTHS];
    char refusal[REFUSAL_SIZE]; /* "" so far */
} recording;

typedef struct dependency_list {
    dependency on;
    uint64_t seen;
    struct dependency_list *next;
} dependency_list;

static inline recording *recording_of(const gt_context *ctx) { return (recording *)ctx->observer; }

static inline bool has_stopped(const recording *r) { return r->refusal[0] || r->memory.is_exhausted; }

static inline const tensor **tensors_of(const task *t) {
    return (const tensor **)((char *)t->problem + t->form.tensors_at);
}

/* NULL for an absent tensor. */
static inline operand *operand_of(const task *t, uint32_t i) { return (operand *)tensors_of(t)[i]; }

static inline buffer *buffer_of(const operand *o) { return o->buffer->home ? o->buffer->home : o->buffer; }

static inline int64_t bytes_of(const tensor *t) { return t->count * size_of(t->dtype); }

/* A reference to a storage. The first view lies in the storage's own block, so it can always be taken up again. */
static inline view *hold_storage(storage *s) {
    if (first_view(s)->refs++ == 0) s->refs++;
    return first_view(s);
}

/* ---- recording.c. Functions that give a pointer give NULL without memory. */

/* Makes r the context's observer. */
void gt__start_recording(recording *r, gt_context *ctx);

/* Drops its references and its memory. It is no longer the observer. */
void gt__end_recording(recording *r);

void gt__refuse(recording *r, const char *format, ...) GT_PRINTF(2, 3);

buffer *gt__buffer_for(recording *r, storage *s);

/* An operand that covers a new TEMPORARY buffer of t's dtype and shape. */
operand *gt__new_temporary(recording *r, const tensor *t);

operand *gt__operand_for(recording *r, const tensor *t);

operand *gt__transposed_operand(recording *r, const operand *matrix);

/* Copies a problem into a task that is in no list. */
task *gt__new_task(recording *r, any_kernel *kernel, const problem_form *form, const void *problem);

/* A NULL `next` is the end. */
void gt__insert_task(recording *r, task *t, task *next);
void gt__remove_task(recording *r, const task *t);

/* ---- rewrite.c: makes the tasks fewer and safer, and finds each buffer's first and last one. */
void gt__rewrite(recording *r);

#endif
