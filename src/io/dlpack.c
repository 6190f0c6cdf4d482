/* Tensors to and from DLPack. */
#include <gradtape/dlpack.h>
#include <gradtape/gradtape.h>

#include <dlpack/dlpack.h>

enum { BOOL_CODE = 6 }; /* kDLBool, which DLPack names from version 0.8 */

static const DLDataType types[] = {
    [GT_F32] = {kDLFloat, 32, 1}, [GT_F64] = {kDLFloat, 64, 1}, [GT_I64] = {kDLInt, 64, 1}, [GT_U8] = {kDLUInt, 8, 1}};

static void give_back(void *user) {
    DLManagedTensor *managed = user;
    if (managed->deleter) managed->deleter(managed);
}

static bool find_dtype(DLDataType type, gt_dtype *dtype) {
    if (type.code == BOOL_CODE) type.code = kDLUInt;
    for (*dtype = GT_F32; *dtype <= GT_U8; ++*dtype)
        if (type.code == types[*dtype].code && type.bits == types[*dtype].bits && type.lanes == 1) return true;
    return false;
}

gt_tensor gt_from_dlpack(gt_context *ctx, DLManagedTensor *managed) {
    if (!managed) return gt_fail(ctx, GT_ERROR_ARGUMENT, "gt_from_dlpack: the tensor is NULL");
    const DLTensor *t = &managed->dl_tensor;
    gt_dtype dtype = GT_F32;
    gt_dims shape = GT_NO_DIMS, strides = GT_NO_DIMS;
    if (t->device.device_type != kDLCPU)
        gt_fail(ctx, GT_ERROR_ARGUMENT, "gt_from_dlpack: the tensor is on device type %d, not the CPU",
                (int)t->device.device_type);
    else if (!find_dtype(t->dtype, &dtype))
        gt_fail(ctx, GT_ERROR_DTYPE,
                "gt_from_dlpack: type code %d with %d bits and %d lanes is not float32, float64, int64, uint8 or bool",
                t->dtype.code, t->dtype.bits, t->dtype.lanes);
    else if (t->ndim < 0 || t->ndim > GT_MAX_RANK || (t->ndim && !t->shape))
        gt_fail(ctx, GT_ERROR_SHAPE, "gt_from_dlpack: needs a shape of at most %d axes, and there are %d", GT_MAX_RANK,
                t->ndim);
    else
        shape.count = strides.count = t->ndim;
    for (int axis = 0; axis < shape.count; axis++) {
        shape.at[axis] = t->shape[axis];
        strides.at[axis] = t->strides ? t->strides[axis] : 0;
    }
    /* After an error, these only call the deleter. */
    void *data = t->data ? (char *)t->data + t->byte_offset : NULL;
    return t->strides ? gt_wrap_strided(ctx, dtype, shape, strides, data, give_back, managed)
                      : gt_wrap(ctx, dtype, shape, data, give_back, managed);
}

typedef struct {
    DLManagedTensor managed;
    gt_dims shape, strides;
    gt_tensor tensor, memory; /* kept: what is lent, and this struct itself */
} loan;

static void end_loan(DLManagedTensor *managed) {
    const loan ended = *(const loan *)managed;
    gt_release(ended.memory);
    gt_release(ended.tensor);
}

DLManagedTensor *gt_to_dlpack(gt_tensor t) {
    gt_context *ctx = gt_context_of(t);
    const gt_scope scope = gt_scope_begin(ctx);
    const gt_tensor lent = gt_keep(gt_detach(t)), memory = gt_keep(gt_empty(ctx, GT_U8, GT_DIMS(sizeof(loan))));
    gt_scope_end(scope);
    loan *l = gt_mutable_data(memory, GT_U8);
    if (!l) {
        gt_release(lent);
        gt_release(memory);
        return NULL;
    }
    const gt_dtype dtype = gt_dtype_of(t);
    *l = (loan){.shape = gt_shape(t), .strides = gt_strides(t), .tensor = lent, .memory = memory};
    l->managed = (DLManagedTensor){
        {(void *)gt_strided_data(t, dtype), {kDLCPU, 0}, l->shape.count, types[dtype], l->shape.at, l->strides.at, 0},
        l,
        end_loan};
    return &l->managed;
}
