/* BLIS aborts on bad arguments and checks no strides, so it gets only plain matrices. */
#include "kernels/matmul/blis.h"

#include "kernels/matmul/blis_functions.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#ifndef BLIS_VERSION_STRING
#define BLIS_VERSION_STRING "0" /* the header of 0.9 does not say */
#endif

static bool is_plain(strided_matrix a, int64_t rows, int64_t cols) {
    if (max64(a.row_step, a.col_step) > INT32_MAX / max64(rows, cols)) return false; /* some builds count in 32 bits */
    return (a.col_step == 1 && a.row_step >= cols) || (a.row_step == 1 && a.col_step >= rows);
}

/* BLIS 0.9 and 2 share a soname but not the layout of rntm_t, so the loader can pick one that we must not call. */
static bool matches_header(const blis_functions *blis) {
    return strtol(blis->info_get_version_str(), NULL, 10) == strtol(BLIS_VERSION_STRING, NULL, 10);
}

/* On a CPU that it does not know, BLIS has only slow portable kernels. */
static bool knows_the_cpu(const blis_functions *blis) {
    blis->init();
    return strcmp(blis->arch_string(blis->arch_query_id()), "generic") != 0;
}

/* Both are NULL if there is no BLIS to use. */
static _Atomic(__typeof__(bli_sgemm_ex) *) sgemm;
static _Atomic(__typeof__(bli_dgemm_ex) *) dgemm;

/* Threads that get here together all find the same. A lock of ours could deadlock with the dynamic loader's. */
static bool has_blis(void) {
    static atomic_bool has_looked;
    if (!has_looked) {
        blis_functions blis;
        if (gt__find_blis(&blis) && matches_header(&blis) && knows_the_cpu(&blis)) {
            sgemm = blis.sgemm_ex;
            dgemm = blis.dgemm_ex;
        }
        has_looked = true;
    }
    return dgemm != NULL;
}

bool gt__blis_suits(const product *p) {
    if (min64(p->m, min64(p->n, p->k)) < BLIS_SIDE) return false;
    const strided_matrix c = {.data = p->c, .row_step = p->c_step, .col_step = 1};
    if (!is_plain(p->a, p->m, p->k) || !is_plain(p->b, p->k, p->n) || !is_plain(c, p->m, p->n)) return false;
    return has_blis();
}

void gt__blis_multiply(gt_dtype dtype, const product *p) {
    INVARIANT(!p->bias || !p->accumulate);
    const int64_t size = size_of(dtype);
    for (int64_t i = 0; p->bias && i < p->m; i++) {
        memcpy((char *)p->c + i * p->c_step * size, p->bias, (size_t)(p->n * size));
    }
    const bool adds = p->bias || p->accumulate;
    /* One thread, as our own share the strips out. BLIS's small-matrix kernels read past their operands. */
    rntm_t runtime = BLIS_RNTM_INITIALIZER;
    bli_rntm_disable_l3_sup(&runtime);
    /* BLIS 0.9 declares no operand const. */
    void *a = (void *)p->a.data;
    void *b = (void *)p->b.data;
    if (dtype == GT_F32) {
        sgemm(BLIS_NO_TRANSPOSE, BLIS_NO_TRANSPOSE, p->m, p->n, p->k, &(float){1}, a, p->a.row_step, p->a.col_step, b,
              p->b.row_step, p->b.col_step, &(float){adds ? 1 : 0}, p->c, p->c_step, 1, NULL, &runtime);
    } else {
        dgemm(BLIS_NO_TRANSPOSE, BLIS_NO_TRANSPOSE, p->m, p->n, p->k, &(double){1}, a, p->a.row_step, p->a.col_step, b,
              p->b.row_step, p->b.col_step, &(double){adds ? 1 : 0}, p->c, p->c_step, 1, NULL, &runtime);
    }
}
