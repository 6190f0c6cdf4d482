#include "kernels/elementwise/scalar.h"

#include "kernels/elementwise/run_map.h"

/* `in` has an element for each input, `step` bytes apart. */
ALWAYS_INLINE void run_once(const gt_context *ctx, const map *m, gt_dtype dtype, const map_parameters *parameters,
                            const char *in, size_t step, char *out) {
    const map_row row = {
        .count = 1,
        .out = out,
        .in = {in, in + step, in + 2 * step},
        .dtype = dtype,
        .parameters = parameters ? *parameters : NO_PARAMETERS,
    };
    row_function_of(ctx, m, dtype)(&row);
}

double gt__map_numbers(const gt_context *ctx, const map *m, gt_dtype dtype, const map_parameters *parameters, double x,
                       double y, double z) {
    if (dtype == GT_F32) {
        const float in[MAX_MAP_INPUTS] = {(float)x, (float)y, (float)z};
        float out = 0;
        run_once(ctx, m, GT_F32, parameters, (const char *)in, sizeof *in, (char *)&out);
        return (double)out;
    }
    const double in[MAX_MAP_INPUTS] = {x, y, z};
    double out = 0;
    run_once(ctx, m, GT_F64, parameters, (const char *)in, sizeof *in, (char *)&out);
    return out;
}
