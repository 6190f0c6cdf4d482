/* An assertion for tests written with Check. Only programs that include this header need Check. */
#ifndef GRADTAPE_CHECK_H
#define GRADTAPE_CHECK_H

#include <check.h>
#include <gradtape/gradcheck.h>

/* Takes gt_gradcheck's arguments, and fails the test at the caller's file and line with the report's message. */
#define gt_assert_gradcheck(...)                                                                                       \
    do {                                                                                                               \
        const gt_gradcheck_report gt_asserted_report = gt_gradcheck(__VA_ARGS__);                                      \
        ck_assert_msg(gt_asserted_report.passed, "%s", gt_asserted_report.message);                                    \
    } while (0)

#endif
