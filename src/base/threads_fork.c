#include "base/threads_fork.h"

#ifdef _WIN32

bool gt__has_lost_its_workers(void) { return false; }

#else

#include <pthread.h>

/* The host may have made the workers, and OpenMP cannot be asked. So any thread that ever ran counts as one. */
#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
static bool may_have_workers(void) { return !__libc_single_threaded; }
#else
static bool may_have_workers(void) { return true; }
#endif

static _Thread_local bool had_workers_at_fork;
static _Thread_local bool has_lost_workers;

static void before_fork(void) { had_workers_at_fork = may_have_workers(); }
static void in_child(void) { has_lost_workers = has_lost_workers || had_workers_at_fork; }

/* At loading, as the host may fork before it makes a context. */
__attribute__((constructor)) static void watch_forks(void) { (void)pthread_atfork(before_fork, NULL, in_child); }

bool gt__has_lost_its_workers(void) { return has_lost_workers; }

#endif
