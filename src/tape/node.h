/* The tape's records. An op that is recorded adds a node, which points to the nodes of its inputs. A node's number is
 * the time of its recording, so its inputs have lower ones. Nodes are reference-counted, so a graph ends with the last
 * handle that leads to it. docs/engine.md follows a gradient from here to a leaf. */
#ifndef GT_TAPE_NODE_H
#define GT_TAPE_NODE_H

#include "base/view.h"
#include "kernels/index/index.h"
#include "tape/op.h"
#include "tape/pages.h"

#include <gradtape/autograd.h>

typedef struct node node;

/* See ops/direct.h. Without it no scalar lies in a node, and no gradient is a plain number. */
enum { HAS_DIRECT_WAY = !SAVES_SPACE };

/* A tensor with its history. The node stands beside the view, and not in it, so that a node can save its own result
 * without a cycle. A value that is stored holds a reference to both. With neither, it is no value. */
typedef struct {
    view *view; /* NULL for a scalar that lies in its node */
    node *node; /* NULL for leaves and constants */
} value;

/* From gt_add_grad_hook; in a block of its own. A node's hooks form a ring, in the order of their adding. */
typedef struct gradient_hook {
    hook release;
    gt_grad_hook function;
    uint64_t added_at; /* the tape's clock */
    struct gradient_hook *next;
} gradient_hook;

typedef union {
    float f32;
    double f64;
} any_real;

/* In the same memory follow its inputs, its saved values, its result's shape and its op's state. */
struct node {
    int32_t refs; /* from values and later nodes */
    int32_t input_count, saved_count;
    uint32_t digest; /* see tape/saved.h */
    uint64_t number;
    uint64_t leaves; /* the bit of each leaf that it depends on, and READS_COPY */
    union {
        struct visit *visit; /* of the innermost walk that has reached it */
        node *next_dying;
    };
    const op_definition *op;
    const char *name;         /* of the public function that recorded it */
    gradient_hook *last_hook; /* owned */
    any_real scalar;          /* see ops/direct.h */
    tape_place place;
    uint8_t rank, dtype;  /* of its result */
    bool has_maps : 1;    /* its op's maps give its gradients, as no input that has one was broadcast */
    bool is_scalar : 1;   /* its result lies in `scalar` */
    bool consumed : 1;    /* a backward pass has dropped its saved values */
    bool frozen : 1;      /* a leaf that is frozen or has ended */
    bool has_release : 1; /* its state starts with a `hook`, which is queued when it ends */
};

#define READS_COPY ((uint64_t)1 << LEAF_BITS) /* see core/copies.h */

/* ---- Gradients, which autograd/gradient.h adds up */

/* The gradient of a slice, or of the entries that an index names. */
typedef struct gradient_part {
    value grad;  /* referenced */
    view *index; /* referenced; NULL for a slice */
    union {
        slice slice;
        indexing how;
    };
    uint64_t since;             /* the tape's clock when it came */
    int64_t weight;             /* of this part and those after it; see autograd/gradient.c */
    struct gradient_part *next; /* owned; it came earlier */
} gradient_part;

/* It equals its sum plus its parts. With neither, there is no gradient. */
typedef struct {
    value sum;      /* referenced */
    uint64_t since; /* the tape's clock when that came: it may share its storage with what a user's closure writes to */
    gradient_part *parts; /* owned */
} gradient;

ALWAYS_INLINE bool has_terms(const gradient *g) { return g->sum.view || g->parts; }

/* The state of a leaf's node. Only autograd/leaf.c looks at its gradient. */
typedef struct {
    gradient grad;
    bool is_placeholder; /* the gradient is zeros that gt_grad handed out, which count once they are written to */
    int listed_at;       /* its place in the last list of leaves that was searched for repeats */
    view *outdated;      /* referenced; an earlier gradient that the user can still reach with a pointer, or NULL */
    uint64_t first_use;  /* no living node with a lower number has this leaf as an input */
    view *view;          /* that is the leaf; not referenced, and NULL once it has ended */
} leaf_state;

/* ---- The parts of a node */

/* Each is referenced. An input that needs no gradient is NULL. */
ALWAYS_INLINE node **inputs_of(const node *n) { return (node **)(n + 1); }

/* Each is referenced, except that a node holds no reference to itself. */
ALWAYS_INLINE value *saved_of(const node *n) { return (value *)(inputs_of(n) + n->input_count); }

ALWAYS_INLINE size_t shape_offset(size_t inputs, size_t saved) {
    const size_t end = sizeof(node) + inputs * sizeof(node *) + saved * sizeof(value);
    const bool is_aligned = sizeof(node *) == sizeof(int64_t);
    return is_aligned ? end : (size_t)round_up((int64_t)end, sizeof(int64_t));
}

ALWAYS_INLINE int64_t *shape_of(const node *n) {
    return (int64_t *)((char *)n + shape_offset((size_t)n->input_count, (size_t)n->saved_count));
}

ALWAYS_INLINE int64_t count_of(const node *n) { return product_of(n->rank, shape_of(n)); }

/* Aligned for doubles and pointers. */
ALWAYS_INLINE void *state_of(const node *n) { return shape_of(n) + n->rank; }

/* Of an op that has maps. */
ALWAYS_INLINE map_parameters parameters_in(const node *n) {
    return n->input_count == 1 ? *(const map_parameters *)state_of(n) : NO_PARAMETERS;
}

ALWAYS_INLINE bool is_scalar_node(const node *n) { return HAS_DIRECT_WAY && n->is_scalar; }

ALWAYS_INLINE double scalar_in(const node *n) { return n->dtype == GT_F32 ? (double)n->scalar.f32 : n->scalar.f64; }

ALWAYS_INLINE any_real as_real(gt_dtype dtype, double x) {
    return dtype == GT_F32 ? (any_real){.f32 = (float)x} : (any_real){.f64 = x};
}

/* What a new node has room for. */
typedef struct {
    int inputs, saved;
    int64_t state_size;
    bool is_apart; /* it has a block of its own: it is long-lived, or its state must outlast it */
} node_room;

/* The next node on the tape, with one reference. The caller fills in its inputs, saved values and state. NULL, and a
 * report, without memory. */
ALWAYS_INLINE node *new_node_in_line(gt_context *ctx, const op_definition *op, const tensor *result, node_room room) {
    INVARIANT(is_real(result->dtype));
    const size_t state_at =
        shape_offset((size_t)room.inputs, (size_t)room.saved) + (size_t)result->rank * sizeof(int64_t);
    const int64_t size = (int64_t)state_at + room.state_size;
    tape_place at;
    node *n = room.is_apart ? take_own_block(ctx, size, &at) : take_cells(ctx, size, &at);
    if (UNLIKELY(!n)) return NULL;
    *n = (node){
        .refs = 1,
        .input_count = room.inputs,
        .saved_count = room.saved,
        .number = ++ctx->tape.clock,
        .op = op,
        .name = op->name,
        .place = at,
        .rank = (uint8_t)result->rank,
        .dtype = (uint8_t)result->dtype,
    };
    copy_lengths(shape_of(n), result->shape, result->rank);
    return n;
}

node *gt__new_node(gt_context *ctx, const op_definition *op, const tensor *result, node_room room);
#define new_node INLINE_OR_SHARED(new_node_in_line, gt__new_node)

/* ---- Leaves */

extern const op_definition gt__leaf_op;

ALWAYS_INLINE bool is_leaf(const node *n) { return n->op == &gt__leaf_op; }

static inline leaf_state *leaf_state_of(const node *leaf) {
    INVARIANT(is_leaf(leaf));
    return state_of(leaf);
}

/* Leaves share bits once there are more than LEAF_BITS of them. */
static inline int bit_of_leaf(const node *leaf) { return __builtin_ctzll(leaf->leaves); }

/* Makes v a leaf; NULL on failure. */
node *gt__new_leaf(gt_context *ctx, view *v);

/* For when the leaf's last handle ends. */
void gt__end_leaf(gt_context *ctx, view *v);

/* The node that takes a value's gradient, if any. */
ALWAYS_INLINE node *history_of_value(value v) {
    if (v.node) return v.node;
    node *leaf = v.view->leaf;
    return leaf && !leaf->frozen ? leaf : NULL;
}

/* `input` may be NULL. */
ALWAYS_INLINE void link_input(node *n, int i, node *input) {
    inputs_of(n)[i] = input;
    if (!input) return;
    INVARIANT(input->number < n->number);
    if (UNLIKELY(is_leaf(input) && input->refs == 1)) leaf_state_of(input)->first_use = n->number;
    input->refs++;
    n->leaves |= input->leaves;
}

/* ---- References */

void gt__free_node(gt_context *ctx, node *n);

ALWAYS_INLINE void drop_node(gt_context *ctx, node *n) {
    if (!n) return;
    INVARIANT(n->refs > 0);
    if (--n->refs == 0) gt__free_node(ctx, n);
}

/* v, with one more reference to each of its parts. */
ALWAYS_INLINE value held(value v) {
    INVARIANT((!v.view || v.view->refs > 0) && (!v.node || v.node->refs > 0));
    if (v.view) v.view->refs++;
    if (v.node) v.node->refs++;
    return v;
}

/* Each drops what its argument holds, if anything, and leaves it empty. */
ALWAYS_INLINE void drop_value(gt_context *ctx, value *v) {
    if (v->view) drop_view(ctx, v->view);
    drop_node(ctx, v->node);
    *v = (value){0};
}

void gt__drop_value(gt_context *ctx, value *v);
void gt__drop_parts(gt_context *ctx, gradient *g);
void gt__drop_gradient(gt_context *ctx, gradient *g);

/* Queues the release of each hook on the node's gradient. */
void gt__drop_gradient_hooks(gt_context *ctx, node *n);

/* A new view, with one reference, of the scalar that lies in a node. NULL on failure. */
view *gt__view_of_scalar(gt_context *ctx, const node *n);

#endif
