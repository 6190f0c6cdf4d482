/* DLPack's types, with those of version 1.0 that an older <dlpack/dlpack.h> lacks, such as Debian 12's. */
#ifndef GT_IO_DLPACK_ABI_H
#define GT_IO_DLPACK_ABI_H

#include <gradtape/dlpack.h>
#include <gradtape/gradtape.h>

#include <dlpack/dlpack.h>

#ifndef DLPACK_MAJOR_VERSION
#define DLPACK_FLAG_BITMASK_READ_ONLY 1U

struct DLManagedTensorVersioned {
    struct {
        uint32_t major, minor;
    } version;
    void *manager_ctx;
    void (*deleter)(struct DLManagedTensorVersioned *self);
    uint64_t flags;
    DLTensor dl_tensor;
};
#endif

enum {
    KNOWN_MAJOR_VERSION = 1, /* another one may lay out everything after `flags` differently */
    BOOL_CODE = 6,           /* kDLBool, which DLPack names from version 0.8 */
};

static inline DLDataType dlpack_type_of(gt_dtype dtype) {
    static const DLDataType types[] = {
        [GT_F32] = {.code = kDLFloat, .bits = 32, .lanes = 1},
        [GT_F64] = {.code = kDLFloat, .bits = 64, .lanes = 1},
        [GT_I64] = {.code = kDLInt, .bits = 64, .lanes = 1},
        [GT_U8] = {.code = kDLUInt, .bits = 8, .lanes = 1},
    };
    return types[dtype];
}

#endif
