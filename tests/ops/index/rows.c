/* Indexing: rows of the op table. */
#include "op_table.h"

OP(index_select, "lambda x, i: x.index_select(1, i)", INPUTS({REAL(BLOCK)}, {INDEX(MIDDLE, SIZED(5, 8, 48))})) {
    return gt_index_select(x[0], 1, x[1]);
}

OP(embedding, "lambda x, i: x[i]",
   INPUTS({REAL(SIZED(4, 64, 4096), SIZED(3, 16, 64))}, {INDEX(SIZED(4, 64, 4096), OUTER, SIZED(3, 8, 72))})) {
    return gt_embedding(x[0], x[1]);
}

OP(gather, "lambda x, i: x.gather(1, i)",
   INPUTS({REAL(BLOCK)}, {INDEX(MIDDLE, OUTER, SIZED(4, 8, 48), SIZED(2, 16, 96))})) {
    return gt_gather(x[0], 1, x[1]);
}

OP(scatter_add, "lambda x, i, s: x.scatter_add(0, i, s[: len(i)])",
   INPUTS({REAL(SIZED(3, 32, 512), COLUMNS)}, {INDEX(SIZED(3, 32, 512), SIZED(4, 32, 512), SIZED(2, 32, 576))},
          {REAL(SIZED(5, 32, 512), SIZED(2, 32, 576))})) {
    return gt_scatter_add(x[0], 0, x[1], x[2]);
}

OP(sort, "lambda x: x.sort(1)[0]", INPUTS({REAL(BLOCK)})) { return gt_sort(x[0], 1, false, NULL); }

OP(sort_indices, "lambda x: x.sort(dim=-1, descending=True, stable=True)[1]",
   INPUTS({INDEX(3, SIZED(3, 32, 512), SIZED(5, 32, 576))})) {
    gt_tensor indices;
    temporary(gt_sort(x[0], -1, true, &indices));
    return indices;
}

OP(topk, "lambda x: x.topk(2)[0]", INPUTS({REAL(SIZED(2, 8, 64), SIZED(9, 128, 4608))})) {
    return gt_topk(x[0], 2, -1, true, NULL);
}
