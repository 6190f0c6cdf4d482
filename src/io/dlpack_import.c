/* Borrowing other libraries' tensors through DLPack. */
#include "io/dlpack_abi.h"

typedef struct {
    const char *op;
    const DLTensor *tensor;
    bool is_read_only;
    void (*give_back)(void *managed); /* runs exactly once, also if the import fails */
    void *managed;
} offer;

static bool find_dtype(DLDataType type, gt_dtype *found) {
    if (type.code == BOOL_CODE) type.code = kDLUInt;
    for (gt_dtype dtype = GT_F32; dtype <= GT_U8; dtype++) {
        const DLDataType ours = dlpack_type_of(dtype);
        if (type.code != ours.code || type.bits != ours.bits || type.lanes != ours.lanes) continue;
        *found = dtype;
        return true;
    }
    return false;
}

typedef struct {
    char text[64];
} type_name;

/* As "int32", or "float32x4" with lanes. */
static type_name name_of_type(DLDataType type) {
    static const char *const kinds[] = {"int", "uint", "float", "handle", "bfloat", "complex", "bool"};
    enum { KINDS = sizeof kinds / sizeof *kinds, LAST_SMALL_FLOAT = 17 }; /* DLPack 1.1 has floats of 4 to 8 bits */
    char lanes[sizeof "x65535"] = "";
    if (type.lanes != 1) (void)snprintf(lanes, sizeof lanes, "x%d", type.lanes);
    type_name name;
    if (type.code <= LAST_SMALL_FLOAT) {
        (void)snprintf(name.text, sizeof name.text, "%s%d%s", type.code < KINDS ? kinds[type.code] : "float", type.bits,
                       lanes);
    } else {
        (void)snprintf(name.text, sizeof name.text, "of type code %d with %d bits", type.code, type.bits);
    }
    return name;
}

static bool check_offer(gt_context *ctx, const offer *o, gt_dtype *dtype) {
    const DLTensor *t = o->tensor;
    if (t->device.device_type != kDLCPU) {
        gt_fail(ctx, GT_ERROR_ARGUMENT, "%s: the tensor is on device type %d, not the CPU", o->op,
                (int)t->device.device_type);
    } else if (!find_dtype(t->dtype, dtype)) {
        gt_fail(ctx, GT_ERROR_DTYPE,
                "%s: the tensor is %s, not float32, float64, int64, uint8 or bool; convert it first", o->op,
                name_of_type(t->dtype).text);
    } else if (t->ndim < 0 || t->ndim > GT_MAX_RANK || (t->ndim > 0 && !t->shape)) {
        gt_fail(ctx, GT_ERROR_SHAPE, "%s: needs a shape of at most %d axes, and there are %d", o->op, GT_MAX_RANK,
                t->ndim);
    }
    return gt_error(ctx) == GT_OK;
}

/* For when an error stands. Wrapping then only calls the deleter, under the rules for callbacks. */
static gt_tensor decline(gt_context *ctx, const offer *o) {
    return gt_wrap(ctx, GT_U8, GT_NO_DIMS, NULL, o->give_back, o->managed);
}

static gt_tensor borrow(gt_context *ctx, const offer *o) {
    gt_dtype dtype = GT_F32;
    if (!check_offer(ctx, o, &dtype)) return decline(ctx, o);
    const DLTensor *t = o->tensor;
    gt_dims shape = {.count = t->ndim};
    gt_dims strides = {.count = t->ndim};
    uint64_t row_major_stride = 1; /* it wraps around only for a shape that will be refused */
    for (int axis = t->ndim - 1; axis >= 0; axis--) {
        shape.at[axis] = t->shape[axis];
        strides.at[axis] = t->strides ? t->strides[axis] : (int64_t)row_major_stride;
        if (t->shape[axis] > 0) row_major_stride *= (uint64_t)t->shape[axis];
    }
    void *data = t->data ? (char *)t->data + t->byte_offset : NULL;
    if (o->is_read_only) return gt_wrap_const(ctx, dtype, shape, strides, data, o->give_back, o->managed);
    return gt_wrap_strided(ctx, dtype, shape, strides, data, o->give_back, o->managed);
}

static gt_tensor report_null(gt_context *ctx, const char *op) {
    return gt_fail(ctx, GT_ERROR_ARGUMENT, "%s: the tensor is NULL", op);
}

static void delete_unversioned(void *user) {
    DLManagedTensor *managed = user;
    if (managed->deleter) managed->deleter(managed);
}

static gt_tensor borrow_unversioned(gt_context *ctx, const char *op, DLManagedTensor *managed, bool is_read_only) {
    if (!managed) return report_null(ctx, op);
    const offer o = {
        .op = op,
        .tensor = &managed->dl_tensor,
        .is_read_only = is_read_only,
        .give_back = delete_unversioned,
        .managed = managed,
    };
    return borrow(ctx, &o);
}

gt_tensor gt_from_dlpack(gt_context *ctx, DLManagedTensor *managed) {
    return borrow_unversioned(ctx, __func__, managed, false);
}

gt_tensor gt_from_dlpack_const(gt_context *ctx, DLManagedTensor *managed) {
    return borrow_unversioned(ctx, __func__, managed, true);
}

static void delete_versioned(void *user) {
    struct DLManagedTensorVersioned *managed = user;
    if (managed->deleter) managed->deleter(managed);
}

gt_tensor gt_from_dlpack_versioned(gt_context *ctx, struct DLManagedTensorVersioned *managed) {
    if (!managed) return report_null(ctx, __func__);
    offer o = {.op = __func__, .give_back = delete_versioned, .managed = managed};
    if (managed->version.major != KNOWN_MAJOR_VERSION) {
        gt_fail(ctx, GT_ERROR_ARGUMENT,
                "%s: the tensor is of DLPack %u, and only version 1 is known: ask its producer for that", __func__,
                (unsigned)managed->version.major);
        return decline(ctx, &o);
    }
    o.tensor = &managed->dl_tensor;
    o.is_read_only = (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
    return borrow(ctx, &o);
}
