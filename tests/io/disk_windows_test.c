/* Paths, access rights and failures of the system, on Windows. */
#include "files.h"

#include <errno.h>
#include <string.h>
#include <wchar.h>
#include <windows.h>
#include <zlib.h>

#include <aclapi.h>
#include <sddl.h>

static HANDLE hold(const wchar_t *path, DWORD access, DWORD sharing) {
    HANDLE handle = CreateFileW(path, access, sharing, NULL, OPEN_ALWAYS, 0, NULL);
    ck_assert(handle != INVALID_HANDLE_VALUE);
    return handle;
}

/* ---- Paths */

/* No code page has all of these letters, and the last takes two units of UTF-16. */
TEST(a_path_is_utf8) {
    enter_folder();
    ck_assert(CreateDirectoryW(L"Größe", NULL));
    gt_save_npy("Größe/重み🙂", VECTOR(1));
    gt_save_npy("Größe\\重み🙂", VECTOR(2));
    ck_assert(MoveFileW(L"Größe\\重み🙂", L"вес") && RemoveDirectoryW(L"Größe"));
    expect_values(gt_load_npy(ctx, "вес"), 2);

    char gzipped[512];
    file_of(gzipped, read_file(FIXTURE("u1.idx.gz"), gzipped, sizeof gzipped));
    ck_assert(MoveFileW(L"made", L"数字.gz"));
    expect_close(gt_load_idx(ctx, "数字.gz"), gt_load_idx(ctx, FIXTURE("u1.idx")), 0);

    expect_error(gt_save_npy("Gr\xF6n", VECTOR(1)), GT_ERROR_ARGUMENT, "the path is not UTF-8");
    expect_error(gt_load_npy(ctx, "Gr\xF6n"), GT_ERROR_ARGUMENT, "the path is not UTF-8");
    ck_assert_int_eq(empty_folder(), 1);
}

TEST(a_path_may_be_longer_than_max_path) {
    enum { NAME_LENGTH = 200, TOO_LONG = 40000 };
    static char path[TOO_LONG + 1];
    enter_folder();
    memset(path, 'a', 2 * NAME_LENGTH + 1);
    path[NAME_LENGTH] = '\0';
    ck_assert(CreateDirectoryA("short", NULL));
    wchar_t folder[4 * MAX_PATH] = L"\\\\?\\";
    GetCurrentDirectoryW(MAX_PATH, folder + wcslen(folder));
    wcscat(folder, L"\\");
    wmemset(folder + wcslen(folder), L'a', NAME_LENGTH);
    ck_assert(MoveFileW(L"short", folder));
    path[NAME_LENGTH] = '/';
    gt_save_npy(path, VECTOR(1));
    gt_save_npy(path, VECTOR(2));
    expect_values(gt_load_npy(ctx, path), 2);

    wchar_t file[4 * MAX_PATH] = L"";
    wcscat(wcscpy(file, folder), wcsrchr(folder, L'\\'));
    ck_assert(DeleteFileW(file) && RemoveDirectoryW(folder));

    memset(path, 'a', TOO_LONG);
    expect_error(gt_save_npy(path, VECTOR(1)), GT_ERROR_IO, strerror(ENAMETOOLONG));
}

TEST(what_is_no_file_is_refused) {
    enter_folder();
    expect_error(gt_load_npy(ctx, "NUL"), GT_ERROR_IO, "it is not a regular file");
    expect_error(gt_save_npy("NUL", VECTOR(1)), GT_ERROR_IO, "it is not a regular file");
    expect_error(gt_save_npy("", VECTOR(1)), GT_ERROR_IO, "cannot open it: No such file");
    expect_error(gt_save_npy("why?", VECTOR(1)), GT_ERROR_IO, "(Windows error 123)");
    ck_assert(CreateDirectoryA("folder", NULL));
    expect_error(gt_save_npy("folder", VECTOR(1)), GT_ERROR_IO, "folder: ");
    ck_assert(RemoveDirectoryA("folder"));
    ck_assert_int_eq(empty_folder(), 0);
}

/* ---- Saves over an old file */

/* The caller frees it with LocalFree. */
static char *rights_of(const char *path) {
    PSECURITY_DESCRIPTOR rights;
    char *text;
    const SECURITY_INFORMATION part = DACL_SECURITY_INFORMATION;
    ck_assert_uint_eq(GetNamedSecurityInfoA(path, SE_FILE_OBJECT, part, NULL, NULL, NULL, NULL, &rights), 0);
    ck_assert(ConvertSecurityDescriptorToStringSecurityDescriptorA(rights, SDDL_REVISION_1, part, &text, NULL));
    LocalFree(rights);
    return text;
}

TEST(a_save_keeps_access_rights) {
    enter_folder();
    gt_save_npy("t", VECTOR(1));
    char *inherited = rights_of("t");
    PSECURITY_DESCRIPTOR users_only;
    ck_assert(
        ConvertStringSecurityDescriptorToSecurityDescriptorA("D:P(A;;FA;;;AU)", SDDL_REVISION_1, &users_only, NULL));
    ck_assert(SetFileSecurityA("t", DACL_SECURITY_INFORMATION, users_only));
    char *before = rights_of("t");
    ck_assert_str_ne(before, inherited);
    gt_save_npy("t", VECTOR(2));
    char *after = rights_of("t");
    ck_assert_str_eq(after, before);
    LocalFree(users_only);
    LocalFree(inherited);
    LocalFree(before);
    LocalFree(after);
}

TEST(a_read_only_file_stays) {
    enter_folder();
    gt_save_npy("t", VECTOR(1));
    ck_assert(SetFileAttributesA("t", FILE_ATTRIBUTE_READONLY));
    expect_error(gt_save_npy("t", VECTOR(2)), GT_ERROR_IO, "it: Permission denied");
    expect_values(gt_load_npy(ctx, "t"), 1);
    ck_assert(SetFileAttributesA("t", FILE_ATTRIBUTE_NORMAL));
    ck_assert_int_eq(empty_folder(), 1);
}

/* A holder that lets no one write stops the save at its start, and any other at its very end. */
TEST_EACH(a_file_that_is_held_open_stays, 2) {
    enter_folder();
    gt_save_npy("t", VECTOR(1));
    HANDLE held = hold(L"t", GENERIC_READ, FILE_SHARE_READ | (_i ? FILE_SHARE_WRITE : 0));
    expect_error(gt_save_npy("t", VECTOR(2)), GT_ERROR_IO, _i ? "t: cannot replace it" : "(Windows error 32)");
    CloseHandle(held);
    expect_values(gt_load_npy(ctx, "t"), 1);
    ck_assert_int_eq(empty_folder(), 1);
}

static DWORD WINAPI close_soon(void *handle) {
    enum { MILLISECONDS = 30 };
    Sleep(MILLISECONDS);
    return !CloseHandle(handle);
}

TEST_EACH(a_save_waits_for_a_file_that_is_held_briefly, 2) {
    enter_folder();
    gt_save_npy("t", VECTOR(1));
    HANDLE held = hold(L"t", GENERIC_READ, FILE_SHARE_READ | (_i ? FILE_SHARE_WRITE : 0));
    HANDLE closer = CreateThread(NULL, 0, close_soon, held, 0, NULL);
    gt_save_npy("t", VECTOR(2));
    WaitForSingleObject(closer, INFINITE);
    CloseHandle(closer);
    expect_values(gt_load_npy(ctx, "t"), 2);
}

TEST(a_save_removes_the_temporary_file_of_a_killed_one_but_not_of_a_running_one) {
    enter_folder();
    wchar_t names[2][MAX_PATH];
    for (int i = 0; i < 2; i++) {
        swprintf(names[i], MAX_PATH, L".gradtape-%08lx-%d.tmp", crc32(0, (const Bytef *)L"t", sizeof(wchar_t)), i);
    }
    HANDLE running = hold(names[0], GENERIC_WRITE, FILE_SHARE_DELETE);
    CloseHandle(hold(names[1], GENERIC_WRITE, 0));
    gt_save_npy("t", VECTOR(1));
    CloseHandle(running);
    expect_values(gt_load_npy(ctx, "t"), 1);
    ck_assert(GetFileAttributesW(names[1]) == INVALID_FILE_ATTRIBUTES);
    ck_assert_int_eq(empty_folder(), 2);
}

/* ---- Sizes that a long does not hold */

static void write_at(HANDLE file, int64_t offset, const void *bytes, DWORD size) {
    DWORD written;
    ck_assert(SetFilePointerEx(file, (LARGE_INTEGER){.QuadPart = offset}, NULL, FILE_BEGIN));
    ck_assert(WriteFile(file, bytes, size, &written, NULL) && written == size);
}

TEST(a_tensor_is_read_from_past_4_gb) {
    static const char header[] = "{\"hole\":{\"dtype\":\"U8\",\"shape\":[5000000000],\"data_offsets\":[0,5000000000]},"
                                 "\"t\":{\"dtype\":\"U8\",\"shape\":[2],\"data_offsets\":[5000000000,5000000002]}}";
    const int64_t length = sizeof header - 1;
    enter_folder();
    HANDLE file = hold(L"large", GENERIC_WRITE, 0);
    DWORD returned;
    DeviceIoControl(file, FSCTL_SET_SPARSE, NULL, 0, NULL, 0, &returned, NULL); /* so that the hole takes no room */
    write_at(file, 0, &length, sizeof length);
    write_at(file, sizeof length, BYTES(header));
    write_at(file, sizeof length + length + INT64_C(5000000000), BYTES("\7\11"));
    CloseHandle(file);
    const gt_tensor t = gt_empty(ctx, GT_U8, GT_DIMS(2));
    gt_load_safetensors("large", NAMED({"t", t}));
    expect_values(t, 7, 9);
    ck_assert_int_eq(empty_folder(), 1);
}
