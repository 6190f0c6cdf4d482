/* Training checkpoints: those of earlier releases, and the names, groups and checksums of layout 2. */
#include "files.h"

#include <errno.h>
#include <gradtape/params_io.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

/* The run of tests/fixtures/checkpoints/write.c. */
typedef struct {
    gt_params *set;
    gt_tensor w, b;
    gt_optimizer *optimizer;
} run;

static run new_set(bool is_reversed) {
    run r = {.set = gt_params_new(ctx, GT_F64), .w = VECTOR(1, 2, 3), .b = VECTOR(4, 5, 6)};
    if (is_reversed) gt_params_add(r.set, r.b, "b");
    gt_params_add(r.set, r.w, is_reversed ? "tied" : "w");
    if (!is_reversed) gt_params_add(r.set, r.b, "b");
    gt_params_add(r.set, r.w, is_reversed ? "w" : "tied");
    return r;
}

static run new_run(bool is_adam, bool is_reversed) {
    run r = new_set(is_reversed);
    r.optimizer = is_adam ? gt_params_adam(r.set, NULL, (gt_adam_options){.lr = 5})
                          : gt_params_sgd(r.set, NULL, (gt_sgd_options){.lr = 5, .momentum = 0.9});
    return r;
}

static gt_tensor train(run r) {
    for (int step = 0; step < 3; step++) {
        const gt_tensor x = gt_uniform(ctx, GT_F64, GT_DIMS(3), -1, 1);
        gt_optimizer_zero_grad(r.optimizer);
        gt_backward(total(gt_sin(gt_add(gt_mul(x, r.w), gt_scale(r.b, 3)))));
        gt_optimizer_step(r.optimizer);
    }
    return gt_detach(gt_cat(TENSORS(r.w, r.b), 0));
}

static char saved[4096];
static size_t saved_size;

static gt_status save(gt_params *set, gt_optimizer *optimizer) {
    return gt_save_training_memory(saved, sizeof saved, &saved_size, set, optimizer);
}

static gt_status load(gt_params *set, gt_optimizer *optimizer) {
    return gt_load_training_memory(saved, saved_size, set, optimizer, NULL);
}

/* ---- Layout 1 */

TEST_EACH(a_checkpoint_of_each_release_resumes_as_it_did, 4) {
    const bool is_adam = _i % 2, had_groups = _i / 2;
    char path[512], later[512];
    (void)snprintf(path, sizeof path, FIXTURES "/checkpoints/1.%d.0-%s.safetensors", _i / 2, is_adam ? "adam" : "sgd");
    (void)snprintf(later, sizeof later, FIXTURES "/checkpoints/1.%d.0-%s-later.safetensors", _i / 2,
                   is_adam ? "adam" : "sgd");
    const run r = new_run(is_adam, false);
    if (had_groups) gt_optimizer_set_lr_scale(r.optimizer, "b", 0.25);
    gt_load_training(path, r.set, r.optimizer, NULL);
    train(r);
    expect_close(r.w, gt_load_one_safetensors(ctx, later, "w"), 1e-14);
    expect_close(r.b, gt_load_one_safetensors(ctx, later, "b"), 1e-14);
    expect_error(gt_load_training(path, r.set, gt_params_sgd(r.set, "w", (gt_sgd_options){0}), NULL), GT_ERROR_FORMAT,
                 "the optimizer has no 'optimizer.0.");
}

/* ---- Names and groups */

TEST_EACH(state_and_groups_go_by_name, 2) {
    const run first = new_run(_i, false);
    gt_optimizer_set_lr_scale(first.optimizer, "b", 0.01);
    gt_optimizer_set_weight_decay(first.optimizer, "w", 1.0 / 3);
    train(first);
    save(first.set, first.optimizer);
    const gt_tensor expected = train(first);
    const run resumed = new_run(_i, true);
    load(resumed.set, resumed.optimizer);
    expect_close(train(resumed), expected, 0);
}

TEST(the_state_of_other_parameters_is_refused) {
    const run r = new_set(false);
    const gt_adam_options options = {.lr = 1};
    gt_optimizer *of_w = gt_params_adam(r.set, "w", options);
    gt_optimizer *of_b = gt_params_adam(r.set, "b", options);
    gt_optimizer_set_lr_scale(of_w, NULL, 3);
    save(r.set, of_w);
    expect_error(load(r.set, of_b), GT_ERROR_FORMAT, "no optimizer's state for 'b'");
    const gt_tensor outside = LEAF(1, 2, 3);
    expect_error(load(r.set, gt_adam_new(&outside, 1, options)), GT_ERROR_FORMAT, "a parameter outside the set");
    gt_optimizer *sgd = gt_params_sgd(r.set, "w", (gt_sgd_options){.momentum = 0.9});
    expect_error(load(r.set, sgd), GT_ERROR_FORMAT, "lacks 'optimizer.0.momentum_buffer'");
    gt_optimizer_group group;
    gt_optimizer_read_groups(sgd, NULL, &group, 1);
    ck_assert(group.lr_scale == 1);
    save(r.set, gt_params_adam(r.set, NULL, options));
    expect_error(load(r.set, of_w), GT_ERROR_FORMAT, "the state of 'b'");
    gt_params_add(r.set, outside, "\xff");
    expect_error(save(r.set, gt_params_adam(r.set, NULL, options)), GT_ERROR_ARGUMENT, "parameters must be UTF-8");
}

TEST(an_optimizer_of_plain_tensors_is_saved_by_their_names_too) {
    run first = new_set(false), resumed = new_set(false);
    const gt_tensor outside = LEAF(0);
    first.optimizer = gt_adam_new(TENSORS(first.w, outside, first.b), gt_adam_defaults(0.1));
    resumed.optimizer = gt_adam_new(TENSORS(outside, resumed.b, resumed.w), gt_adam_defaults(0.1));
    train(first);
    save(first.set, first.optimizer);
    const gt_tensor expected = train(first);
    load(resumed.set, resumed.optimizer);
    expect_close(train(resumed), expected, 0);
}

/* As docs/models.md has it. */
TEST(a_model_and_its_moving_average_share_one_file) {
    const run r = new_run(true, false), average = new_set(false);
    gt_params_copy(average.set, r.set);
    gt_params *both = gt_params_new(ctx, GT_F64);
    gt_params_add_set(both, r.set, "model");
    gt_params_add_set(both, average.set, "average");
    train(r);
    gt_params_blend(average.set, r.set, 0.5);
    save(both, r.optimizer);
    const gt_tensor expected = train(r);

    const run resumed = new_run(true, true);
    gt_load_training_memory(saved, saved_size, resumed.set, resumed.optimizer,
                            &(gt_load_options){.file_prefix = "model."});
    expect_close(train(resumed), expected, 0);
    gt_load_params_memory(saved, saved_size, resumed.set, &(gt_load_options){.file_prefix = "average."});
    expect_close(resumed.w, average.w, 0);
}

/* ---- Checksums */

TEST(any_changed_byte_is_refused) {
    const run r = new_run(true, false);
    train(r);
    save(r.set, r.optimizer);
    for (size_t at = 0; at < saved_size; at++) {
        const char kept = saved[at];
        saved[at] = (char)(kept ^ (1 << at % 8));
        if (load(r.set, r.optimizer) != GT_ERROR_FORMAT) fail_case("byte %d of '%s' may change", (int)at, saved + 8);
        gt_clear_error(ctx);
        saved[at] = kept;
    }
    saved[saved_size - 1] ^= 1;
    expect_error(load(r.set, r.optimizer), GT_ERROR_FORMAT, "'optimizer.1.exp_avg_sq' does not match its checksum");
    expect_error(gt_load_one_safetensors_memory(ctx, saved, saved_size, "optimizer.1.exp_avg_sq"), GT_ERROR_FORMAT,
                 "damaged");
    ck_assert_int_eq(gt_load_params_memory(saved, saved_size, r.set, NULL), GT_OK); /* the weights are whole */
    *strstr(saved + 8, "tied") = 'd';
    expect_error(load(r.set, r.optimizer), GT_ERROR_FORMAT, "its header does not match its checksum");
}

static uint32_t crc_of_metadata(const char *key, const char *text) {
    const uLong crc = crc32(0, (const Bytef *)key, (uInt)strlen(key) + 1);
    return (uint32_t)crc32(crc, (const Bytef *)text, (uInt)strlen(text) + 1);
}

/* Changes a value of the metadata to one of the same length, and mends the checksum as docs/files.md defines it. */
static void forge(const char *key, const char *old, const char *forged) {
    char *digits = strstr(saved + 8, "header_crc32\":\"") + strlen("header_crc32\":\"");
    const uint64_t sum =
        strtoull(digits, NULL, 16) + ((uint64_t)1 << 32) - crc_of_metadata(key, old) + crc_of_metadata(key, forged);
    (void)snprintf(digits, 9, "%08lx", (unsigned long)(uint32_t)sum);
    digits[8] = '"';
    char *value = strstr(saved + 8, key) + strlen(key) + strlen("\":\"");
    for (size_t i = 0; forged[i]; i++) {
        value[i] = forged[i];
    }
}

TEST(metadata_that_is_whole_may_still_be_refused) {
    const run r = new_set(false);
    const gt_tensor outside = LEAF(0);
    gt_optimizer *sgd = gt_sgd_new(&outside, 1, (gt_sgd_options){0});
    static const char *const lists[] = {"[[null,-10,0.0]]", "[[null,1.0],0.0]", "[               "};
    for (int i = 0; i < 3; i++) {
        save(r.set, sgd);
        forge("gradtape.optimizer", "[[null,1.0,0.0]]", lists[i]);
        expect_error(load(r.set, sgd), GT_ERROR_FORMAT, "parameters is malformed");
    }
    forge("gradtape.layout", "2", "3");
    expect_error(load(r.set, sgd), GT_ERROR_FORMAT, "of layout 3, which needs a later gradtape");
}

/* ---- Without memory */

static int json_grants;

static void *scarce_malloc(size_t size) {
    if (json_grants-- > 0) return malloc(size);
    errno = ENOMEM;
    return NULL;
}

TEST(a_checkpoint_while_jansson_has_no_memory) {
    const run first = new_run(false, false), resumed = new_run(false, true);
    train(first);
    json_set_alloc_funcs(scarce_malloc, free);
    for (int n = 0; json_grants = n, save(first.set, first.optimizer); n++) {
        expect_error(0, GT_ERROR_MEMORY, "cannot write it");
    }
    const gt_tensor expected = train(first);
    for (int n = 0; json_grants = n, load(resumed.set, resumed.optimizer); n++) {
        expect_error(0, GT_ERROR_MEMORY, "cannot read it");
    }
    json_set_alloc_funcs(malloc, free);
    expect_close(train(resumed), expected, 0);
}

static run scarce;

static void prepare(void) { scarce = new_run(true, false); }

static gt_tensor save_and_read(void) {
    save(scarce.set, scarce.optimizer);
    return gt_load_one_safetensors_memory(ctx, saved, saved_size, "b");
}

TEST(a_save_without_memory) { fail_each_allocation(prepare, save_and_read, NULL); }
