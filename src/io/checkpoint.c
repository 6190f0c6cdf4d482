/* The state of training in a file. An optimizer's tensors are stored under the numbers of its parameters. From layout 2
 * on, the metadata has [name, lr_scale, weight_decay] for each number, and a load goes by those names. */
#include "io/params.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define STATE_PREFIX "optimizer."

enum { NO_NUMBER = -1 };

/* For "optimizer.3.step" and its like, the part from the second dot on. NULL for any other name. */
static const char *kind_of_state(const char *name) {
    static const char *const kinds[] = {".step", ".exp_avg", ".exp_avg_sq", ".momentum_buffer"};
    if (strncmp(name, STATE_PREFIX, strlen(STATE_PREFIX)) != 0) return NULL;
    const char *number = name + strlen(STATE_PREFIX);
    const char *kind = number + strspn(number, "0123456789");
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds && kind > number; i++) {
        if (strcmp(kind, kinds[i]) == 0) return kind;
    }
    return NULL;
}

bool gt__is_training_state(const char *name) {
    return strcmp(name, "random.state") == 0 || strcmp(name, STATE_PREFIX "lr") == 0 || kind_of_state(name);
}

/* NULL for a parameter that is not in the set. */
static const char *name_of_parameter(const model_list *model, int number) {
    const int index = model->groups[number].entry;
    return index < 0 ? NULL : model->tensors[index].name;
}

/* ---- Saving */

/* NULL without memory. The names are checked where their tensors are stored. */
static json_t *list_parameters(const model_list *model) {
    json_t *list = json_array();
    for (int i = 0; i < model->group_count; i++) {
        const char *name = name_of_parameter(model, i);
        const gt_optimizer_group *group = &model->groups[i];
        json_t *row = json_array();
        json_array_append_new(row, name ? json_string(name) : json_null());
        json_array_append_new(row, json_real(group->lr_scale));
        json_array_append_new(row, json_real(group->weight_decay));
        const bool is_whole = json_array_size(row) == 3;
        if (json_array_append_new(list, row) == 0 && is_whole) continue;
        json_decref(list);
        return NULL;
    }
    return list;
}

void gt__describe_training(const file *f, const model_list *model, json_t *metadata) {
    gt__set_metadata(f, metadata, LAYOUT_KEY, LAYOUT_VALUE);
    if (!is_ok(f) || model->group_count == 0) return;
    errno = 0;
    json_t *list = list_parameters(model);
    const size_t size = list ? json_dumpb(list, NULL, 0, JSON_COMPACT) : 0;
    if (size == 0 && errno == ENOMEM) gt__system_error(f, "write");
    if (size == 0) gt__file_error(f, GT_ERROR_ARGUMENT, "the names of the optimizer's parameters must be UTF-8");
    char *text = gt__zeroed(f, (int64_t)size + 1, 1);
    if (text && json_dumpb(list, text, size, JSON_COMPACT) != size) gt__system_error(f, "write");
    json_decref(list);
    gt__set_metadata(f, metadata, OPTIMIZER_KEY, text);
}

/* ---- Loading */

typedef struct {
    const char *name; /* NULL: it was not in the set */
    double lr_scale, weight_decay;
    bool is_matched;
} saved_parameter;

typedef struct {
    const archive *archive;
    saved_parameter *saved;
    int saved_count;
    int *number_of_entry; /* for each entry of the file: which saved parameter it is, plus 1, or 0 */
    int next_unnamed;     /* parameters that are in no set are matched in their order */
} matching;

static bool read_saved(matching *m, const json_t *list) {
    const archive *a = m->archive;
    m->saved_count = (int)json_array_size(list);
    m->saved = gt__zeroed(&a->file, m->saved_count, sizeof *m->saved);
    m->number_of_entry = gt__zeroed(&a->file, a->count, sizeof *m->number_of_entry);
    bool is_proper = m->saved_count > 0;
    for (int i = 0; i < m->saved_count && is_proper && is_ok(&a->file); i++) {
        saved_parameter *p = &m->saved[i];
        json_t *name = NULL;
        is_proper = json_unpack(json_array_get(list, (size_t)i), "[oFF]", &name, &p->lr_scale, &p->weight_decay) == 0 &&
                    p->lr_scale >= 0 && p->weight_decay >= 0;
        p->name = json_string_value(name);
        const entry *e = p->name ? gt__find_entry(a, p->name) : NULL;
        if (e) m->number_of_entry[e - a->entries] = i + 1;
    }
    if (is_proper) return is_ok(&a->file);
    return gt__file_error(&a->file, GT_ERROR_FORMAT, "its list of the optimizer's parameters is malformed");
}

static int take_unnamed(matching *m) {
    while (m->next_unnamed < m->saved_count &&
           (m->saved[m->next_unnamed].name || m->saved[m->next_unnamed].is_matched)) {
        m->next_unnamed++;
    }
    return m->next_unnamed < m->saved_count ? m->next_unnamed : NO_NUMBER;
}

static int number_of(const matching *m, const entry *e) {
    return e ? m->number_of_entry[e - m->archive->entries] - 1 : NO_NUMBER;
}

static const char *shown(const char *name) { return name ? name : "a parameter outside the set"; }

static void match_parameters(matching *m, const model_list *model, const entry *const *stored_as, int *numbers) {
    const file *f = &m->archive->file;
    for (int i = 0; i < model->group_count; i++) {
        gt_optimizer_group *group = &model->groups[i];
        numbers[i] = group->entry < 0 ? take_unnamed(m) : number_of(m, stored_as[group->entry]);
        if (numbers[i] == NO_NUMBER || m->saved[numbers[i]].is_matched) {
            gt__file_error(f, GT_ERROR_FORMAT,
                           "it has no optimizer's state for '%.200s', so it is not of this training; gt_load_params "
                           "loads the weights alone",
                           shown(name_of_parameter(model, i)));
            return;
        }
        saved_parameter *saved = &m->saved[numbers[i]];
        saved->is_matched = true;
        group->lr_scale = saved->lr_scale;
        group->weight_decay = saved->weight_decay;
    }
    for (int i = 0; i < m->saved_count && is_ok(f); i++) {
        if (m->saved[i].is_matched) continue;
        gt__file_error(
            f, GT_ERROR_FORMAT,
            "the optimizer has no 'optimizer.%d.*', the state of '%.200s', so it is not like the one that was "
            "saved; gt_load_params loads the weights alone",
            i, shown(m->saved[i].name));
    }
}

/* For each of the optimizer's parameters, its number in the file. */
static const int *numbers_in_file(const archive *a, const model_list *model, const entry *const *stored_as) {
    int *numbers = gt__buffer(&a->file, model->group_count * (int64_t)sizeof *numbers);
    if (!numbers) return NULL;
    for (int i = 0; i < model->group_count; i++) {
        numbers[i] = i; /* as in layout 1 */
    }
    const char *text = json_string_value(json_object_get(gt__safetensors_metadata(a), OPTIMIZER_KEY));
    if (!text || model->group_count == 0) return numbers;
    errno = 0;
    json_t *list = json_loads(text, 0, NULL);
    if (!list && errno == ENOMEM) gt__system_error(&a->file, "read");
    matching m = {.archive = a};
    if (read_saved(&m, list)) match_parameters(&m, model, stored_as, numbers);
    json_decref(list);
    return numbers;
}

static const entry *find_state(const archive *a, const char *name, const int *numbers) {
    char renumbered[sizeof STATE_PREFIX "-2147483648.momentum_buffer"];
    const char *kind = kind_of_state(name);
    if (kind) {
        const long number = strtol(name + strlen(STATE_PREFIX), NULL, 10);
        (void)snprintf(renumbered, sizeof renumbered, STATE_PREFIX "%d%s", numbers[number], kind);
        name = renumbered;
    }
    const entry *e = gt__find_entry(a, name);
    if (e) return e;
    gt__file_error(&a->file, GT_ERROR_FORMAT,
                   "it lacks '%s', so it is not of this training; gt_load_params loads the weights alone", name);
    return NULL;
}

static void refuse_leftover_state(const archive *a, const bool *is_used) {
    for (int64_t i = 0; i < a->count && is_ok(&a->file); i++) {
        if (is_used[i] || !kind_of_state(a->entries[i].name)) continue;
        gt__file_error(&a->file, GT_ERROR_FORMAT,
                       "the optimizer has no '%.200s', so it is not like the one that was saved; gt_load_params loads "
                       "the weights alone",
                       a->entries[i].name);
    }
}

static bool check_layout(const archive *a) {
    const char *layout = json_string_value(json_object_get(gt__safetensors_metadata(a), LAYOUT_KEY));
    if (!layout || strcmp(layout, LAYOUT_VALUE) == 0) return true;
    return gt__file_error(&a->file, GT_ERROR_FORMAT,
                          "it is of layout %.20s, which needs a later gradtape; gt_load_params loads the weights alone",
                          layout);
}

void gt__match_training_state(const archive *a, const model_list *model, const entry *const *stored_as,
                              const entry **sources) {
    const file *f = &a->file;
    if (!is_ok(f) || !check_layout(a)) return;
    const int *numbers = numbers_in_file(a, model, stored_as);
    bool *is_used = gt__zeroed(f, a->count, sizeof *is_used);
    for (int i = model->set_count; i < model->count && is_ok(f); i++) {
        sources[i] = find_state(a, model->tensors[i].name, numbers);
    }
    for (int i = 0; i < model->count && is_ok(f); i++) {
        if (sources[i]) is_used[sources[i] - a->entries] = true;
    }
    if (model->group_count > 0) refuse_leftover_state(a, is_used);
}
