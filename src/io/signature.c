/* What a file seems to be, from its first bytes. Each loader asks, so that a wrong file is named for what it is. */
#include "io/file.h"

#include <string.h>

typedef struct {
    file_format format;
    int offset; /* or IN_TEXT */
    const char *bytes;
    size_t size;
    const char *description;
} signature;

enum {
    IN_TEXT = -1, /* after any white space, in a file that starts as text */
    BYTES_READ = 264,
};

#define BYTES(literal) literal, sizeof(literal) - 1

static const char zip[] = "a zip archive such as .npz, which gt_load_npz reads; if torch.save wrote it, safetensors' "
                          "save_file is needed";
static const char idx[] = "an IDX file, which gt_load_idx reads";
static const char pickle[] = "a Python pickle, as an old torch.save writes; safetensors' save_file is needed";

static const signature signatures[] = {
    {FORMAT_SAFETENSORS, 4, BYTES("\0\0\0\0{"), "safetensors, which gt_load_safetensors reads"},
    {FORMAT_NPY, 0, BYTES("\x93NUMPY"), "a .npy file, which gt_load_npy reads"},
    {FORMAT_ZIP, 0, BYTES("PK\3\4"), zip},
    {FORMAT_ZIP, 0, BYTES("PK\5\6"), zip},
    {FORMAT_IDX, 0, BYTES("\x1F\x8B"), "compressed by gzip; unpack it, unless it is IDX, which gt_load_idx reads"},
    {FORMAT_IDX, 0, BYTES("\0\0\x08"), idx},
    {FORMAT_IDX, 0, BYTES("\0\0\x09"), idx},
    {FORMAT_IDX, 0, BYTES("\0\0\x0B"), idx},
    {FORMAT_IDX, 0, BYTES("\0\0\x0C"), idx},
    {FORMAT_IDX, 0, BYTES("\0\0\x0D"), idx},
    {FORMAT_IDX, 0, BYTES("\0\0\x0E"), idx},
    {FORMAT_OTHER, 0, BYTES("\x80\2"), pickle},
    {FORMAT_OTHER, 0, BYTES("\x80\3"), pickle},
    {FORMAT_OTHER, 0, BYTES("\x80\4"), pickle},
    {FORMAT_OTHER, 0, BYTES("\x80\5"), pickle},
    {FORMAT_OTHER, 0, BYTES("GGUF"), "a GGUF file; the model is needed as safetensors"},
    {FORMAT_OTHER, 0, BYTES("\x89HDF"), "an HDF5 file, as Keras writes; the model is needed as safetensors"},
    {FORMAT_OTHER, 2, BYTES("\x12\7pytorch"), "an ONNX model; its weights are needed as safetensors"},
    {FORMAT_OTHER, 4, BYTES("TFL3"), "a TensorFlow Lite model; it is needed as safetensors"},
    {FORMAT_OTHER, 0, BYTES("\3757zXZ"), "compressed by xz; unpack it"},
    {FORMAT_OTHER, 0, BYTES("BZh"), "compressed by bzip2; unpack it"},
    {FORMAT_OTHER, 0, BYTES("\x28\xB5\x2F\xFD"), "compressed by zstd; unpack it"},
    {FORMAT_OTHER, 0, BYTES("7z\xBC\xAF"), "a 7z archive; unpack it"},
    {FORMAT_OTHER, 257, BYTES("ustar"), "a tar archive; unpack it"},
    {FORMAT_OTHER, 0, BYTES("\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF"), "erased flash memory"},
    {FORMAT_OTHER, IN_TEXT, BYTES("version https://git-lfs"),
     "a git-LFS pointer; `git lfs pull` fetches the file itself"},
    {FORMAT_OTHER, IN_TEXT, BYTES("<"), "an HTML or XML page, as a download leaves that went wrong"},
    {FORMAT_OTHER, IN_TEXT, BYTES("{"),
     "JSON, such as a configuration or the index of a model's shards; load each shard that an index names"},
};

/* `start` has a 0 after its `size` bytes. */
static bool has_signature(const char *start, size_t size, const signature *s) {
    static const char space_or_byte_order_mark[] = " \t\r\n\xEF\xBB\xBF";
    if (s->offset == IN_TEXT && strlen(start) < size) return false;
    const size_t offset = s->offset == IN_TEXT ? strspn(start, space_or_byte_order_mark) : (size_t)s->offset;
    return offset + s->size <= size && memcmp(start + offset, s->bytes, s->size) == 0;
}

bool gt__check_signature(const file *f, file_format expected) {
    static const char *const names[] = {[FORMAT_SAFETENSORS] = "safetensors",
                                        [FORMAT_NPY] = "a .npy file",
                                        [FORMAT_ZIP] = "an .npz file",
                                        [FORMAT_IDX] = "an IDX file"};
    char start[BYTES_READ + 1] = "";
    const size_t size = f->size < BYTES_READ ? (size_t)f->size : BYTES_READ;
    if (!gt__read_at(f, 0, start, (int64_t)size)) return false;
    const char *description = NULL;
    for (size_t i = 0; i < sizeof signatures / sizeof *signatures; i++) {
        if (!has_signature(start, size, &signatures[i])) continue;
        if (signatures[i].format == expected) return true;
        if (!description) description = signatures[i].description;
    }
    return !description ||
           gt__file_error(f, GT_ERROR_FORMAT, "it is not %s, but seems to be %s", names[expected], description);
}
