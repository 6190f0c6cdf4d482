/* What all kernels share. A kernel is a function
 *
 *     void gt__name(gt_context *ctx, const name_problem *problem);
 *
 * Its problem says everything about the work, and is all that a replay knows of it:
 *
 *     typedef struct {
 *         WRITES(values, positions);
 *         READS(x);
 *         int axis;
 *     } sort_problem;
 *     FORM(sort_problem, NO_EFFECT, axis);
 *
 * Each name in the two lists is a `const tensor *` (or an array of them), and NULL where optional. A tensor that is
 * both read and written goes in the first. The rest are plain parameters, and .ci/audit.py refuses a tensor there. Any
 * other pointer leads to a constant, or to settings whose end the op has given to note_dependency.
 *
 * The op has checked dtypes and shapes. The kernel deals with the rest: any strides in what it reads, empty tensors,
 * tiling, threads and scratch. Results are contiguous, unless the problem says otherwise. A kernel fails only for lack
 * of scratch, or for a bad element such as an index out of range, which it reports. It knows nothing of handles. */
#ifndef GT_KERNELS_KERNEL_H
#define GT_KERNELS_KERNEL_H

#include "base/observer.h"
#include "base/tensor.h"
#include "base/threads.h"

typedef const tensor *tensor_pointer;

/* Declares the fields, and lays over them one member that measures them. */
#define TENSOR_LIST(list, ...)                                                                                         \
    union {                                                                                                            \
        struct {                                                                                                       \
            tensor_pointer __VA_ARGS__;                                                                                \
        };                                                                                                             \
        struct {                                                                                                       \
            tensor_pointer __VA_ARGS__;                                                                                \
        } list;                                                                                                        \
    }

#define WRITES(...) TENSOR_LIST(all_written, __VA_ARGS__)
#define READS(...) TENSOR_LIST(all_read, __VA_ARGS__)
#define WRITES_NOTHING __extension__ tensor_pointer all_written[0]
#define READS_NOTHING __extension__ tensor_pointer all_read[0]

#define LIST_BYTES(type, list) sizeof(((type *)NULL)->list)

/* An entry of a list of problem_fields for each name after the first argument. */
#define FIELD(type, name) {offsetof(type, name), sizeof(((type *)NULL)->name)},
#define FIELDS_0(type, effects)
#define FIELDS_1(type, effects, a) FIELD(type, a)
#define FIELDS_2(type, effects, a, ...) FIELD(type, a) FIELDS_1(type, effects, __VA_ARGS__)
#define FIELDS_3(type, effects, a, ...) FIELD(type, a) FIELDS_2(type, effects, __VA_ARGS__)
#define FIELDS_4(type, effects, a, ...) FIELD(type, a) FIELDS_3(type, effects, __VA_ARGS__)
#define FIELDS_5(type, effects, a, ...) FIELD(type, a) FIELDS_4(type, effects, __VA_ARGS__)
#define FIELDS_6(type, effects, a, ...) FIELD(type, a) FIELDS_5(type, effects, __VA_ARGS__)
#define FIELDS_7(type, effects, a, ...) FIELD(type, a) FIELDS_6(type, effects, __VA_ARGS__)
#define NINTH(a, b, c, d, e, f, g, h, i, ...) i
#define FIELDS(type, ...)                                                                                              \
    NINTH(__VA_ARGS__, FIELDS_7, FIELDS_6, FIELDS_5, FIELDS_4, FIELDS_3, FIELDS_2, FIELDS_1, FIELDS_0, 0)              \
    (type, __VA_ARGS__)
#define FIRST(a, ...) (a)

/* GCC can tell which bytes of a struct are padding, so its builds with invariants assert that FORM lists all others. */
#if defined(CHECK_INVARIANTS) && !defined(__clang__) && __GNUC__ >= 11
#define PADDING_CLEARER(type)                                                                                          \
    __attribute__((unused)) static void type##_clear_padding(void *problem) {                                          \
        __builtin_clear_padding((type *)problem);                                                                      \
    }
#define PADDING_CLEARER_OF(type) type##_clear_padding
#else
#define PADDING_CLEARER(type)
#define PADDING_CLEARER_OF(type) NULL
#endif

/* After a problem's struct: the kernel_effect flags of its kernels, and then its plain parameters, which a replay's
 * checks compare. A struct that has padding is listed by its fields. Invariants assert that nothing is missing. */
#define FORM(type, ...)                                                                                                \
    _Static_assert(offsetof(type, all_written) == 0 && offsetof(type, all_read) == LIST_BYTES(type, all_written),      \
                   "a problem starts with WRITES, and then READS");                                                    \
    PADDING_CLEARER(type)                                                                                              \
    static const problem_field type##_parameters[] = {FIELDS(type, __VA_ARGS__){0, 0}};                                \
    __attribute__((unused)) static const problem_form type##_form = {                                                  \
        .size = sizeof(type),                                                                                          \
        .tensors = (LIST_BYTES(type, all_written) + LIST_BYTES(type, all_read)) / sizeof(tensor_pointer),              \
        .written = LIST_BYTES(type, all_written) / sizeof(tensor_pointer),                                             \
        .effects = FIRST(__VA_ARGS__, 0),                                                                              \
        .parameters = type##_parameters,                                                                               \
        .clear_padding = PADDING_CLEARER_OF(type),                                                                     \
    }

/* Whether a kernel that has just run did no more than its form says. Any may lack memory, or F64. */
static inline bool has_only_its_effects(const gt_context *ctx, const problem_form *form, const void *problem,
                                        uint64_t stream_before) {
    const gt_status status = ctx->error.status;
    const bool refused_values = status != GT_OK && status != GT_ERROR_MEMORY && status != GT_ERROR_DTYPE;
    if (refused_values && !(form->effects & CHECKS_VALUES)) return false;
    if (ctx->random == stream_before || (form->effects & USES_STREAM)) return true;
    const tensor *out = *(const tensor_pointer *)problem;
    return out && (const void *)out->data == &ctx->random; /* as a copy to gt_random_state's tensor */
}

ALWAYS_INLINE void observed(gt_context *ctx, any_kernel *kernel, const problem_form *form, const void *problem) {
    if (UNLIKELY(ctx->observer)) ctx->observer->kernel_runs(ctx, kernel, form, problem);
}

/* How an op runs a kernel, as in SOLVE(ctx, gt__copy, copy_problem, {.out = to, .x = from}); kernels call each other
 * directly. While an error stands it does nothing, and does not evaluate its arguments, so the problem may use
 * tensor_of on a result that has just been made. */
#define SOLVE(ctx, kernel, type, ...) SOLVE_AT(ctx, kernel, type, (&(type)__VA_ARGS__))
#define SOLVE_AT(ctx, kernel, type, problem)                                                                           \
    do {                                                                                                               \
        if (!ok(ctx)) break;                                                                                           \
        const uint64_t stream_before_kernel = (ctx)->random;                                                           \
        const type *const problem_to_solve = (problem);                                                                \
        observed(ctx, (any_kernel *)(kernel), &type##_form, problem_to_solve);                                         \
        (kernel)(ctx, problem_to_solve);                                                                               \
        INVARIANT(has_only_its_effects(ctx, &type##_form, problem_to_solve, stream_before_kernel));                    \
        end_all_scratch(ctx);                                                                                          \
    } while (false)

/* ---- Variants. A file that includes vector.h is compiled for F32 and for F64, on each instruction set. */

#ifdef WITHOUT_F64 /* F64 tensors can then be made, copied and cast, but not computed with */
enum { HAS_F64 = false };
#define EACH_DTYPE(name, set) gt__##name##_##set##_f32
#else
enum { HAS_F64 = true };
#define EACH_DTYPE(name, set) gt__##name##_##set##_f32, gt__##name##_##set##_f64
#endif

#if defined(__x86_64__) && !defined(ONLY_SET)
enum { BASELINE, AVX2, AVX512, INSTRUCTION_SETS };
#define EACH_VARIANT(name) EACH_DTYPE(name, baseline), EACH_DTYPE(name, avx2), EACH_DTYPE(name, avx512)
#else
enum { BASELINE, INSTRUCTION_SETS };
#define EACH_VARIANT(name) EACH_DTYPE(name, baseline)
#endif

enum { VARIANTS_PER_SET = 1 + HAS_F64, VARIANT_COUNT = VARIANTS_PER_SET * INSTRUCTION_SETS };

/* For an op's own intermediate results. */
#define WIDEST_REAL (HAS_F64 ? GT_F64 : GT_F32)

static inline bool is_left_out(gt_dtype dtype) { return !HAS_F64 && dtype == GT_F64; }

/* Stands in for every kernel that is left out, and reports that. */
void gt__refuse_f64(gt_context *ctx, const void *problem);

/* The place of a variant in EACH_VARIANT. */
static inline int variant_for(const gt_context *ctx, gt_dtype dtype) {
    INVARIANT(is_real(dtype) && !is_left_out(dtype));
    return VARIANTS_PER_SET * ctx->instruction_set + (HAS_F64 && dtype == GT_F64);
}

/* In a family's header: declares a function of this type in every variant. Its file defines it as VARIANT(name). */
#define DECLARE_VARIANTS(function_type, name)                                                                          \
    function_type EACH_VARIANT(name);                                                                                  \
    __attribute__((unused)) static __typeof__(function_type) *const name##_variants[] = {EACH_VARIANT(name)}

/* The variant to run, as in SOLVE(ctx, VARIANT_FOR(ctx, softmax, x->dtype), ...). For a function that is not a
 * kernel, the caller must have ruled out a dtype that is left out. */
#define VARIANT_FOR(ctx, name, dtype)                                                                                  \
    (is_left_out(dtype) ? (__typeof__(&*name##_variants[0]))(void (*)(void))gt__refuse_f64                             \
                        : name##_variants[variant_for(ctx, dtype)])

/* The widest that the CPU has and GRADTAPE_ISA allows. */
int gt__choose_instruction_set(void);

/* ---- Scratch that all threads share. A job has more for each of its threads. */

/* Aligned for vectors, with unspecified contents; NULL on failure. It ends with the SOLVE around it. */
void *gt__scratch(gt_context *ctx, int64_t count, size_t size);

/* Ends one early, to lower the peak. Does nothing for any other pointer. */
void gt__end_scratch(gt_context *ctx, const void *scratch);

void gt__end_all_scratch(gt_context *ctx);

ALWAYS_INLINE void end_all_scratch(gt_context *ctx) {
    if (ctx->scratch) gt__end_all_scratch(ctx);
}

/* Hands out the parts of a scratch block. With no block it only measures, so one function both sizes and lays out. */
typedef struct {
    char *start;
    int64_t used;
} carver;

enum { WIDEST_VECTOR_BYTES = 64 };

static inline void *carve(carver *scratch, int64_t count, size_t size) {
    char *part = scratch->start ? scratch->start + scratch->used : NULL;
    scratch->used += round_up(count * (int64_t)size, WIDEST_VECTOR_BYTES);
    return part;
}

/* Fetches what lies a page further on, where the processor's own prefetching stops. Any address will do. */
ALWAYS_INLINE void prefetch_next_page(const void *at) {
    enum { PAGE_BYTES = 4096 };
    __builtin_prefetch((const void *)((uintptr_t)at + PAGE_BYTES)); /* NOLINT(performance-no-int-to-ptr) */
}

#endif
