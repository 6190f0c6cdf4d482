#include "io/archive.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- Opening, and finding by name */

bool gt__allocate_entries(archive *a, int64_t count) {
    /* One more, as calloc may give NULL for none. */
    a->entries = calloc((size_t)count + 1, sizeof *a->entries);
    a->by_name = calloc((size_t)count + 1, sizeof *a->by_name);
    if (!a->entries || !a->by_name) return gt__system_error(&a->file, "read");
    a->count = count;
    return true;
}

static int compare_names(const void *left, const void *right) {
    return strcmp((*(const entry *const *)left)->name, (*(const entry *const *)right)->name);
}

static bool index_names(archive *a) {
    for (int64_t i = 0; i < a->count; i++) {
        a->by_name[i] = &a->entries[i];
    }
    qsort(a->by_name, (size_t)a->count, sizeof *a->by_name, compare_names);
    for (int64_t i = 1; i < a->count; i++) {
        if (compare_names(&a->by_name[i - 1], &a->by_name[i]) != 0) continue;
        return gt__file_error(&a->file, GT_ERROR_FORMAT, "it has two entries named '%.200s'", a->by_name[i]->name);
    }
    return true;
}

bool gt__open_archive(archive *a) {
    const gt_scope scope = gt_scope_begin(a->file.ctx);
    const bool opened = gt__open_file(&a->file) && a->format->open(a);
    gt_scope_end(scope);
    return opened && index_names(a);
}

gt_status gt__close_archive(archive *a) {
    if (a->state) a->format->close(a);
    free(a->entries);
    free(a->by_name);
    gt__close_file(&a->file);
    return gt_error(a->file.ctx);
}

static const entry **place_of(const archive *a, const char *name) {
    const entry *key = &(entry){.name = name};
    return bsearch(&key, a->by_name, (size_t)a->count, sizeof *a->by_name, compare_names);
}

static const entry *find_stored(const archive *a, const char *name) {
    const entry **place = place_of(a, name);
    return place ? *place : NULL;
}

int64_t gt__rank_by_name(const archive *a, const entry *e) { return place_of(a, e->name) - a->by_name; }

const entry *gt__find_entry(const archive *a, const char *name) {
    const entry *stored = find_stored(a, name);
    if (stored || !a->format->twin_of) return stored;
    const char *twin = a->format->twin_of(a, name);
    return twin ? find_stored(a, twin) : NULL;
}

/* ---- Loading into tensors that exist */

bool gt__check_named(file *f, const gt_named *tensors, int count) {
    if (!tensors || count < 1) {
        if (tensors && !f->ctx) f->ctx = gt_context_of(tensors[0].tensor);
        return gt__file_error(f, GT_ERROR_ARGUMENT, "needs at least one tensor, but the count is %d", count);
    }
    for (int i = 0; i < count && !f->ctx; i++) {
        f->ctx = gt_context_of(tensors[i].tensor);
    }
    for (int i = 0; i < count && is_ok(f); i++) {
        if (!tensors[i].name || gt_context_of(tensors[i].tensor) != f->ctx) {
            return gt__file_error(f, GT_ERROR_ARGUMENT,
                                  "entry %d needs a name, and a tensor of the same context as the others", i);
        }
        (void)gt_shape(tensors[i].tensor); /* reports one that failed or has ended */
    }
    return is_ok(f);
}

static bool is_float(gt_dtype dtype) { return dtype == GT_F32 || dtype == GT_F64; }

entry_fit gt__entry_fit(const entry *e, gt_tensor target) {
    if (!is_loadable(e->encoding, &e->shape)) return ENTRY_UNSUPPORTED;
    const gt_dims shape = gt_shape(target);
    if (shape.count != e->shape.count || memcmp(shape.at, e->shape.at, (size_t)shape.count * sizeof *shape.at) != 0) {
        return ENTRY_OF_OTHER_SHAPE;
    }
    /* Integers that stand in for floats are quantised weights, and mean nothing without their scales. */
    if (is_float(gt_dtype_of(target)) && !is_float(gt__dtype_for(e->encoding))) return ENTRY_OF_OTHER_DTYPE;
    return ENTRY_FITS;
}

bool gt__check_supported(const archive *a, const entry *e) {
    if (is_loadable(e->encoding, &e->shape)) return true;
    return gt__file_error(&a->file, GT_ERROR_FORMAT, "'%.200s' is %.20s with %d axes, which is not supported", e->name,
                          e->type, e->shape.count);
}

static bool report_missing(const archive *a, const char *name) {
    char names[200] = "";
    size_t end = 0;
    for (int64_t i = 0; i < a->count && end < sizeof names; i++) {
        end += (size_t)snprintf(names + end, sizeof names - end, "%s'%s'", i ? ", " : ": ", a->entries[i].name);
    }
    return gt__file_error(&a->file, GT_ERROR_FORMAT, "'%.200s' is not among its %" PRId64 " tensors%s%s", name,
                          a->count, names, end < sizeof names ? "" : "...");
}

static bool check_target(const archive *a, const entry *e, const gt_named *target) {
    const file *f = &a->file;
    if (!e) return report_missing(a, target->name);
    const gt_dims shape = gt_shape(target->tensor);
    switch (gt__entry_fit(e, target->tensor)) {
    case ENTRY_UNSUPPORTED: return gt__check_supported(a, e);
    case ENTRY_OF_OTHER_SHAPE:
        return gt__file_error(f, GT_ERROR_SHAPE, "'%.200s' has shape %s, but the tensor to load it into has %s",
                              target->name, gt__stored_shape_text(&e->shape).text, gt__stored_shape_text(&shape).text);
    case ENTRY_OF_OTHER_DTYPE:
        return gt__file_error(f, GT_ERROR_DTYPE, "'%.200s' is %s, but the tensor to load it into is %s", target->name,
                              e->type, gt_dtype_name(gt_dtype_of(target->tensor)));
    case ENTRY_FITS: break;
    }
    if (gt_is_writable(target->tensor)) return is_ok(f);
    return gt__file_error(f, GT_ERROR_ARGUMENT,
                          "the tensor for '%.200s' is a recorded result or overlaps itself, or is read-only",
                          target->name);
}

/* Integers must hold the value exactly. F32 may round it, but not to an infinity. */
static bool can_hold(gt_dtype dtype, double value) {
    if (dtype == GT_F32) return isinf(value) || !isinf((float)value);
    if (value != floor(value)) return false;
    if (dtype == GT_U8) return value >= 0 && value <= UINT8_MAX;
    return value >= -0x1p63 && value < 0x1p63;
}

/* An I64 may round on its way to F64, but only far outside U8's range. */
static void check_values(const file *f, const entry *e, gt_tensor values, const gt_named *target) {
    const gt_dtype dtype = gt_dtype_of(target->tensor);
    const gt_scope scope = gt_scope_begin(f->ctx);
    const double *wide = gt_data(gt_cast(values, GT_F64), GT_F64);
    const int64_t count = wide ? gt_numel(values) : 0;
    for (int64_t i = 0; i < count; i++) {
        if (can_hold(dtype, wide[i])) continue;
        gt__file_error(f, GT_ERROR_DTYPE,
                       "'%.200s' is %s, but the tensor to load it into is %s, which cannot hold %.17g", target->name,
                       e->type, gt_dtype_name(dtype), wide[i]);
        break;
    }
    gt_scope_end(scope);
}

gt_tensor gt__stage(const archive *a, const entry *e, const gt_named *target) {
    const file *f = &a->file;
    if (!check_target(a, e, target)) return failure(f);
    const gt_tensor values = a->format->read(a, e);
    const gt_dtype stored = gt__dtype_for(e->encoding);
    const gt_dtype wanted = gt_dtype_of(target->tensor);
    if (wanted != GT_F64 && stored != wanted && stored != GT_U8) check_values(f, e, values, target);
    return is_ok(f) ? values : failure(f);
}

void gt__commit(const gt_named *targets, const gt_tensor *staged, int count) {
    for (int i = 0; i < count && gt_error(gt_context_of(targets[i].tensor)) == GT_OK; i++) {
        if (gt_is_none(staged[i])) continue;
        /* gt_write converts in place, and takes no memory. */
        const gt_dtype dtype = gt_dtype_of(staged[i]);
        gt_write(targets[i].tensor, dtype, gt_data(staged[i], dtype), gt_numel(staged[i]));
    }
}

gt_status gt__load_archive(archive *a, const gt_named *targets, int count) {
    file *f = &a->file;
    if (gt__check_named(f, targets, count) && gt__open_archive(a)) {
        const gt_scope scope = gt_no_grad_begin(f->ctx);
        gt_tensor *staged = gt__buffer(f, count * (int64_t)sizeof *staged);
        for (int i = 0; i < count && is_ok(f); i++) {
            staged[i] = gt__stage(a, gt__find_entry(a, targets[i].name), &targets[i]);
        }
        gt__commit(targets, staged, count);
        gt_scope_end(scope);
    }
    return gt__close_archive(a);
}

/* ---- Loading into a new tensor */

static gt_tensor read_new(const archive *a, const entry *e) {
    const gt_scope scope = gt_scope_begin(a->file.ctx);
    return gt_scope_return(scope, a->format->read(a, e));
}

gt_tensor gt__load_one(archive *a, const char *name) {
    gt_tensor result = GT_NONE;
    if (!name) {
        gt__file_error(&a->file, GT_ERROR_ARGUMENT, "the name is NULL");
    } else if (gt__open_archive(a)) {
        const entry *e = gt__find_entry(a, name);
        if (!e) report_missing(a, name);
        if (e && gt__check_supported(a, e)) result = read_new(a, e);
    }
    return gt__close_archive(a) == GT_OK ? result : failure(&a->file);
}

/* ---- Visiting every entry */

typedef struct {
    gt_file_visitor visit;
    void *user;
    gt_file_entry entry;
} visitor_call;

static void call_visitor(void *user) {
    const visitor_call *call = user;
    call->visit(&call->entry, call->user);
}

/* A gt_dims cannot describe more axes. Checking first leaves a file that is refused without any visit. */
static bool check_ranks(const archive *a) {
    for (int64_t i = 0; i < a->count; i++) {
        if (a->entries[i].shape.count > GT_MAX_RANK) return gt__check_supported(a, &a->entries[i]);
    }
    return true;
}

static void visit_entry(const archive *a, const entry *e, bool with_values, gt_file_visitor visit, void *user) {
    const file *f = &a->file;
    visitor_call call = {.visit = visit, .user = user};
    call.entry = (gt_file_entry){.name = e->name, .stored_type = e->type, .shape = e->shape};
    if (with_values && is_loadable(e->encoding, &e->shape)) call.entry.tensor = read_new(a, e);
    if (is_ok(f)) gt_run_callback(f->ctx, call_visitor, &call);
}

gt_status gt__visit_archive(archive *a, bool with_values, gt_file_visitor visit, void *user) {
    if (!visit) {
        gt__file_error(&a->file, GT_ERROR_ARGUMENT, "the visitor is NULL");
    } else if (gt__open_archive(a) && check_ranks(a)) {
        for (int64_t i = 0; i < a->count && is_ok(&a->file); i++) {
            visit_entry(a, &a->entries[i], with_values, visit, user);
        }
    }
    return gt__close_archive(a);
}
