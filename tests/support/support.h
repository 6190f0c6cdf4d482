/* What the suites share. Each suite is a program of TESTs. A test gets a fresh `ctx`, and fails if it leaves an
 * error standing, or if anything is still allocated after the context is freed. */
#ifndef TESTS_SUPPORT_H
#define TESTS_SUPPORT_H

#include "collected.h"
#include "system.h"

#include <gradtape/check.h>
#include <gradtape/gradtape.h>
#include <math.h>

extern gt_context *ctx;

typedef struct {
    TTest test;
    int count; /* its runs, with _i from 0; EACH_OP: one for each row of the op table; EACH_FORMULA: elementwise row */
} test_entry;

enum { EACH_OP = -1, EACH_FORMULA = -2 };

#define TEST_EACH(name, count)                                                                                         \
    static void name(int _i);                                                                                          \
    static const test_entry name##_entry = {{#name, name, __FILE__, __LINE__}, count};                                 \
    static const test_entry *const name##_link COLLECTED("tests") = &name##_entry;                                     \
    static void name(int _i CK_ATTRIBUTE_UNUSED)
#define TEST(name) TEST_EACH(name, 1)

/* Replaces `ctx`. `isa` is a value of GRADTAPE_ISA, or NULL. The tests' own allocator is filled in. */
void restart(gt_options options, const char *isa);

enum { INSTRUCTION_SETS = 3 };
extern const char *const instruction_sets[INSTRUCTION_SETS];

/* Whether this build and this CPU have instruction_sets[isa]. */
bool can_run(int isa);

/* Replaces `ctx` by one that runs instruction_sets[isa], and asserts that it does. If that set is not there it returns
 * false, and the caller skips its work. A test that gets none of the sets that it asks for counts as skipped. */
bool restart_on(int isa, int threads);

/* The test, which should then return, counts as skipped and not as passed. The text follows "as". */
void skip_test(const char *format, ...) GT_PRINTF(1, 2);

typedef enum {
    NEEDS_FORK,
    NEEDS_GUARD_PAGES,
    NEEDS_THREADS,
    NEEDS_ROUNDING_MODES,
    NEEDS_PIPES,
    NEEDS_FILE_SIZE_LIMITS,
} facility;

bool platform_has(facility needed);

/* Whether this platform lacks it. If so the test is skipped, and returns. */
bool is_skipped(facility needed);

/* Names what is being tried, such as an op and its sizes, in the failures of the expect_ macros that follow. */
void name_case(const char *format, ...) GT_PRINTF(1, 2);

/* Fails the test, and adds the case's name and the instruction set to the message. */
#define fail_case(...) fail_case_at(__FILE__, __LINE__, __VA_ARGS__)
void fail_case_at(const char *file, int line, const char *format, ...) GT_PRINTF(3, 4);

/* As "F32 [2, 3]". Valid until the second call after this one. */
const char *tensor_text(gt_tensor t);

#define COUNTED(type, ...) (const type[]){__VA_ARGS__}, (int)(sizeof((type[]){__VA_ARGS__}) / sizeof(type))
#define TENSORS(...) COUNTED(gt_tensor, __VA_ARGS__)

/* F64 and I64 vectors, and an F64 leaf. */
#define VECTOR(...) vector_of(GT_F64, COUNTED(double, __VA_ARGS__))
#define INDICES(...) vector_of(GT_I64, COUNTED(double, __VA_ARGS__))
#define LEAF(...) gt_require_grad(VECTOR(__VA_ARGS__))
gt_tensor vector_of(gt_dtype dtype, const double *values, int count);

gt_tensor noise(gt_dtype dtype, gt_dims shape);
gt_tensor total(gt_tensor x);
gt_tensor append(gt_tensor flat, gt_tensor t); /* a vector, then all of t */

gt_tensor gradient_of_sum(gt_tensor output, gt_tensor input);
gt_tensor recorded_gradient(gt_tensor output, gt_tensor seed, gt_tensor input); /* with GT_CREATE_GRAPH */

/* A copy of t whose memory ends at an unreadable page; with `scrambled`, in reversed order of axes, with gaps, and
 * backwards along the first axis. */
gt_tensor guarded(gt_tensor t, bool scrambled);

/* Values agree within tolerance * (1 + |expected|), and NaN with NaN. Shapes and dtypes must be equal. */
#define expect_close(actual, expected, tolerance)                                                                      \
    expect_close_at(__FILE__, __LINE__, "the value", actual, expected, tolerance)
#define expect_values(actual, ...) expect_close(gt_cast(gt_flatten(actual, 0, -1), GT_F64), VECTOR(__VA_ARGS__), 1e-12)
void expect_close_at(const char *file, int line, const char *what, gt_tensor actual, gt_tensor expected,
                     double tolerance);

#define expect_shape(t, ...)                                                                                           \
    expect_close(gt_full(ctx, GT_U8, gt_shape(t), 0), gt_full(ctx, GT_U8, GT_DIMS(__VA_ARGS__), 0), 0)

/* Evaluates `call`, expects this error with `text` in its message, and clears it. */
#define expect_error(call, status, text) ((void)(call), expect_error_at(__FILE__, __LINE__, status, text))
void expect_error_at(const char *file, int line, gt_status status, const char *text);

/* Closes a stream from open_scratch, and expects that this text was written to it. */
void expect_written(FILE *scratch, const char *expected);

/* For CI's check that a test reaches every message. expect_error calls it. */
void log_message(const char *message);

/* The allocator grants this many more calls, and refuses the rest. INT64_MAX: all. */
void grant_allocations(int64_t count);

/* For the rest of the test. It starts with a byte that makes NaN. */
void fill_fresh_memory_with(unsigned char byte);

/* For n = 0, 1, ...: calls `prepare` on a fresh `ctx`, then `attempt` with the allocator refusing from its nth call on.
 * The error must be GT_ERROR_MEMORY; then `intact` runs, which may be NULL, and a second attempt must give the bits
 * that an undisturbed one does. Then the same with more and more room under a memory_limit. */
void fail_each_allocation(void (*prepare)(void), gt_tensor (*attempt)(void), void (*intact)(void));

#endif
