/* Elements as files store them, and their way into and out of tensors. */
#ifndef GT_IO_ELEMENTS_H
#define GT_IO_ELEMENTS_H

#include "io/file.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are written as they lie in memory");

typedef enum { FLOAT, BRAIN_FLOAT, SIGNED, UNSIGNED, BOOLEAN } number_kind;

typedef struct {
    number_kind kind;
    int size; /* in bytes; 0 stands for a type that we cannot read */
    bool big_endian;
} encoding;

/* The dtype that holds every such value. */
gt_dtype gt__dtype_for(encoding e);

/* The encoding that a dtype is saved in. */
encoding gt__encoding_of(gt_dtype dtype);

/* Whether a tensor can hold an array that a file describes so. */
static inline bool is_loadable(encoding e, const gt_dims *shape) { return e.size != 0 && shape->count <= GT_MAX_RANK; }

/* The bytes of an array of that shape, or -1 past 2^56 elements or GT_MAX_RANK axes. */
int64_t gt__stored_bytes(encoding e, const gt_dims *shape);

typedef struct {
    char text[GT_MAX_RANK * sizeof "-9223372036854775808, " + sizeof "[]"];
} shape_text;

/* As "[2, 3]", for messages. */
shape_text gt__stored_shape_text(const gt_dims *shape);

/* A tensor that is being read. Its stored bytes go to `raw`, the end of its own memory, and are widened in place. */
typedef struct {
    encoding encoding;
    gt_tensor tensor;
    unsigned char *raw;
} undecoded;

/* Reading has three steps: gt__prepare, filling `raw`, and gt__decode. */
undecoded gt__prepare(const file *f, encoding e, const gt_dims *shape);
gt_tensor gt__decode(const file *f, const undecoded *u);

/* Writes t's elements in row-major order. It takes no memory if t is contiguous. */
bool gt__write_tensor(const file *f, gt_tensor t);

static inline uint64_t read_unsigned(const unsigned char *bytes, int size, bool big_endian) {
    uint64_t bits = 0;
    for (int i = 0; i < size; i++) {
        bits |= (uint64_t)bytes[big_endian ? size - 1 - i : i] << (CHAR_BIT * i);
    }
    return bits;
}

#endif
