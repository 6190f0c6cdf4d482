/* NumPy's .npy. */
#include "files.h"

#include <string.h>

/* `data` bytes of zeros follow the header. */
static const char *npy_of(const char *header, size_t data) {
    char bytes[512] = "\x93NUMPY\1";
    bytes[8] = (char)snprintf(bytes + 10, 128, "%s", header);
    return file_of(bytes, 10 + strlen(header) + data);
}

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
    expect_shape(gt_load_npy(ctx, npy_of("{'descr': '|u1', 'fortran_order': True, 'shape': (2, 3, 4)}", 24)), 2, 3, 4);
    expect_close(gt_load_npy(ctx, FIXTURE("scalar.npy")), gt_full(ctx, GT_F64, GT_NO_DIMS, 2.5), 0);
    expect_close(gt_load_npy(ctx, FIXTURE("empty.npy")), gt_empty(ctx, GT_I64, GT_DIMS(2, 0, 3)), 0);
    expect_shape(gt_load_npy(ctx, npy_of("{\"shape\":(2L,1L),'fortran_order':False,'descr':'=f4'}", 8)), 2, 1);
}

/* Each file has one element, whose most significant byte is 0xC0 and whose others are 0. */
TEST(npy_types_are_read_in_every_spelling_of_numpy) {
    static const struct {
        const char *descr;
        size_t size;
        gt_dtype dtype;
        double value;
    } cases[] = {
        {"f4", 4, GT_F32, -2},
        {"<f", 4, GT_F32, -2},
        {">f", 4, GT_F32, -2},
        {"|f4", 4, GT_F32, -2},
        {"float32", 4, GT_F32, -2},
        {"e", 2, GT_F32, -2},
        {">d", 8, GT_F64, -2},
        {"float", 8, GT_F64, -2},
        {"u1", 1, GT_U8, 192},
        {"B", 1, GT_U8, 192},
        {"?", 1, GT_U8, 1},
        {"|?", 1, GT_U8, 1},
        {"b1", 1, GT_U8, 1},
        {"bool", 1, GT_U8, 1},
        {"b", 1, GT_I64, -64},
        {"=h", 2, GT_I64, -0x1p14},
        {">H", 2, GT_I64, 0xC000},
        {"i", 4, GT_I64, -0x1p30},
        {"uint32", 4, GT_I64, 0xC0000000},
        {"q", 8, GT_I64, -0x1p62},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        name_case("descr '%s'", cases[i].descr);
        char bytes[128] = "\x93NUMPY\1";
        const int length = sprintf(bytes + 10, "{'descr': '%s', 'fortran_order': False, 'shape': ()}", cases[i].descr);
        bytes[8] = (char)length;
        bytes[10 + length + (cases[i].descr[0] == '>' ? 0 : cases[i].size - 1)] = (char)0xC0;
        expect_close(gt_load_npy(ctx, file_of(bytes, 10 + length + cases[i].size)),
                     gt_full(ctx, cases[i].dtype, GT_NO_DIMS, cases[i].value), 0);
    }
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
    expect_bad_npy(file_of(BYTES("PK\3\4 and the rest")), "seems to be a zip archive such as .npz");
    expect_bad_npy(file_of(BYTES("\x93NUMPY\4\0\0\0\0\0")), "its version is 4, not 1 to 3");
    expect_bad_npy(file_of(BYTES("\x93NUMPY\2\0\xff\xff\xff\xff")), "its header of 4294967295 bytes is past");
    expect_bad_npy(npy_of("{'descr': ''}", 0), "such arrays are not supported");
    expect_bad_npy(npy_of("{'descr': '<f4', 'shape': ()}", 4), "its header is malformed at byte");
    expect_bad_npy(npy_of("{'descr': '<f4', 'fortran_order': False, 'shape': (-1,)}", 4), "malformed at byte 61");
    expect_bad_npy(npy_of("{'descr': '<f4', 'fortran_order': False, 'shape': (2,)}", 7), "more than the 7 bytes");
    expect_bad_npy(npy_of("{'descr': '<f4', 'fortran_order': True, 'shape': (99999999999999999999, 4)}", 0),
                   "its shape needs more");
}

TEST(npy_types_that_are_refused_are_named) {
    static const char *const cases[][2] = {
        {"g", "long double"}, {"<f16", "long double"}, {"O", "object"},     {"|V4", "void"}, {"<U3", "string"},
        {"D", "complex"},     {"<M8[s]", "datetime"},  {"m8", "timedelta"}, {"<f3", "such"}, {"<float32", "such"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char header[64];
        sprintf(header, "{'descr': '%s'}", cases[i][0]);
        expect_bad_npy(npy_of(header, 0), cases[i][1]);
    }
    static const char *const malformed[] = {"{'descr': [('x', '<f4')", "{'descr': '<f4\\'", "{'other': 1}", "()", "{"};
    for (size_t i = 0; i < sizeof malformed / sizeof *malformed; i++) {
        expect_bad_npy(npy_of(malformed[i], 4), "its header is malformed");
    }
}
