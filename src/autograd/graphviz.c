/* The tape as a Graphviz file. */
#include "autograd/walk.h"
#include "core/call.h"

#include <gradtape/autograd.h>

/* Within a quoted label, where a backslash starts an escape and an ampersand an entity. */
static void print_text(FILE *stream, const char *text) {
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (*c == '"' || *c == '\\') (void)fputc('\\', stream);
        if (*c == '&') {
            (void)fputs("&amp;", stream);
        } else {
            (void)fputc(*c < ' ' ? ' ' : *c, stream);
        }
    }
}

static void print_node(FILE *stream, const node *n) {
    (void)fprintf(stream, "    n%" PRIu64 " [label=\"", n->number);
    print_text(stream, n->name);
    (void)fprintf(stream, "\\n%s %s\"%s];\n", gt_dtype_name((gt_dtype)n->dtype),
                  gt__shape_text(n->rank, shape_of(n)).text, is_leaf(n) ? ", shape=ellipse" : "");
    for (int i = 0; i < n->input_count; i++) {
        const node *input = inputs_of(n)[i];
        if (input) (void)fprintf(stream, "    n%" PRIu64 " -> n%" PRIu64 ";\n", input->number, n->number);
    }
}

static void print_graph(gt_context *ctx, FILE *stream, gt_tensor output) {
    if (!gt__check_pointer(ctx, stream, "the stream") || !gt__root(ctx, output)) return;
    walk w = {.ctx = ctx};
    gt__explore(&w, history_of(output), NULL, 0);
    if (ok(ctx)) {
        (void)fputs("digraph tape {\n    node [shape=box];\n", stream);
        for (const visit *v = w.finished; v; v = v->next) {
            print_node(stream, v->node);
        }
        (void)fputs("}\n", stream);
        gt__check_stream(ctx, stream);
    }
    gt__end_walk(&w);
}

gt_status gt_print_graph(FILE *stream, gt_tensor output) {
    call c;
    gt_context *ctx = ENTER(&c, output);
    if (ok(ctx)) print_graph(ctx, stream, output);
    return leave_with_status(&c);
}
