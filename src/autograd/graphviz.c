/* The tape as a Graphviz file. */
#include "autograd/walk.h"

/* Within a quoted label, where a backslash starts an escape and an ampersand an entity. */
static void print_text(FILE *stream, const char *text) {
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (*c == '"' || *c == '\\') (void)fputc('\\', stream);
        if (*c == '&')
            (void)fputs("&amp;", stream);
        else
            (void)fputc(*c < ' ' ? ' ' : *c, stream);
    }
}

static void print_node(FILE *stream, const node *n) {
    const bool is_leaf = n->kind == NODE_LEAF || n->kind == NODE_FROZEN;
    (void)fprintf(stream, "    n%" PRIu64 " [label=\"", n->place);
    print_text(stream, n->name);
    (void)fprintf(stream, "\\n%s %s\"%s];\n", gt_dtype_name((gt_dtype)n->dtype),
                  gt__shape_text(n->rank, shape_of(n)).text, is_leaf ? ", shape=ellipse" : "");
    for (int i = 0; i < n->input_count; i++)
        if (inputs_of(n)[i])
            (void)fprintf(stream, "    n%" PRIu64 " -> n%" PRIu64 ";\n", inputs_of(n)[i]->place, n->place);
}

gt_status gt_print_graph(FILE *stream, gt_tensor output) {
    gt_context *ctx = ENTER(output);
    node *root = ok(ctx) && gt__check_pointer(ctx, stream, "the stream") ? gt__root(ctx, output) : NULL;
    if (!root) return status_of(ctx);
    walk w = {ctx, NULL, NULL};
    gt__explore(&w, root, 0);
    if (ok(ctx)) {
        (void)fputs("digraph tape {\n    node [shape=box];\n", stream);
        for (const visit *v = w.finished; v; v = v->next)
            print_node(stream, v->node);
        (void)fputs("}\n", stream);
        gt__check_stream(ctx, stream);
    }
    gt__end_walk(&w);
    return ctx->status;
}
