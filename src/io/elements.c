#include "io/elements.h"

#include <math.h>
#include <string.h>

gt_dtype gt__dtype_for(encoding e) {
    if (e.kind == FLOAT || e.kind == BRAIN_FLOAT) return e.size == 8 ? GT_F64 : GT_F32;
    return e.size == 1 && e.kind != SIGNED ? GT_U8 : GT_I64;
}

encoding gt__encoding_of(gt_dtype dtype) {
    static const encoding encodings[] = {
        {FLOAT, 4, false}, {FLOAT, 8, false}, {SIGNED, 8, false}, {UNSIGNED, 1, false}};
    return encodings[dtype];
}

int64_t gt__stored_bytes(encoding e, const gt_dims *shape) {
    int64_t count = 1;
    bool empty = false;
    for (int axis = 0; axis < shape->count; axis++) {
        if (shape->at[axis] == 0)
            empty = true;
        else if (__builtin_mul_overflow(count, shape->at[axis], &count) || count > (int64_t)1 << 56)
            return -1;
    }
    return empty ? 0 : count * e.size;
}

undecoded gt__prepare(const file *f, encoding e, const gt_dims *shape) {
    const gt_dtype dtype = gt__dtype_for(e);
    const gt_tensor t = gt_empty(f->ctx, dtype, *shape);
    unsigned char *data = gt_mutable_data(t, dtype);
    return (undecoded){e, t, data ? data + gt_numel(t) * (gt__encoding_of(dtype).size - e.size) : NULL};
}

/* IEEE binary16 has a sign, 5 bits of exponent and 10 of fraction. */
static uint32_t widen_half(uint32_t half) {
    const uint32_t exponent = half >> 10 & 31, fraction = half & 1023;
    uint32_t bits = (exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13;
    if (exponent == 0) memcpy(&bits, &(float){(float)fraction * 0x1p-24F}, sizeof bits);
    return bits | half >> 15 << 31;
}

static uint64_t widen(encoding e, uint64_t bits) {
    const uint64_t sign = (uint64_t)1 << (8 * e.size - 1);
    switch (e.kind) {
    case FLOAT: return e.size == 2 ? widen_half((uint32_t)bits) : bits;
    case BRAIN_FLOAT: return bits << 16;
    case SIGNED: return (bits ^ sign) - sign;
    case BOOLEAN: return bits != 0;
    default: return bits;
    }
}

gt_tensor gt__decode(const file *f, const undecoded *u) {
    const encoding e = u->encoding, wide = gt__encoding_of(gt__dtype_for(e));
    const bool as_stored = e.kind == wide.kind && e.size == wide.size && (!e.big_endian || e.size == 1);
    unsigned char *data = gt_mutable_data(u->tensor, gt__dtype_for(e));
    const int64_t count = data && !as_stored ? gt_numel(u->tensor) : 0;
    for (int64_t i = 0; i < count; i++) {
        const uint64_t bits = widen(e, read_unsigned(u->raw + i * e.size, e.size, e.big_endian));
        if (e.kind == UNSIGNED && bits > INT64_MAX) {
            gt__file_error(f, GT_ERROR_FORMAT, "the value %" PRIu64 " is too large for I64", bits);
            break;
        }
        memcpy(data + i * wide.size, &bits, (size_t)wide.size);
    }
    return is_ok(f) ? u->tensor : failure(f);
}

gt_tensor gt__read_tensor(const file *f, int64_t offset, encoding e, const gt_dims *shape) {
    const undecoded u = gt__prepare(f, e, shape);
    gt__read_at(f, offset, u.raw, gt__stored_bytes(e, shape));
    return gt__decode(f, &u);
}

bool gt__write_tensor(const file *f, gt_tensor t) {
    const gt_scope scope = gt_no_grad_begin(f->ctx);
    const gt_dtype dtype = gt_dtype_of(t);
    const void *data = gt_data(gt_contiguous(t), dtype);
    const bool written = data && gt__write(f, data, gt_numel(t) * gt__encoding_of(dtype).size);
    gt_scope_end(scope);
    return written;
}
