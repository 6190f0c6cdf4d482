/* Prints the op table as JSON, for oracle/table.py. */
#include "op_table.h"

static void print_string(const char *key, const char *text) {
    printf("\"%s\": \"", key);
    for (; *text; text++) {
        if (*text == '"' || *text == '\\' || (unsigned char)*text < ' ') {
            printf("\\u%04x", *text);
        } else {
            putchar(*text);
        }
    }
    printf("\", ");
}

static void print_dims(const char *key, gt_dims dims) {
    printf("\"%s\": [", key);
    for (int i = 0; i < dims.count; i++) {
        printf("%s%lld", i ? ", " : "", (long long)dims.at[i]);
    }
    printf("], ");
}

static void print_inputs(const op_row *row) {
    static const char *const kinds[] = {[INPUT_REAL] = "real",
                                        [INPUT_POSITIVE] = "positive",
                                        [INPUT_INDEX] = "index",
                                        [INPUT_MASK] = "mask",
                                        [INPUT_LISTED] = "listed"};
    for (int i = 0; i < op_input_count(row); i++) {
        const op_input *input = &row->inputs[i];
        printf("%s{", i ? ", " : "");
        print_string("kind", kinds[input->kind]);
        print_dims("shape", input->shape);
        print_dims("listed", input->listed);
        printf("\"scale\": %.17g, \"offset\": %.17g, \"end\": %lld}", input->scale, input->offset,
               (long long)input->end);
    }
}

static void print_row(int index) {
    const op_row row = op_at(index, SIZE_TEST);
    print_string("name", row.name);
    print_string("family", op_family(&row));
    print_string("torch", row.torch);
    print_string("call", row.call ? row.call : "");
    print_string("along_axis", row.along_axis ? row.along_axis : "");
    printf("\"parameters\": ["); /* as strings, since JSON has no infinity */
    for (int i = 0; i < row.parameter_count; i++) {
        printf("%s\"%.17g\"", i ? ", " : "", row.parameters[i]);
    }
    printf("], \"inputs\": [");
    for (op_size size = SIZE_TEST; size < SIZE_COUNT; size++) {
        const op_row sized = op_at(index, size);
        printf("%s[", size == SIZE_TEST ? "" : ", ");
        print_inputs(&sized);
        printf("]");
    }
    printf("]");
}

int main(void) {
    printf("[\n");
    for (int i = 0; i < op_count(); i++) {
        printf("%s{", i ? ",\n" : "");
        print_row(i);
        printf("}");
    }
    printf("\n]\n");
    return 0;
}
