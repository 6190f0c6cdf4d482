/* Saving and loading parameter sets. */
#include "files.h"

#include <gradtape/params_io.h>

#define PATH "model.safetensors"

static char told[512];

static void tell(const char *name, unsigned difference, void *user) {
    ck_assert_ptr_eq(user, told);
    const size_t used = strlen(told);
    (void)snprintf(told + used, sizeof told - used, "%s %u;", name, difference);
}

static gt_status load(gt_params *params, gt_load_options options) {
    told[0] = '\0';
    options.on_difference = tell;
    options.user = told;
    return gt_load_params(PATH, params, &options);
}

static gt_params *classifier(int64_t classes) {
    gt_params *params = gt_params_new(ctx, GT_F64);
    gt_params_linear(params, 2, 3, 0, "body");
    gt_params_batch_norm(params, 3, 0, "norm");
    gt_params_linear(params, 3, classes, 0, "head");
    return params;
}

static gt_tensor values_of(gt_params *params) {
    gt_tensor flat = VECTOR(0);
    for (int i = 0; i < gt_params_count(params); i++) {
        flat = append(flat, gt_cast(gt_detach(gt_params_at(params, i).tensor), GT_F64));
    }
    return flat;
}

static void train(gt_params *params, gt_optimizer *optimizer) {
    const gt_layer body = gt_params_layer(params, "body");
    const gt_layer head = gt_params_layer(params, "head");
    for (int step = 0; step < 3; step++) {
        const gt_tensor x = gt_linear(gt_normal(ctx, GT_F64, GT_DIMS(4, 2), 0, 1), body.weight, body.bias);
        const gt_tensor hidden = gt_apply_batch_norm(x, gt_params_layer(params, "norm"), true);
        gt_optimizer_zero_grad(optimizer);
        gt_backward(total(gt_sin(gt_linear(hidden, head.weight, head.bias))));
        gt_optimizer_step(optimizer);
    }
}

TEST(training_resumes_with_the_same_bits) {
    enter_folder();
    gt_params *params = classifier(2);
    gt_optimizer *adam = gt_params_adam(params, NULL, gt_adam_defaults(0.1));
    train(params, adam);
    gt_save_training(PATH, params, adam);
    const gt_tensor saved = values_of(params);
    train(params, adam);

    gt_params *resumed = classifier(2);
    gt_optimizer *fresh = gt_params_adam(resumed, NULL, gt_adam_defaults(5));
    gt_load_training(PATH, resumed, fresh, NULL);
    train(resumed, fresh);
    expect_close(values_of(resumed), values_of(params), 0);

    gt_load_params(PATH, resumed, NULL);
    expect_close(values_of(resumed), saved, 0);
    gt_load_training(PATH, resumed, NULL, NULL);
    gt_optimizer *smaller = gt_params_adam(resumed, "body", gt_adam_defaults(1));
    expect_error(gt_load_training(PATH, resumed, smaller, NULL), GT_ERROR_FORMAT, "has no 'optimizer.2.");
    const gt_load_options lenient = {.allow = GT_LOAD_PARTIAL, .file_prefix = "body.", .set_prefix = "body."};
    expect_error(gt_load_training(PATH, resumed, smaller, &lenient), GT_ERROR_FORMAT,
                 "not like the one that was saved");
    gt_save_params(PATH, params);
    expect_error(gt_load_training(PATH, resumed, fresh, &(gt_load_options){.allow = GT_LOAD_PARTIAL}), GT_ERROR_FORMAT,
                 "lacks 'random.state'");
    empty_folder();
}

TEST(a_partial_load_lists_the_differences) {
    enter_folder();
    gt_params *old = classifier(2);
    gt_params_add_buffer(old, VECTOR(1), "dropped");
    gt_save_params(PATH, old);
    gt_params *params = classifier(4);
    gt_params_add(params, VECTOR(1), "added");
    const gt_tensor before = values_of(params);
    const gt_tensor head = gt_clone(gt_params_get(params, "head.weight"));

    expect_error(load(params, (gt_load_options){0}), GT_ERROR_SHAPE,
                 "2 of another shape ('head.weight' is [2, 3] in the file and [4, 3] in the set, 'head.bias' is [2] in "
                 "the file and [4] in the set); 1 missing ('added'); 1 unexpected ('dropped')");
    expect_error(load(params, (gt_load_options){.allow = GT_LOAD_OTHER_SHAPE | GT_LOAD_MISSING}), GT_ERROR_FORMAT,
                 "set's: 1 unexpected");
    expect_close(values_of(params), before, 0);
    ck_assert_str_eq(told, "");

    load(params, (gt_load_options){.allow = GT_LOAD_PARTIAL});
    ck_assert_str_eq(told, "head.weight 4;head.bias 4;added 1;dropped 2;");
    expect_close(gt_params_get(params, "body.weight"), gt_params_get(old, "body.weight"), 0);
    expect_close(gt_params_get(params, "head.weight"), head, 0);
    load(params, (gt_load_options){.skip = "head|added|dropped"});
    ck_assert_str_eq(told, "");
    empty_folder();
}

TEST(prefixes_rename) {
    enter_folder();
    gt_save_safetensors(PATH, NAMED({"module.w", VECTOR(1)}, {"module.x", VECTOR(2)}, {"w", VECTOR(3)}));
    gt_params *params = gt_params_new(ctx, GT_F64);
    gt_params_add(params, VECTOR(0), "encoder.w");
    gt_params_add(params, VECTOR(0), "decoder.w");
    gt_params_add_buffer(params, INDICES(7), "encoder.num_batches_tracked");
    load(params, (gt_load_options){.file_prefix = "module.", .set_prefix = "encoder.", .allow = GT_LOAD_PARTIAL});
    ck_assert_str_eq(told, "encoder.x 2;");
    expect_values(values_of(params), 0, 1, 0, 7);
    expect_error(load(params, (gt_load_options){.set_prefix = "typo."}), GT_ERROR_ARGUMENT, "leave no tensor");
    expect_error(load(params, (gt_load_options){.file_prefix = "modul.", .allow = GT_LOAD_PARTIAL}), GT_ERROR_FORMAT,
                 "none of the wanted names, such as 'modul.encoder.w', but others, such as '");
    FILE *empty = fopen(PATH, "wb");
    ck_assert(fwrite("\2\0\0\0\0\0\0\0{}", 10, 1, empty) == 1 && fclose(empty) == 0);
    expect_error(load(params, (gt_load_options){.allow = GT_LOAD_PARTIAL}), GT_ERROR_FORMAT, "it holds no tensors");
    empty_folder();
}

TEST(tied_weights) {
    enter_folder();
    gt_params *tied = gt_params_new(ctx, GT_F64);
    const gt_tensor w = gt_params_add(tied, gt_params_add(tied, VECTOR(1), "emb"), "out");
    gt_params *untied = gt_params_new(ctx, GT_F64);
    gt_params_add(untied, VECTOR(0), "emb");
    gt_params_add(untied, VECTOR(0), "out");
    gt_save_params(PATH, tied);
    visits seen = {0};
    gt_list_safetensors(ctx, PATH, note, &seen);
    ck_assert_int_eq(seen.count, 1);
    gt_load_params(PATH, untied, NULL);
    expect_values(values_of(untied), 0, 1, 1);
    gt_load_params(PATH, tied, NULL);

    gt_save_safetensors(PATH, NAMED({"out", VECTOR(2)}));
    gt_load_params(PATH, tied, NULL);
    expect_values(w, 2);
    gt_save_safetensors(PATH, NAMED({"emb", VECTOR(3)}, {"out", gt_cast(VECTOR(3), GT_F32)}));
    gt_load_params(PATH, tied, NULL);
    expect_values(w, 3);
    gt_save_safetensors(PATH, NAMED({"emb", VECTOR(4)}, {"out", VECTOR(5)}));
    expect_error(gt_load_params(PATH, tied, NULL), GT_ERROR_FORMAT, "'emb' and 'out' differ");
    expect_values(w, 3);
    load(tied, (gt_load_options){.skip = "emb"});
    expect_values(w, 5);

    gt_params_add(tied, w, "random.state");
    expect_error(gt_save_training(PATH, tied, NULL), GT_ERROR_ARGUMENT, "a name that the state of training needs");
    gt_params_add(tied, w, "\xff");
    expect_error(gt_save_params(PATH, tied), GT_ERROR_ARGUMENT, "must be UTF-8");
    empty_folder();
}

TEST(only_the_state_of_training_is_exempt_from_a_strict_load) {
    static const char *const names[] = {"optimizer.gate.weight", "optimizer.0.weight", "optimizer..step",
                                        "optimizer.lr.x"};
    enter_folder();
    gt_params *params = gt_params_new(ctx, GT_F64);
    const gt_tensor w = gt_params_add(params, VECTOR(1), "w");
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        gt_save_safetensors(PATH, NAMED({"w", w}, {"optimizer.lr", w}, {"optimizer.10.step", w}, {names[i], w}));
        expect_error(gt_load_params(PATH, params, NULL), GT_ERROR_FORMAT, "1 unexpected");
    }
}

TEST(a_set_is_marked_as_pytorchs_whatever_its_names) {
    enter_folder();
    gt_params *params = gt_params_new(ctx, GT_F64);
    const gt_tensor w = gt_params_add(params, VECTOR(1), "w");
    gt_params_add(params, VECTOR(2), "pt");
    gt_save_params(PATH, params);
    char bytes[512] = "";
    read_file(PATH, bytes, sizeof bytes - 1);
    ck_assert_ptr_nonnull(strstr(bytes + 8, "\"__metadata__\":{\"format\":\"pt\"}"));
    expect_error(gt_load_one_safetensors(ctx, PATH, "format"), GT_ERROR_FORMAT, "is not among");
    gt_params_add(params, w, "format");
    gt_params_add(params, w, "gradtape.layout");
    gt_save_params(PATH, params);
    gt_load_params(PATH, params, NULL);
    expect_values(gt_load_one_safetensors(ctx, PATH, "format"), 1);
}

TEST(a_set_whose_tensors_share_memory_is_saved_but_not_loaded) {
    enter_folder();
    gt_params *params = gt_params_new(ctx, GT_F64);
    gt_params_add(params, gt_detach(gt_params_add(params, VECTOR(1), "a")), "b");
    ck_assert_int_eq(gt_save_params(PATH, params), GT_OK);
    expect_error(gt_load_params(PATH, params, NULL), GT_ERROR_ARGUMENT, "'a' and 'b' share memory");
}

TEST(skip_takes_any_pattern) {
    enter_folder();
    gt_params *params = classifier(2);
    gt_save_safetensors(PATH, NAMED({"head.bias", VECTOR(1, 2)}));
    load(params,
         (gt_load_options){.skip = "norm.w|*_var|body.|norm.*mean|norm.*z|norm.bias|hea", .allow = GT_LOAD_MISSING});
    ck_assert_str_eq(told, "norm.weight 1;head.weight 1;");
}

static void free_the_set(const char *name, unsigned difference, void *params) {
    ck_assert(name[0] == 'h' && difference == GT_LOAD_OTHER_SHAPE);
    if (name[strlen("head.")] == 'w') gt_params_free(params);
    gt_full(ctx, GT_U8, GT_DIMS(sizeof "head.bias"), 0);
}

TEST(misuse) {
    enter_folder();
    gt_params *params = classifier(2);
    expect_error(gt_save_params(PATH, gt_params_new(ctx, GT_F32)), GT_ERROR_ARGUMENT, "the set is empty");
    expect_error(gt_save_params(NULL, params), GT_ERROR_ARGUMENT, "a path is needed");
    expect_error(gt_load_params(PATH, params, NULL), GT_ERROR_IO, PATH);
    expect_error(gt_load_params_npz("absent.npz", params, NULL), GT_ERROR_IO, "absent.npz");
    ck_assert(gt_save_params(PATH, NULL) == GT_ERROR_ARGUMENT && gt_load_params(PATH, NULL, NULL) == GT_ERROR_ARGUMENT);
    gt_save_params(PATH, classifier(3));
    expect_error(load(params, (gt_load_options){.allow = 8}), GT_ERROR_ARGUMENT, "unknown flags");

    gt_context *other = gt_context_new(NULL);
    const gt_tensor foreign = gt_require_grad(gt_full(other, GT_F32, GT_NO_DIMS, 0));
    gt_optimizer *sgd = gt_sgd_new(&foreign, 1, (gt_sgd_options){0});
    expect_error(gt_save_training(PATH, params, sgd), GT_ERROR_ARGUMENT, "same context");
    gt_optimizer_free(sgd);
    expect_error(gt_save_training(PATH, params, sgd), GT_ERROR_ARGUMENT, "another context");
    gt_context_free(other);

    gt_load_params(PATH, params,
                   &(gt_load_options){.allow = GT_LOAD_PARTIAL, .on_difference = free_the_set, .user = params});
    expect_error(gt_load_params(PATH, params, NULL), GT_ERROR_EXPIRED, "has been freed");
    expect_error(gt_save_params(PATH, params), GT_ERROR_EXPIRED, "has been freed");
    empty_folder();
}

static gt_params *target;
static gt_optimizer *target_optimizer;
static gt_tensor snapshot;

static void prepare_target(void) {
    target = classifier(2);
    target_optimizer = gt_params_adam(target, NULL, gt_adam_defaults(1));
    snapshot = values_of(target);
}

static gt_tensor load_target(void) {
    gt_load_training(PATH, target, target_optimizer, NULL);
    return gt_params_get(target, "body.weight");
}

static void expect_unchanged(void) { expect_close(values_of(target), snapshot, 0); }

TEST(a_load_without_memory_changes_nothing) {
    enter_folder();
    prepare_target();
    train(target, target_optimizer);
    gt_save_training(PATH, target, target_optimizer);
    fail_each_allocation(prepare_target, load_target, expect_unchanged);
    empty_folder();
}
