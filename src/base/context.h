/* All the state of a context. Each part belongs to one module, which is named beside it and alone changes it. */
#ifndef GT_BASE_CONTEXT_H
#define GT_BASE_CONTEXT_H

#include "base/compiler.h"
#include "base/integer.h"

#include <gradtape/tensor.h>
#include <stdatomic.h>

enum { MESSAGE_SIZE = 1024, CACHE_LINE = 64 };

/* base/error.c */
typedef struct {
    gt_status status;
    bool announced; /* on_error has been told of it */
    bool held;      /* it stood when the running callback began, which therefore cannot clear it */
    void (*on_error)(void *user, gt_status status, const char *message);
    void *on_error_user;
    char message[MESSAGE_SIZE];
} error_state;

/* Of blocks and of their sizes. A cache line, but a small processor has no use for that, and no memory to spare. */
#ifdef ONE_LANE
enum { BLOCK_ALIGNMENT = SAVES_SPACE ? 4 * sizeof(void *) : CACHE_LINE };
#else
enum { BLOCK_ALIGNMENT = CACHE_LINE };
#endif

/* See base/memory.h. */
enum {
    LARGEST_SMALL_BLOCK = 19 * CACHE_LINE,
    SMALL_CLASSES = LARGEST_SMALL_BLOCK / BLOCK_ALIGNMENT,
    SIZE_CLASSES = SMALL_CLASSES + (SIZE_MAX > UINT32_MAX ? 325 : 173),
};

/* base/memory.c. Sizes are in bytes. */
typedef struct {
    size_t live, peak; /* in blocks that are in use */
    size_t pooled;     /* live, cached, and the rest of the tape's pages */
    size_t held;       /* pooled and permanent */
    size_t limit;      /* on `held`; 0: none */
    uint64_t allocator_calls;
    gt_allocator allocator;
    struct permanent_block *permanent;
    struct cached_block *cache[SIZE_CLASSES];
} memory_pool;

/* base/threads.c */
typedef struct {
    int requested;        /* decides how work is cut into parts, and so what bits come out */
    int size;             /* how many threads run those parts */
    double credit;        /* seconds that the threads have saved lately */
    double rest_per_loss; /* seconds of their next rest, for each second that they lose */
    double rest_until;
} thread_team;

/* base/hook.h */
typedef struct {
    struct hook *first, *last;
} hook_queue;

/* core/handle.c */
typedef struct {
    struct scope *innermost;
    struct scope *kept; /* is in no stack, and owns what gt_keep gives */
    uint64_t last_scope_id;
    struct slot *free_slots;
    struct scope *free_scopes;
    _Atomic(struct slot *) released_later;
    /* Ends those. NULL until gt_release_later is called, so that only a program which calls it links atomic exchanges:
     * a Cortex-M0 has none. */
    _Atomic(void (*)(gt_context *ctx)) end_released;
} handle_state;

enum { LEAF_BITS = 63 };

struct visit;

/* tape/, and the modules that are named */
typedef struct {
    uint64_t clock; /* ticks for each node, write and hook */
    struct page *open_pages;

    /* core/copies.c */
    uint64_t step_start;
    uint64_t copied_leaves; /* the bits of those that the step's copies have cut off */
    bool reads_copy;        /* an operand of the outermost call is marked */

    /* autograd/ */
    int passes;            /* backward passes that are under way */
    uint16_t passes_begun; /* it wraps around */
    uint64_t fence;        /* while a checkpointed function runs: it may not use the nodes up to this number */
    bool recomputing;      /* it runs for the second time, so it must move no running statistics */
    struct staged_gradient *staged;

    /* Each is NULL until the first call that needs it, so that a static program without such calls links none of it. */
    const struct higher_order *higher_order; /* for a recorded pass; see ops/higher_order.h */
    const struct part_methods *part_methods; /* for the gradient of a part; see ops/parts.h */
    void (*run_hooks)(gt_context *ctx, struct visit *v);

    uint32_t leaves_with_bit[LEAF_BITS];
} tape_state;

/* kernels/digest.c: checkpoints that have taken the random stream back, and where it stood before the first */
typedef struct {
    int depth;
    uint64_t from;
} rewound_stream;

typedef struct {
    double beta, bias;
    int64_t steps;
} known_bias;

struct gt_context {
    /* The public function that the user called. NULL while the user's own code runs, also in a callback. */
    const char *function;
    uint64_t call_scope;    /* the id of its scope */
    int raw_kernels;        /* that are running */
    const char *closure_of; /* the name of the node whose gradient is being computed, if any */
    /* An error, a hook or a handle waits for `function` to return; see core/call.c. Any thread may set it. */
    atomic_bool has_pending;
    bool anomaly_mode;
    const struct observer *observer; /* replay/; usually NULL */
    int instruction_set;             /* kernels/kernel.c */
    struct scratch_block *scratch;   /* likewise */
    uint64_t random;                 /* kernels/random/stream.h */
    rewound_stream rewound;
    known_bias adam_biases[2]; /* kernels/optim/update.c */
    struct slot *failure;      /* what failed tensors point to; it matches no handle */
    handle_state handles;
    tape_state tape;
    hook_queue hooks;
    thread_team team;
    error_state error;
    memory_pool memory;
};

#endif
