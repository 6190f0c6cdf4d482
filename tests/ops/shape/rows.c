/* Views, copies and joins: rows of the op table. */
#include "op_table.h"

OP(clone, "torch.clone", INPUTS({REAL(MATRIX)})) { return gt_clone(x[0]); }

OP(narrow, "lambda x: x.narrow(2, -3, 2)", INPUTS({REAL(BLOCK)})) { return gt_narrow(x[0], 2, -3, 2); }

OP(overlapping_narrows, "lambda x: x[..., :3] * x[..., 1:] * x[:, 1:2, 1:2]",
   INPUTS({REAL(SIZED(2, 32, 1024), SIZED(3, 8, 72), 4)})) {
    return gt_mul(temporary(gt_mul(temporary(gt_narrow(x[0], 2, 0, 3)), temporary(gt_narrow(x[0], 2, 1, 3)))),
                  temporary(gt_narrow(temporary(gt_narrow(x[0], 1, 1, 1)), 2, 1, 1)));
}

OP(squeeze, "lambda x: x.squeeze(1)", INPUTS({REAL(ROWS, 1, COLUMNS)})) { return gt_squeeze(x[0], 1); }

OP(unsqueeze, "lambda x: x.unsqueeze(-2)", INPUTS({REAL(BLOCK)})) { return gt_unsqueeze(x[0], -2); }

OP(permute, "lambda x: x.permute(2, 0, 1)", INPUTS({REAL(BLOCK)})) { return gt_permute(x[0], GT_DIMS(2, 0, 1)); }

OP(transpose, "lambda x: x.transpose(0, -1)", INPUTS({REAL(BLOCK)})) { return gt_transpose(x[0], 0, -1); }

OP(expand, "lambda x: x.expand(2, -1, 3)", INPUTS({REAL(SIZED(2, 160, 50000), 1)})) {
    return gt_expand(x[0], GT_DIMS(2, -1, 3));
}

OP(reshape, "lambda x: x.reshape(3, -1, 2)", INPUTS({REAL(OUTER, SIZED(3, 9, 48), INNER)})) {
    return gt_reshape(x[0], GT_DIMS(3, -1, 2));
}

OP(flatten, "lambda x: x.flatten(1, 2)", INPUTS({REAL(BLOCK)})) { return gt_flatten(x[0], 1, 2); }

OP(contiguous, "lambda x: x.contiguous()", INPUTS({REAL(BLOCK)})) { return gt_contiguous(x[0]); }

OP(cast, "lambda x: x.clone()", INPUTS({REAL(BLOCK)})) {
    return gt_cast(temporary(gt_cast(x[0], GT_F64)), gt_dtype_of(x[0]));
}

OP(cast_to_integers, "lambda x: x.long()", INPUTS({REAL(BLOCK)})) { return gt_cast(x[0], GT_I64); }

OP(cast_from_bytes, "lambda x: x * (x > 0).to(x.dtype)", INPUTS({REAL(BLOCK)})) {
    const gt_tensor mask = temporary(gt_gt(x[0], temporary(gt_scalar_like(x[0], 0))));
    return gt_mul(x[0], temporary(gt_cast(mask, gt_dtype_of(x[0]))));
}

OP(pad, "lambda x: F.pad(x, (-1, 2, 1, 0), value=0.5)", INPUTS({REAL(BLOCK)})) {
    return gt_pad(x[0], GT_DIMS(1, -1), GT_DIMS(0, 2), 0.5);
}

OP(unbind, "lambda x: x[:, 0] * x[:, 2]", INPUTS({REAL(OUTER, 3, SIZED(4, 40, 1536))})) {
    gt_tensor s[3];
    gt_unbind(x[0], 1, s, 3);
    temporary(s[1]);
    return gt_mul(temporary(s[0]), temporary(s[2]));
}

OP(split, "lambda x: x[..., :1] * x[..., 1:]", INPUTS({REAL(SIZED(2, 32, 1024), SIZED(3, 8, 72), 4)})) {
    gt_tensor s[2];
    gt_split(x[0], -1, (int64_t[]){1, 3}, s, 2);
    return gt_mul(temporary(s[0]), temporary(s[1]));
}

OP(cat, "lambda *x: torch.cat(x, 1)",
   INPUTS({REAL(OUTER, SIZED(1, 2, 12), SIZED(2, 16, 96))}, {REAL(OUTER, SIZED(3, 6, 36), SIZED(2, 16, 96))})) {
    return gt_cat(x, 2, 1);
}

OP(stack, "lambda *x: torch.stack(x, -1)", INPUTS({REAL(MATRIX)}, {REAL(MATRIX)})) { return gt_stack(x, 2, -1); }

OP(slice, "lambda x: x[..., 1::2]", INPUTS({REAL(BLOCK)})) { return gt_slice(x[0], -1, 1, INT64_MAX, 2); }

OP(slice_backwards, "lambda x: x[:, :-1].flip(1)", INPUTS({REAL(BLOCK)})) {
    return gt_slice(x[0], 1, -2, INT64_MIN, -1);
}

OP(select, "lambda x: x[:, -2]", INPUTS({REAL(BLOCK)})) { return gt_select(x[0], 1, -2); }

OP(slice_scatter, "lambda x, s: x.slice_scatter(s.expand_as(x[:, ::2]), 1, step=2)",
   INPUTS({REAL(BLOCK)}, {REAL(INNER)})) {
    return gt_slice_scatter(x[0], x[1], 1, 0, INT64_MAX, 2);
}

OP(select_scatter, "lambda x, s: x.select_scatter(s, 2, 1)", INPUTS({REAL(BLOCK)}, {REAL(OUTER, MIDDLE)})) {
    return gt_select_scatter(x[0], x[1], 2, 1);
}

OP(pad_reflect, "lambda x: F.pad(x, (3, -1, 1, 2), 'reflect')", INPUTS({REAL(BLOCK)})) {
    return gt_pad_with(x[0], GT_DIMS(1, 3), GT_DIMS(2, -1), GT_PAD_REFLECT);
}

OP(pad_replicate, "lambda x: F.pad(x, (0, 5, 2, 1), 'replicate')", INPUTS({REAL(BLOCK)})) {
    return gt_pad_with(x[0], GT_DIMS(2, 0), GT_DIMS(1, 5), GT_PAD_REPLICATE);
}

OP(pad_circular, "lambda x: F.pad(x, (-1, 2, 3, 1), 'circular')", INPUTS({REAL(BLOCK)})) {
    return gt_pad_with(x[0], GT_DIMS(3, -1), GT_DIMS(1, 2), GT_PAD_CIRCULAR);
}

OP(flip, "lambda x: x.flip(0, -1)", INPUTS({REAL(BLOCK)})) { return gt_flip(x[0], GT_DIMS(0, -1)); }

OP(roll, "lambda x: x.roll((1, -5), (1, 2))", INPUTS({REAL(BLOCK)})) {
    return gt_roll(x[0], GT_DIMS(1, -5), GT_DIMS(1, 2));
}

OP(roll_flat, "lambda x: x.roll(5)", INPUTS({REAL(BLOCK)})) { return gt_roll(x[0], GT_DIMS(5), GT_NO_DIMS); }

OP(diagonal, "lambda x: x.diagonal(-1, 2, 0)", INPUTS({REAL(BLOCK)})) { return gt_diagonal(x[0], -1, 2, 0); }

OP(tril, "lambda x: x.tril(-1)", INPUTS({REAL(BLOCK)})) { return gt_tril(x[0], -1); }

OP(triu, "lambda x: x.triu(1)", INPUTS({REAL(BLOCK)})) { return gt_triu(x[0], 1); }

OP(eye, "lambda x: x + torch.eye(*x.shape, dtype=x.dtype)", INPUTS({REAL(MATRIX)})) {
    const gt_dims shape = gt_shape(x[0]);
    return gt_add(x[0], temporary(gt_eye(gt_context_of(x[0]), gt_dtype_of(x[0]), shape.at[0], shape.at[1])));
}

/* With no spread the result is known, and the draws cost the same. */
OP(normal, "lambda x: x + torch.normal(1.5, 0, x.shape, dtype=x.dtype)", INPUTS({REAL(MATRIX)})) {
    return gt_add(x[0], temporary(gt_normal(gt_context_of(x[0]), gt_dtype_of(x[0]), gt_shape(x[0]), 1.5, 0)));
}
