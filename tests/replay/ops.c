/* Every row of the op table, replayed on new data. */
#include "op_table.h"
#include "twins.h"

static op_row row;
static gt_dtype real;
static bool of_second_order;
static gt_tensor inputs[MAX_INPUTS], result, seed;

static void build(void) {
    for (int i = 0; i < op_input_count(&row); i++) {
        inputs[i] = compared(op_draw(ctx, &row.inputs[i], real));
        if (gt_dtype_of(inputs[i]) == real) gt_require_grad(inputs[i]);
    }
    const gt_tensor y = op_call(&row, inputs);
    result = compared(gt_full(ctx, gt_dtype_of(y), gt_shape(y), 0));
    seed = gt_requires_grad(y) ? noise(gt_dtype_of(y), gt_shape(y)) : GT_NONE;
}

static void draw_new_inputs(int round) {
    (void)round;
    for (int i = 0; i < op_input_count(&row); i++) {
        gt_copy(inputs[i], op_draw(ctx, &row.inputs[i], real));
    }
}

STEP(step) {
    gt_tensor y = op_call(&row, inputs);
    gt_copy(result, y);
    if (gt_is_none(seed)) return;
    gt_tensor loss = total(gt_mul(y, seed));
    for (int i = 0; i < op_input_count(&row); i++) {
        gt_zero_grad(inputs[i]);
        if (!of_second_order || !gt_requires_grad(inputs[i])) continue;
        gt_tensor grad;
        gt_gradients(y, seed, &inputs[i], 1, &grad, GT_CREATE_GRAPH | GT_ALLOW_UNUSED);
        loss = gt_add(loss, gt_cast(total(gt_mul(grad, grad)), gt_dtype_of(loss)));
    }
    gt_backward(loss);
}

TEST_EACH(gives_the_same_bits_replayed, EACH_OP) {
    for (int form = 0; form < 4; form++) {
        real = form & 1 ? GT_F64 : GT_F32;
        of_second_order = form & 2;
        row = op_at(_i, form == 1 || form == 2 ? SIZE_TEST : SIZE_SMALL);
        name_case("%s in %s, of order %d", row.name, gt_dtype_name(real), 1 + of_second_order);
        expect_same_replayed((scenario){.build = build, .step = step, .before = draw_new_inputs, .isa = form % 3});
    }
}
