/* Puts a check's findings into words. */
#ifndef GT_GRADCHECK_REPORT_H
#define GT_GRADCHECK_REPORT_H

#include "numeric/findings.h"

/* A failure that is all said in one sentence. The status is GT_OK if it is the function's, and not the caller's. */
void gt__report_error(gt_gradcheck_report *report, gt_status status, const char *format, ...) GT_PRINTF(3, 4);

/* `source` is what gave the numeric values, such as "finite differences". */
void gt__report_diagnosis(const subject *s, const diagnosis *d, const char *source, gt_gradcheck_report *report);

#endif
