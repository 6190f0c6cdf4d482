/* Lending when malloc refuses. This program has its own copy of dlpack_export.c, in which malloc is no_malloc. */
#include "files.h"

#include <gradtape/dlpack.h>

void *no_malloc(size_t size);

void *no_malloc(size_t size) {
    (void)size;
    return NULL;
}

TEST(a_loan_without_memory_is_an_error) {
    ck_assert_ptr_null(gt_to_dlpack(VECTOR(1)));
    expect_error(0, GT_ERROR_MEMORY, "gt_to_dlpack: no memory for the loan");
}
