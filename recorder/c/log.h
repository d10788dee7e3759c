/* The log that each rank writes. parsers/src/recorder/record.rs reads it, and has the same kinds. */
#ifndef TRACEWIND_LOG_H
#define TRACEWIND_LOG_H

#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

enum kind {
    END = 1, NOTE, SPIN, THREAD,
    MESSAGES, NEIGHBOURS, COLLECTIVE, START, COMPLETE, FREE, RENAME,
    COMMUNICATOR, WINDOW, ACCESS, FLUSH, FENCE, EPOCH,
    SHMEM_ACCESS, SHMEM_QUIET, SHMEM_WAIT, SHMEM_LOCK, SHMEM_COLLECTIVE,
    SLEPT, PACKING, RECEIVED, PROBE, DETACH, FORGET,
    PARTITIONED, READY, ARRIVED,
    FETCHED, SYNC, LOCK, UNLOCK, TEAM_COLLECTIVE,
    NEW_SITE, SITE, PHASE, TESTED_BEFORE,
};
enum collective {
    BARRIER, BROADCAST, REDUCE, ALLREDUCE, GATHER, SCATTER, ALLGATHER, ALLTOALL, REDUCE_SCATTER, SCAN,
};
/* What a member knows of a collective's sizes. */
enum share { UNKNOWN, SAME, OWN, EACH };
enum access { PUT, GET, ATOMIC };
/* What an access does to its target's memory, which tells what it waits for or who waits for it. */
enum effect { NONE, SETS, ADDS, CHANGES, COMPARES, LOADS };
/* The most bytes whose value is recorded. */
enum { WIDEST = 64 };
enum note { IGNORED, ASSUMED };

/* Around the call that starts MPI or OpenSHMEM, and before the one that ends it. A program may use both. */
void log_prepare(void);
void log_open(int rank, int ranks);
void log_close(void);

/* A wrapper, with its return address and its frame. */
struct caller { const char *function; const void *address; void **frame; };
/* The number of the place in the program that made the call, or 0. A new place gets a record. */
int site_of(const struct caller *caller);

/* A call begins. Returns 0 if it is to pass unrecorded, as do those that the library makes itself. */
int enter_from(const char *function, const void *address, void *frame);
#define enter() enter_from(__func__, __builtin_return_address(0), __builtin_frame_address(0))
/* The call has returned. Records may follow, until leave(). */
void returned(void);
/* The same for a test or a probe. */
void polled(int success);
/* The same for a call that is not modelled, whose time stays computation. */
void passed(void);
void leave(void);
/* Around a sleep or a yield of the program. */
int64_t falls_asleep(void);
void wakes(int64_t since);
/* In place of a record: the rank has brought its view of a window up to date. */
void synced(int64_t window);

/* A record is its kind, the computation before it, and numbers. */
void begin(enum kind kind);
/* The same for a record that is no part of a call, and has no computation. */
void aside(enum kind kind);
void number(int64_t value);
void text(const char *text);
void note(enum note note, const char *text);
#define NUMBERS(...) numbers((int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))
#define RECORD(kind, ...) (begin(kind), NUMBERS(__VA_ARGS__))
void numbers(const int64_t *values, size_t count);

/* Up to eight bytes as an integer with its sign, or a digest of up to WIDEST. */
int64_t bits(const volatile void *pointer, size_t size);
/* A number for an access whose value a FETCHED record will bring. */
int64_t next_fetch(void);

/* Nanoseconds on the clock that hosts share. */
int64_t time_of_day(void);

/* The function of this name that ours hides. */
void *hidden(const char *name);
#define REAL(name) ({ \
    static __typeof__(name) *real; \
    if (!real) real = hidden(#name); \
    real; })

#pragma GCC visibility pop

#define EXPORT __attribute__((visibility("default")))
#define LIST(...) __VA_ARGS__

#endif
