/* Keeps a rank's clock and writes its log. It never communicates, and never stops the program. */
#define _GNU_SOURCE
#include "log.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static const char MAGIC[] = "\x89TWLOG\r\n\1";
/* A loop that does nothing but poll comes round faster than this, in nanoseconds. */
static const int64_t SPIN_GAP = 1000;

#define PER_THREAD static __thread __attribute__((tls_model("initial-exec")))
PER_THREAD int inside;
PER_THREAD int64_t entered, thread_left;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_t first_thread;
static int file = -1, users, in_record;
static char host[256], path[PATH_MAX];
static unsigned char buffer[1 << 16];
static size_t used, written;

static clockid_t clock_id = CLOCK_MONOTONIC;
static int64_t own_gap, process_left, wall_start, cpu_start;
/* Computation that no record holds yet; and the failed polls since the last other call, with their short gaps. */
static int64_t gap, polls, poll_gaps;

static int64_t now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

int64_t time_of_day(void) { return now(CLOCK_REALTIME); }

void *hidden(const char *name) {
    void *function = dlsym(RTLD_NEXT, name);
    if (!function) {
        fprintf(stderr, "tracewind: the program calls %s, which no loaded library has\n", name);
        abort();
    }
    return function;
}

/* Half a log is of no use, and the program may need the room. */
static void give_up(void) {
    fprintf(stderr, "tracewind: cannot write %s: %s; the program goes on unrecorded\n", path, strerror(errno));
    unlink(path);
    if (file >= 0) close(file);
    file = -1;
}

static void flush(void) {
    int program_errno = errno;
    struct rlimit limit;
    /* Passing the limit would kill the program. */
    if (file >= 0 && !getrlimit(RLIMIT_FSIZE, &limit) && written + used > limit.rlim_cur) {
        errno = EFBIG;
        give_up();
    }
    for (size_t done = 0; file >= 0 && done < used;) {
        ssize_t count = write(file, buffer + done, used - done);
        if (count >= 0) done += count;
        else if (errno != EINTR) give_up();
    }
    written += used;
    used = 0;
    errno = program_errno;
}

static void leb128(uint64_t value) {
    if (used + 10 > sizeof buffer) flush();
    for (; value > 127; value >>= 7) buffer[used++] = value | 128;
    buffer[used++] = value;
}

/* Zigzag, plus one, so that zero can end a record. That leaves no room for the lowest number. */
void number(int64_t value) {
    if (value == INT64_MIN) value++;
    leb128(((uint64_t)value << 1 ^ (uint64_t)(value >> 63)) + 1);
}

void numbers(const int64_t *values, size_t count) {
    for (size_t i = 0; i < count; i++) number(values[i]);
}

static void text(const char *text) {
    while (*text) number((unsigned char)*text++);
}

static void end_record(void) {
    if (in_record) leb128(0);
    in_record = 0;
}

void begin(enum kind kind) {
    end_record();
    NUMBERS(kind, gap > 0 ? gap : 0);
    /* A gap that came out short is made up for by the next, or rounding would only ever add time. */
    gap = gap > 0 ? 0 : gap > -own_gap ? gap : -own_gap;
    in_record = 1;
}

void note(enum note note, const char *what) {
    RECORD(NOTE, note);
    text(what);
}

/* TRACEWIND_RECORD is a clock's name, a colon and the folder of the logs. */
static const char *setting(void) { return getenv("TRACEWIND_RECORD"); }
static const char *folder(void) { return setting() && strchr(setting(), ':') ? strchr(setting(), ':') + 1 : NULL; }

static int open_cores(int flags) {
    snprintf(path, sizeof path, "%s/.cores-%s", folder(), host);
    return open(path, flags | O_CLOEXEC, 0666);
}

/* Each rank lists the cores that it may use. Starting MPI takes all of a host's ranks, so afterwards the list is whole. */
void log_prepare(void) {
    cpu_set_t mine;
    inside++;
    if (host[0] || !folder()) return;
    gethostname(host, sizeof host - 1);
    if (sched_getaffinity(0, sizeof mine, &mine)) return;
    int cores = open_cores(O_WRONLY | O_CREAT | O_APPEND);
    if (cores < 0) return;
    /* If the disk is full, the log will say so. */
    (void)!write(cores, &mine, sizeof mine);
    close(cores);
}

static int ranks_outnumber_cores(void) {
    cpu_set_t mine, theirs, all;
    int rivals = 0;
    if (sched_getaffinity(0, sizeof mine, &mine)) return 0;
    int cores = open_cores(O_RDONLY);
    if (cores < 0) return 0;
    for (all = mine; read(cores, &theirs, sizeof theirs) == sizeof theirs;) {
        cpu_set_t shared;
        CPU_AND(&shared, &mine, &theirs);
        if (!CPU_COUNT(&shared)) continue;
        CPU_OR(&all, &all, &theirs);
        rivals++;
    }
    close(cores);
    return rivals > CPU_COUNT(&all);
}

static void choose_clock(void) {
    int by_cpu = !strncmp(setting(), "auto:", 5) ? ranks_outnumber_cores() : !strncmp(setting(), "cpu:", 4);
    clock_id = by_cpu ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC;
}

/* Threads share the wall clock, but each has its own CPU time. */
static int64_t *left(void) { return clock_id == CLOCK_MONOTONIC ? &process_left : &thread_left; }

/* The gap between two calls with nothing between them. It is a mean, since a clock may tick only every 10 ns. */
static int64_t empty_gap(void) {
    int64_t least = INT64_MAX;
    for (int batch = 0; batch < 16; batch++) {
        int64_t total = 0;
        for (int i = 0; i < 64; i++) {
            pthread_mutex_lock(&lock);
            leave();
            enter();
            total += entered - *left();
        }
        if (total < least) least = total;
    }
    inside = 0;
    return least / 64;
}

void log_open(int rank, int ranks) {
    if (--inside || !folder()) return;
    if (users++) {
        process_left = thread_left = now(clock_id);
        return;
    }
    choose_clock();
    snprintf(path, sizeof path, "%s/rank-%d.log", folder(), rank);
    file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0 && errno == EEXIST) {
        /* A second job. The reader must get to see it. */
        snprintf(path, sizeof path, "%s/rank-%d-XXXXXX.log", folder(), rank);
        file = mkostemps(path, 4, O_CLOEXEC);
    }
    if (file < 0) return give_up();
    memcpy(buffer, MAGIC, used = sizeof MAGIC - 1);
    NUMBERS(rank, ranks, clock_id != CLOCK_MONOTONIC);
    text(host);
    leb128(0);
    flush();
    if (file < 0) return;
    own_gap = empty_gap();
    first_thread = pthread_self();
    wall_start = now(CLOCK_MONOTONIC);
    cpu_start = now(CLOCK_PROCESS_CPUTIME_ID);
    process_left = thread_left = now(clock_id);
}

void log_close(void) {
    if (inside || !users || --users || !enter()) return;
    returned();
    RECORD(END, now(CLOCK_MONOTONIC) - wall_start, now(CLOCK_PROCESS_CPUTIME_ID) - cpu_start);
    end_record();
    flush();
    int failed = file >= 0 && close(file);
    file = -1;
    if (failed) give_up();
    leave();
}

int enter(void) {
    if (inside || file < 0) return 0;
    inside = 1;
    entered = now(clock_id);
    return 1;
}

static int64_t lock_and_measure(void) {
    pthread_mutex_lock(&lock);
    return entered >= *left() ? entered - *left() - own_gap : 0;
}

void returned(void) {
    gap += lock_and_measure() + poll_gaps;
    polls = poll_gaps = 0;
    if (!pthread_equal(pthread_self(), first_thread)) begin(THREAD);
}

/* Polls in quick succession that end in success were a wait. If another call ends them, the program was at work. */
void polled(int success) {
    int64_t since = lock_and_measure();
    *(polls && since < SPIN_GAP ? &poll_gaps : &gap) += since;
    if (!success) {
        polls++;
        return;
    }
    if (polls) RECORD(SPIN, polls);
    polls = poll_gaps = 0;
    if (!pthread_equal(pthread_self(), first_thread)) begin(THREAD);
}

void passed(void) {
    entered = now(clock_id);
    returned();
}

void leave(void) {
    end_record();
    *left() = now(clock_id);
    pthread_mutex_unlock(&lock);
    inside = 0;
}
