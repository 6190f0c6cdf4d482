#include "io/elements.h"

#include <string.h>

#define MAX_ELEMENTS ((int64_t)1 << 56)

gt_dtype gt__dtype_for(encoding e) {
    if (e.kind == FLOAT || e.kind == BRAIN_FLOAT) return e.size == 8 ? GT_F64 : GT_F32;
    return e.size == 1 && e.kind != SIGNED ? GT_U8 : GT_I64;
}

encoding gt__encoding_of(gt_dtype dtype) {
    static const encoding encodings[] = {
        [GT_F32] = {.kind = FLOAT, .size = 4},
        [GT_F64] = {.kind = FLOAT, .size = 8},
        [GT_I64] = {.kind = SIGNED, .size = 8},
        [GT_U8] = {.kind = UNSIGNED, .size = 1},
    };
    return encodings[dtype];
}

int64_t gt__stored_bytes(encoding e, const gt_dims *shape) {
    if (shape->count > GT_MAX_RANK) return -1;
    int64_t count = 1;
    bool empty = false;
    for (int axis = 0; axis < shape->count; axis++) {
        if (shape->at[axis] == 0) {
            empty = true;
        } else if (__builtin_mul_overflow(count, shape->at[axis], &count) || count > MAX_ELEMENTS) {
            return -1;
        }
    }
    return empty ? 0 : count * e.size;
}

shape_text gt__stored_shape_text(const gt_dims *shape) {
    shape_text s = {"["};
    size_t end = 1;
    for (int axis = 0; axis < shape->count && axis < GT_MAX_RANK; axis++) {
        end += (size_t)snprintf(s.text + end, sizeof s.text - end, "%s%" PRId64, axis ? ", " : "", shape->at[axis]);
    }
    s.text[end] = ']';
    return s;
}

undecoded gt__prepare(const file *f, encoding e, const gt_dims *shape) {
    const gt_dtype dtype = gt__dtype_for(e);
    undecoded u = {.encoding = e, .tensor = gt_empty(f->ctx, dtype, *shape)};
    unsigned char *data = gt_mutable_data(u.tensor, dtype);
    if (data) u.raw = data + gt_numel(u.tensor) * (gt__encoding_of(dtype).size - e.size);
    return u;
}

/* IEEE binary16 has a sign, 5 bits of exponent with a bias of 15, and 10 of fraction; binary32 has 8, 127 and 23. */
static uint32_t widen_half(uint32_t half) {
    const uint32_t sign = half >> 15;
    const uint32_t exponent = (half >> 10) & 0x1F;
    const uint32_t fraction = half & 0x3FF;
    uint32_t magnitude;
    if (exponent == 0) {
        const float subnormal = (float)fraction * 0x1p-24F;
        memcpy(&magnitude, &subnormal, sizeof magnitude);
    } else {
        const bool is_finite = exponent != 0x1F;
        const uint32_t wide_exponent = is_finite ? exponent - 15 + 127 : 0xFF;
        magnitude = (wide_exponent << 23) | (fraction << (23 - 10));
    }
    return (sign << 31) | magnitude;
}

/* The bits of the same value in gt__dtype_for(e). */
static uint64_t widen(encoding e, uint64_t bits) {
    const uint64_t sign = (uint64_t)1 << (CHAR_BIT * e.size - 1);
    switch (e.kind) {
    case FLOAT: return e.size == 2 ? widen_half((uint32_t)bits) : bits;
    case BRAIN_FLOAT: return bits << 16;
    case SIGNED: return (bits ^ sign) - sign;
    case BOOLEAN: return bits != 0;
    default: return bits;
    }
}

gt_tensor gt__decode(const file *f, const undecoded *u) {
    const encoding e = u->encoding;
    const gt_dtype dtype = gt__dtype_for(e);
    const encoding wide = gt__encoding_of(dtype);
    unsigned char *data = gt_mutable_data(u->tensor, dtype);
    if (!data) return failure(f);
    const bool is_ready = e.kind == wide.kind && e.size == wide.size && (!e.big_endian || e.size == 1);
    if (is_ready) return u->tensor;
    const int64_t count = gt_numel(u->tensor);
    for (int64_t i = 0; i < count; i++) {
        const uint64_t bits = widen(e, read_unsigned(u->raw + i * e.size, e.size, e.big_endian));
        if (e.kind == UNSIGNED && bits > INT64_MAX) {
            gt__file_error(f, GT_ERROR_FORMAT, "the value %" PRIu64 " is too large for I64", bits);
            return failure(f);
        }
        memcpy(data + i * wide.size, &bits, (size_t)wide.size);
    }
    return u->tensor;
}

static bool write_contiguous(const file *f, gt_tensor t) {
    const gt_dtype dtype = gt_dtype_of(t);
    const void *data = gt__peek(t);
    return data && gt__write(f, data, gt_numel(t) * gt__encoding_of(dtype).size);
}

bool gt__write_tensor(const file *f, gt_tensor t) {
    if (gt_is_contiguous(t)) return write_contiguous(f, t);
    const gt_scope scope = gt_no_grad_begin(f->ctx);
    const bool written = write_contiguous(f, gt_contiguous(t));
    gt_scope_end(scope);
    return written;
}
