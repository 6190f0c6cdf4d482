/* All the state of a context. Each part belongs to one module, which is named beside it and alone changes it. */
#ifndef GT_BASE_CONTEXT_H
#define GT_BASE_CONTEXT_H

#include "base/compiler.h"
#include "base/integer.h"

#include <gradtape/tensor.h>
#include <stdatomic.h>

enum { MESSAGE_SIZE = 1024 };

/* base/error.c */
typedef struct {
    gt_status status;
    bool announced; /* on_error has been told of it */
    bool held;      /* it stood when the running callback began, which therefore cannot clear it */
    void (*on_error)(void *user, gt_status status, const char *message);
    void *on_error_user;
    char message[MESSAGE_SIZE];
} error_state;

enum { SIZE_CLASSES = SIZE_MAX > UINT32_MAX ? 440 : 192 };

/* base/memory.c. Sizes are in bytes. */
typedef struct {
    size_t live, peak; /* in blocks that are in use */
    size_t pooled;     /* live and cached */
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
} handle_state;

/* core/node.c, and autograd/ for the last three */
typedef struct {
    uint64_t last_number;
    unsigned leaves_made;
    int passes;       /* backward passes that are under way */
    uint64_t fence;   /* while a checkpointed function runs: it may not use the nodes up to this number */
    bool recomputing; /* it runs for the second time, so it must move no running statistics */
} tape_state;

struct gt_context {
    /* The public function that the user called. NULL while the user's own code runs, also in a callback. */
    const char *function;
    const char *closure_of; /* the name of the node whose gradient is being computed, if any */
    /* An error, a hook or a handle waits for `function` to return; see core/call.c. Any thread may set it. */
    atomic_bool has_pending;
    bool anomaly_mode;
    const struct observer *observer; /* replay/; usually NULL */
    int instruction_set;             /* kernels/kernel.c */
    struct scratch_block *scratch;   /* likewise */
    uint64_t random;                 /* kernels/random/stream.h */
    struct slot *failure;            /* what failed tensors point to; it matches no handle */
    handle_state handles;
    tape_state tape;
    hook_queue hooks;
    thread_team team;
    error_state error;
    memory_pool memory;
};

#endif
