/* safetensors, and loading by name. */
#include "files.h"

#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

/* Single quotes become double ones, and `data` bytes of zeros follow the header. */
static const char *safetensors_of(const char *header, size_t data) {
    char bytes[512] = "";
    bytes[0] = (char)snprintf(bytes + 8, 256, "%s", header);
    for (char *quote = bytes + 8; (quote = strchr(quote, '\''));)
        *quote = '"';
    return file_of(bytes, 8 + strlen(header) + data);
}

TEST(safetensors_of_each_type) {
    static const char *const names[] = {"float64", "float32", "float16", "bfloat16", "int64",  "int32",
                                        "int16",   "int8",    "uint64",  "uint32",   "uint16", "uint8"};
    for (int i = 0; i < 12; i++) {
        /* A float goes into either width, and U8 into I64 too. */
        for (int wide = i >= 4 && i < 11; wide < 2; wide++) {
            const gt_tensor expected = grid(i < 4 ? wide ? GT_F64 : GT_F32 : wide ? GT_I64 : GT_U8, i < 8);
            const gt_tensor t = zeros_like(expected);
            gt_load_safetensors(FIXTURE("types.safetensors"), NAMED({names[i], t}));
            expect_close(t, expected, 0);
        }
    }
    const gt_tensor mask = grid(GT_U8, false), scalar = gt_full(ctx, GT_F32, GT_NO_DIMS, 0);
    gt_load_safetensors(FIXTURE("types.safetensors"), NAMED({"bool", mask}, {"a \"b\"\\\n/é😀", scalar},
                                                            {"empty", gt_empty(ctx, GT_F32, GT_DIMS(0, 3))}));
    expect_values(mask, 0, 1, 0, 1, 0, 1);
    expect_values(scalar, 2.5);
}

TEST(safetensors_are_visited_without_their_metadata) {
    visits listed = {0}, loaded = {0};
    gt_list_safetensors(ctx, FIXTURE("types.safetensors"), note, &listed);
    gt_load_all_safetensors(ctx, FIXTURE("types.safetensors"), note, &loaded);
    ck_assert_int_eq(listed.count, 15);
    ck_assert_str_eq(listed.text, loaded.text);
    ck_assert(gt_is_none(listed.brain_float));
    expect_close(loaded.brain_float, grid(GT_F32, true), 0);
    expect_error(gt_list_safetensors(ctx, FIXTURE("types.safetensors"), NULL, NULL), GT_ERROR_ARGUMENT,
                 "the visitor is NULL");
}

TEST(an_unsupported_entry_matters_only_when_it_is_loaded) {
    const char *path = FIXTURE("extras.safetensors");
    const gt_tensor a = VECTOR(0, 0);
    gt_load_safetensors(path, NAMED({"a", a}));
    expect_values(a, 1, 2);
    visits seen = {0};
    expect_error(gt_load_one_safetensors(ctx, path, "fp8"), GT_ERROR_FORMAT,
                 "'fp8' is F8_E4M3 with 1 axes, which is not supported");
    gt_load_all_safetensors(ctx, path, note, &seen);
    ck_assert_int_eq(seen.loaded, 1);
    ck_assert_str_eq(seen.text, "a F32 1;fp8 F8_E4M3 1;");
}

static void free_context(const gt_file_entry *entry, void *user) {
    note(entry, user);
    gt_context_free(ctx);
}

TEST(a_visitor_cannot_free_the_context) {
    visits seen = {0};
    expect_error(gt_list_safetensors(ctx, FIXTURE("types.safetensors"), free_context, &seen), GT_ERROR_ARGUMENT,
                 "a callback cannot free its own context");
    ck_assert_int_eq(seen.count, 1);
}

static void expect_bad_safetensors(const char *path, const char *text) {
    visits seen = {0};
    expect_error(gt_list_safetensors(ctx, path, note, &seen), GT_ERROR_FORMAT, text);
    char bytes[512];
    const size_t size = read_file(path, bytes, sizeof bytes);
    expect_error(gt_list_safetensors_memory(ctx, bytes, size, note, &seen), GT_ERROR_FORMAT, text);
    ck_assert_int_eq(seen.count, 0);
}

TEST(safetensors_that_are_damaged) {
    static const struct {
        const char *header;
        size_t data;
        const char *text;
    } cases[] = {
        {"[]", 0, "its header is not a JSON object: it is an array"},
        {"{'a':1,'a':1}", 0, "its header is not a JSON object: duplicate"},
        {"{'a':1}", 0, "'a' has no proper dtype, shape and data_offsets"},
        {"{'a':{'dtype':'U8','shape':[-1],'data_offsets':[0,1]}}", 1, "has no proper"},
        {"{'a':{'dtype':'U8','shape':[1],'data_offsets':[1,0]}}", 1, "has no proper"},
        {"{'a':{'dtype':'U8','shape':[2],'data_offsets':[0,2]}}", 1, "ends at byte 2 of the data, which has only 1"},
        {"{'a':{'dtype':'F32','shape':[2],'data_offsets':[0,4]}}", 4, "'a' has 4 bytes, which is wrong for F32 [2]"},
        {"{'a':{'dtype':'U8','shape':[4294967296,4294967296],'data_offsets':[0,0]}}", 0, "which is wrong for U8"},
        {"{'a':{'dtype':'U8','shape':[1],'data_offsets':[0,1]}}", 2, "do not add up to its data: none has byte 1"},
        {"{'a':{'dtype':'U8','shape':[1],'data_offsets':[1,2]}}", 2, "none has byte 0"},
        {"{'a':{'dtype':'F32','shape':[],'data_offsets':[0,4]},'b':{'dtype':'F32','shape':[],'data_offsets':[2,6]}}", 8,
         "the data of 'a' and 'b' overlap"},
        {"{'a':{'dtype':'U8','shape':[],'data_offsets':[0,1]},'b':{'dtype':'U8','shape':[],'data_offsets':[0,1]}}", 2,
         "overlap"},
        {"{'a':{'dtype':'U8','shape':[1,1,1,1,1,1,1,1,1],'data_offsets':[0,1]}}", 1, "'a' is U8 with 9 axes"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        expect_bad_safetensors(safetensors_of(cases[i].header, cases[i].data), cases[i].text);
    expect_bad_safetensors(file_of(BYTES("PK\3\4 and so on")), "seems to be a zip archive");
    expect_bad_safetensors(file_of(BYTES("some other file")), ": it is not safetensors");
    expect_bad_safetensors(file_of(BYTES("\x40\0\0\0\0\0\0\0{\"w\":")), "cut short within its header of 64 bytes");
}

TEST(a_failed_load_changes_nothing) {
    const char *path = FIXTURE("types.safetensors");
    const gt_tensor first = grid(GT_F32, false);
    const struct {
        gt_named second;
        gt_status status;
        const char *text;
    } cases[] = {
        {{"absent", first}, GT_ERROR_FORMAT, "'absent' is not among its 15 tensors: '"},
        {{"float64", VECTOR(1)}, GT_ERROR_SHAPE, "has shape [2, 3], but the tensor to load it into has [1]"},
        {{"int64", grid(GT_F64, false)}, GT_ERROR_DTYPE, "'int64' is I64, but the tensor to load it into is F64"},
        {{"int8", grid(GT_U8, false)}, GT_ERROR_DTYPE, "'int8' is I8"},
        {{"float64", gt_expand(VECTOR(1), GT_DIMS(2, 3))},
         GT_ERROR_ARGUMENT,
         "is a recorded result or overlaps itself"},
        {{"float64", gt_neg(gt_require_grad(grid(GT_F64, false)))}, GT_ERROR_ARGUMENT, "is a recorded result"},
        {{NULL, first}, GT_ERROR_ARGUMENT, "entry 1 needs a name, and a tensor of the same context as the others"},
        {{"float64", GT_NONE}, GT_ERROR_ARGUMENT, "entry 1 needs"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        expect_error(gt_load_safetensors(path, NAMED({"float32", first}, cases[i].second)), cases[i].status,
                     cases[i].text);
        expect_close(first, grid(GT_F32, false), 0);
    }
    ck_assert_int_eq(gt_load_safetensors(path, NULL, 1), GT_ERROR_ARGUMENT);
}

TEST(entries_may_be_listed_in_any_order_and_empty_ones_lie_anywhere) {
    const char *path = safetensors_of("{'b':{'dtype':'U8','shape':[2],'data_offsets':[1,3]},"
                                      "'e':{'dtype':'U8','shape':[0],'data_offsets':[2,2]},"
                                      "'a':{'dtype':'U8','shape':[],'data_offsets':[0,1]}}",
                                      3);
    visits seen = {0};
    gt_load_all_safetensors(ctx, path, note, &seen);
    ck_assert_str_eq(seen.text, "b U8 1;e U8 1;a U8 0;");
    gt_load_all_safetensors(ctx, safetensors_of("{}", 0), note, &seen);
    ck_assert_int_eq(seen.count, 3);
}

TEST(a_tied_weight_is_loaded_from_its_twin) {
    const gt_tensor embedding = grid(GT_F32, true);
    const gt_tensor out = grid(GT_F32, true);
    gt_load_safetensors(FIXTURE("tied.safetensors"), NAMED({"out.weight", out}, {"emb.weight", embedding}));
    expect_values(embedding, 0, 1, 2, 3, 4, 5);
    expect_values(out, 0, 1, 2, 3, 4, 5);
    expect_error(gt_load_safetensors(FIXTURE("tied.safetensors"), NAMED({"out.weight", VECTOR(1)})), GT_ERROR_SHAPE,
                 "'out.weight' has shape [2, 3]");
}

TEST(other_metadata_names_no_twin) {
    const char *path = safetensors_of("{'__metadata__':{'format':'pt','n':1,'loop':'loop','nul':'a\\u0000','a':'z'},"
                                      "'a':{'dtype':'U8','shape':[1],'data_offsets':[0,1]}}",
                                      1);
    const gt_tensor t = INDICES(7);
    static const char *const names[] = {"format", "n", "loop", "nul", "__metadata__"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        expect_error(gt_load_safetensors(path, NAMED({names[i], t})), GT_ERROR_FORMAT, "not among its 1 tensors: 'a'");
    }
    gt_load_safetensors(path, NAMED({"a", t}));
    expect_values(t, 0);
}

TEST(one_tensor_of_unknown_shape) {
    expect_close(gt_load_one_safetensors(ctx, FIXTURE("types.safetensors"), "int16"), grid(GT_I64, true), 0);
    char bytes[512];
    const size_t size = read_file(FIXTURE("tied.safetensors"), bytes, sizeof bytes);
    expect_close(gt_load_one_safetensors_memory(ctx, bytes, size, "out.weight"), grid(GT_F32, false), 0);
    expect_error(gt_load_one_safetensors_memory(ctx, bytes, size, "absent"), GT_ERROR_FORMAT, "'absent' is not among");
    expect_error(gt_load_one_safetensors_memory(ctx, bytes, size, NULL), GT_ERROR_ARGUMENT, "the name is NULL");
    ck_assert(gt_is_failed(gt_load_one_safetensors_memory(NULL, bytes, size, "out.weight")));
}

TEST(a_header_may_be_of_any_length) {
    enter_folder();
    static char name[17 << 20];
    memset(name, 'n', sizeof name - 1);
    gt_save_safetensors("t", NAMED({name, VECTOR(4)}));
    expect_values(gt_load_one_safetensors(ctx, "t", name), 4);
}

TEST(a_narrower_dtype_takes_the_values_that_it_holds) {
    static const struct {
        gt_dtype stored, target;
        double value;
        const char *refusal;
    } cases[] = {
        {GT_F64, GT_F32, 0x1.fffffep127, NULL},
        {GT_F64, GT_F32, -INFINITY, NULL},
        {GT_F64, GT_F32, -1e300, "'step' is F64, but the tensor to load it into is F32, which cannot hold -1"},
        {GT_F64, GT_F32, 0x1.ffffffp127, "cannot hold 3.4"},
        {GT_F32, GT_I64, 7, NULL},
        {GT_F64, GT_I64, -0x1p63, NULL},
        {GT_F32, GT_U8, 255, NULL},
        {GT_I64, GT_U8, 1, NULL},
        {GT_F32, GT_I64, 7.5, "'step' is F32, but the tensor to load it into is I64, which cannot hold 7.5"},
        {GT_F64, GT_I64, 0x1p63, "cannot hold 9.2"},
        {GT_F32, GT_I64, INFINITY, "cannot hold inf"},
        {GT_F32, GT_I64, NAN, "nan"},
        {GT_F32, GT_U8, 256, "cannot hold 256"},
        {GT_I64, GT_U8, -1, "cannot hold -1"},
    };
    enter_folder();
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        gt_save_safetensors("t", NAMED({"step", gt_full(ctx, cases[i].stored, GT_NO_DIMS, cases[i].value)}));
        const gt_tensor step = gt_full(ctx, cases[i].target, GT_NO_DIMS, 3);
        gt_load_safetensors("t", NAMED({"step", step}));
        if (cases[i].refusal) expect_error(0, GT_ERROR_DTYPE, cases[i].refusal);
        ck_assert_double_eq(gt_item(step), cases[i].refusal ? 3 : cases[i].value);
    }
}

TEST(names_that_cannot_be_saved) {
    enter_folder();
    const gt_tensor t = VECTOR(1);
    static const char *const names[] = {"a", "__metadata__", "\xff"};
    for (int i = 0; i < 3; i++)
        expect_error(gt_save_safetensors("t", NAMED({"a", t}, {names[i], t})), GT_ERROR_ARGUMENT,
                     "names must be distinct UTF-8, and not __metadata__");
    expect_error(gt_save_safetensors("t", &(gt_named){"a", t}, 0), GT_ERROR_ARGUMENT, "needs at least one tensor");
    expect_error(gt_load_safetensors("t", &(gt_named){"a", t}, 0), GT_ERROR_ARGUMENT, "the count is 0");
    ck_assert_int_eq(empty_folder(), 0);
}

static int json_grants;

static void *scarce_malloc(size_t size) {
    if (json_grants-- > 0) return malloc(size);
    errno = ENOMEM;
    return NULL;
}

TEST(jansson_without_memory) {
    enter_folder();
    const gt_tensor saved = VECTOR(1, 2), loaded = VECTOR(0, 0);
    json_set_alloc_funcs(scarce_malloc, free);
    json_grants = 0;
    expect_error(gt_save_safetensors("t", NAMED({"t", saved})), GT_ERROR_MEMORY, "cannot write it");
    for (int n = 1; json_grants = n, gt_save_safetensors("t", NAMED({"t", saved})); n++) {
        expect_error(0, GT_ERROR_MEMORY, "cannot write it");
        ck_assert_int_eq(empty_folder(), 0);
    }
    for (int n = 0; json_grants = n, gt_load_safetensors("t", NAMED({"t", loaded})); n++) {
        expect_error(0, GT_ERROR_MEMORY, "cannot read it");
        expect_values(loaded, 0, 0);
    }
    json_set_alloc_funcs(malloc, free);
    expect_values(loaded, 1, 2);
}
