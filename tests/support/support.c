#include "support.h"
#include "op_table.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

DECLARE_COLLECTION(const test_entry *, tests);

gt_context *ctx;
const char *const instruction_sets[INSTRUCTION_SETS] = {"baseline", "avx2", "avx512"};

static char case_name[256];
static size_t outstanding;
static int64_t grants = INT64_MAX; /* calls until the allocator refuses */

/* Fresh memory is all NaN, so that a read of what was never written shows. */
enum { NAN_BYTE = 0xFF };
static unsigned char fresh_byte = NAN_BYTE;

/* Of the running test: why it counts as skipped, or "". Lacking an instruction set counts only if it ran on none. */
static char skip_reason[256];
static const char *lacked_set;
static bool ran_on_a_set;

static void *allocate(void *user, size_t size, size_t alignment) {
    (void)user;
    enum { LARGEST_BLOCK = 1 << 30 }; /* which a 32-bit process can have too */
    if (grants-- <= 0 || size > LARGEST_BLOCK) return NULL;
    outstanding += size;
    return memset(allocate_aligned(size, alignment), fresh_byte, size);
}

static void release(void *user, void *block, size_t size) {
    (void)user;
    outstanding -= size;
    free_aligned(block);
}

void grant_allocations(int64_t count) { grants = count; }

void fill_fresh_memory_with(unsigned char byte) { fresh_byte = byte; }

static void tear_down(void) {
    if (ctx && gt_error(ctx)) fail_case("%s", gt_error_message(ctx));
    gt_context_free(ctx);
    ctx = NULL;
    ck_assert_uint_eq(outstanding, 0);
}

void restart(gt_options options, const char *isa) {
    tear_down();
    if (isa) set_variable("GRADTAPE_ISA", isa);
    options.allocator = (gt_allocator){allocate, release, NULL};
    ctx = gt_context_new(&options);
    if (isa) set_variable("GRADTAPE_ISA", NULL);
}

bool can_run(int isa) {
#if defined(ONLY_SET)
    return strcmp(instruction_sets[isa], ONLY_SET) == 0;
#elif defined(__x86_64__)
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    const bool avx512 =
        __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    return (bool[INSTRUCTION_SETS]){true, avx2, avx2 && avx512}[isa];
#else
    return isa == 0;
#endif
}

bool restart_on(int isa, int threads) {
    if (!can_run(isa)) {
        lacked_set = instruction_sets[isa];
        return false;
    }
    ran_on_a_set = true;
    restart((gt_options){.threads = threads}, instruction_sets[isa]);
    ck_assert_str_eq(gt_instruction_set(ctx), instruction_sets[isa]);
    return true;
}

bool platform_has(facility needed) {
#if defined(__EMSCRIPTEN__)
    (void)needed;
    return false;
#elif defined(_WIN32)
    return needed != NEEDS_FORK;
#else
    (void)needed;
    return true;
#endif
}

void skip_test(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(skip_reason, sizeof skip_reason, format, arguments);
    va_end(arguments);
}

bool is_skipped(facility needed) {
    static const char *const names[] = {
        [NEEDS_FORK] = "fork",         [NEEDS_GUARD_PAGES] = "guard pages",
        [NEEDS_THREADS] = "threads",   [NEEDS_ROUNDING_MODES] = "rounding modes",
        [NEEDS_PIPES] = "named pipes", [NEEDS_FILE_SIZE_LIMITS] = "limit on the size of files",
    };
    if (platform_has(needed)) return false;
    skip_test("this platform has no %s", names[needed]);
    return true;
}

static void set_up(void) { restart((gt_options){.threads = 1}, NULL); }

gt_tensor vector_of(gt_dtype dtype, const double *values, int count) {
    return gt_cast(gt_from_data(ctx, GT_F64, GT_DIMS(count), values), dtype);
}

gt_tensor noise(gt_dtype dtype, gt_dims shape) { return gt_normal(ctx, dtype, shape, 0, 1); }
gt_tensor total(gt_tensor x) { return gt_sum(x, GT_ALL_AXES, false); }
gt_tensor append(gt_tensor flat, gt_tensor t) { return gt_cat(TENSORS(flat, gt_flatten(t, 0, -1)), 0); }

gt_tensor gradient_of_sum(gt_tensor output, gt_tensor input) {
    gt_tensor grad;
    gt_gradients(total(output), GT_NONE, &input, 1, &grad, 0);
    return grad;
}

gt_tensor recorded_gradient(gt_tensor output, gt_tensor seed, gt_tensor input) {
    gt_tensor grad;
    gt_gradients(output, seed, &input, 1, &grad, GT_CREATE_GRAPH);
    return grad;
}

static void unmap(void *pages) { unmap_guarded(pages, *(size_t *)pages); }

gt_tensor guarded(gt_tensor t, bool scrambled) {
    const gt_dims shape = gt_shape(t);
    const gt_dtype dtype = gt_dtype_of(t);
    const int64_t size = dtype == GT_U8 ? 1 : dtype == GT_F32 ? 4 : 8;
    gt_dims strides = shape;
    int64_t step = scrambled ? 2 : 1, above = 0;
    for (int i = 0; i < shape.count; i++) {
        const int axis = scrambled ? i : shape.count - 1 - i;
        strides.at[axis] = scrambled && axis == 0 ? -step : step;
        if (strides.at[axis] > 0) above += (shape.at[axis] - 1) * step;
        step *= shape.at[axis];
    }
    const size_t room = ((size_t)(step * size) / page_size() + 2) * page_size();
    char *pages = map_guarded(room);
    *(size_t *)pages = room;
    const gt_tensor copy = gt_wrap_strided(ctx, dtype, shape, strides, pages + room - (above + 1) * size, unmap, pages);
    gt_copy(copy, t);
    return copy;
}

void name_case(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(case_name, sizeof case_name, format, arguments);
    va_end(arguments);
}

void fail_case_at(const char *file, int line, const char *format, ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    _ck_assert_failed(file, line, "", "%s%son %s: %s", case_name, *case_name ? ", " : "",
                      ctx ? gt_instruction_set(ctx) : "no context", message);
}

const char *tensor_text(gt_tensor t) {
    static char texts[2][256];
    static int turn;
    turn = !turn;
    char *text = texts[turn];
    const gt_dims shape = gt_shape(t);
    int length = sprintf(text, "%s [", gt_dtype_name(gt_dtype_of(t)));
    for (int axis = 0; axis < shape.count; axis++) {
        length += sprintf(text + length, "%s%lld", axis ? ", " : "", (long long)shape.at[axis]);
    }
    (void)sprintf(text + length, "]");
    return text;
}

void expect_close_at(const char *file, int line, const char *what, gt_tensor actual, gt_tensor expected,
                     double tolerance) {
    const gt_scope scope = gt_no_grad_begin(ctx);
    const double *a = gt_data(gt_cast(actual, GT_F64), GT_F64), *e = gt_data(gt_cast(expected, GT_F64), GT_F64);
    if (!a || !e) fail_case_at(file, line, "%s %s", what, gt_error_message(ctx));
    const gt_dims shape = gt_shape(actual), wanted = gt_shape(expected);
    if (gt_dtype_of(actual) != gt_dtype_of(expected) || shape.count != wanted.count ||
        memcmp(shape.at, wanted.at, sizeof shape.at) != 0)
        fail_case_at(file, line, "%s is %s, not %s", what, tensor_text(actual), tensor_text(expected));
    for (int64_t i = 0, count = gt_numel(actual); i < count; i++)
        if (isfinite(e[i]) ? !(fabs(a[i] - e[i]) <= tolerance * (1 + fabs(e[i])))
                           : a[i] != e[i] && !(isnan(a[i]) && isnan(e[i])))
            fail_case_at(file, line, "%s, %s: element %ld is %.17g, not %.17g", what, tensor_text(actual), (long)i,
                         a[i], e[i]);
    gt_scope_end(scope);
}

void expect_written(FILE *scratch, const char *expected) {
    char text[2048];
    rewind(scratch);
    text[fread(text, 1, sizeof text - 1, scratch)] = '\0';
    ck_assert_int_eq(fclose(scratch), 0);
    ck_assert_str_eq(text, expected);
}

void log_message(const char *message) {
    const char *path = getenv("GRADTAPE_TEST_MESSAGES");
    FILE *log = path ? fopen(path, "a") : NULL;
    if (log) fprintf(log, "%s\n", message), fclose(log);
}

void expect_error_at(const char *file, int line, gt_status status, const char *text) {
    if (gt_error(ctx) != status || !strstr(gt_error_message(ctx), text))
        fail_case_at(file, line, "expected %s with '%s', but got %s: %s", gt_status_name(status), text,
                     gt_status_name(gt_error(ctx)), gt_error_message(ctx));
    log_message(gt_error_message(ctx));
    gt_clear_error(ctx);
}

/* The result of an undisturbed attempt, in a context of its own. */
static gt_tensor undisturbed(void (*prepare)(void), gt_tensor (*attempt)(void)) {
    set_up();
    prepare();
    const gt_tensor result = gt_cast(attempt(), GT_F64);
    return gt_from_data(gt_context_new(NULL), GT_F64, gt_shape(result), gt_data(result, GT_F64));
}

static void expect_same_bits(gt_tensor result, gt_tensor reference) {
    expect_close(gt_cast(result, GT_F64), gt_from_data(ctx, GT_F64, gt_shape(reference), gt_data(reference, GT_F64)),
                 0);
}

/* Fills the context up to its limit, but for `spared` pieces. */
static int crowd(gt_tensor *ballast, int64_t piece, int spared) {
    int count = 0;
    while (!gt_is_failed(ballast[count] = gt_empty(ctx, GT_U8, GT_DIMS(piece))))
        count++;
    gt_clear_error(ctx);
    for (; spared > 0 && count > 0; spared--)
        gt_release(ballast[--count]);
    return count;
}

void fail_each_allocation(void (*prepare)(void), gt_tensor (*attempt)(void), void (*intact)(void)) {
    enum { PIECES = 64 };
    const gt_tensor reference = undisturbed(prepare, attempt);
    const size_t limit = 2 * outstanding;
    for (int limited = 0; limited < 2; limited++)
        for (int n = 0, refused = true; refused; n++) {
            gt_tensor ballast[PIECES + 1];
            restart((gt_options){.threads = 1, .memory_limit = limited ? limit : 0}, NULL);
            prepare();
            int pieces = limited ? crowd(ballast, (int64_t)limit / PIECES, n) : 0;
            grants = limited ? INT64_MAX : n;
            gt_tensor result = attempt();
            grants = INT64_MAX;
            ck_assert(!limited || outstanding <= limit);
            while (pieces)
                gt_release(ballast[--pieces]);
            refused = gt_error(ctx) != GT_OK;
            if (refused) {
                expect_error(0, GT_ERROR_MEMORY, limited ? "memory limit" : "out of memory");
                if (intact) intact();
                result = attempt();
            }
            expect_same_bits(result, reference);
        }
    set_up();
    gt_context_free(gt_context_of(reference));
}

static bool is_listed(char **names, const char *name) {
    for (; *names; names++) {
        if (strcmp(*names, name) == 0) return true;
    }
    return false;
}

/* A name also selects the rows that are called NAME_something. */
static bool is_row_listed(char **names, const op_row *row) {
    for (char **name = names; *name; name++) {
        const size_t length = strlen(*name);
        if (strncmp(*name, row->name, length) == 0 && row->name[length] == '_') return true;
    }
    return is_listed(names, row->name) || is_listed(names, op_family(row));
}

static void begin_test(void) {
    case_name[0] = '\0';
    /* Without fork, a test that failed has left these as they were. */
    grants = INT64_MAX;
    fresh_byte = NAN_BYTE;
    ctx = NULL;
    outstanding = 0;
    skip_reason[0] = '\0';
    lacked_set = NULL;
    ran_on_a_set = false;
    set_up();
}

/* Check knows no skipped tests, and counts them as passed. tests/tally corrects that from these lines. */
static void end_test(void) {
    tear_down();
    if (lacked_set && !ran_on_a_set) skip_test("this build or CPU lacks the %s kernels", lacked_set);
    if (!*skip_reason) return;
    printf("SKIPPED test %s, as %s\n", tcase_name(), skip_reason);
    (void)fflush(stdout);
}

static TCase *add_case(Suite *suite, const char *name) {
    TCase *tests = tcase_create(name);
    tcase_add_checked_fixture(tests, begin_test, end_test);
    tcase_set_timeout(tests, 600);
    suite_add_tcase(suite, tests);
    return tests;
}

/* Adds the tests that `names` selects, or all without names, and returns their number. Each row of the op table is a
 * case of its own, so that even a crash is reported under the row's name. */
static int add_tests(Suite *suite, char **names) {
    int added = 0;
    TCase *plain = add_case(suite, "all");
    for (const test_entry *const *entry = __start_tests; entry < __stop_tests; entry++) {
        if ((*entry)->count < 0 || (*names && !is_listed(names, (*entry)->test.name))) continue;
        tcase_add_loop_test(plain, &(*entry)->test, 0, (*entry)->count);
        added++;
    }
    for (int i = 0; i < op_count(); i++) {
        const op_row row = op_at(i, SIZE_TEST);
        const bool whole_row = !*names || is_row_listed(names, &row);
        TCase *of_row = add_case(suite, row.name);
        for (const test_entry *const *entry = __start_tests; entry < __stop_tests; entry++) {
            const bool applies = (*entry)->count == EACH_OP || ((*entry)->count == EACH_FORMULA && row.formula);
            if (!applies || !(whole_row || is_listed(names, (*entry)->test.name))) continue;
            tcase_add_loop_test(of_row, &(*entry)->test, i, i + 1);
            added++;
        }
    }
    return added;
}

/* The arguments are names of tests, of rows of the op table, or of families of rows. */
int main(int argc, char **argv) {
    enum { SKIPPED = 77 }; /* the exit status that Meson takes so */
    (void)argc;
    Suite *suite = suite_create(argv[0]);
    const int added = add_tests(suite, argv + 1);
    SRunner *runner = srunner_create(suite);
    if (added == 0) {
        puts("No test, row or family of this suite has such a name.");
        srunner_free(runner);
        return SKIPPED;
    }
    for (int isa = 0; isa < INSTRUCTION_SETS; isa++) {
        if (!can_run(isa)) printf("SKIPPED: the %s kernels, which this build or CPU lacks\n", instruction_sets[isa]);
    }
    if (!platform_has(NEEDS_GUARD_PAGES)) puts("SKIPPED: catching reads past a view, as there are no guard pages");
    (void)fflush(stdout);
    srunner_run_all(runner, CK_ENV);
    const bool passed = srunner_ntests_failed(runner) == 0 && srunner_ntests_run(runner) > 0;
    srunner_free(runner);
    return passed ? 0 : 1;
}
