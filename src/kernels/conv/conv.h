/* Convolution. sum(output * conv(input, weight)) is linear in each of the three, and the kernel computes any one from
 * the other two: the output, or the gradient of the input or of the weight from that of the output. */
#ifndef GT_KERNELS_CONV_CONV_H
#define GT_KERNELS_CONV_CONV_H

#include "kernels/geometry.h"
#include "kernels/kernel.h"

typedef enum {
    CONV_INPUT,  /* [samples, groups * in_channels, window.in...] */
    CONV_WEIGHT, /* [groups * out_channels, in_channels, window.size...] */
    CONV_OUTPUT, /* [samples, groups * out_channels, window.out...] */
    CONV_ROLES,
} conv_role;

typedef struct {
    geometry window;
    int64_t samples, groups;
    int64_t in_channels, out_channels; /* of one group */
} conv_sizes;

static inline bool has_no_products(const conv_sizes *s) {
    return s->samples == 0 || s->in_channels == 0 || s->out_channels == 0;
}

static inline bool is_depthwise(const conv_sizes *s) { return s->in_channels == 1 && s->out_channels == 1; }

/* Unless it is depthwise or has no products, one group of a sample, with its padding, has at most MAX_ELEMENTS. */
typedef struct {
    WRITES(result);
    READS(operands[CONV_ROLES], /* NULL for the wanted one */
          bias);                /* for each channel of a wanted input or output; optional */
    conv_role wanted;
    conv_sizes sizes;
} conv_problem;
FORM(conv_problem, NO_EFFECT, wanted, sizes);

typedef void conv_kernel(gt_context *ctx, const conv_problem *p);
DECLARE_VARIANTS(conv_kernel, conv);

#endif
