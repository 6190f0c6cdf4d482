/* What a context is made of. A user's gt_tensor points to a slot, which holds a tensor (a view of some storage) and
 * the node that recorded it. Storage, tensors and nodes are reference-counted; slots belong to scopes. */
#ifndef GT_CORE_OBJECTS_H
#define GT_CORE_OBJECTS_H

#include "core/pool.h"

#include <gradtape/gradtape.h>

typedef struct node node;
typedef struct frame frame;

/* In the same block follow the first tensor that views it, then its elements or, if they are borrowed, a `loan`. */
typedef struct {
    int32_t refs;
    bool borrowed;
    uint64_t version; /* raised by every write */
    size_t block_size;
} storage;

typedef struct {
    void (*release)(void *user);
    void *user;
} loan;

/* Its shape and strides follow it in the same block. A tensor on the stack needs no counts and no storage. */
typedef struct {
    int32_t refs, handles;
    storage *storage;
    node *leaf; /* while it is a leaf, which ends with its last handle */
    char *data;
    int64_t count;
    int64_t *shape, *stride;
    gt_dtype dtype;
    int16_t rank;
    bool contiguous;
} tensor;

/* The node is kept beside the tensor, not in it, so a node can save its own result without a cycle. */
typedef struct {
    tensor *tensor;
    node *node; /* NULL for leaves and constants */
} value;

typedef struct slot {
    uint64_t generation; /* raised when the handle ends */
    gt_context *ctx;
    value value;
    struct slot *next, **link; /* in its scope's list, or the kept or the free ones */
    frame *owner;              /* NULL: kept */
} slot;

/* An open scope. */
struct frame {
    uint64_t id, outer_sealed;
    frame *outer;
    slot *slots;
    const char *op; /* the public function that is at work in it, if any */
    bool recording;
};

typedef struct {
    value value; /* the node's own result has the node here, but holds no reference to it */
    uint64_t version;
} saved_value;

typedef enum {
    NODE_OP,
    NODE_SLICE,  /* a narrow: the walk gathers its gradients as pieces of the input's */
    NODE_LEAF,   /* its state is a leaf_state */
    NODE_FROZEN, /* a leaf that is frozen or has ended */
} node_kind;

/* In the same block follow its inputs, saved values, result's shape and state; see tape.h. */
struct node {
    int32_t refs;
    uint8_t rank, dtype, kind; /* the last two are a gt_dtype and a node_kind, packed to fit a cache line */
    bool higher_order : 1, consumed : 1;
    uint64_t place; /* on the tape; inputs come earlier */
    union {
        struct visit *visit; /* of the innermost walk that has reached it */
        node *next_dying;
    };
    void (*backward)(const gt_backward_args *args, gt_tensor *input_grads);
    void (*release)(void *state);
    const char *name;
    int32_t input_count, saved_count;
    size_t block_size;
};

typedef struct {
    int threads;          /* as requested: how work is cut into parts, and so what bits come out */
    int size;             /* how many threads run them */
    double credit;        /* seconds that threads have saved lately */
    double rest_per_loss; /* seconds of the next rest, for each that they lose */
    double serial_until;  /* they rest until then */
} team;

struct gt_context {
    gt_status status;
    bool anomaly_mode, replaying, burying;
    bool error_held;        /* a hook is running that began with the error standing */
    const char *op;         /* the public function that was entered last */
    const char *closure_of; /* the op whose closure is running, if any */
    frame *scope;
    uint64_t last_scope;
    uint64_t sealed; /* the library is at work in this scope, so users may not end it or older ones */
    slot *free_slots, *kept;
    frame *free_frames;
    uint64_t last_place;
    uint64_t fence; /* in a checkpoint: nodes up to this place are out of reach */
    node *dying;
    int walks; /* backward passes under way */
    uint64_t random;
    team team;
    pool pool;
    kernel_set kernels[2]; /* by dtype */
    const char *instruction_set;
    frame root;
    slot failure; /* where failed tensors point; it matches no handle */
    void (*on_error)(void *user, gt_status status, const char *message);
    void *on_error_user;
    char message[1024];
};

#endif
