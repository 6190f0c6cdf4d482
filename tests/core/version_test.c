/* What a program can ask about the library that it runs with. */
#include "support.h"

#if !GT_VERSION_AT_LEAST(1, 0) || GT_VERSION_AT_LEAST(GT_VERSION_MAJOR + 1, 0)
#error "GT_VERSION_AT_LEAST must work in #if"
#endif

TEST(the_headers_the_library_and_the_build_have_one_version) {
    char version[64];
    (void)snprintf(version, sizeof version, "%d.%d.%d", GT_VERSION_MAJOR, GT_VERSION_MINOR, GT_VERSION_PATCH);
    ck_assert_str_eq(gt_version(), version);
    ck_assert_str_eq(PROJECT_VERSION, version);
}

TEST(versions_compare_by_major_and_then_minor) {
    ck_assert(GT_VERSION_AT_LEAST(GT_VERSION_MAJOR, GT_VERSION_MINOR));
    ck_assert(GT_VERSION_AT_LEAST(GT_VERSION_MAJOR - 1, GT_VERSION_MINOR + 1));
    ck_assert(!GT_VERSION_AT_LEAST(GT_VERSION_MAJOR, GT_VERSION_MINOR + 1));
}

#define expect_named(status) ck_assert_str_eq(gt_status_name(status), #status)

TEST(each_status_has_its_name) {
    expect_named(GT_OK);
    expect_named(GT_ERROR_ARGUMENT);
    expect_named(GT_ERROR_SHAPE);
    expect_named(GT_ERROR_DTYPE);
    expect_named(GT_ERROR_EXPIRED);
    expect_named(GT_ERROR_GRAPH);
    expect_named(GT_ERROR_MEMORY);
    expect_named(GT_ERROR_IO);
    expect_named(GT_ERROR_FORMAT);
    expect_named(GT_ERROR_NOT_FINITE);
    ck_assert_str_eq(gt_status_name((gt_status)-1), "?");
    ck_assert_str_eq(gt_status_name((gt_status)99), "?");
}
