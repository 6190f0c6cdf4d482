#include "kernels/kernel.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

/* ---- Variants */

#ifdef ONLY_SET /* the name of the only one, which takes the baseline's place */
static const char *const instruction_set_names[] = {ONLY_SET};
#else
static const char *const instruction_set_names[] = {"baseline", "avx2", "avx512"};
#endif

static int widest_supported(void) {
#if defined(__x86_64__) && !defined(ONLY_SET)
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return BASELINE;
    const bool has_avx512 =
        __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    return has_avx512 ? AVX512 : AVX2;
#else
    return BASELINE;
#endif
}

int gt__choose_instruction_set(void) {
    const int widest = widest_supported();
    if (widest == BASELINE) return BASELINE;
    const char *limit = getenv("GRADTAPE_ISA");
    for (int set = BASELINE; limit && set < widest; set++) {
        if (strcmp(limit, instruction_set_names[set]) == 0) return set;
    }
    return widest;
}

const char *gt_instruction_set(const gt_context *ctx) { return ctx ? instruction_set_names[ctx->instruction_set] : ""; }

void gt__refuse_f64(gt_context *ctx, const void *problem) {
    (void)problem;
    gt__report(ctx, GT_ERROR_DTYPE, "cannot compute in F64, as gradtape was built without it; gt_cast converts");
}

/* ---- Scratch */

/* Takes up the first BLOCK_ALIGNMENT bytes of its block. */
typedef struct scratch_block {
    struct scratch_block *next;
    size_class bin;
} scratch_block;

static void *contents_of(scratch_block *block) { return (char *)block + BLOCK_ALIGNMENT; }

void *gt__scratch(gt_context *ctx, int64_t count, size_t size) {
    INVARIANT(count >= 0);
    const int64_t bytes = min64(saturating_product(count, (int64_t)size), INT64_MAX / 2) + BLOCK_ALIGNMENT;
    scratch_block *block = ok(ctx) ? take_block(ctx, bytes) : NULL;
    if (!block) return NULL;
    *block = (scratch_block){.next = ctx->scratch, .bin = class_of(bytes)};
    ctx->scratch = block;
    return contents_of(block);
}

static void unlink_scratch(gt_context *ctx, scratch_block **link) {
    scratch_block *block = *link;
    *link = block->next;
    give_block(ctx, block, block->bin);
}

void gt__end_scratch(gt_context *ctx, const void *scratch) {
    scratch_block **link = &ctx->scratch;
    while (*link && contents_of(*link) != scratch) {
        link = &(*link)->next;
    }
    if (*link) unlink_scratch(ctx, link);
}

void gt__end_all_scratch(gt_context *ctx) {
    while (ctx->scratch) {
        unlink_scratch(ctx, &ctx->scratch);
    }
}
