/* Sleeping or yielding between two polls is waiting, so the recorder is told of it. */
#define _GNU_SOURCE
#include <errno.h>
#include <sched.h>
#include <time.h>
#include <unistd.h>

#include "log.h"

#define SLEEP(type, name, parameters, arguments) \
    EXPORT type name parameters { \
        int64_t since = falls_asleep(); \
        type result = REAL(name) arguments; \
        int error = errno; \
        wakes(since); \
        errno = error; \
        return result; \
    }
SLEEP(int, sched_yield, (void), ())
SLEEP(unsigned, sleep, (unsigned seconds), (seconds))
SLEEP(int, usleep, (useconds_t microseconds), (microseconds))
SLEEP(int, nanosleep, (const struct timespec *time, struct timespec *rest), (time, rest))
SLEEP(int, clock_nanosleep, (clockid_t clock, int flags, const struct timespec *time, struct timespec *rest),
      (clock, flags, time, rest))
