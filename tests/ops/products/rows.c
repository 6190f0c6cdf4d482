/* Matrix products and attention: rows of the op table. */
#include "op_table.h"

OP(matmul, "torch.matmul",
   INPUTS({REAL(SIZED(3, 32, 256), SIZED(4, 32, 256))}, {REAL(SIZED(4, 32, 256), SIZED(2, 32, 256))})) {
    return gt_matmul(x[0], x[1]);
}

OP(matmul_batched, "torch.matmul",
   INPUTS({REAL(SIZED(2, 2, 8), 1, SIZED(2, 16, 64), SIZED(3, 16, 64))},
          {REAL(SIZED(2, 2, 8), SIZED(3, 16, 64), SIZED(2, 16, 64))})) {
    return gt_matmul(x[0], x[1]);
}

OP(matmul_rows, "torch.matmul", INPUTS({REAL(BLOCK)}, {REAL(INNER, SIZED(2, 16, 96))})) {
    return gt_matmul(x[0], x[1]);
}

OP(matmul_dot, "torch.matmul", INPUTS({REAL(SIZED(5, 1000, 300000))}, {REAL(SIZED(5, 1000, 300000))})) {
    return gt_matmul(x[0], x[1]);
}

OP(matmul_vector, "torch.matmul", INPUTS({REAL(MIDDLE)}, {REAL(BLOCK)})) { return gt_matmul(x[0], x[1]); }

OP(linear, "F.linear",
   INPUTS({REAL(SIZED(3, 32, 256), SIZED(4, 32, 256))}, {REAL(SIZED(2, 32, 256), SIZED(4, 32, 256))},
          {REAL(SIZED(2, 32, 256))})) {
    return gt_linear(x[0], x[1], x[2]);
}

OP(linear_rows, "F.linear", INPUTS({REAL(BLOCK)}, {REAL(SIZED(2, 16, 96), INNER)})) {
    return gt_linear(x[0], x[1], GT_NONE);
}

OP(attention, "lambda *x: F.scaled_dot_product_attention(*x, scale=0.3)",
   INPUTS({REAL(SIZED(2, 2, 16), SIZED(3, 8, 128), SIZED(2, 16, 64))},
          {REAL(SIZED(2, 2, 16), SIZED(4, 8, 128), SIZED(2, 16, 64))}, {REAL(SIZED(4, 8, 128), SIZED(3, 16, 64))})) {
    return gt_attention(x[0], x[1], x[2], (gt_attention_options){.scale = 0.3});
}

OP(attention_causal, "lambda *x: F.scaled_dot_product_attention(*x, is_causal=True)",
   INPUTS({REAL(SIZED(2, 2, 16), SIZED(3, 8, 128), SIZED(2, 16, 64))},
          {REAL(SIZED(2, 2, 16), SIZED(4, 8, 128), SIZED(2, 16, 64))}, {REAL(SIZED(4, 8, 128), SIZED(3, 16, 64))})) {
    return gt_attention(x[0], x[1], x[2], (gt_attention_options){.causal = true});
}

OP(attention_masked, "lambda *x: F.scaled_dot_product_attention(*x[:3], x[3].bool())",
   INPUTS({REAL(SIZED(2, 2, 16), SIZED(3, 8, 128), SIZED(2, 16, 64))},
          {REAL(SIZED(2, 2, 16), SIZED(4, 8, 128), SIZED(2, 16, 64))}, {REAL(SIZED(4, 8, 128), SIZED(3, 16, 64))},
          {MASK(SIZED(3, 8, 128), SIZED(4, 8, 128))})) {
    return gt_attention(x[0], x[1], x[2], (gt_attention_options){.mask = x[3]});
}

OP(attention_biased, "F.scaled_dot_product_attention",
   INPUTS({REAL(SIZED(2, 2, 16), SIZED(3, 8, 128), SIZED(2, 16, 64))},
          {REAL(SIZED(2, 2, 16), SIZED(4, 8, 128), SIZED(2, 16, 64))}, {REAL(SIZED(4, 8, 128), SIZED(3, 16, 64))},
          {REAL(SIZED(3, 8, 128), SIZED(4, 8, 128))})) {
    return gt_attention(x[0], x[1], x[2], (gt_attention_options){.mask = x[3]});
}

OP(attention_grouped, "lambda *x: F.scaled_dot_product_attention(*x, enable_gqa=True)",
   INPUTS({REAL(SIZED(4, 4, 16), SIZED(3, 8, 128), SIZED(2, 16, 64))},
          {REAL(SIZED(2, 2, 4), SIZED(4, 8, 128), SIZED(2, 16, 64))},
          {REAL(SIZED(2, 2, 4), SIZED(4, 8, 128), SIZED(3, 16, 64))})) {
    return gt_attention(x[0], x[1], x[2], (gt_attention_options){.grouped = true});
}

OP(attention_cached,
   "lambda q, k, v: F.scaled_dot_product_attention(q, k, v, torch.ones(q.shape[-2], k.shape[-2]).tril(2).bool())",
   INPUTS({REAL(SIZED(2, 2, 16), SIZED(2, 8, 128), SIZED(2, 16, 64))},
          {REAL(SIZED(2, 2, 16), SIZED(5, 12, 132), SIZED(2, 16, 64))}, {REAL(SIZED(5, 12, 132), SIZED(3, 16, 64))})) {
    return gt_attention(x[0], x[1], x[2], (gt_attention_options){.causal = true, .causal_offset = 2});
}

/* PyTorch has no rope. Its models multiply the pairs, as complex numbers, by these. */
#define TURNS(base, offset)                                                                                            \
    "torch.exp(1j * torch.outer(torch.arange(x.shape[-2], dtype=x.dtype) + " #offset ", " #base                        \
    " ** (torch.arange(0, x.shape[-1], 2, dtype=x.dtype) / -x.shape[-1])))"

OP(rope, "lambda x: torch.view_as_real(torch.complex(*x.chunk(2, -1)) * " TURNS(10000, 0) ").mT.flatten(-2)",
   INPUTS({REAL(BLOCK)})) {
    return gt_rope(x[0], (gt_rope_options){0});
}

OP(rope_interleaved,
   "lambda x: torch.view_as_real(torch.complex(x[..., ::2], x[..., 1::2]) * " TURNS(50, 15) ").flatten(-2)",
   INPUTS({REAL(BLOCK)})) {
    return gt_rope(x[0], (gt_rope_options){.base = 50, .offset = 15, .interleaved = true});
}

OP(rope_at_position,
   "lambda x, p: torch.view_as_real(torch.complex(*x.chunk(2, -1)) * " TURNS(10000, p + 3) ").mT.flatten(-2)",
   INPUTS({REAL(BLOCK)}, {INDEX(40, 1)})) {
    return gt_rope(x[0], (gt_rope_options){.offset = 3, .position = x[1]});
}
