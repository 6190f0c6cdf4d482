/* The input is a program: each step calls a public function with whatever handles earlier steps left, live or not.
 * Callbacks take further steps. Only what C cannot check is kept right: pointers, and the lengths of arrays. */
#include "api.h"
#include "op_table.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A tensor above MOST_ELEMENTS is not passed around: summing an expanded one is no fault, but may take years. */
enum { HANDLES = 16, MOST_ELEMENTS = 2048, MOST_STEPS = 200, MOST_CALLS = 400, MOST_DEPTH = 3 };

static struct {
    const uint8_t *input, *end;
    gt_context *contexts[2];
    gt_tensor handles[HANDLES], leaf; /* the newest that `tensor` made */
    gt_scope scopes[FEW];
    gt_optimizer *optimizers[FEW];
    gt_params *sets[2];
    gt_plan *plans[2];
    unsigned newest;
    int steps, calls, depth, hooks;
    int refusal; /* counts down to the allocation that fails */
    size_t held;
} world;

extern fuzzed_family *const __start_fuzzed_families[], *const __stop_fuzzed_families[];

static FILE *sink;

static void step(void);

/* ---- Arguments */

unsigned byte(void) { return world.input < world.end ? *world.input++ : 0; }
bool flag(void) { return byte() & 1; }
bool rarely(void) { return byte() >= 248; }

int64_t integer(void) {
    static const int64_t extremes[] = {INT64_MIN, INT64_MAX, INT32_MIN, INT32_MAX, 1LL << 31, 1LL << 32, 1LL << 28,
                                       1LL << 56, 1LL << 62, 65536,     255,       64,        33,        17};
    const unsigned b = byte();
    return b < 176 ? (b + 1) % 4 : b < 232 ? (int64_t)(b % 14) - 4 : ONE_OF(extremes);
}

int axis(void) { return (int)integer(); }

double real(void) {
    static const double values[] = {0.5,    0,      1,       0.1,    2,      -1,  3,        1e-5,      1e300,
                                    -1e300, 0x1p63, -0x1p63, 0x1p53, 1e-320, 255, INFINITY, -INFINITY, NAN};
    return flag() ? ONE_OF(values) : values[0];
}

gt_context *context(void) { return rarely() ? flag() ? world.contexts[1] : NULL : world.contexts[0]; }
gt_dtype dtype(void) { return (gt_dtype)(rarely() ? byte() : (byte() + 1) % 4); }
static unsigned flags(void) { return rarely() ? byte() : byte() % 8; }

/* An earlier result, or a new cube: those fit each other, so they get past the checks of the layers. */
gt_tensor tensor(void) {
    const unsigned b = byte();
    if (b < 128) return world.handles[(world.newest - b) % HANDLES];
    if (b < 160) return world.leaf;
    gt_dims shape = {{0}, (int)(b % 6)};
    for (int i = 0; i < shape.count; i++)
        shape.at[i] = 2;
    if (shape.count && flag()) shape.at[byte() % (unsigned)shape.count] = byte() % 20;
    if (b >= 238) return gt_uniform(world.contexts[0], b < 250 ? GT_I64 : GT_U8, shape, 0, 2);
    return world.leaf = gt_require_grad(gt_uniform(world.contexts[0], b < 208 ? GT_F64 : GT_F32, shape, 0, 2));
}

gt_tensor optional(void) { return flag() ? tensor() : GT_NONE; }
int count(void) { return rarely() ? -(int)flag() : 1 + (int)(byte() % FEW); }

gt_dims dims(void) {
    const unsigned b = byte();
    if (b >= 224) return b >= 232 ? gt_shape(tensor()) : GT_ALL_AXES;
    gt_dims d = {{0}, (int)(b < 192 ? b % 5 : b % 9)};
    for (int i = 0; i < d.count; i++)
        d.at[i] = integer();
    if (b >= 220) d.count = axis();
    return d;
}

gt_dims extents(void) { return flag() ? flag() ? dims() : GT_DIMS(integer()) : GT_NO_DIMS; }
gt_window window(void) { return (gt_window){extents(), extents(), extents(), extents(), flag()}; }
gt_conv_options conv_options(void) { return (gt_conv_options){extents(), extents(), extents(), integer()}; }

gt_tensor *list(gt_tensor *tensors) {
    for (int i = 0; i < FEW; i++)
        tensors[i] = tensor();
    return rarely() ? NULL : tensors;
}

/* ---- Results */

static void use_huge(gt_tensor t) {
    const gt_tensor both[] = {t, t};
    switch (byte() % 8) {
    case 0: gt_release(gt_add(t, tensor())); break;
    case 1: gt_release(gt_reshape(t, dims())); break;
    case 2: gt_release(gt_cat(both, 2, axis())); break;
    case 3: gt_release(gt_stack(both, 2, axis())); break;
    case 4: gt_release(gt_narrow(t, axis(), integer(), integer())); break;
    case 5: gt_release(gt_cumsum(t, axis())); break;
    case 6: gt_release(gt_softmax(t, axis())); break;
    default: gt_release(gt_pad(t, dims(), dims(), real())); break;
    }
}

void put(gt_tensor t) {
    if (gt_is_failed(t) && !rarely()) return;
    if (gt_numel(t) > MOST_ELEMENTS) {
        if (gt_numel(t) > 1 << 20) use_huge(t);
        return;
    }
    world.handles[++world.newest % HANDLES] = t;
}

static void put_all(const gt_tensor *tensors, int n) {
    for (int i = 0; i < n; i++)
        put(tensors[i]);
}

/* Differentiates any tensor's sum, once or twice, so that most results have their closures run. */
static void walk(gt_tensor output) {
    const gt_tensor leaf = world.leaf;
    if (!gt_requires_grad(output)) return;
    gt_backward_with(gt_sum(output, GT_ALL_AXES, false), GT_NONE, flags());
    if (flag()) gt_backward(gt_sum(gt_grad(leaf), GT_ALL_AXES, false));
}

void use(gt_tensor result) {
    put(result);
    if (byte() % 4 && gt_numel(result) <= MOST_ELEMENTS) walk(result);
}

/* ---- Callbacks */

static void misbehave(gt_context *ctx) {
    if (world.depth == MOST_DEPTH) return;
    world.depth++;
    for (unsigned n = flag() ? byte() % 6 : 0; n > 0; n--)
        step();
    if (rarely()) gt_context_free(ctx); /* which a callback is refused */
    world.depth--;
}

static void on_release(void *ctx) {
    world.hooks--;
    misbehave(ctx);
}

static void release_state(void *state) { on_release(*(gt_context **)state); }

static void on_error(void *user, gt_status status, const char *message) {
    gt_context *ctx = *(gt_context **)user;
    if (status == GT_OK || !message) abort();
    if (!ctx || !rarely()) return;
    gt_clear_error(ctx);
    gt_context_free(ctx);
}

static void backward(const gt_backward_args *args, gt_tensor *grads) {
    gt_context *ctx = gt_context_of(args->grad);
    put(args->grad);
    put_all(args->saved, args->saved_count);
    misbehave(ctx);
    for (int i = 0; i < args->input_count; i++)
        grads[i] = flag() ? tensor() : args->grad;
}

static gt_tensor grad_hook(gt_tensor grad, void *ctx) {
    put(grad);
    misbehave(ctx);
    return flag() ? optional() : grad;
}

/* `user` is the context. */
static gt_tensor function(const gt_tensor *inputs, void *user) {
    if (++world.calls > MOST_CALLS) return gt_fail(user, GT_ERROR_ARGUMENT, "enough");
    gt_context *ctx = gt_context_of(inputs[0]);
    put(inputs[0]);
    misbehave(ctx);
    return flag() ? tensor() : gt_tanh(inputs[0]);
}

static void indirect(const gt_tensor *inputs, void *user, gt_tensor *result) {
    if (!rarely()) *result = function(inputs, user);
}

static void *allocate(void *user, size_t size, size_t alignment) {
    (void)user;
    if (world.refusal > 0 && --world.refusal < 2) return NULL; /* twice, as the pool asks again */
    world.held += size;
    return memset(aligned_alloc(alignment, (size + alignment - 1) / alignment * alignment), 1, size);
}

static void release(void *user, void *block, size_t size) {
    (void)user;
    world.held -= size;
    free(block);
}

/* ---- Steps */

static gt_tensor wrap(void) {
    static double memory[2 * MOST_ELEMENTS];
    gt_context *ctx = context();
    gt_dims shape = {{0}, (int)(byte() % 5)}, strides = shape;
    for (int i = 0; i < shape.count; i++) {
        shape.at[i] = (byte() + 1) % 6;
        strides.at[i] = shape.at[i] > 1 ? (int64_t)(byte() % 64) - 32 : integer();
    }
    if (world.steps == 1 || flag()) memset(memory, 0, sizeof memory);
    world.hooks++;
    return gt_wrap_strided(ctx, dtype(), shape, strides, (char *)(memory + MOST_ELEMENTS) + rarely(), on_release, ctx);
}

static gt_tensor create(void) {
    static gt_tensor (*const initializers[])(gt_context *, gt_dtype, gt_dims, double) = {
        gt_full, gt_kaiming_uniform, gt_kaiming_normal, gt_xavier_uniform, gt_xavier_normal};
    switch (byte() % 12) {
    case 0: return gt_require_grad(gt_normal(context(), flag() ? GT_F32 : GT_F64, dims(), 0, 1));
    case 1: return gt_uniform(context(), dtype(), dims(), 0, 2);
    case 2: return gt_uniform(context(), dtype(), dims(), real(), real());
    case 3: return gt_normal(context(), dtype(), dims(), real(), real());
    case 4: return ONE_OF(initializers)(context(), dtype(), dims(), real());
    case 5: return gt_arange(context(), dtype(), real(), real(), real());
    case 6: return gt_randperm(context(), integer());
    case 7: return gt_multinomial(tensor(), integer(), flag());
    case 8: return gt_random_state(context()).tensor;
    case 9: return gt_empty(context(), dtype(), dims());
    case 10: return gt_require_grad(wrap());
    default: return wrap();
    }
}

/* Any row of the op table, mostly on inputs that fit it. */
static gt_tensor table_row(void) {
    const unsigned high = byte();
    op_row row = op_at((int)((high << 8 | byte()) % (unsigned)op_count()), SIZE_TEST);
    const gt_dtype real_dtype = flag() ? GT_F32 : GT_F64;
    const bool any_inputs = row.formula && flag();
    gt_tensor inputs[MAX_INPUTS] = {{0}};
    for (int i = 0; i < op_input_count(&row); i++) {
        if (any_inputs || byte() >= 192) {
            inputs[i] = tensor();
            continue;
        }
        inputs[i] = op_draw(world.contexts[0], &row.inputs[i], real_dtype);
        if (gt_dtype_of(inputs[i]) == real_dtype) world.leaf = gt_require_grad(inputs[i]);
    }
    for (int i = 0; i < row.parameter_count; i++) {
        if (flag()) row.parameters[i] = real();
    }
    return op_call(&row, inputs);
}

static gt_tensor family_call(void) {
    return __start_fuzzed_families[byte() % (__stop_fuzzed_families - __start_fuzzed_families)]();
}

static gt_tensor record(void) {
    const gt_tensor result = tensor();
    gt_context *ctx = gt_context_of(result);
    world.hooks++;
    return gt_record(result, &(gt_closure){flag() ? "op" : NULL, rarely() ? NULL : backward, LIST, count(), LIST,
                                           count(), &ctx, sizeof ctx, release_state, !flag()});
}

/* A few elementwise ops on scalars, whose results lie in their nodes. */
static gt_tensor scalar_code(void) {
    static gt_tensor (*const unary[])(gt_tensor) = {gt_neg, gt_exp, gt_sin, gt_relu, gt_sqrt};
    static gt_tensor (*const binary[])(gt_tensor, gt_tensor) = {gt_add, gt_sub, gt_mul, gt_div, gt_pow, gt_maximum};
    const gt_dims shape = flag() ? GT_NO_DIMS : GT_DIMS(1);
    gt_tensor y = world.leaf = gt_require_grad(gt_full(world.contexts[0], flag() ? GT_F32 : GT_F64, shape, real()));
    for (unsigned n = 1 + byte() % 8; n > 0; n--) {
        const gt_tensor other = flag() ? y : flag() ? world.leaf : world.handles[(world.newest - flag()) % HANDLES];
        put(y);
        y = flag() ? ONE_OF(unary)(y) : ONE_OF(binary)(y, other);
    }
    return y;
}

static void differentiate(void) {
    gt_tensor grads[FEW] = {{0}};
    const gt_tensor t = tensor();
    gt_tensor inputs[FEW] = {t, tensor(), optional(), optional()};
    switch (byte() % 12) {
    case 0: gt_backward(t); break;
    case 1: gt_backward_with(t, optional(), flags()); break;
    case 2: gt_gradients(t, optional(), LIST, count(), rarely() ? NULL : grads, flags()); break;
    case 3: put(gt_jvp(t, LIST, LIST, count(), flags())); break;
    case 4: gt_hvp(t, LIST, LIST, count(), rarely() ? NULL : grads, flags()); break;
    case 5: put(gt_numel(t) < 32 ? gt_jacobian(t, tensor(), flags()) : t); break;
    case 6: use(gt_checkpoint(rarely() ? NULL : function, inputs, count(), gt_context_of(t))); break;
    case 7:
        if (gt_numel(t) >= 32 || gt_numel(inputs[1]) >= 32) break;
        if (flag())
            gt_gradcheck_indirect(rarely() ? NULL : indirect, inputs, 1, gt_context_of(t), NULL);
        else
            gt_gradcheck(function, inputs, 1 + flag(), gt_context_of(t),
                         &(gt_gradcheck_options){real(), real(), real(), axis(), flag(), flag() ? 0 : GT_F16});
        break;
    case 8: gt_print_graph(rarely() ? NULL : sink, t); break;
    case 9:
        world.hooks++;
        gt_add_grad_hook(t, rarely() ? NULL : grad_hook, gt_context_of(t), on_release);
        break;
    case 10: gt_remove_grad_hooks(t); break;
    default: use(record()); break;
    }
    for (int i = 0; i < FEW && !gt_is_none(grads[i]); i++)
        put(grads[i]);
}

static void write_through_pointer(gt_tensor t) {
    const gt_dtype wanted = flag() ? gt_dtype_of(t) : dtype();
    void *data = flag() ? gt_mutable_data(t, wanted) : (void *)gt_strided_data(t, wanted);
    if (data && wanted == GT_F64 && gt_numel(t) > 0 && flag()) *(double *)data = real();
}

static void touch(void) {
    static gt_tensor (*const unary[])(gt_tensor) = {gt_require_grad, gt_detach, gt_grad};
    static bool (*const questions[])(gt_tensor) = {gt_requires_grad, gt_has_grad, gt_is_contiguous, gt_is_writable};
    static double values[MOST_ELEMENTS];
    const gt_tensor t = tensor();
    switch (byte() % 12) {
    case 0: put(ONE_OF(unary)(t)); break;
    case 1: ONE_OF(questions)(t); break;
    case 2: gt_freeze(t); break;
    case 3: gt_set_grad(t, optional()); break;
    case 4: gt_zero_grad(t); break;
    case 5: gt_copy(t, tensor()); break;
    case 6: gt_read(t, dtype(), rarely() ? NULL : values, rarely() ? integer() : gt_numel(t)); break;
    case 7:
        for (int64_t i = 0, n = gt_numel(t); i < n; i++)
            values[i] = i < FEW ? real() : values[i - FEW];
        gt_write(t, GT_F64, values, gt_numel(t));
        break;
    case 8: write_through_pointer(t); break;
    case 9: gt_item(t); break;
    case 10: gt_print(rarely() ? NULL : sink, t); break;
    default: gt_set_anomaly_mode(context(), flag()); break;
    }
}

static void manage(void) {
    static gt_scope (*const begin[])(gt_context *) = {gt_scope_begin, gt_no_grad_begin, gt_enable_grad_begin};
    gt_scope *scope = &ONE_OF(world.scopes);
    switch (byte() % 8) {
    case 0: *scope = ONE_OF(begin)(context()); break;
    case 1: gt_scope_end(*scope); break;
    case 2: put(gt_escape(*scope, tensor())); break;
    case 3: put(gt_scope_return(*scope, tensor())); break;
    case 4: put(gt_keep(tensor())); break;
    case 5: put(gt_fail(context(), (gt_status)(byte() % 12), "%s", gt_error_message(context()))); break;
    case 6: world.refusal = (int)(byte() % 16); break;
    default: gt_release(tensor()); break;
    }
}

static void optimize(void) {
    gt_optimizer **optimizer = &ONE_OF(world.optimizers);
    gt_named state[FEW] = {{0}};
    switch (byte() % 8) {
    case 0: *optimizer = gt_sgd_new(LIST, count(), (gt_sgd_options){real(), real(), real(), flag()}); break;
    case 1:
        *optimizer =
            gt_adam_new(LIST, count(), (gt_adam_options){real(), real(), real(), real(), real(), flag(), flag()});
        break;
    case 2: break;
    case 3: gt_optimizer_zero_grad(*optimizer); break;
    case 4: gt_optimizer_set_lr(*optimizer, real()); break;
    case 5: gt_optimizer_free(*optimizer); break;
    case 6:
        flag() ? put(gt_clip_grad_norm_tensor(LIST, count(), real())) : (void)gt_clip_grad_norm(LIST, count(), real());
        break;
    default:
        gt_optimizer_state(*optimizer, rarely() ? NULL : state, count());
        put(ONE_OF(state).tensor);
        break;
    }
    if (flag()) walk(world.leaf);
    if (flag()) gt_optimizer_step(*optimizer);
}

/* ---- Parameter sets. Names are few, so that they collide and are found. */

static const char *name(void) {
    static const char *const names[] = {"a", "b", "a.weight", "a.bias", "a.running_mean", "b.bias_hh_l0", "", "%n"};
    return ONE_OF(names);
}

static const char *pattern(void) {
    static const char *const patterns[] = {NULL, "*", "a", "b.", "*.bias|*_l0", "a|b", "|", "**a*"};
    return ONE_OF(patterns);
}

static gt_params *set(void) {
    gt_params **chosen = &ONE_OF(world.sets);
    if (!*chosen || rarely()) *chosen = gt_params_new(context(), flag() ? GT_F64 : dtype());
    return *chosen;
}

static unsigned layer_flags(void) { return flag() ? flags() : 0; }

static void build_set(void) {
    gt_params *params = set();
    const int width = rarely() ? (int)byte() + 8 : 0; /* pads the name, perhaps past GT_MAX_NAME */
    const int64_t in = integer();
    const int64_t out = integer();
    switch (byte() % 10) {
    case 0: put(gt_params_add(params, tensor(), "%*s", width, name())); break;
    case 1: put(gt_params_add_buffer(params, tensor(), "%*s", width, name())); break;
    case 2: put(gt_params_linear(params, in, out, layer_flags(), "%*s", width, name()).weight); break;
    case 3: put(gt_params_conv(params, in, out, dims(), integer(), layer_flags(), "%s", name()).weight); break;
    case 4: put(gt_params_conv_transpose(params, in, out, dims(), integer(), layer_flags(), NULL).weight); break;
    case 5: put(gt_params_norm(params, dims(), layer_flags(), "%s", name()).weight); break;
    case 6: put(gt_params_batch_norm(params, in, layer_flags(), "%*s", width, name()).running_var); break;
    case 7: put(gt_params_embedding(params, in, out, "%s", name()).weight); break;
    case 8: put(gt_params_lstm(params, in, out, axis(), layer_flags(), "%*s", width, name()).weight_hh); break;
    default: put(gt_params_gru(params, in, out, axis(), layer_flags(), "%s", name()).weight_ih); break;
    }
}

static void use_flat_array(gt_params *params) {
    static double values[MOST_ELEMENTS];
    const int64_t size = rarely() ? -1 : gt_params_numel(params);
    if (size > MOST_ELEMENTS) return;
    void *array = rarely() ? NULL : values;
    if (flag()) {
        (flag() ? gt_params_read : gt_params_read_grads)(params, dtype(), array, size);
    } else {
        (flag() ? gt_params_write : gt_params_write_grads)(params, dtype(), array, size);
    }
}

/* `user` is the context. */
static gt_tensor loss(void *user) {
    if (++world.calls > MOST_CALLS) return gt_fail(user, GT_ERROR_ARGUMENT, "enough");
    misbehave(user);
    return gt_sum(flag() ? tensor() : gt_params_at(set(), 0).tensor, GT_ALL_AXES, false);
}

static void use_groups(gt_optimizer *optimizer, gt_params *params) {
    gt_optimizer_group groups[FEW] = {{0}};
    const int found = gt_optimizer_read_groups(optimizer, flag() ? params : NULL, rarely() ? NULL : groups, count());
    ONE_OF(groups).lr_scale = real();
    gt_optimizer_write_groups(optimizer, rarely() ? NULL : groups, found <= FEW && flag() ? found : count());
}

static void use_set(void) {
    gt_params *params = set();
    gt_optimizer **optimizer = &ONE_OF(world.optimizers);
    switch (byte() % 18) {
    case 0: put(gt_params_has(params, "%s", name()) ? GT_NONE : gt_params_get(params, "%s", name())); break;
    case 1: use(gt_params_at(params, flag() ? axis() : gt_params_count(params) - 1).tensor); break;
    case 2: use(gt_apply_batch_norm(tensor(), gt_params_layer(params, "%s", name()), flag())); break;
    case 3: put(gt_params_recurrent(params, axis(), layer_flags(), "%s", name()).bias_hh); break;
    case 4: gt_params_print(rarely() ? NULL : sink, params); break;
    case 5: (flag() ? gt_params_freeze : gt_params_thaw)(params, pattern()); break;
    case 6: *optimizer = gt_params_sgd(params, pattern(), (gt_sgd_options){.lr = real(), .momentum = real()}); break;
    case 7: *optimizer = gt_params_adam(params, pattern(), gt_adam_defaults(real())); break;
    case 8: (flag() ? gt_optimizer_set_lr_scale : gt_optimizer_set_weight_decay)(*optimizer, pattern(), real()); break;
    case 9: gt_params_zero_grad(params); break;
    case 10:
        flag() ? put(gt_params_clip_grad_norm_tensor(params, real())) : (void)gt_params_clip_grad_norm(params, real());
        break;
    case 11: gt_params_copy(params, set()); break;
    case 12: gt_params_blend(params, set(), real()); break;
    case 13: use_flat_array(params); break;
    case 14:
        if (gt_params_numel(params) < 32) gt_params_gradcheck(params, loss, gt_params_context(params), NULL);
        break;
    case 15: gt_params_add_set(params, set(), flag() ? "%s" : NULL, name()); break;
    case 16: use_groups(*optimizer, params); break;
    default: gt_params_free(params); break;
    }
}

/* ---- Plans */

static void captured_steps(void *ctx) {
    if (world.depth == MOST_DEPTH) return;
    world.depth++;
    for (unsigned n = 1 + byte() % 6; n > 0 && !gt_error(ctx); n--) {
        step();
        if (flag()) gt_copy(world.handles[byte() % HANDLES], world.handles[world.newest % HANDLES]);
    }
    world.depth--;
}

/* The state is the context. */
static void raw_kernel(const gt_tensor *outputs, const gt_tensor *inputs, const void *state) {
    if (++world.calls > MOST_CALLS) return;
    put(flag() ? gt_keep(outputs[0]) : inputs[0]);
    if (flag()) gt_copy(outputs[0], inputs[0]);
    misbehave(*(gt_context *const *)state);
}

static void run_raw_kernel(gt_context *ctx) {
    gt_tensor outputs[FEW] = {optional(), optional()};
    gt_tensor inputs[FEW] = {optional(), optional()};
    gt_run_raw_kernel(ctx, &(gt_raw_kernel){.run = rarely() ? NULL : raw_kernel,
                                            .outputs = outputs,
                                            .output_count = rarely() ? -1 : 1 + flag(),
                                            .inputs = inputs,
                                            .input_count = 1 + flag(),
                                            .state = &ctx,
                                            .state_size = sizeof ctx});
}

static void use_plan(void) {
    gt_plan **plan = &ONE_OF(world.plans);
    gt_context *ctx = context();
    const unsigned b = byte() % 8;
    if (b < 3) *plan = gt_capture(ctx, rarely() ? NULL : captured_steps, ctx);
    if (b == 3) run_raw_kernel(ctx);
    if (b == 4) gt_plan_free(*plan);
    for (unsigned n = byte() % 3; n > 0; n--) {
        gt_replay(*plan, ctx);
    }
}

static void step(void) {
    if (++world.steps > MOST_STEPS) return;
    const unsigned b = byte();
    for (int i = 0; i < 2 && b < 224; i++)
        gt_clear_error(world.contexts[i]);
    switch (b % 18) {
    case 0:
    case 1: put(create()); break;
    case 2: use(table_row()); break;
    case 3:
    case 4:
    case 5: use(family_call()); break;
    case 6: use(scalar_code()); break;
    case 7:
    case 8: differentiate(); break;
    case 9: walk(tensor()); break;
    case 10: touch(); break;
    case 11: optimize(); break;
    case 12: build_set(); break;
    case 13: use_set(); break;
    case 14:
    case 15: use_plan(); break;
    default: manage(); break;
    }
}

/* Release hooks still take steps while a context ends. Afterwards nothing of it may be used. */
static void end_context(int i) {
    gt_context_free(world.contexts[i]);
    world.contexts[i] = NULL;
    world.leaf = GT_NONE;
    memset(world.handles, 0, sizeof world.handles);
    memset(world.scopes, 0, sizeof world.scopes);
    memset(world.optimizers, 0, sizeof world.optimizers);
    memset(world.plans, 0, sizeof world.plans);
    memset(world.sets, 0, sizeof world.sets);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const instruction_sets[] = {"baseline", "avx2", "avx512"};
    if (!sink) sink = fopen("/dev/null", "w");
    memset(&world, 0, sizeof world);
    world.input = data;
    world.end = data + size;
    setenv("GRADTAPE_ISA", ONE_OF(instruction_sets), 1);
    for (int i = 0; i < 2; i++)
        world.contexts[i] = gt_context_new(&(gt_options){.threads = 1,
                                                         .memory_limit = rarely() ? 8192 + 256 * byte() : 1 << 19,
                                                         .allocator = {allocate, release, NULL},
                                                         .on_error = on_error,
                                                         .on_error_user = &world.contexts[i]});
    /* The last bytes are left for the hooks that run at the end. */
    while (world.end - world.input > 8 && world.steps < MOST_STEPS)
        step();
    end_context(0);
    end_context(1);
    if (world.held || world.hooks) {
        (void)fprintf(stderr, "%zu bytes are still held, and %d release hooks have not run\n", world.held, world.hooks);
        abort();
    }
    return 0;
}
