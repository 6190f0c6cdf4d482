/* Lending tensors to other libraries through DLPack.
 *
 * A loan has two owners, and the last to let go frees it. The consumer lets go by calling the deleter, on any thread.
 * The context holds the loan as wrapped memory, so a release hook tells when it lets go: after the deleter, or in
 * gt_context_free. As the loan may outlive the context, it comes from malloc.
 *
 *     LENT --deleter--> RETURNING --deleter--> RETURNED --hook--> freed
 *     LENT --hook-----> ORPHANED  --deleter--> freed
 */
#include "io/dlpack_abi.h"

#include <stdatomic.h>
#include <stdlib.h>

typedef enum { LENT, RETURNING, RETURNED, ORPHANED } loan_state;

typedef struct {
    DLManagedTensor unversioned; /* the consumer gets one of these two */
    struct DLManagedTensorVersioned versioned;
    gt_dims shape, strides;
    gt_tensor tensor; /* kept: what is lent */
    gt_tensor self;   /* kept: wraps this struct */
    uint64_t lender;  /* its thread's number */
    _Atomic loan_state state;
} loan;

/* Unlike a pthread_t, it is never given to a later thread. */
static uint64_t this_thread(void) {
    static _Atomic uint64_t last_number;
    static _Thread_local uint64_t number;
    if (number == 0) number = atomic_fetch_add(&last_number, 1) + 1;
    return number;
}

static bool try_leaving_lent(loan *l, loan_state next) {
    loan_state expected = LENT;
    return atomic_compare_exchange_strong(&l->state, &expected, next);
}

static void context_lets_go(void *user) {
    loan *l = user;
    if (try_leaving_lent(l, ORPHANED)) return;
    while (atomic_load(&l->state) == RETURNING) {
        /* A deleter on another thread is a few instructions from done. gt_context_free runs this hook before it frees
         * any memory, so waiting here keeps the handles valid for that deleter. */
    }
    free(l);
}

static void consumer_lets_go(loan *l) {
    if (!try_leaving_lent(l, RETURNING)) {
        free(l);
        return;
    }
    const gt_tensor tensor = l->tensor;
    const gt_tensor self = l->self;
    if (l->lender == this_thread()) {
        atomic_store(&l->state, RETURNED); /* first, as the hook runs inside these calls */
        gt_release(self);
        gt_release(tensor); /* last, as its hooks are the user's */
    } else {
        gt_release_later(tensor);
        gt_release_later(self);
        atomic_store(&l->state, RETURNED);
    }
}

static void delete_unversioned(DLManagedTensor *managed) { consumer_lets_go(managed->manager_ctx); }

static void delete_versioned(struct DLManagedTensorVersioned *managed) { consumer_lets_go(managed->manager_ctx); }

/* t's own, but that none is negative where it is never used. */
static gt_dims strides_to_lend(gt_tensor t) {
    gt_dims strides = gt_strides(t);
    for (int axis = 0; axis < strides.count; axis++) {
        if (gt_size(t, axis) == 1 || gt_numel(t) == 0) strides.at[axis] = llabs(strides.at[axis]);
    }
    return strides;
}

/* PyTorch aborts the process on a negative stride, and a copy in its place would silently share nothing. */
static bool check_strides(const char *op, gt_tensor t) {
    const gt_dims strides = strides_to_lend(t);
    for (int axis = 0; axis < strides.count; axis++) {
        if (strides.at[axis] >= 0) continue;
        gt_fail(gt_context_of(t), GT_ERROR_ARGUMENT,
                "%s: axis %d has a negative stride, which PyTorch and JAX cannot take; lend gt_contiguous's copy", op,
                axis);
        return false;
    }
    return true;
}

static void describe(loan *l, gt_tensor t) {
    const gt_dtype dtype = gt_dtype_of(t);
    l->shape = gt_shape(t);
    l->strides = strides_to_lend(t);
    const DLTensor view = {
        .data = (void *)gt_strided_data(t, dtype),
        .device = {.device_type = kDLCPU},
        .ndim = l->shape.count,
        .dtype = dlpack_type_of(dtype),
        .shape = l->shape.at,
        .strides = l->strides.at,
    };
    l->unversioned = (DLManagedTensor){.dl_tensor = view, .manager_ctx = l, .deleter = delete_unversioned};
    l->versioned = (struct DLManagedTensorVersioned){
        .version = {.major = KNOWN_MAJOR_VERSION, .minor = 0},
        .manager_ctx = l,
        .deleter = delete_versioned,
        .flags = gt_is_writable(t) ? 0 : DLPACK_FLAG_BITMASK_READ_ONLY,
        .dl_tensor = view,
    };
}

/* NULL on an error. */
static loan *lend(const char *op, gt_tensor t) {
    gt_context *ctx = gt_context_of(t);
    if (!check_strides(op, t)) return NULL;
    loan *l = malloc(sizeof *l);
    if (!l) {
        gt_fail(ctx, GT_ERROR_MEMORY, "%s: no memory for the loan", op);
        return NULL;
    }
    /* Until there is a consumer, the context is the only owner, and frees the loan if anything fails. */
    atomic_init(&l->state, RETURNED);
    describe(l, t);
    const gt_scope scope = gt_scope_begin(ctx);
    const gt_tensor tensor = gt_keep(gt_detach(t));
    const gt_tensor self = gt_keep(gt_wrap(ctx, GT_U8, GT_DIMS(sizeof *l), l, context_lets_go, l));
    const bool is_lent = gt_error(ctx) == GT_OK;
    gt_scope_end(scope);
    if (!is_lent) {
        gt_release(self);
        gt_release(tensor);
        return NULL;
    }
    l->tensor = tensor;
    l->self = self;
    l->lender = this_thread();
    atomic_store(&l->state, LENT);
    return l;
}

DLManagedTensor *gt_to_dlpack(gt_tensor t) {
    loan *l = lend(__func__, t);
    return l ? &l->unversioned : NULL;
}

struct DLManagedTensorVersioned *gt_to_dlpack_versioned(gt_tensor t) {
    loan *l = lend(__func__, t);
    return l ? &l->versioned : NULL;
}
