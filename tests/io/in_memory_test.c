/* safetensors in memory. safetensors_test.c gives its damaged files to these functions too. */
#include "files.h"

#include <errno.h>
#include <gradtape/params_io.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

enum { ROOM = 8192, UNTOUCHED = 0x5A, COUNT = 5 };

static _Alignas(double) char buffer[ROOM];
static size_t size;
static gt_named tensors[COUNT];

static void prepare(void) {
    memset(buffer, UNTOUCHED, ROOM);
    tensors[0] = (gt_named){"bytes", grid(GT_U8, false)};
    tensors[1] = (gt_named){"é \"transposed\"", gt_transpose(grid(GT_F32, true), 0, 1)};
    tensors[2] = (gt_named){"empty", gt_wrap(ctx, GT_F32, GT_DIMS(0, 3), NULL, NULL, NULL)};
    tensors[3] = (gt_named){"step", gt_full(ctx, GT_I64, GT_NO_DIMS, 7)};
    tensors[4] = (gt_named){"wide", gt_transpose(gt_reshape(gt_arange(ctx, GT_F64, 0, 600, 1), GT_DIMS(20, 30)), 0, 1)};
}

static void expect_untouched_from(size_t start) {
    for (size_t i = start; i < ROOM; i++) {
        if (buffer[i] != UNTOUCHED) fail_case("byte %d was written", (int)i);
    }
}

static void expect_untouched(void) { expect_untouched_from(0); }

static void expect_as_file(const char *bytes, const char *path) {
    static char stored[ROOM];
    ck_assert_uint_eq(read_file(path, stored, ROOM), size);
    ck_assert_mem_eq(bytes, stored, size);
}

TEST_EACH(a_buffer_at_any_alignment_has_the_bytes_of_a_file, 8) {
    enter_folder();
    prepare();
    size_t needed;
    ck_assert_int_eq(gt_save_safetensors_memory(NULL, 0, &needed, tensors, COUNT), GT_OK);
    gt_save_safetensors_memory(buffer + _i, needed, &size, tensors, COUNT);
    expect_untouched_from(_i + needed);
    gt_save_safetensors("t", tensors, COUNT);
    expect_as_file(buffer + _i, "t");

    gt_named loaded[COUNT];
    for (int i = 0; i < COUNT; i++) {
        loaded[i] = (gt_named){tensors[i].name, zeros_like(tensors[i].tensor)};
    }
    gt_load_safetensors_memory(buffer + _i, size, loaded, COUNT);
    memset(buffer, 0, ROOM);
    for (int i = 0; i < COUNT; i++) {
        expect_close(loaded[i].tensor, tensors[i].tensor, 0);
    }
}

TEST(a_buffer_is_visited_as_its_file_is) {
    size = read_file(FIXTURE("types.safetensors"), buffer, ROOM);
    visits expected = {0};
    visits listed = {0};
    visits loaded = {0};
    gt_list_safetensors(ctx, FIXTURE("types.safetensors"), note, &expected);
    gt_list_safetensors_memory(ctx, buffer, size, note, &listed);
    gt_load_all_safetensors_memory(ctx, buffer, size, note, &loaded);
    ck_assert_str_eq(listed.text, expected.text);
    ck_assert_str_eq(loaded.text, expected.text);
    ck_assert(gt_is_none(listed.brain_float));
    expect_close(loaded.brain_float, grid(GT_F32, true), 0);
}

TEST(every_truncation_is_refused_without_a_read_past_its_end) {
    size = read_file(FIXTURE("tied.safetensors"), buffer, ROOM);
    const gt_tensor out = grid(GT_F32, true);
    for (size_t length = 1; length < size; length++) {
        const gt_tensor part = guarded(gt_from_data(ctx, GT_U8, GT_DIMS((int64_t)length), buffer), false);
        expect_error(gt_load_safetensors_memory(gt_data(part, GT_U8), length, NAMED({"out.weight", out})),
                     GT_ERROR_FORMAT, "gt_load_safetensors_memory: the buffer: ");
        gt_release(part);
    }
    expect_error(gt_load_safetensors_memory(buffer, 0, NAMED({"out.weight", out})), GT_ERROR_FORMAT,
                 "it ends after 0 bytes, and at least 8 are needed");
    expect_error(gt_load_safetensors_memory(buffer, size + 1, NAMED({"out.weight", out})), GT_ERROR_FORMAT,
                 "do not add up to its data");
    expect_close(out, grid(GT_F32, true), 0);
    gt_load_safetensors_memory(buffer, size, NAMED({"out.weight", out}));
    expect_values(out, 0, 1, 2, 3, 4, 5);
}

TEST(a_refused_save_leaves_the_buffer_alone) {
    prepare();
    size_t needed;
    gt_save_safetensors_memory(NULL, 0, &needed, tensors, COUNT);
    char text[64];
    (void)snprintf(text, sizeof text, "it has room for %d bytes, and %d are needed", (int)needed - 1, (int)needed);
    expect_error(gt_save_safetensors_memory(buffer, needed - 1, &size, tensors, COUNT), GT_ERROR_ARGUMENT, text);
    ck_assert_uint_eq(size, needed);
    expect_error(gt_save_safetensors_memory(buffer, 0, NULL, tensors, COUNT), GT_ERROR_ARGUMENT, "room for 0 bytes");
    expect_error(gt_save_safetensors_memory(buffer, ROOM, &size, NAMED(tensors[0], tensors[0])), GT_ERROR_ARGUMENT,
                 "names must be distinct");
    ck_assert_uint_eq(size, 0);
    ck_assert_int_eq(gt_save_safetensors_memory(buffer, ROOM, &size, NULL, 1), GT_ERROR_ARGUMENT);
    gt_fail(ctx, GT_ERROR_SHAPE, "an earlier error");
    expect_error(gt_save_safetensors_memory(buffer, ROOM, &size, tensors, COUNT), GT_ERROR_SHAPE, "an earlier error");
    expect_untouched();
}

TEST(buffers_that_cannot_exist) {
    prepare();
    expect_error(gt_save_safetensors_memory(NULL, ROOM, &size, tensors, COUNT), GT_ERROR_ARGUMENT, "it is NULL");
    expect_error(gt_save_safetensors_memory(NULL, 0, NULL, tensors, COUNT), GT_ERROR_ARGUMENT, "it is NULL");
    expect_error(gt_load_safetensors_memory(NULL, ROOM, tensors, 1), GT_ERROR_ARGUMENT, "it is NULL");
    expect_error(gt_save_safetensors_memory(buffer, SIZE_MAX, &size, tensors, COUNT), GT_ERROR_ARGUMENT, "negative?");
    expect_error(gt_load_safetensors_memory(buffer, SIZE_MAX, tensors, 1), GT_ERROR_ARGUMENT, "negative?");

    /* Their data has 2^63 - 8 bytes, and the header takes it past 2^63. */
    enum { VAST_COUNT = 16 };
    static const char letters[] = "abcdefghijklmnop";
    gt_named vast[VAST_COUNT];
    for (int i = 0; i < VAST_COUNT; i++) {
        vast[i] = (gt_named){letters + i, gt_expand(VECTOR(1), GT_DIMS(((int64_t)1 << 56) - (i == 0)))};
    }
    expect_error(gt_save_safetensors_memory(NULL, 0, &size, vast, VAST_COUNT), GT_ERROR_MEMORY, "which no buffer has");
    ck_assert_uint_eq(size, 0);
}

TEST(tensors_may_lie_in_the_buffer) {
    const gt_tensor inside = gt_wrap(ctx, GT_F64, GT_DIMS(3), buffer, NULL, NULL);
    gt_copy(inside, VECTOR(1, 2, 3));
    ck_assert_int_eq(gt_save_safetensors_memory(buffer + 8, ROOM - 8, NULL, NAMED({"t", inside})), GT_OK);
    gt_save_safetensors_memory(NULL, 0, &size, NAMED({"t", inside}));
    gt_load_safetensors_memory(buffer + 8, size, NAMED({"t", inside}));
    expect_values(inside, 1, 2, 3);
}

TEST(a_save_takes_no_copy_of_contiguous_tensors) {
    enum { LARGE = 1 << 20 };
    static char values[LARGE];
    static char saved[LARGE + ROOM];
    restart((gt_options){.threads = 1, .memory_limit = LARGE / 2}, NULL);
    const gt_tensor t = gt_wrap(ctx, GT_U8, GT_DIMS(LARGE), values, NULL, NULL);
    ck_assert_int_eq(gt_save_safetensors_memory(saved, sizeof saved, &size, NAMED({"t", t})), GT_OK);
}

/* ---- Parameter sets */

static gt_params *tied_model(void) {
    gt_params *set = gt_params_new(ctx, GT_F32);
    gt_params_add(set, gt_params_linear(set, 3, 2, 0, "fc").weight, "twin");
    return set;
}

static void train(gt_params *set, gt_optimizer *optimizer) {
    const gt_layer fc = gt_params_layer(set, "fc");
    gt_optimizer_zero_grad(optimizer);
    gt_backward(total(gt_tanh(gt_linear(noise(GT_F32, GT_DIMS(4, 3)), fc.weight, fc.bias))));
    gt_optimizer_step(optimizer);
}

TEST(a_set_in_memory_keeps_its_ties_and_takes_options) {
    enter_folder();
    gt_params *saved = tied_model();
    gt_save_params_memory(buffer, ROOM, &size, saved);
    gt_save_params("t", saved);
    expect_as_file(buffer, "t");

    gt_params *loaded = gt_params_new(ctx, GT_F32);
    const gt_tensor twin = gt_params_add(loaded, grid(GT_F32, true), "twin");
    expect_error(gt_load_params_memory(buffer, size, loaded, NULL), GT_ERROR_FORMAT, "1 unexpected ('fc.bias')");
    gt_load_params_memory(buffer, size, loaded, &(gt_load_options){.allow = GT_LOAD_UNEXPECTED});
    expect_close(twin, gt_params_get(saved, "fc.weight"), 0);
    ck_assert_int_ne(gt_save_params_memory(buffer, ROOM, &size, NULL), GT_OK);
    ck_assert_uint_eq(size, 0);
}

TEST(training_resumes_from_memory) {
    enter_folder();
    gt_params *first = tied_model();
    gt_params *second = tied_model();
    gt_optimizer *first_adam = gt_params_adam(first, NULL, gt_adam_defaults(0.1));
    gt_optimizer *second_adam = gt_params_adam(second, NULL, gt_adam_defaults(1));
    train(first, first_adam);
    gt_save_training_memory(buffer, ROOM, &size, first, first_adam);
    gt_save_training("t", first, first_adam);
    expect_as_file(buffer, "t");
    train(first, first_adam);
    gt_load_training_memory(buffer, size, second, second_adam, NULL);
    train(second, second_adam);
    expect_close(gt_params_get(second, "twin"), gt_params_get(first, "twin"), 0);
}

TEST(constants_are_saved_but_not_loaded_into) {
    static const float values[] = {1, 2};
    static const gt_constant constant = {.name = "c", .dtype = GT_F32, .shape = {{2}, 1}, .data = values};
    gt_params *set = gt_params_new(ctx, GT_F32);
    gt_params_add_constants(set, (const gt_constant *[]){&constant, NULL});
    ck_assert_int_eq(gt_save_params_memory(buffer, ROOM, &size, set), GT_OK);
    expect_error(gt_load_params_memory(buffer, size, set, NULL), GT_ERROR_ARGUMENT, "is read-only");
    expect_error(gt_load_safetensors_memory(buffer, size, NAMED({"c", gt_from_constant(ctx, &constant)})),
                 GT_ERROR_ARGUMENT, "is read-only");
}

/* ---- Without memory */

static gt_tensor saved_bytes;
static gt_params *target;

/* The result exists beforehand, so that only the save can fail. */
static void prepare_save(void) {
    prepare();
    saved_bytes = gt_empty(ctx, GT_F64, GT_DIMS(ROOM / sizeof(double)));
}

static gt_tensor save(void) {
    gt_save_safetensors_memory(buffer, ROOM, &size, tensors, COUNT);
    gt_write(saved_bytes, GT_F64, buffer, ROOM / sizeof(double));
    return saved_bytes;
}

TEST(a_save_survives_each_failed_allocation) { fail_each_allocation(prepare_save, save, expect_untouched); }

static void prepare_load(void) {
    size = read_file(FIXTURE("types.safetensors"), buffer, ROOM);
    target = gt_params_new(ctx, GT_F32);
    gt_params_add(target, grid(GT_F32, false), "float16");
    gt_params_add(target, grid(GT_F32, false), "float64");
}

static gt_tensor load(void) {
    gt_load_params_memory(buffer, size, target, &(gt_load_options){.allow = GT_LOAD_UNEXPECTED});
    return gt_params_get(target, "float64");
}

static void expect_unloaded(void) { expect_values(gt_params_get(target, "float16"), 0, 1, 2, 3, 4, 5); }

TEST(a_load_survives_each_failed_allocation) { fail_each_allocation(prepare_load, load, expect_unloaded); }

static int json_grants;

static void *scarce_malloc(size_t bytes) {
    if (json_grants-- > 0) return malloc(bytes);
    errno = ENOMEM;
    return NULL;
}

TEST(a_save_survives_jansson_without_memory) {
    enter_folder();
    prepare();
    gt_params *set = tied_model();
    json_set_alloc_funcs(scarce_malloc, free);
    int refusals = 0;
    for (json_grants = 0; gt_save_params_memory(buffer, ROOM, &size, set) != GT_OK; json_grants = ++refusals) {
        expect_error(0, GT_ERROR_MEMORY, "cannot write it");
        expect_untouched();
    }
    json_set_alloc_funcs(malloc, free);
    ck_assert_int_gt(refusals, 0);
    gt_save_params("t", set);
    expect_as_file(buffer, "t");
}
