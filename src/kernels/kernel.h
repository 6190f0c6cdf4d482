/* What all kernels share. A kernel is a function
 *
 *     void gt__name(gt_context *ctx, const name_problem *problem);
 *
 * Its problem says everything about the work. It is a struct of the tensors that are written, then those that are
 * read (all as `const tensor *`, and NULL where optional), and then plain parameters. Any other pointer in it leads to
 * a constant, or to settings that the op has named as a `dependency`.
 *
 * The op has checked dtypes and shapes. The kernel deals with the rest: any strides in what it reads, empty tensors,
 * tiling, threads and scratch. Results are contiguous, unless the problem says otherwise. A kernel fails only for lack
 * of scratch, or for a bad element such as an index out of range, which it reports. It knows nothing of handles. */
#ifndef GT_KERNELS_KERNEL_H
#define GT_KERNELS_KERNEL_H

#include "base/observer.h"
#include "base/tensor.h"
#include "base/threads.h"

/* After a problem's struct: which of its tensors is the last that is written, which is the last of all, and the
 * kernel's effects. It is all that a replay needs to know of a kernel. */
#define FORM(type, last_written, last_tensor, kernel_effects)                                                          \
    __attribute__((unused)) static const problem_form type##_form = {                                                  \
        .size = sizeof(type),                                                                                          \
        .tensors = offsetof(type, last_tensor) / sizeof(const tensor *) + 1,                                           \
        .written = offsetof(type, last_written) / sizeof(const tensor *) + 1,                                          \
        .effects = (kernel_effects),                                                                                   \
    }

/* The same for a kernel that only checks values. */
#define CHECK_FORM(type, last_tensor)                                                                                  \
    __attribute__((unused)) static const problem_form type##_form = {                                                  \
        .size = sizeof(type),                                                                                          \
        .tensors = offsetof(type, last_tensor) / sizeof(const tensor *) + 1,                                           \
        .effects = CHECKS_VALUES,                                                                                      \
    }

ALWAYS_INLINE const void *observed(gt_context *ctx, any_kernel *kernel, const problem_form *form, const void *problem) {
    if (UNLIKELY(ctx->observer)) ctx->observer->kernel_runs(ctx, kernel, form, problem);
    return problem;
}

/* How an op runs a kernel, as in SOLVE(ctx, gt__copy, copy_problem, {.out = to, .x = from}); kernels call each other
 * directly. While an error stands it does nothing, and does not evaluate its arguments, so the problem may use
 * tensor_of on a result that has just been made. */
#define SOLVE(ctx, kernel, type, ...) SOLVE_AT(ctx, kernel, type, (&(type)__VA_ARGS__))
#define SOLVE_AT(ctx, kernel, type, problem)                                                                           \
    (ok(ctx) ? ((kernel)(ctx, (const type *)observed(ctx, (any_kernel *)(kernel), &type##_form, problem)),             \
                end_all_scratch(ctx))                                                                                  \
             : (void)0)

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
