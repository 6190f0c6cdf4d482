/* Picks the variant for this CPU. */
#include "kernels/kernels.h"

#include <stdlib.h>
#include <string.h>

typedef void installer(kernel_set *set);

installer gt__install_baseline_f32, gt__install_baseline_f64;
#ifdef __x86_64__
installer gt__install_avx2_f32, gt__install_avx2_f64, gt__install_avx512_f32, gt__install_avx512_f64;
#endif

const char *gt__choose_kernels(kernel_set *sets) {
    const struct {
        const char *name;
        installer *f32, *f64;
        bool supported;
    } variants[] = {
        {"baseline", gt__install_baseline_f32, gt__install_baseline_f64, true},
#ifdef __x86_64__
        {"avx2", gt__install_avx2_f32, gt__install_avx2_f64,
         __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")},
        {"avx512", gt__install_avx512_f32, gt__install_avx512_f64,
         __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")},
#endif
    };
    const char *widest = getenv("GRADTAPE_ISA");
    size_t chosen = 0;
    while (chosen + 1 < sizeof variants / sizeof *variants && variants[chosen + 1].supported &&
           !(widest && strcmp(widest, variants[chosen].name) == 0))
        chosen++;
    variants[chosen].f32(&sets[GT_F32]);
    variants[chosen].f64(&sets[GT_F64]);
    return variants[chosen].name;
}
