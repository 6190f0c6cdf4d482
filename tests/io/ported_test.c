/* The code of docs/from-pytorch.md gives PyTorch's results. tests/oracle/make_ported.py writes the fixture. */
#include "support.h"

#include <gradtape/io.h>
#include <gradtape/params_io.h>

#include "from_pytorch.inc"

#define PATH FIXTURES "/ported.safetensors"

enum { WIDTH = 6, HEADS = 2, CHANNELS = 3, WINDOW = 2, DILATION = 3 };

static gt_tensor from_pytorch(const char *name) {
    name_case("%s", name);
    return gt_load_one_safetensors(ctx, PATH, name);
}

TEST(attention_with_padding_then_a_same_convolution_then_batch_norm) {
    gt_params *model = gt_params_new(ctx, GT_F64);
    add_attention(model, GT_F64, WIDTH);
    const gt_layer conv = gt_params_conv(model, WIDTH, CHANNELS, GT_DIMS(WINDOW), 1, 0, "conv");
    const gt_layer norm = gt_params_batch_norm(model, CHANNELS, 0, "norm");
    gt_load_params(PATH, model, &(gt_load_options){.file_prefix = "model."});

    gt_tensor y = self_attention(model, from_pytorch("input"), from_pytorch("padding"), HEADS);
    y = own_batch_norm(same_conv(gt_transpose(y, 1, 2), conv, DILATION), norm, true);
    gt_backward(total(gt_sin(y)));

    expect_close(y, from_pytorch("output"), 1e-12);
    expect_close(norm.running_var, from_pytorch("after.running_var"), 1e-12);
    for (int i = 0; i < gt_params_count(model); i++) {
        const gt_params_entry entry = gt_params_at(model, i);
        char name[GT_MAX_NAME];
        (void)snprintf(name, sizeof name, "grad.%s", entry.name);
        if (!entry.is_buffer) expect_close(gt_grad(entry.tensor), from_pytorch(name), 1e-12);
    }
}
