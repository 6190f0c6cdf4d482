/* What one core can do at best, with the instruction set that the context uses. */
#include "workload.h"

#include <string.h>

enum { CHAINS = 12, PER_CHAIN = 1 << 24, PASS_BYTES = 8 << 20 };

typedef float narrow __attribute__((vector_size(16)));
typedef float wide __attribute__((vector_size(32)));
typedef float widest __attribute__((vector_size(64)));

static volatile float opaque = 0.5F; /* keeps the compiler from knowing the values, or dropping the results */

/* Enough independent chains to fill the pipelines. The arrays that `lanes` does not pick fold away. */
static inline __attribute__((always_inline)) void chains(int lanes) {
    const float factor = opaque;
    narrow a[CHAINS];
    wide b[CHAINS];
    widest c[CHAINS];
#pragma GCC unroll 12
    for (int i = 0; i < CHAINS; i++) {
        a[i] = (narrow){opaque}, b[i] = (wide){opaque}, c[i] = (widest){opaque};
    }
    for (int step = 0; step < PER_CHAIN / lanes; step++) {
#pragma GCC unroll 12
        for (int i = 0; i < CHAINS; i++) {
            a[i] = a[i] * factor + factor, b[i] = b[i] * factor + factor, c[i] = c[i] * factor + factor;
        }
    }
#pragma GCC unroll 12
    for (int i = 0; i < CHAINS; i++) {
        opaque = (lanes == 4 ? a[i][0] : lanes == 8 ? b[i][0] : c[i][0]) / 2;
    }
}

#ifdef __x86_64__
__attribute__((target("avx2,fma"))) static void avx2_chains(void) { chains(8); }
__attribute__((target("avx512f"))) static void avx512_chains(void) { chains(16); }
#else
#define avx2_chains() chains(4)
#define avx512_chains() chains(4)
#endif

/* 2^24 * 12 multiply-adds of floats, in registers. */
static void run_multiply_adds(const workload *w) {
    const char *instruction_set = gt_instruction_set(w->model.ctx);
    if (strcmp(instruction_set, "avx512") == 0) {
        avx512_chains();
    } else if (strcmp(instruction_set, "avx2") == 0) {
        avx2_chains();
    } else {
        chains(4);
    }
}

/* Reads 8 MiB and writes 8 MiB, as the op workloads must at least. */
static void run_memory_pass(const workload *w) {
    static char from[PASS_BYTES];
    static char to[PASS_BYTES];
    (void)w;
    if (!from[0]) memset(from, 1, sizeof from);
    __asm__ volatile("" : : "r"(from), "r"(to) : "memory");
    opaque = memchr(from, 0, sizeof from) ? 0 : 0.5F;
    memset(to, 1, sizeof to);
}

bool prepare_roof(workload *w, const request *r) {
    if (strcmp(r->kind, "multiply_adds") == 0) w->step = run_multiply_adds;
    if (strcmp(r->kind, "memory_pass") == 0) w->step = run_memory_pass;
    return w->step != NULL;
}
