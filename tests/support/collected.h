#ifndef TESTS_COLLECTED_H
#define TESTS_COLLECTED_H

/* The linker gathers what is COLLECTED into an array from __start_<name> to __stop_<name>, so nothing needs listing
 * twice. DECLARE_COLLECTION declares those two. The array may be empty. */
#if defined(__APPLE__)
#define COLLECTED(name) __attribute__((section("__DATA," name), used))
#define DECLARE_COLLECTION(type, name)                                                                                 \
    extern type const __start_##name[] __asm__("section$start$__DATA$" #name);                                         \
    extern type const __stop_##name[] __asm__("section$end$__DATA$" #name)
#elif defined(_WIN32) /* which has no weak data, so the section must exist */
#define COLLECTED(name) __attribute__((section(name), used))
#define DECLARE_COLLECTION(type, name)                                                                                 \
    __extension__ static type const no_##name[0] COLLECTED(#name);                                                     \
    extern type const __start_##name[];                                                                                \
    extern type const __stop_##name[]
#else
#define COLLECTED(name) __attribute__((section(name), used))
#define DECLARE_COLLECTION(type, name)                                                                                 \
    extern type const __start_##name[] __attribute__((weak));                                                          \
    extern type const __stop_##name[] __attribute__((weak))
#endif

#define UNUSED __attribute__((unused))

#endif
