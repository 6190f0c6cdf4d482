/* Assertions for tests written with Check. Only programs that include this header need Check.
 * Each fails the test at the caller's file and line, with the whole report. */
#ifndef GRADTAPE_CHECK_H
#define GRADTAPE_CHECK_H

#include <check.h>
#include <gradtape/gradcheck.h>

/* They take the arguments of gt_gradcheck, gt_gradcheck_model, gt_gradcheck_kernel and gt_gradcheck_reference. */
#define gt_assert_gradcheck(...) GT_ASSERT_PASSES(gt_gradcheck, __VA_ARGS__)
#define gt_assert_gradcheck_model(...) GT_ASSERT_PASSES(gt_gradcheck_model, __VA_ARGS__)
#define gt_assert_gradcheck_kernel(...) GT_ASSERT_PASSES(gt_gradcheck_kernel, __VA_ARGS__)
#define gt_assert_gradcheck_reference(...) GT_ASSERT_PASSES(gt_gradcheck_reference, __VA_ARGS__)

#define GT_ASSERT_PASSES(check, ...)                                                                                   \
    do {                                                                                                               \
        const gt_gradcheck_report gt_asserted_report = check(__VA_ARGS__);                                             \
        ck_assert_msg(gt_asserted_report.passed, "%s", gt_asserted_report.message);                                    \
    } while (0)

#endif
