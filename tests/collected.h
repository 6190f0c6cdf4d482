#ifndef TESTS_COLLECTED_H
#define TESTS_COLLECTED_H

/* The linker gathers these into an array from __start_<name> to __stop_<name>, so nothing needs listing twice. */
#define COLLECTED(name) __attribute__((section(name), used))

#define UNUSED __attribute__((unused))

#endif
