/* Files and DLPack. tests/oracle/make_files.py writes the fixtures with NumPy and the safetensors package. */
#include "support.h"

#include <dirent.h>
#include <dlpack/dlpack.h>
#include <errno.h>
#include <gradtape/dlpack.h>
#include <gradtape/io.h>
#include <jansson.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zlib.h>

#define FIXTURE(name) FIXTURES "/files/" name
#define NAMED(...) COUNTED(gt_named, __VA_ARGS__)
#define BYTES(literal) literal, sizeof(literal) - 1

/* ---- A folder to work in, which each test enters empty */

static char folder[] = "/tmp/gradtape-io-XXXXXX";
static pid_t owner;

/* Returns how many files there were. */
static int empty_folder(void) {
    DIR *listing = opendir(folder);
    int count = 0;
    for (const struct dirent *e; listing && (e = readdir(listing));)
        count += !unlinkat(dirfd(listing), e->d_name, 0);
    if (listing) closedir(listing);
    return count;
}

__attribute__((constructor)) static void make_folder(void) {
    if (!mkdtemp(folder)) abort();
    owner = getpid();
}

__attribute__((destructor)) static void remove_folder(void) {
    if (getpid() != owner) return;
    empty_folder();
    rmdir(folder);
}

static void enter_folder(void) {
    empty_folder();
    ck_assert_int_eq(chdir(folder), 0);
}

static const char *file_of(const void *bytes, size_t size) {
    enter_folder();
    FILE *file = fopen("made", "wb");
    ck_assert(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
    return "made";
}

static size_t read_file(const char *path, char *bytes, size_t capacity) {
    FILE *file = fopen(path, "rb");
    ck_assert_ptr_nonnull(file);
    const size_t size = fread(bytes, 1, capacity, file);
    fclose(file);
    return size;
}

/* These two add `data` bytes of zeros to the header. */
static const char *npy_of(const char *header, size_t data) {
    char bytes[512] = "\x93NUMPY\1";
    bytes[8] = (char)snprintf(bytes + 10, 128, "%s", header);
    return file_of(bytes, 10 + strlen(header) + data);
}

static const char *safetensors_of(const char *header, size_t data) {
    char bytes[512] = "";
    bytes[0] = (char)snprintf(bytes + 8, 256, "%s", header);
    for (char *quote = bytes + 8; (quote = strchr(quote, '\''));)
        *quote = '"';
    return file_of(bytes, 8 + strlen(header) + data);
}

static gt_tensor grid(gt_dtype dtype, bool is_signed) {
    const gt_tensor values = is_signed ? VECTOR(-128, -1, 0, 1, 2, 127) : VECTOR(0, 1, 2, 3, 4, 5);
    return gt_cast(gt_reshape(values, GT_DIMS(2, 3)), dtype);
}

static gt_tensor zeros_like(gt_tensor t) { return gt_full(ctx, gt_dtype_of(t), gt_shape(t), 0); }

/* ---- Round trips */

TEST_EACH(any_view_of_any_dtype_comes_back, 4) {
    enter_folder();
    const gt_tensor t = grid((gt_dtype)_i, _i != GT_U8);
    const gt_tensor views[] = {t,
                               guarded(t, true),
                               gt_expand(t, GT_DIMS(1, 2, 1, 2, 1, 2, 2, 3)),
                               gt_narrow(t, 1, 1, 0),
                               gt_flatten(t, 0, 1),
                               gt_scalar_like(t, 7)};
    for (size_t i = 0; i < sizeof views / sizeof *views; i++) {
        gt_save_npy("t.npy", views[i]);
        expect_close(gt_load_npy(ctx, "t.npy"), views[i], 0);
        const gt_tensor odd = gt_full(ctx, GT_U8, GT_DIMS(3), 1), target = guarded(zeros_like(views[i]), true);
        gt_save_safetensors("t.safetensors", NAMED({"odd", odd}, {"\"\\\n é", views[i]}));
        gt_load_safetensors("t.safetensors", NAMED({"\"\\\n é", target}));
        expect_close(target, views[i], 0);
    }
    ck_assert_int_eq(empty_folder(), 2);
}

TEST(the_longest_empty_shape_comes_back) {
    enter_folder();
    const gt_tensor t = gt_empty(ctx, GT_F64, GT_DIMS(0, (int64_t)1 << 56));
    gt_save_npy("t", t);
    ck_assert_int_eq(gt_shape(gt_load_npy(ctx, "t")).at[1], (int64_t)1 << 56);
    gt_save_safetensors("t", NAMED({"t", t}));
    gt_load_safetensors("t", NAMED({"t", t}));
}

/* ---- .npy */

TEST(npy_is_written_as_numpy_writes_it) {
    enter_folder();
    char ours[256], theirs[256];
    gt_save_npy("t", grid(GT_F32, false));
    const size_t size = read_file(FIXTURE("version1.npy"), theirs, sizeof theirs);
    ck_assert_uint_eq(read_file("t", ours, sizeof ours), size);
    ck_assert_mem_eq(ours, theirs, size);
}

TEST(npy_of_each_type_and_byte_order) {
    static const struct {
        const char *code;
        gt_dtype dtype;
    } types[] = {{"f2", GT_F32}, {"f4", GT_F32}, {"f8", GT_F64}, {"i1", GT_I64}, {"i2", GT_I64}, {"i4", GT_I64},
                 {"i8", GT_I64}, {"u1", GT_U8},  {"u2", GT_I64}, {"u4", GT_I64}, {"u8", GT_I64}};
    for (size_t i = 0; i < 2 * sizeof types / sizeof *types; i++) {
        char path[4096];
        snprintf(path, sizeof path, "%s%s_%s.npy", FIXTURE(""), types[i / 2].code, i % 2 ? "big" : "little");
        expect_close(gt_load_npy(ctx, path), grid(types[i / 2].dtype, types[i / 2].code[0] != 'u'), 0);
    }
    expect_close(gt_load_npy(ctx, FIXTURE("bool.npy")),
                 gt_cast(gt_reshape(VECTOR(0, 1, 0, 1, 0, 1), GT_DIMS(2, 3)), GT_U8), 0);
    const gt_tensor half = gt_load_npy(ctx, FIXTURE("half.npy"));
    expect_close(half, gt_cast(VECTOR(0, 0x1p-24, 0x1p-14, 65504, -INFINITY, NAN), GT_F32), 0);
    ck_assert(signbit(gt_item(gt_narrow(half, 0, 0, 1))));
}

TEST(npy_of_each_version_and_layout) {
    expect_close(gt_load_npy(ctx, FIXTURE("version1.npy")), grid(GT_F32, false), 0);
    expect_close(gt_load_npy(ctx, FIXTURE("version2.npy")), grid(GT_F32, false), 0);
    expect_close(gt_load_npy(ctx, FIXTURE("version3.npy")), grid(GT_F32, false), 0);
    const gt_tensor fortran = gt_load_npy(ctx, FIXTURE("fortran.npy"));
    ck_assert(gt_is_contiguous(fortran));
    expect_close(fortran, gt_reshape(gt_arange(ctx, GT_I64, 0, 12, 1), GT_DIMS(2, 3, 2)), 0);
    expect_close(gt_load_npy(ctx, FIXTURE("scalar.npy")), gt_full(ctx, GT_F64, GT_NO_DIMS, 2.5), 0);
    expect_close(gt_load_npy(ctx, FIXTURE("empty.npy")), gt_empty(ctx, GT_I64, GT_DIMS(2, 0, 3)), 0);
    expect_shape(gt_load_npy(ctx, npy_of("{\"shape\":(2L,1L),'fortran_order':False,'descr':'=f4'}", 8)), 2, 1);
}

static void expect_bad_npy(const char *path, const char *text) {
    ck_assert(gt_is_failed(gt_load_npy(ctx, path)));
    expect_error(0, GT_ERROR_FORMAT, text);
}

TEST(npy_that_is_refused) {
    expect_bad_npy(FIXTURE("too_large.npy"), "too_large.npy: the value 9223372036854775808 is too large for I64");
    expect_bad_npy(FIXTURE("complex.npy"), "complex arrays are not supported (its descr is '<c8')");
    expect_bad_npy(FIXTURE("structured.npy"), "structured arrays are not supported");
    expect_bad_npy(FIXTURE("nine_axes.npy"), "the array has more than 8 axes");
    expect_bad_npy(file_of(BYTES("\x93NUM")), "it ends after 4 bytes, and at least 12 are needed");
    expect_bad_npy(file_of(BYTES("some other file")), "it is not a .npy file");
    expect_bad_npy(file_of(BYTES("PK\3\4 and the rest")), "but a zip archive such as .npz");
    expect_bad_npy(file_of(BYTES("\x93NUMPY\4\0\0\0\0\0")), "its version is 4, not 1 to 3");
    expect_bad_npy(file_of(BYTES("\x93NUMPY\2\0\xff\xff\xff\xff")), "its header of 4294967295 bytes is past");
    expect_bad_npy(npy_of("{'descr': ''}", 0), "such arrays are not supported");
    expect_bad_npy(npy_of("{'descr': '<f4', 'shape': ()}", 4), "its header is malformed at byte");
    expect_bad_npy(npy_of("{'descr': '<f4', 'fortran_order': False, 'shape': (-1,)}", 4), "malformed at byte 61");
    expect_bad_npy(npy_of("{'descr': '<f4', 'fortran_order': False, 'shape': (2,)}", 7), "more than the 7 bytes");
    expect_bad_npy(npy_of("{'descr': '<f4', 'fortran_order': True, 'shape': (99999999999999999999, 4)}", 0),
                   "its shape needs more");
}

/* ---- IDX */

TEST(idx_of_each_type) {
    expect_close(gt_load_idx(ctx, FIXTURE("u1.idx")), grid(GT_U8, false), 0);
    expect_close(gt_load_idx(ctx, FIXTURE("u1.idx.gz")), grid(GT_U8, false), 0);
    expect_close(gt_load_idx(ctx, FIXTURE("i1.idx")), grid(GT_I64, true), 0);
    expect_close(gt_load_idx(ctx, FIXTURE("i2.idx")), grid(GT_I64, true), 0);
    expect_close(gt_load_idx(ctx, FIXTURE("i4.idx")), grid(GT_I64, true), 0);
    expect_close(gt_load_idx(ctx, FIXTURE("f4.idx")), grid(GT_F32, true), 0);
    expect_close(gt_load_idx(ctx, FIXTURE("f8.idx")), grid(GT_F64, true), 0);
}

TEST(idx_that_compresses_as_well_as_any_can) {
    enter_folder();
    static char bytes[8 + (1 << 22)] = {0, 0, 8, 1, 0, 0x40};
    gzFile file = gzopen("zeros.gz", "wb9");
    ck_assert(gzwrite(file, bytes, sizeof bytes) > 0 && gzclose(file) == Z_OK);
    ck_assert_int_eq(gt_numel(gt_load_idx(ctx, "zeros.gz")), 1 << 22);
}

static void expect_bad_idx(const char *bytes, size_t size, const char *text) {
    ck_assert(gt_is_failed(gt_load_idx(ctx, file_of(bytes, size))));
    expect_error(0, GT_ERROR_FORMAT, text);
}

TEST(idx_that_is_damaged) {
    expect_bad_idx(BYTES("\0\0\7\0\0"), "gt_load_idx: made: it is not an IDX file of at most 8 axes");
    expect_bad_idx(BYTES("\0\0\10\11"), "it is not an IDX file");
    expect_bad_idx(BYTES("\0\0\10\2\0\0\0\1"), "it ends inside its header");
    expect_bad_idx(BYTES("\0\0\10\1\xff\xff\xff\xff"), "its header promises more data than 8 bytes can hold");
    expect_bad_idx(BYTES("\0\0\10\1\0\0\0\2x"), "it has fewer than the 2 bytes of data");
    expect_bad_idx(BYTES("\0\0\10\1\0\0\0\2xyz"), "it has more than the 2 bytes of data");
    char bytes[64];
    const size_t size = read_file(FIXTURE("u1.idx.gz"), bytes, sizeof bytes);
    expect_bad_idx(bytes, size - 12, "its gzip data cannot be read: it ends early");
    bytes[size - 8] ^= 1; /* the checksum */
    expect_bad_idx(bytes, size, "its gzip data cannot be read: data error");
}

/* ---- safetensors */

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

typedef struct {
    int count;
    char text[1024];
    gt_tensor brain_float;
} visits;

static void note(const gt_file_entry *entry, void *user) {
    visits *seen = user;
    const size_t end = strlen(seen->text);
    snprintf(seen->text + end, sizeof seen->text - end, "%s %s %d;", entry->name, entry->stored_type,
             entry->shape.count);
    if (strcmp(entry->stored_type, "BF16") == 0) seen->brain_float = entry->tensor;
    seen->count++;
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
    expect_error(gt_load_all_safetensors(ctx, path, note, &seen), GT_ERROR_FORMAT,
                 "'fp8' is F8_E4M3 with 1 axes, which is not supported");
    gt_list_safetensors(ctx, path, note, &seen);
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
    expect_bad_safetensors(file_of(BYTES("PK\3\4 and so on")), "it is a zip archive");
    expect_bad_safetensors(file_of(BYTES("some other file")), "it is not safetensors, or its header of");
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

TEST(integers_take_the_values_that_they_hold_exactly) {
    static const struct {
        gt_dtype stored, target;
        double value;
        const char *refusal;
    } cases[] = {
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
    static char name[16 << 20];
    expect_error(gt_save_safetensors("t", NAMED({memset(name, 'n', sizeof name - 1), t})), GT_ERROR_FORMAT,
                 "bytes is past the limit of 16 MiB");
    ck_assert_int_eq(empty_folder(), 0);
}

/* ---- Files of any format */

TEST(a_file_that_is_cut_short_anywhere_is_refused) {
    static const char *const paths[] = {FIXTURE("fortran.npy"), FIXTURE("i2.idx"), FIXTURE("u1.idx.gz"),
                                        FIXTURE("extras.safetensors")};
    for (int i = 0; i < 4; i++) {
        char bytes[512];
        for (size_t size = read_file(paths[i], bytes, sizeof bytes); size-- > 0;) {
            const char *path = file_of(bytes, size);
            if (i == 3)
                expect_bad_safetensors(path, path);
            else
                expect_error((i ? gt_load_idx : gt_load_npy)(ctx, path), GT_ERROR_FORMAT, path);
        }
    }
}

TEST(paths_that_are_refused) {
    enter_folder();
    ck_assert_int_eq(mkfifo("pipe", 0600), 0);
    expect_error(gt_load_npy(ctx, NULL), GT_ERROR_ARGUMENT, "gt_load_npy: NULL: a path is needed");
    expect_error(gt_load_idx(ctx, "absent"), GT_ERROR_IO, "gt_load_idx: absent: cannot open it: No such file");
    expect_error(gt_load_npy(ctx, "."), GT_ERROR_IO, "it is not a regular file");
    expect_error(gt_load_idx(ctx, "pipe"), GT_ERROR_IO, "it is not a regular file");
    expect_error(gt_save_npy(NULL, VECTOR(1)), GT_ERROR_ARGUMENT, "a path is needed");
    expect_error(gt_save_npy("pipe", VECTOR(1)), GT_ERROR_IO, "it is not a regular file");
    expect_error(gt_save_npy("absent/t", VECTOR(1)), GT_ERROR_IO, "cannot open it: No such file");
    expect_error(gt_save_npy("pipe/t", VECTOR(1)), GT_ERROR_IO, "cannot open it: Not a directory");
    ck_assert(gt_is_failed(gt_load_npy(NULL, FIXTURE("scalar.npy"))));
    ck_assert_int_eq(gt_save_npy("t", GT_NONE), GT_ERROR_ARGUMENT);
    const gt_tensor ended = VECTOR(1);
    gt_release(ended);
    expect_error(gt_save_npy("t", ended), GT_ERROR_EXPIRED, "released");
    expect_error(gt_save_safetensors("t", NAMED({"t", ended})), GT_ERROR_EXPIRED, "released");
    ck_assert_int_eq(empty_folder(), 1);
}

#ifdef __linux__
/* A regular file whose first bytes cannot be read: no process has memory at address 0. */
TEST(a_read_that_fails) {
    expect_error(gt_load_npy(ctx, "/proc/self/mem"), GT_ERROR_IO, "cannot read it: Input/output error");
    expect_error(gt_load_idx(ctx, "/proc/self/mem"), GT_ERROR_IO, "cannot read it: Input/output error");
    expect_error(gt_load_safetensors("/proc/self/mem", NAMED({"t", VECTOR(1)})), GT_ERROR_IO, "cannot read it");
}
#endif

TEST(a_save_keeps_links_and_permissions) {
    enter_folder();
    gt_save_npy("t", VECTOR(1));
    ck_assert(chmod("t", 0640) == 0 && symlink("t", "link") == 0);
    gt_save_npy("link", VECTOR(2));
    expect_values(gt_load_npy(ctx, "t"), 2);
    struct stat status;
    ck_assert(lstat("link", &status) == 0 && S_ISLNK(status.st_mode));
    ck_assert(stat("t", &status) == 0 && (status.st_mode & 0777) == 0640);
}

TEST(a_save_through_dangling_links_creates_their_target) {
    enter_folder();
    ck_assert(mkdir("sub", 0700) == 0 && symlink("sub/inner", "outer") == 0 && symlink("../t", "sub/inner") == 0);
    gt_save_npy("outer", VECTOR(2));
    expect_values(gt_load_npy(ctx, "t"), 2);
    expect_values(gt_load_npy(ctx, "sub/inner"), 2);
    struct stat status;
    ck_assert(lstat("outer", &status) == 0 && S_ISLNK(status.st_mode));
    ck_assert(unlink("sub/inner") == 0 && rmdir("sub") == 0);

    expect_error(gt_save_npy("outer", VECTOR(2)), GT_ERROR_IO, "cannot open it: No such file");
    ck_assert_int_eq(symlink("loop", "loop"), 0);
    expect_error(gt_save_npy("loop", VECTOR(2)), GT_ERROR_IO, "cannot open it: Too many levels");
    ck_assert_int_eq(empty_folder(), 3);
}

static gt_status save(bool npy, gt_tensor t) {
    return npy ? gt_save_npy("t", t) : gt_save_safetensors("t", NAMED({"t", t}));
}

static gt_tensor load(bool npy, gt_dims shape) {
    if (npy) return gt_load_npy(ctx, "t");
    const gt_tensor t = gt_empty(ctx, GT_F64, shape);
    gt_load_safetensors("t", NAMED({"t", t}));
    return t;
}

/* Returns the limit that there was. */
static rlim_t limit_file_size(rlim_t size) {
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){size, limit.rlim_max});
    return limit.rlim_cur;
}

TEST_EACH(a_save_that_fails_leaves_the_old_file, 2) {
    enter_folder();
    save(_i, VECTOR(1, 2));
    const gt_tensor large = noise(GT_F64, GT_DIMS(4096));
    signal(SIGXFSZ, SIG_IGN);
    /* In the header, in the data, and in the last bytes, which only the flush writes. */
    for (rlim_t size = 4; size < 32800; size += 16382) {
        const rlim_t before = limit_file_size(size);
        save(_i, large);
        limit_file_size(before);
        expect_error(0, GT_ERROR_IO, "t: cannot write it: File too large");
        expect_values(load(_i, GT_DIMS(2)), 1, 2);
    }
    ck_assert_int_eq(empty_folder(), 1);
}

static void die(int number) {
    (void)number;
    raise(SIGKILL);
}

TEST_EACH(a_save_that_is_killed_leaves_the_old_file, 2) {
    enter_folder();
    save(_i, VECTOR(1, 2));
    const pid_t child = fork();
    if (child == 0) {
        signal(SIGXFSZ, die);
        limit_file_size(10000);
        _exit(save(_i, noise(GT_F64, GT_DIMS(4096))));
    }
    int status = 0;
    ck_assert(waitpid(child, &status, 0) == child && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    expect_values(load(_i, GT_DIMS(2)), 1, 2);
    save(_i, VECTOR(3));
    expect_values(load(_i, GT_DIMS(1)), 3);
}

/* ---- DLPack */

static int deletions;

static void count_deletion(DLManagedTensor *managed) {
    (void)managed;
    deletions++;
}

static DLManagedTensor foreign(void) {
    static double data[] = {9, 0, 1, 2, 3, 4, 5};
    static int64_t shape[] = {2, 3};
    deletions = 0;
    return (DLManagedTensor){
        {data, {kDLCPU, 0}, 2, {kDLFloat, 64, 1}, shape, NULL, sizeof *data}, NULL, count_deletion};
}

TEST(dlpack_is_borrowed_until_the_last_view_ends) {
    DLManagedTensor managed = foreign();
    const gt_tensor t = gt_from_dlpack(ctx, &managed), view = gt_detach(t);
    ck_assert_ptr_eq(gt_data(t, GT_F64), (double *)managed.dl_tensor.data + 1);
    gt_release(t);
    ck_assert_int_eq(deletions, 0);
    gt_release(view);
    ck_assert_int_eq(deletions, 1);

    managed.dl_tensor.strides = (int64_t[]){-1, 2};
    managed.deleter = NULL;
    const gt_tensor strided = gt_from_dlpack(ctx, &managed);
    expect_values(strided, 0, 2, 4, 9, 1, 3);
    gt_release(strided);
    const gt_scope scope = gt_scope_begin(ctx);
    managed.dl_tensor.dtype = (DLDataType){6, 8, 1}; /* kDLBool */
    ck_assert_int_eq(gt_dtype_of(gt_from_dlpack(ctx, &managed)), GT_U8);
    gt_scope_end(scope);
}

TEST(dlpack_that_is_refused_is_deleted) {
    DLManagedTensor managed[] = {foreign(), foreign(), foreign(), foreign(), foreign()};
    managed[0].dl_tensor.device.device_type = kDLCUDA;
    managed[1].dl_tensor.dtype.bits = 16;
    managed[2].dl_tensor.ndim = 9;
    managed[3].dl_tensor.byte_offset = 1;
    expect_error(gt_from_dlpack(ctx, &managed[0]), GT_ERROR_ARGUMENT, "is on device type 2, not the CPU");
    expect_error(gt_from_dlpack(ctx, &managed[1]), GT_ERROR_DTYPE, "type code 2 with 16 bits and 1 lanes is not");
    expect_error(gt_from_dlpack(ctx, &managed[2]), GT_ERROR_SHAPE, "at most 8 axes, and there are 9");
    expect_error(gt_from_dlpack(ctx, &managed[3]), GT_ERROR_ARGUMENT, "not aligned");
    ck_assert(gt_is_failed(gt_from_dlpack(NULL, &managed[4])));
    ck_assert_int_eq(deletions, 5);
    expect_error(gt_from_dlpack(ctx, NULL), GT_ERROR_ARGUMENT, "gt_from_dlpack: the tensor is NULL");
}

TEST_EACH(dlpack_is_lent_beyond_the_scope, 4) {
    const gt_tensor expected = gt_transpose(grid((gt_dtype)_i, false), 0, 1);
    const size_t before = gt_memory_usage(ctx).live_bytes;
    const gt_scope scope = gt_scope_begin(ctx);
    const gt_tensor t = gt_transpose(grid((gt_dtype)_i, false), 0, 1);
    DLManagedTensor *managed = gt_to_dlpack(t);
    const DLTensor *lent = &managed->dl_tensor;
    ck_assert_ptr_eq(lent->data, gt_strided_data(t, (gt_dtype)_i));
    gt_scope_end(scope);
    ck_assert(lent->ndim == 2 && lent->shape[0] == 3 && lent->strides[0] == 1 && lent->strides[1] == 3);
    const gt_tensor back = gt_from_dlpack(ctx, managed);
    expect_close(back, expected, 0);
    gt_release(back);
    ck_assert_uint_eq(gt_memory_usage(ctx).live_bytes, before);

    ck_assert_ptr_null(gt_to_dlpack(GT_NONE));
    ck_assert_ptr_null(gt_to_dlpack(t));
    expect_error(0, GT_ERROR_EXPIRED, "scope has ended");
    gt_from_dlpack(ctx, gt_to_dlpack(expected)); /* its deleter runs inside gt_context_free */
}

/* ---- Each allocation fails in turn */

static gt_tensor first, second;

static void prepare(void) {
    first = gt_full(ctx, GT_F32, GT_DIMS(2, 3), 7);
    second = gt_transpose(gt_full(ctx, GT_I64, GT_DIMS(3, 2), 7), 0, 1);
}

static gt_tensor load_both(void) {
    gt_load_safetensors(FIXTURE("types.safetensors"), NAMED({"float16", first}, {"int8", second}));
    return first;
}

static void nothing_is_loaded(void) {
    expect_values(first, 7, 7, 7, 7, 7, 7);
    expect_values(second, 7, 7, 7, 7, 7, 7);
}

static gt_tensor load_each_format(void) {
    visits seen = {0};
    gt_load_all_safetensors(ctx, FIXTURE("types.safetensors"), note, &seen);
    const gt_tensor npy = gt_load_npy(ctx, FIXTURE("fortran.npy")), idx = gt_load_idx(ctx, FIXTURE("u1.idx.gz"));
    return gt_add(gt_add(seen.brain_float, gt_cast(idx, GT_F32)), gt_cast(total(npy), GT_F32));
}

static gt_tensor save_both(void) {
    enter_folder();
    gt_save_safetensors("t", NAMED({"first", first}, {"second", second}));
    if (gt_error(ctx)) ck_assert_int_eq(empty_folder(), 0);
    if (gt_save_npy("u", gt_expand(second, GT_DIMS(50, 2, 3)))) ck_assert_int_ne(access("u", F_OK), 0);
    return gt_load_npy(ctx, "u");
}

static gt_tensor lend_and_borrow(void) { return gt_from_dlpack(ctx, gt_to_dlpack(second)); }

TEST(loading_without_memory) {
    fail_each_allocation(prepare, load_both, nothing_is_loaded);
    fail_each_allocation(prepare, load_each_format, NULL);
}

TEST(saving_without_memory) { fail_each_allocation(prepare, save_both, NULL); }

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
    for (int n = 0; json_grants = n, gt_save_safetensors("t", NAMED({"t", saved})); n++) {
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

TEST(dlpack_without_memory) { fail_each_allocation(prepare, lend_and_borrow, NULL); }
