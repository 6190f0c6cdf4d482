/* Reads and writes users' arrays, of any dtype and with any strides. */
#ifndef GT_GRADCHECK_ARRAYS_H
#define GT_GRADCHECK_ARRAYS_H

#include <gradtape/gradcheck.h>

/* The elements of one array. They are always visited in row-major order. */
typedef struct {
    void *start;
    int dtype; /* a gt_dtype or a gt_array_dtype */
    int64_t count;
    const gt_dims *shape;
    const gt_dims *strides; /* NULL if the elements are contiguous */
} elements;

static inline elements contiguous_elements(void *start, int dtype, int64_t count) {
    return (elements){.start = start, .dtype = dtype, .count = count};
}

/* Of a well-formed array. */
elements gt__data_of(const gt_array *a);
elements gt__grad_of(const gt_array *a);

/* Of one element; 0 for what is no dtype. */
size_t gt__size_of_dtype(int dtype);

static inline bool is_real_dtype(int dtype) {
    return dtype == GT_F32 || dtype == GT_F64 || dtype == GT_F16 || dtype == GT_BF16;
}

static inline size_t bytes_of(elements e) { return gt__size_of_dtype(e.dtype) * (size_t)e.count; }

/* Between real elements, or I32 ones for loading, and doubles. Storing rounds to the nearest. */
void gt__load_elements(elements e, double *to);
void gt__store_elements(elements e, const double *from);
void gt__fill_elements(elements e, double value);

/* Between the elements and bytes_of(e) bytes. Restoring writes only what differs, as an array may be read-only. */
void gt__save_elements(elements e, void *saved);
void gt__restore_elements(elements e, const void *saved);

bool gt__same_elements(elements a, elements b);

typedef enum { ARE_APART, ARE_OVERLAPPING, OVERLAP_NEEDS_MEMORY } overlap;

/* Whether two arrays share a byte; interleaved ones need not. */
overlap gt__overlap(elements a, elements b);

/* Whether two elements of one array do. */
overlap gt__overlap_within(elements e);

#endif
