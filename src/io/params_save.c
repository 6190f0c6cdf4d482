/* Listing a model's tensors, and saving them. */
#include "io/params.h"

#include <string.h>

const char *gt__joined(const file *f, const char *start, const char *rest) {
    const size_t size = strlen(start) + strlen(rest) + 1;
    char *text = gt__buffer(f, (int64_t)size);
    if (!text) return "";
    (void)snprintf(text, size, "%s%s", start, rest);
    return text;
}

/* An optimizer that cannot be used has set an error, but perhaps in another context. */
static int count_optimizer_state(const file *f, gt_optimizer *optimizer) {
    if (!optimizer) return 0;
    const int count = gt_optimizer_state(optimizer, NULL, 0);
    if (count == 0) gt__file_error(f, GT_ERROR_ARGUMENT, "the optimizer is of another context than the set");
    return count;
}

model_list gt__list_model(file *f, const model_parts *parts) {
    model_list list = {.set_count = gt_params_count(parts->params)};
    const int optimizer_count = count_optimizer_state(f, parts->optimizer);
    const int count = list.set_count + (parts->training ? 1 : 0) + optimizer_count;
    list.tensors = gt__buffer(f, count * (int64_t)sizeof *list.tensors);
    list.first = gt__buffer(f, count * (int64_t)sizeof *list.first);
    if (!is_ok(f)) return (model_list){0};
    list.count = count;
    for (int i = 0; i < list.set_count; i++) {
        const gt_params_entry member = gt_params_at(parts->params, i);
        list.tensors[i] = (gt_named){.name = gt__joined(f, member.name, ""), .tensor = member.tensor};
        list.first[i] = member.first;
    }
    if (parts->training) list.tensors[list.set_count] = gt_random_state(f->ctx);
    if (parts->optimizer) gt_optimizer_state(parts->optimizer, list.tensors + list.set_count + 1, optimizer_count);
    for (int i = list.set_count; i < count; i++) {
        list.tensors[i].name = gt__joined(f, list.tensors[i].name, "");
        list.first[i] = i;
        if (gt_params_has(parts->params, "%s", list.tensors[i].name)) {
            gt__file_error(f, GT_ERROR_ARGUMENT, "the set's '%s' has a name that the state of training needs",
                           list.tensors[i].name);
        }
    }
    if (count > 0 && gt__check_named(f, list.tensors, count) && parts->optimizer) {
        const int capacity = gt_optimizer_read_groups(parts->optimizer, NULL, NULL, 0);
        list.groups = gt__buffer(f, capacity * (int64_t)sizeof *list.groups);
        list.group_count = gt_optimizer_read_groups(parts->optimizer, parts->params, list.groups, capacity);
    }
    return list;
}

/* A tied name goes in the metadata, unless it would be taken for one of that's own keys. */
static bool is_stored(const model_list *list, int index) {
    const char *name = list->tensors[index].name;
    return list->first[index] == index || strcmp(name, FORMAT_KEY) == 0 || is_own_key(name);
}

/* The caller frees it. */
static json_t *describe_model(const file *f, const model_list *list, bool training) {
    json_t *metadata = json_object();
    gt__set_metadata(f, metadata, FORMAT_KEY, FORMAT_VALUE); /* transformers refuses metadata without it */
    for (int i = 0; i < list->count && is_ok(f); i++) {
        if (!is_stored(list, i))
            gt__set_metadata(f, metadata, list->tensors[i].name, list->tensors[list->first[i]].name);
    }
    if (training) gt__describe_training(f, list, metadata);
    return metadata;
}

gt_status gt__save_model(file *f, const model_parts *parts, safetensors_saver *save) {
    f->ctx = gt_params_context(parts->params);
    const gt_scope scope = gt_no_grad_begin(f->ctx);
    const model_list list = gt__list_model(f, parts);
    if (list.count == 0) gt__file_error(f, GT_ERROR_ARGUMENT, "the set is empty");
    json_t *metadata = describe_model(f, &list, parts->training);
    int stored = 0;
    for (int i = 0; i < list.count; i++) {
        if (is_stored(&list, i)) list.tensors[stored++] = list.tensors[i];
    }
    if (is_ok(f)) save(f, list.tensors, stored, metadata);
    json_decref(metadata);
    gt_scope_end(scope);
    return gt_error(f->ctx);
}
