/* Named tensors as safetensors in the user's memory. */
#include "io/memory.h"
#include "io/safetensors.h"

static bool overlaps_buffer(const user_memory *memory, gt_tensor contiguous) {
    const gt_dtype dtype = gt_dtype_of(contiguous);
    const uintptr_t start = (uintptr_t)gt__peek(contiguous);
    const uintptr_t end = start + (uintptr_t)(gt_numel(contiguous) * gt__encoding_of(dtype).size);
    const uintptr_t buffer = (uintptr_t)memory->buffer;
    return end > buffer && (start < buffer || start - buffer < memory->size);
}

/* The same tensors, in a form that takes no memory to write, and that the writing does not change. */
static const gt_named *stage_tensors(const file *f, const gt_named *tensors, int count) {
    gt_named *staged = gt__buffer(f, count * (int64_t)sizeof *staged);
    for (int i = 0; i < count && is_ok(f); i++) {
        const gt_tensor t = tensors[i].tensor;
        staged[i] = tensors[i];
        if (!gt_is_contiguous(t) || overlaps_buffer(f->memory, t)) staged[i].tensor = gt_clone(t);
    }
    return staged;
}

/* All that can fail comes before the first write to the buffer. That includes Jansson's printing of the header. */
static void fill_buffer(file *f, const safetensors_layout *layout, const gt_named *tensors, int count) {
    const gt_scope scope = gt_no_grad_begin(f->ctx);
    const gt_named *staged = stage_tensors(f, tensors, count);
    unsigned char *header = gt__buffer(f, layout->header_size);
    f->memory->next = header;
    gt__write_header(f, layout);

    f->memory->next = f->memory->buffer;
    gt__write(f, header, layout->header_size);
    gt__write_data(f, staged, count);
    gt_scope_end(scope);
}

gt_status gt__save_to_memory(file *f, const gt_named *tensors, int count, json_t *metadata) {
    if (!gt__check_named(f, tensors, count)) return gt_error(f->ctx);
    const safetensors_layout layout = gt__lay_out(f, tensors, count, metadata);
    const uint64_t size = (uint64_t)layout.header_size + (uint64_t)layout.data_size;
    if (gt__claim_room(f, size)) fill_buffer(f, &layout, tensors, count);
    json_decref(layout.header);
    return gt_error(f->ctx);
}

gt_status gt_save_safetensors_memory(void *buffer, size_t capacity, size_t *size, const gt_named *tensors, int count) {
    user_memory memory = memory_to_write(buffer, capacity, size);
    file f = in_memory(NULL, __func__, &memory);
    return gt__save_to_memory(&f, tensors, count, NULL);
}

gt_status gt_load_safetensors_memory(const void *data, size_t size, const gt_named *tensors, int count) {
    user_memory memory = {.data = data, .size = size};
    archive a = {.file = in_memory(NULL, __func__, &memory), .format = &gt__safetensors};
    return gt__load_archive(&a, tensors, count);
}

gt_status gt_list_safetensors_memory(gt_context *ctx, const void *data, size_t size, gt_file_visitor visit,
                                     void *user) {
    user_memory memory = {.data = data, .size = size};
    archive a = {.file = in_memory(ctx, __func__, &memory), .format = &gt__safetensors};
    return gt__visit_archive(&a, false, visit, user);
}

gt_status gt_load_all_safetensors_memory(gt_context *ctx, const void *data, size_t size, gt_file_visitor visit,
                                         void *user) {
    user_memory memory = {.data = data, .size = size};
    archive a = {.file = in_memory(ctx, __func__, &memory), .format = &gt__safetensors};
    return gt__visit_archive(&a, true, visit, user);
}

gt_tensor gt_load_one_safetensors_memory(gt_context *ctx, const void *data, size_t size, const char *name) {
    user_memory memory = {.data = data, .size = size};
    archive a = {.file = in_memory(ctx, __func__, &memory), .format = &gt__safetensors};
    return gt__load_one(&a, name);
}
