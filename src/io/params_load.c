/* Loading a model: match the names, judge the differences, read all values, and only then write them. */
#include "io/params.h"

#include <stdarg.h>
#include <string.h>

typedef struct {
    const char *name; /* in the set's form */
    unsigned kind;    /* a GT_LOAD_ flag */
    const entry *stored;
    gt_dims wanted; /* for GT_LOAD_OTHER_SHAPE */
} difference;

/* Its arrays end with the scope of the load. */
typedef struct {
    const archive *archive;
    const file *file;
    gt_load_options options; /* with prefixes that are not NULL */
    name_filter skip;
    model_list model;
    const entry **sources; /* for each name of the model: what to load it from, or NULL */
    bool *is_settled;      /* for each first name: the file has one of the tensor's names, or none is needed */
    bool *is_expected;     /* for each entry of the file */
    difference *differences;
    int64_t difference_count;
} load;

static bool starts_with(const char *name, const char *prefix) { return strncmp(name, prefix, strlen(prefix)) == 0; }

static bool is_skipped(const load *l, const char *name) { return gt__filter_matches(&l->skip, name); }

static void add_difference(load *l, difference d) {
    l->differences[l->difference_count] = d;
    l->difference_count++;
}

/* ---- Matching names */

static bool is_wanted(const load *l, const char *name) {
    return starts_with(name, l->options.set_prefix) && !is_skipped(l, name);
}

static const char *name_in_file(const load *l, const char *wanted) {
    return gt__joined(l->file, l->options.file_prefix, wanted + strlen(l->options.set_prefix));
}

/* Whether the file has this name of the set, in any shape. */
static bool try_to_match(load *l, int index) {
    const gt_named *target = &l->model.tensors[index];
    const entry *e = gt__find_entry(l->archive, name_in_file(l, target->name));
    if (!e) return false;
    l->is_expected[e - l->archive->entries] = true;
    l->is_settled[l->model.first[index]] = true;
    if (gt__entry_fit(e, target->tensor) == ENTRY_OF_OTHER_SHAPE) {
        add_difference(l, (difference){
                              .name = target->name,
                              .kind = GT_LOAD_OTHER_SHAPE,
                              .stored = e,
                              .wanted = gt_shape(target->tensor),
                          });
    } else {
        l->sources[index] = e;
    }
    return true;
}

/* Old files and converted ones have no counts of batches, and PyTorch loads them too. */
static bool is_optional(const char *name) {
    const char *dot = strrchr(name, '.');
    return strcmp(dot ? dot + 1 : name, "num_batches_tracked") == 0;
}

static void find_missing(load *l) {
    for (int i = 0; i < l->model.set_count; i++) {
        const char *name = l->model.tensors[i].name;
        if (l->is_settled[l->model.first[i]] || !is_wanted(l, name) || is_optional(name)) continue;
        add_difference(l, (difference){.name = name, .kind = GT_LOAD_MISSING});
    }
}

static void find_unexpected(load *l) {
    for (int64_t i = 0; i < l->archive->count && is_ok(l->file); i++) {
        const char *stored = l->archive->entries[i].name;
        if (l->is_expected[i] || !starts_with(stored, l->options.file_prefix) || gt__is_training_state(stored))
            continue;
        const char *name = gt__joined(l->file, l->options.set_prefix, stored + strlen(l->options.file_prefix));
        if (!is_skipped(l, name)) add_difference(l, (difference){.name = name, .kind = GT_LOAD_UNEXPECTED});
    }
}

/* A load that finds no name at all is a mistake, whatever differences are allowed. */
static void match_members(load *l) {
    const char *first_wanted = NULL;
    bool any_found = false;
    for (int i = 0; i < l->model.set_count && is_ok(l->file); i++) {
        const char *name = l->model.tensors[i].name;
        if (!is_wanted(l, name)) continue;
        if (!first_wanted) first_wanted = name;
        if (try_to_match(l, i)) any_found = true;
    }
    if (any_found || l->model.set_count == 0) return;
    if (!first_wanted) {
        gt__file_error(l->file, GT_ERROR_ARGUMENT, "set_prefix and skip leave no tensor of the set to load");
    } else if (l->archive->count == 0) {
        gt__file_error(l->file, GT_ERROR_FORMAT, "it holds no tensors");
    } else {
        gt__file_error(l->file, GT_ERROR_FORMAT,
                       "it has none of the wanted names, such as '%.200s', but others, such as '%.200s'; file_prefix "
                       "and set_prefix in gt_load_options can rename them",
                       name_in_file(l, first_wanted), l->archive->entries[0].name);
    }
}

/* For each first name of the set, the tensor's entry in the file, whether it is to be loaded or not. */
static const entry *const *find_stored_tensors(const load *l) {
    const entry **stored_as = gt__zeroed(l->file, l->model.set_count, sizeof(const entry *));
    for (int i = 0; i < l->model.set_count && is_ok(l->file); i++) {
        const char *name = l->model.tensors[i].name;
        const entry **stored = &stored_as[l->model.first[i]];
        if (l->sources[i]) *stored = l->sources[i];
        if (!*stored)
            *stored =
                gt__find_entry(l->archive, starts_with(name, l->options.set_prefix) ? name_in_file(l, name) : name);
    }
    return stored_as;
}

static void match_names(load *l, bool training) {
    match_members(l);
    if (training) gt__match_training_state(l->archive, &l->model, find_stored_tensors(l), l->sources);
    find_missing(l);
    find_unexpected(l);
}

/* ---- Refusing differences */

enum { NAMES_SHOWN = 3, SUMMARY_SIZE = 640 };

typedef struct {
    char text[SUMMARY_SIZE];
} summary;

static void append(summary *s, const char *format, ...) GT_PRINTF(2, 3);
static void append(summary *s, const char *format, ...) {
    const size_t used = strlen(s->text);
    va_list values;
    va_start(values, format);
    (void)vsnprintf(s->text + used, sizeof s->text - used, format, values);
    va_end(values);
}

/* As "2 missing ('a', 'b'); ". Returns how many of this kind are refused. */
static int64_t summarise(const load *l, unsigned kind, const char *label, summary *s) {
    int64_t count = 0;
    for (int64_t i = 0; i < l->difference_count && !(l->options.allow & kind); i++) {
        if (l->differences[i].kind == kind) count++;
    }
    if (count == 0) return 0;
    append(s, "%" PRId64 " %s (", count, label);
    int shown = 0;
    for (const difference *d = l->differences; shown < count && shown < NAMES_SHOWN; d++) {
        if (d->kind != kind) continue;
        append(s, "%s'%.80s'", shown > 0 ? ", " : "", d->name);
        if (kind == GT_LOAD_OTHER_SHAPE) {
            append(s, " is %s in the file and %s in the set", gt__stored_shape_text(&d->stored->shape).text,
                   gt__stored_shape_text(&d->wanted).text);
        }
        shown++;
    }
    append(s, "%s); ", count > shown ? ", ..." : "");
    return count;
}

static bool check_differences(const load *l) {
    summary s = {""};
    const int64_t of_other_shape = summarise(l, GT_LOAD_OTHER_SHAPE, "of another shape", &s);
    const int64_t missing = summarise(l, GT_LOAD_MISSING, "missing", &s);
    const int64_t unexpected = summarise(l, GT_LOAD_UNEXPECTED, "unexpected", &s);
    if (of_other_shape + missing + unexpected == 0) return is_ok(l->file);
    return gt__file_error(l->file, of_other_shape > 0 ? GT_ERROR_SHAPE : GT_ERROR_FORMAT,
                          "its tensors differ from the set's: %sgt_load_options can allow that", s.text);
}

/* ---- Values */

/* Whether two staged tensors would give `target` the same bits. */
static bool are_equal(const file *f, gt_tensor a, gt_tensor b, gt_tensor target) {
    const gt_dtype dtype = gt_dtype_of(target);
    const void *a_bytes = gt_data(gt_cast(a, dtype), dtype);
    const void *b_bytes = gt_data(gt_cast(b, dtype), dtype);
    const size_t size = (size_t)gt_numel(target) * (size_t)gt__encoding_of(dtype).size;
    return !is_ok(f) || size == 0 || memcmp(a_bytes, b_bytes, size) == 0;
}

/* A tied tensor is staged under its first name, and sources[first] becomes the entry that it came from. */
static void load_values(load *l) {
    const file *f = l->file;
    const model_list *model = &l->model;
    gt_tensor *staged = gt__buffer(f, model->count * (int64_t)sizeof *staged);
    for (int i = 0; i < model->count && is_ok(f); i++) {
        const int first = model->first[i];
        const entry *e = l->sources[i];
        staged[i] = GT_NONE;
        if (!e) continue;
        if (gt_is_none(staged[first])) {
            staged[first] = gt__stage(l->archive, e, &model->tensors[i]);
            l->sources[first] = e;
        } else if (e != l->sources[first]) {
            const gt_scope scope = gt_scope_begin(f->ctx);
            if (!are_equal(f, staged[first], gt__stage(l->archive, e, &model->tensors[i]), model->tensors[i].tensor)) {
                gt__file_error(f, GT_ERROR_FORMAT,
                               "'%.200s' and '%.200s' differ, but the set ties them; gt_load_options can skip one",
                               l->sources[first]->name, e->name);
            }
            gt_scope_end(scope);
        }
    }
    if (is_ok(f)) gt__commit(model->tensors, staged, model->count);
}

/* ---- The whole load */

static void tell_differences(void *user) {
    const load *l = user;
    for (int64_t i = 0; i < l->difference_count && is_ok(l->file); i++) {
        l->options.on_difference(l->differences[i].name, l->differences[i].kind, l->options.user);
    }
}

static void load_opened(load *l, const model_parts *parts) {
    const file *f = l->file;
    l->sources = gt__zeroed(f, l->model.count, sizeof(const entry *));
    l->is_settled = gt__zeroed(f, l->model.count, sizeof *l->is_settled);
    l->is_expected = gt__zeroed(f, l->archive->count, sizeof *l->is_expected);
    l->differences = gt__zeroed(f, l->model.count + l->archive->count, sizeof *l->differences);
    l->skip = gt__new_filter(f, l->options.skip);
    if (!is_ok(f)) return;
    match_names(l, parts->training);
    if (check_differences(l)) load_values(l);
    if (is_ok(f) && parts->optimizer)
        gt_optimizer_write_groups(parts->optimizer, l->model.groups, l->model.group_count);
    if (is_ok(f) && l->options.on_difference) gt_run_callback(f->ctx, tell_differences, l);
}

static gt_load_options read_options(const file *f, const gt_load_options *given) {
    static const gt_load_options strict;
    gt_load_options options = given ? *given : strict;
    if (options.allow > GT_LOAD_PARTIAL) gt__file_error(f, GT_ERROR_ARGUMENT, "the options have unknown flags");
    if (!options.file_prefix) options.file_prefix = "";
    if (!options.set_prefix) options.set_prefix = "";
    return options;
}

gt_status gt__load_model(archive *a, const model_parts *parts, const gt_load_options *options) {
    file *f = &a->file;
    f->ctx = gt_params_context(parts->params);
    const gt_scope scope = gt_no_grad_begin(f->ctx);
    load l = {.archive = a, .file = f, .options = read_options(f, options)};
    gt_params_numel(parts->params); /* refuses tensors that share memory, of which the last would win */
    l.model = gt__list_model(f, parts);
    if (is_ok(f) && gt__open_archive(a)) load_opened(&l, parts);
    gt_scope_end(scope);
    return gt__close_archive(a);
}
