/* What all kernels share. A kernel is a function
 *
 *     void gt__name(gt_context *ctx, const name_problem *problem);
 *
 * Its problem says everything about the work. It is a struct of the tensors that are written, then those that are
 * read (all as `const tensor *`, and NULL where optional), and then plain parameters. It holds no other pointers, but
 * to constants.
 *
 * The op has checked dtypes and shapes. The kernel deals with the rest: any strides in what it reads, empty tensors,
 * tiling, threads and scratch. Results are contiguous, unless the problem says otherwise. A kernel fails only for lack
 * of scratch, or for a bad element such as an index out of range, which it reports. It knows nothing of handles. */
#ifndef GT_KERNELS_KERNEL_H
#define GT_KERNELS_KERNEL_H

#include "base/tensor.h"
#include "base/threads.h"

/* How an op runs a kernel; kernels call each other directly. While an error stands it does nothing, and does not
 * evaluate its arguments, so the problem may use tensor_of on a result that has just been made. */
#define SOLVE(ctx, kernel, ...) (ok(ctx) ? ((kernel)(ctx, __VA_ARGS__), end_all_scratch(ctx)) : (void)0)

/* ---- Variants. A file that includes vector.h is compiled for F32 and for F64, on each instruction set. */

#if defined(__x86_64__) && !defined(ONLY_SET)
enum { BASELINE, AVX2, AVX512, INSTRUCTION_SETS };
#define EACH_VARIANT(name)                                                                                             \
    gt__##name##_baseline_f32, gt__##name##_baseline_f64, gt__##name##_avx2_f32, gt__##name##_avx2_f64,                \
        gt__##name##_avx512_f32, gt__##name##_avx512_f64
#else
enum { BASELINE, INSTRUCTION_SETS };
#define EACH_VARIANT(name) gt__##name##_baseline_f32, gt__##name##_baseline_f64
#endif

enum { VARIANT_COUNT = 2 * INSTRUCTION_SETS };

/* The place of a variant in EACH_VARIANT. */
static inline int variant_for(const gt_context *ctx, gt_dtype dtype) {
    INVARIANT(is_real(dtype));
    return 2 * ctx->instruction_set + (dtype == GT_F64);
}

/* In a family's header: declares a function of this type in every variant. Its file defines it as VARIANT(name). */
#define DECLARE_VARIANTS(function_type, name)                                                                          \
    function_type EACH_VARIANT(name);                                                                                  \
    __attribute__((unused)) static __typeof__(function_type) *const name##_variants[] = {EACH_VARIANT(name)}

/* The variant to run, as in SOLVE(ctx, VARIANT_FOR(ctx, softmax, x->dtype), &problem). */
#define VARIANT_FOR(ctx, name, dtype) name##_variants[variant_for(ctx, dtype)]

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
