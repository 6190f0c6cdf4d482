/* Copying or blending one set into another. All that can fail comes before the first write. */
#include "base/addresses.h"
#include "kernels/elementwise/copy.h"
#include "kernels/optim/update.h"
#include "train/params/set.h"

#include <gradtape/params.h>

/* A step below half of a value's last place is lost, so an F32 average ignores differences of up to 2^-24 / weight of
 * the value: 6% at this weight. Carrying the lost part would take state that no file holds. */
static const double LEAST_F32_WEIGHT = 1e-6;

/* What is to happen to one tensor of the target. */
typedef struct {
    const tensor *source; /* NULL: nothing */
    bool blends;          /* otherwise it is copied */
} update;

static bool check_has_names(const gt_params *set, const char *role, const gt_params *other) {
    for (int i = 0; i < other->count; i++) {
        const char *name = name_of(&other->members[i]);
        if (gt__find_member(set, name) != NO_MEMBER) continue;
        return REJECT(set->ctx, GT_ERROR_ARGUMENT, "the sets differ: the one to copy %s lacks '%s'", role, name);
    }
    return true;
}

static bool check_pair(gt_context *ctx, const member *target, const tensor *from) {
    const tensor *to = tensor_of(target->tensor);
    const gt_dtype dtype = is_real(to->dtype) && is_real(from->dtype) ? from->dtype : to->dtype;
    return gt__check_like(ctx, from, dtype, to->rank, to->shape, name_of(target)) &&
           gt__check_writable(ctx, target->tensor);
}

static bool check_weight(gt_context *ctx, const member *target, double weight) {
    if (weight >= LEAST_F32_WEIGHT || tensor_of(target->tensor)->dtype != GT_F32) return true;
    return REJECT(ctx, GT_ERROR_ARGUMENT,
                  "'%s' is F32, whose rounding swallows a weight of %g; keep the average in F64, or blend less often "
                  "with a weight of at least %g",
                  name_of(target), weight, LEAST_F32_WEIGHT);
}

static void blend_in_place(gt_context *ctx, const tensor *to, const tensor *from, double weight) {
    SOLVE(ctx, gt__map, map_problem, {.out = to, .in = {to, from}, .map = &gt__blend_map, .parameters = {.p = weight}});
}

/* The least range that holds all those tensors of the set in whose memory another may lie. */
static address_range shared_addresses(const gt_params *set) {
    address_range all = {.begin = UINTPTR_MAX, .end = 0};
    for (int i = 0; i < set->count; i++) {
        const tensor *t = tensor_of(set->members[i].tensor);
        if (t->count == 0 || !may_have_neighbours(t)) continue;
        const address_range range = gt__addresses_of(t);
        if (range.begin < all.begin) all.begin = range.begin;
        if (range.end > all.end) all.end = range.end;
    }
    return all;
}

/* Whether writing to the set may change a source that is not empty. `shared` is from shared_addresses. */
static bool may_be_overwritten(gt_tensor source, const gt_params *set, address_range shared) {
    const address_range range = gt__addresses_of(tensor_of(source));
    return gt__find_tensor(set, source) != NO_MEMBER ||
           (range.begin < shared.end && shared.begin < range.end && may_have_neighbours(tensor_of(source)));
}

/* The map takes one dtype, and may need scratch for strided inputs. Such a pair is blended now, on the side. */
static update prepare(const gt_params *set, address_range shared, const member *target, gt_tensor source,
                      double weight) {
    gt_context *ctx = set->ctx;
    const tensor *to = tensor_of(target->tensor);
    const tensor *from = tensor_of(source);
    if (to == from || !check_pair(ctx, target, from) || to->count == 0 || weight == 0) return (update){0};
    if (!check_weight(ctx, target, weight) || !gt__check_conversion(ctx, from, to->dtype)) return (update){0};
    const bool blends = weight < 1 && is_real(to->dtype);
    if (gt__may_share_memory(to, from) || may_be_overwritten(source, set, shared) ||
        (blends && (from->dtype != to->dtype || !from->contiguous))) {
        const gt_tensor dense = gt__duplicate(ctx, from, to->dtype);
        if (!ok(ctx)) return (update){0};
        from = tensor_of(dense);
    }
    if (!blends || to->contiguous) return (update){.source = from, .blends = blends};
    const gt_tensor result = gt__duplicate(ctx, to, to->dtype);
    if (!ok(ctx)) return (update){0};
    blend_in_place(ctx, tensor_of(result), from, weight);
    return (update){.source = tensor_of(result)};
}

static void blend_sets(gt_context *ctx, gt_params *to, const gt_params *from, double weight) {
    if (!check_has_names(from, "from", to) || !check_has_names(to, "to", from) || !gt__check_apart(to)) return;
    const address_range shared = shared_addresses(to);
    update *updates = gt__temporary(ctx, to->count, sizeof *updates);
    for (int i = 0; i < to->count && ok(ctx); i++) {
        const member *target = &to->members[i];
        const member *source = &from->members[gt__find_member(from, name_of(target))];
        const member *first_source = &from->members[gt__find_member(from, name_of(&to->members[target->first]))];
        if (source->first != first_source->first) {
            gt__report(ctx, GT_ERROR_ARGUMENT, "'%s' and '%s' are tied, but not in the set to copy from",
                       name_of(first_source), name_of(source));
        }
        updates[i] = target->first == i ? prepare(to, shared, target, source->tensor, weight) : (update){0};
    }
    for (int i = 0; i < to->count && ok(ctx); i++) {
        const gt_tensor target = to->members[i].tensor;
        if (!updates[i].source) continue;
        if (updates[i].blends) {
            blend_in_place(ctx, tensor_of(target), updates[i].source, weight);
        } else {
            SOLVE(ctx, gt__copy, copy_problem, {.out = tensor_of(target), .x = updates[i].source});
        }
        note_write(context_of(target), view_of(target));
    }
}

static gt_status blend(const char *function, gt_params *to, const gt_params *from, double weight) {
    call c;
    gt_context *ctx = enter(&c, function, gt_params_context(to ? to : from));
    if (ok(ctx) && gt__check_set(ctx, to) && gt__check_set(ctx, from) && gt__check_range(ctx, "weight", weight, 0, 1)) {
        blend_sets(ctx, to, from, weight);
    }
    return leave_with_status(&c);
}

gt_status gt_params_copy(gt_params *to, gt_params *from) { return blend(__func__, to, from, 1); }
gt_status gt_params_blend(gt_params *to, gt_params *from, double weight) { return blend(__func__, to, from, weight); }
