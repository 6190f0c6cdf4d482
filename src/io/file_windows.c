/* Windows. A path is UTF-8, whatever the code page, and may be longer than MAX_PATH. */
#include "io/system.h"

#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <aclapi.h>

enum {
    PATH_CAPACITY = 32768, /* the system's limit, in UTF-16 units with the final 0 */
    REASON_CAPACITY = 256,
    MAX_UTF8_PER_UNIT = 3,
    MAX_WAITS = 20, /* for a file that is in use */
    WAIT_MILLISECONDS = 25,
};

/* Reading needs only the target. Until the temporary file exists, its path is room for other work. */
struct draft_paths {
    wchar_t target[PATH_CAPACITY];
    wchar_t temporary[PATH_CAPACITY];
};

/* ---- Errors. A function that is not given a file fails as Windows' own do, with a code for GetLastError. */

static bool fail_with(DWORD code) {
    SetLastError(code);
    return false;
}

/* The most common causes read as on other systems. For the rest errno is too coarse, and this gives 0. */
static int errno_for(DWORD code) {
    switch (code) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND: return ENOENT;
    case ERROR_ACCESS_DENIED: return EACCES;
    case ERROR_FILENAME_EXCED_RANGE: return ENAMETOOLONG;
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_OUTOFMEMORY: return ENOMEM;
    default: return 0;
    }
}

/* As gt__system_error, for GetLastError's code. */
static bool report_last_error(const file *f, const char *action) {
    const DWORD code = GetLastError();
    if (code == ERROR_NO_UNICODE_TRANSLATION) return gt__file_error(f, GT_ERROR_ARGUMENT, "the path is not UTF-8");
    errno = errno_for(code);
    if (errno != 0) return gt__system_error(f, action);
    wchar_t wide[REASON_CAPACITY] = L"";
    char reason[REASON_CAPACITY * MAX_UTF8_PER_UNIT] = "";
    const DWORD one_line = FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
    FormatMessageW(one_line, NULL, code, 0, wide, REASON_CAPACITY, NULL); /* it ends with a space */
    WideCharToMultiByte(CP_UTF8, 0, wide, -1, reason, sizeof reason, NULL, NULL);
    return gt__file_error(f, GT_ERROR_IO, "cannot %s it: %s(Windows error %lu)", action, reason, code);
}

/* ---- Paths */

/* For what Windows returns when it writes a path: 0 after a failure, or the room needed if there was too little. */
static bool check_length(DWORD length, DWORD capacity) {
    return length > 0 && (length < capacity || fail_with(ERROR_FILENAME_EXCED_RANGE));
}

static bool starts_with(const wchar_t *path, const wchar_t *prefix) {
    return wcsncmp(path, prefix, wcslen(prefix)) == 0;
}

/* Replaces the first `skipped` units of the path. There must be room. */
static void replace_start(wchar_t *path, size_t skipped, const wchar_t *start) {
    wmemmove(path + wcslen(start), path + skipped, wcslen(path) - skipped + 1);
    wmemcpy(path, start, wcslen(start));
}

/* Sets the target to the absolute path, in the form that has no limit of MAX_PATH. */
static bool set_target(struct draft_paths *paths, const char *path) {
    static const wchar_t local[] = L"\\\\?\\";
    static const wchar_t device[] = L"\\\\.\\";
    static const wchar_t server[] = L"\\\\";
    static const wchar_t long_server[] = L"\\\\?\\UNC\\";
    if (path[0] == '\0') return fail_with(ERROR_PATH_NOT_FOUND);
    wchar_t *given = paths->temporary;
    if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, given, PATH_CAPACITY)) {
        return fail_with(GetLastError() == ERROR_INSUFFICIENT_BUFFER ? ERROR_FILENAME_EXCED_RANGE : GetLastError());
    }
    wchar_t *target = paths->target;
    const DWORD capacity = PATH_CAPACITY - (DWORD)wcslen(long_server);
    if (!check_length(GetFullPathNameW(given, capacity, target, NULL), capacity)) return false;
    if (starts_with(target, local) || starts_with(target, device)) return true;
    if (starts_with(target, server)) {
        replace_start(target, wcslen(server), long_server);
    } else {
        replace_start(target, 0, local);
    }
    return true;
}

/* Moves the target to the end of its links. `old` is the open file that they lead to. */
static bool follow_links(struct draft_paths *paths, HANDLE old) {
    const bool may_be_link = GetFileAttributesW(paths->target) & FILE_ATTRIBUTE_REPARSE_POINT;
    const DWORD length = GetFinalPathNameByHandleW(old, paths->temporary, PATH_CAPACITY, FILE_NAME_NORMALIZED);
    if (!check_length(length, PATH_CAPACITY)) return !may_be_link; /* some RAM disks cannot tell */
    wmemcpy(paths->target, paths->temporary, length + 1);
    return true;
}

static bool name_temporary(struct draft_paths *paths, int number) {
    const wchar_t *own_name = wcsrchr(paths->target, L'\\') + 1;
    char name[TEMPORARY_NAME_SIZE];
    gt__name_temporary(name, own_name, wcslen(own_name) * sizeof *own_name, number);
    const size_t folder_length = (size_t)(own_name - paths->target);
    wmemcpy(paths->temporary, paths->target, folder_length);
    const int room = PATH_CAPACITY - (int)folder_length;
    return MultiByteToWideChar(CP_UTF8, 0, name, -1, paths->temporary + folder_length, room) ||
           fail_with(ERROR_FILENAME_EXCED_RANGE);
}

/* ---- Files */

/* After a failure: whether to try again. Virus scanners and indexers hold each new file for a moment. */
static bool wait_if_in_use(int *waits) {
    const DWORD code = GetLastError();
    if ((code != ERROR_SHARING_VIOLATION && code != ERROR_ACCESS_DENIED) || *waits == MAX_WAITS) return false;
    Sleep(WAIT_MILLISECONDS);
    ++*waits;
    return true;
}

/* It opens folders too, so that they can be refused as such. */
static HANDLE open_existing(const wchar_t *path, DWORD access) {
    const DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    HANDLE handle;
    int waits = 0;
    do {
        handle = CreateFileW(path, access, sharing, NULL, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL);
    } while (handle == INVALID_HANDLE_VALUE && wait_if_in_use(&waits));
    return handle;
}

/* `size` may be NULL. */
static bool check_regular(const file *f, HANDLE handle, int64_t *size) {
    BY_HANDLE_FILE_INFORMATION status;
    if (GetFileType(handle) != FILE_TYPE_DISK) return gt__report_irregular(f);
    if (!GetFileInformationByHandle(handle, &status)) return report_last_error(f, "open");
    if (size) *size = (int64_t)status.nFileSizeHigh << 32 | status.nFileSizeLow;
    return !(status.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) || gt__report_irregular(f);
}

/* Takes over `handle`, which is invalid if opening failed. */
static bool attach_stream(file *f, HANDLE handle, const char *mode) {
    if (handle == INVALID_HANDLE_VALUE) return report_last_error(f, "open");
    const int descriptor = _open_osfhandle((intptr_t)handle, _O_BINARY | _O_NOINHERIT);
    f->stream = descriptor < 0 ? NULL : _fdopen(descriptor, mode);
    if (f->stream) return true;
    gt__system_error(f, "open");
    if (descriptor < 0) {
        CloseHandle(handle);
    } else {
        _close(descriptor);
    }
    return false;
}

/* NOLINTNEXTLINE(performance-no-int-to-ptr): the C library returns it as a number */
static HANDLE handle_of(const file *f) { return (HANDLE)_get_osfhandle(_fileno(f->stream)); }

/* The caller frees them. */
static struct draft_paths *new_paths(const file *f) {
    struct draft_paths *paths = malloc(sizeof *paths);
    if (!paths) {
        gt__system_error(f, "open");
        return NULL;
    }
    if (!set_target(paths, f->path)) report_last_error(f, "open");
    return paths;
}

bool gt__open_stream(file *f) {
    struct draft_paths *paths = new_paths(f);
    const bool is_open = is_ok(f) && attach_stream(f, open_existing(paths->target, GENERIC_READ), "rb");
    free(paths);
    return is_open && check_regular(f, handle_of(f), &f->size);
}

/* If there is an old file, checks it, follows the links to it, and gives its access rights for the caller to
 * LocalFree. They stay NULL on a file system that has none. */
static bool inspect_target(draft *d, PSECURITY_DESCRIPTOR *rights) {
    const file *f = &d->file;
    const DWORD attributes = GetFileAttributesW(d->paths->target); /* of a link itself */
    const bool exists = attributes != INVALID_FILE_ATTRIBUTES;
    if (exists && (attributes & FILE_ATTRIBUTE_READONLY)) {
        SetLastError(ERROR_ACCESS_DENIED);
        return report_last_error(f, "open");
    }
    HANDLE old = open_existing(d->paths->target, GENERIC_WRITE | FILE_READ_ATTRIBUTES);
    if (old == INVALID_HANDLE_VALUE) {
        /* A link to nothing is refused, as the new file would take the link's place. */
        return (!exists && GetLastError() == ERROR_FILE_NOT_FOUND) || report_last_error(f, "open");
    }
    if (check_regular(f, old, NULL) && !follow_links(d->paths, old)) report_last_error(f, "open");
    if (is_ok(f)) (void)GetSecurityInfo(old, SE_FILE_OBJECT, DACL_SECURITY_INFORMATION, NULL, NULL, NULL, NULL, rights);
    CloseHandle(old);
    return is_ok(f);
}

/* Opening it without sharing fails while another save holds it. */
static void remove_if_abandoned(const wchar_t *path) {
    const DWORD flags = FILE_FLAG_DELETE_ON_CLOSE | FILE_FLAG_OPEN_REPARSE_POINT;
    HANDLE handle = CreateFileW(path, GENERIC_WRITE | DELETE, 0, NULL, OPEN_EXISTING, flags, NULL);
    if (handle != INVALID_HANDLE_VALUE) CloseHandle(handle);
}

/* Creates a file with a name of its own in the target's folder. Without `rights`, it inherits the folder's. */
static HANDLE create_beside_target(struct draft_paths *paths, PSECURITY_DESCRIPTOR rights) {
    for (int number = 0; number < NUMBERS_SWEPT && name_temporary(paths, number); number++) {
        remove_if_abandoned(paths->temporary);
    }
    SECURITY_ATTRIBUTES security = {.nLength = sizeof security, .lpSecurityDescriptor = rights};
    const DWORD sharing = FILE_SHARE_DELETE; /* so that it can be renamed while it is held */
    for (int number = 0; name_temporary(paths, number); number++) {
        HANDLE handle = CreateFileW(paths->temporary, GENERIC_WRITE, sharing, &security, CREATE_NEW, 0, NULL);
        if (handle != INVALID_HANDLE_VALUE || GetLastError() != ERROR_FILE_EXISTS) return handle;
    }
    return INVALID_HANDLE_VALUE;
}

bool gt__create_temporary(draft *d) {
    file *f = &d->file;
    PSECURITY_DESCRIPTOR rights = NULL;
    d->paths = new_paths(f);
    if (is_ok(f) && inspect_target(d, &rights)) attach_stream(f, create_beside_target(d->paths, rights), "wb");
    LocalFree(rights);
    return is_ok(f);
}

bool gt__sync_stream(const file *f) { return FlushFileBuffers(handle_of(f)) || report_last_error(f, "write"); }

bool gt__rename_temporary(const draft *d) {
    int waits = 0;
    while (!MoveFileExW(d->paths->temporary, d->paths->target, MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH)) {
        if (!wait_if_in_use(&waits)) return report_last_error(&d->file, "replace");
    }
    return true;
}

void gt__remove_temporary(const draft *d) {
    for (int waits = 0; !DeleteFileW(d->paths->temporary);) {
        if (!wait_if_in_use(&waits)) return;
    }
}
