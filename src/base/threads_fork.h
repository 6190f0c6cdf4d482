/* A child of fork has only the thread that forked. GNU's OpenMP still counts on that thread's workers, and would wait
 * for them for ever. Threads that the child starts get workers of their own. */
#ifndef GT_BASE_THREADS_FORK_H
#define GT_BASE_THREADS_FORK_H

#include <stdbool.h>

/* Whether the calling thread came through a fork, from a process in which it may have had workers. */
bool gt__has_lost_its_workers(void);

#endif
