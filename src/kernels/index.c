/* Gather and its adjoint, scatter. Each index is checked as it is used, as its memory may be the user's. */
#include "kernels/element.h"
#include "kernels/kernels.h"

#include <string.h>

typedef enum { TAKE, TAKE_LAST, ADD, SET } transfer;

/* One item of the outer axis. False: an index is out of range.
 * For each entry of the table, `taken` has where it was last copied to, if anywhere, in this item or an earlier one. */
ALWAYS_INLINE bool transfer_elements(const index_job *j, gt_dtype dtype, transfer how, int64_t inner, char *table,
                                     char *listed, const int64_t *index, char **taken) {
    const int64_t size = size_of(dtype), count = j->count, length = j->length;
    for (int64_t i = 0; i < count; i++)
        for (int64_t col = 0; col < inner; col++) {
            const int64_t at = i * inner + col, row = index[at];
            if ((uint64_t)row >= (uint64_t)length) return false;
            char *entry = table + (row * inner + col) * size, *value = listed + at * size;
            prefetch_next_page(entry);
            if (how == ADD) add_element(dtype, entry, value);
            if (how == SET) memcpy(entry, value, (size_t)size);
            if (how == TAKE || how == TAKE_LAST) memcpy(value, entry, (size_t)size);
            if (how != TAKE_LAST) continue;
            if ((uintptr_t)taken[row] >= (uintptr_t)listed) memset(taken[row], 0, (size_t)size);
            taken[row] = value;
        }
    return true;
}

/* The same where each index moves a whole row. */
ALWAYS_INLINE bool transfer_rows(const index_job *j, gt_dtype dtype, bool scatters, char *table, char *listed) {
    const int64_t size = size_of(dtype), inner = j->inner;
    for (int64_t i = 0; i < j->count; i++) {
        const int64_t row = j->index[i];
        if ((uint64_t)row >= (uint64_t)j->length) return false;
        char *entry = table + row * inner * size, *value = listed + i * inner * size;
        if (!scatters) {
            memcpy(value, entry, (size_t)(inner * size));
            continue;
        }
#pragma omp simd
        for (int64_t col = 0; col < inner; col++)
            add_element(dtype, entry + col * size, value + col * size);
    }
    return true;
}

ALWAYS_INLINE bool transfer_item(const index_job *j, gt_dtype dtype, bool scatters, int64_t outer, char **scratch) {
    const int64_t table_bytes = j->length * j->inner * size_of(dtype), entries = j->count * j->inner;
    char *table = (char *)j->table + outer * table_bytes,
         *listed = (char *)j->listed + outer * entries * size_of(dtype);
    const int64_t *index = j->shared ? j->index : j->index + outer * entries;
    const transfer how = scatters ? ADD : TAKE;
    if (scatters) memset(table, 0, (size_t)table_bytes);
    if (j->last_wins) return transfer_elements(j, dtype, scatters ? SET : TAKE_LAST, 1, table, listed, index, scratch);
    if (j->inner == 1) return transfer_elements(j, dtype, how, 1, table, listed, index, NULL);
    if (j->shared) return transfer_rows(j, dtype, scatters, table, listed);
    return transfer_elements(j, dtype, how, j->inner, table, listed, index, NULL);
}

ALWAYS_INLINE void transfer_items(const index_job *j, bool scatters, const span *share) {
    char **scratch = (char **)share->scratch;
    for (int64_t i = 0; scratch && i < j->length; i++)
        scratch[i] = NULL;
    bool in_range = true;
    for (int64_t outer = share->begin; in_range && outer < share->end; outer++) {
        switch (j->dtype) {
        case GT_F32: in_range = transfer_item(j, GT_F32, scatters, outer, scratch); break;
        case GT_F64: in_range = transfer_item(j, GT_F64, scatters, outer, scratch); break;
        case GT_I64: in_range = transfer_item(j, GT_I64, scatters, outer, scratch); break;
        case GT_U8: in_range = transfer_item(j, GT_U8, scatters, outer, scratch); break;
        }
    }
    if (!in_range) *j->out_of_range = true;
}

static void run_gather(const old_job *work, const span *share) {
    transfer_items((const index_job *)work, false, share);
}
static void run_scatter(const old_job *work, const span *share) {
    transfer_items((const index_job *)work, true, share);
}

static int64_t gather_scratch(const old_job *work) {
    const index_job *j = (const index_job *)work;
    return j->last_wins ? j->length * (int64_t)sizeof(char *) : 0;
}

const kernel gt__gather_kernel = {run_gather, gather_scratch};
const kernel gt__scatter_kernel = {run_scatter, NULL};
