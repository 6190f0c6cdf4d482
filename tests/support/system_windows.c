#include "system.h"

#include <check.h>
#include <direct.h>
#include <io.h>
#include <malloc.h>
#include <process.h>
#include <stdlib.h>
#include <windows.h>

void set_variable(const char *name, const char *value) { ck_assert_int_eq(_putenv_s(name, value ? value : ""), 0); }

void *allocate_aligned(size_t size, size_t alignment) { return _aligned_malloc(size, alignment); }

void free_aligned(void *block) { _aligned_free(block); }

size_t page_size(void) {
    SYSTEM_INFO system;
    GetSystemInfo(&system);
    return system.dwPageSize;
}

char *map_guarded(size_t room) {
    char *pages = VirtualAlloc(NULL, room + page_size(), MEM_RESERVE, PAGE_NOACCESS);
    ck_assert(pages && (room == 0 || VirtualAlloc(pages, room, MEM_COMMIT, PAGE_READWRITE)));
    return pages;
}

void unmap_guarded(char *pages, size_t room) {
    (void)room;
    VirtualFree(pages, 0, MEM_RELEASE);
}

/* A path in the user's folder for temporary files, which no other running process has. */
static void name_temporary(char path[MAX_PATH]) {
    static int count;
    const DWORD length = GetTempPathA(MAX_PATH, path);
    (void)snprintf(path + length, MAX_PATH - length, "gradtape-%d-%llu-%d", _getpid(), GetTickCount64(), count++);
}

/* tmpfile would write to the root of the drive. */
FILE *open_scratch(void) {
    char path[MAX_PATH];
    name_temporary(path);
    return fopen(path, "w+bD");
}

const char *make_temporary_folder(void) {
    static char folder[MAX_PATH];
    name_temporary(folder);
    return _mkdir(folder) == 0 ? folder : NULL;
}

int remove_files_in(const char *folder) {
    wchar_t path[2 * MAX_PATH];
    wchar_t *name = path + MultiByteToWideChar(CP_ACP, 0, folder, -1, path, MAX_PATH);
    name[-1] = L'\\';
    wcscpy(name, L"*");
    WIN32_FIND_DATAW found;
    HANDLE listing = FindFirstFileW(path, &found);
    if (listing == INVALID_HANDLE_VALUE) return 0;
    int count = 0;
    do {
        wcscpy(name, found.cFileName);
        count += DeleteFileW(path) != 0;
    } while (FindNextFileW(listing, &found));
    FindClose(listing);
    return count;
}
