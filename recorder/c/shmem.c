/* OpenSHMEM, up to 1.5. Libraries differ in the qualifiers of its prototypes, so these do without the header. */
#if __has_include(<shmem.h>)
#define _GNU_SOURCE
#include <link.h>
#include <stdlib.h>

#include "log.h"

int shmem_my_pe(void);
int shmem_n_pes(void);
int shmem_team_n_pes(void *team);
int shmem_team_translate_pe(void *team, int pe, void *other);

#pragma GCC visibility push(hidden)
int comparison(int code);
void *world_team(void);
int signal_adds(int operation);
#pragma GCC visibility pop

/* Symmetric data lies at other addresses in each process, but equally far into the program's image or the heap. */
static uintptr_t image, image_end, heap;

static int find_image(struct dl_phdr_info *program, size_t size, void *unused) {
    (void)size, (void)unused;
    image = UINTPTR_MAX;
    for (int i = 0; i < program->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = program->dlpi_phdr + i;
        uintptr_t start = program->dlpi_addr + segment->p_vaddr;
        if (segment->p_type != PT_LOAD) continue;
        if (start < image) image = start;
        image_end = start + segment->p_memsz;
    }
    return 1;
}

static int64_t location(const volatile void *pointer) {
    uintptr_t address = (uintptr_t)pointer;
    return address >= image && address < image_end ? address - image : address - heap + (INT64_C(1) << 46);
}

#define WRAP_VOID(name, parameters, arguments, before, ...) \
    EXPORT void name parameters { \
        if (!enter()) return REAL(name) arguments; \
        before; \
        REAL(name) arguments; \
        returned(); \
        __VA_ARGS__; \
        leave(); \
    }
#define WRAP_VALUE(type, name, parameters, arguments, before, ...) \
    EXPORT type name parameters { \
        if (!enter()) return REAL(name) arguments; \
        before; \
        type result = REAL(name) arguments; \
        __VA_ARGS__; \
        leave(); \
        return result; \
    }

/* Start and end. A program may leave the end to its exit. */

static int started;

static void stop(int status, void *unused) {
    (void)unused;
    if (started && !status) log_close();
    started = 0;
}

static void start(void) {
    log_open(REAL(shmem_my_pe)(), REAL(shmem_n_pes)());
    if (started++) return log_close();
    dl_iterate_phdr(find_image, NULL);
    on_exit(stop, NULL);
}

EXPORT void shmem_init(void) { log_prepare(), REAL(shmem_init)(), start(); }
EXPORT void start_pes(int pes) { log_prepare(), REAL(start_pes)(pes), start(); }
EXPORT int shmem_init_thread(int requested, int *provided) {
    log_prepare();
    int error = REAL(shmem_init_thread)(requested, provided);
    if (!error) start();
    return error;
}
EXPORT void shmem_finalize(void) {
    stop(0, NULL);
    /* The log goes on if the program also uses MPI. */
    int recording = enter();
    REAL(shmem_finalize)();
    if (recording) returned(), leave();
}

/* Teams. The contexts that belong to one number PEs as it does. */

static struct context { void *handle, *team; } *contexts;
static int context_count;

static int in_world(void *team, int pe) { return REAL(shmem_team_translate_pe)(team, pe, world_team()); }

static int target_of(void *context, int pe) {
    for (int i = 0; i < context_count; i++)
        if (contexts[i].handle == context) return in_world(contexts[i].team, pe);
    return pe;
}

static void add_context(void *context, void *team) {
    contexts = realloc(contexts, ++context_count * sizeof *contexts);
    contexts[context_count - 1] = (struct context){context, team};
}

static void remove_context(void *context) {
    for (int i = 0; i < context_count; i++)
        if (contexts[i].handle == context) contexts[i] = contexts[--context_count];
}

/* A team's first PE, its stride and its size, and then as for MPI. */
static void team_joined(void *team, enum collective kind, int root, enum share share, int64_t size) {
    int pes = team == world_team() ? 0 : REAL(shmem_team_n_pes)(team), first = pes > 0 ? in_world(team, 0) : 0;
    if (pes < 0) return;
    RECORD(TEAM_COLLECTIVE, first, pes > 1 ? in_world(team, 1) - first : 1, pes, kind, root, share);
    if (share != UNKNOWN) number(size);
}

/* Puts, gets and atomics. What a write leaves behind, and what a read finds, tell who waits for whom. */

/* A call may wait for nothing, for its end (1), or until its source can be used again. */
enum { FOR_SOURCE = 2 };

struct operation {
    enum access access;
    int waits, pe;
    int64_t issued, size, span;
    const volatile void *far, *result;
    enum effect effect;
    int64_t operand, expected;
};

static void accessed(struct operation it) {
    int fetches = it.result && it.size && it.size <= WIDEST;
    if (it.effect == SETS && it.size > WIDEST) it.effect = CHANGES;
    if (it.effect == COMPARES && !fetches) it.effect = CHANGES;
    RECORD(SHMEM_ACCESS, it.access, it.waits, it.pe, it.size, it.effect);
    if (it.effect != NONE || fetches) NUMBERS(it.issued, location(it.far), it.span ? it.span : it.size, it.operand);
    if (!fetches) return;
    int64_t fetch = next_fetch();
    NUMBERS(it.expected, fetch);
    RECORD(FETCHED, fetch, bits(it.result, it.size), time_of_day());
}

#define ISSUED int64_t issued = time_of_day()
#define ACCESSED(kind, bytes, ...) \
    accessed((struct operation){.access = kind, .pe = target, .issued = issued, .size = bytes, .far = far, __VA_ARGS__})

/* Each comes with a context too. */
#define TWICE(name, parameters, arguments, ...) \
    WRAP_VOID(shmem_##name, (LIST parameters, int pe), (LIST arguments, pe), ISSUED, int target = pe; __VA_ARGS__) \
    WRAP_VOID(shmem_ctx_##name, (void *context, LIST parameters, int pe), (context, LIST arguments, pe), ISSUED, \
              int target = target_of(context, pe); __VA_ARGS__)
#define TWICE_VALUE(type, name, parameters, arguments, ...) \
    WRAP_VALUE(type, shmem_##name, (LIST parameters, int pe), (LIST arguments, pe), ISSUED, \
               returned(); int target = pe; __VA_ARGS__) \
    WRAP_VALUE(type, shmem_ctx_##name, (void *context, LIST parameters, int pe), (context, LIST arguments, pe), ISSUED, \
               returned(); int target = target_of(context, pe); __VA_ARGS__)

#define WRITTEN(size, how) ACCESSED(PUT, n * size, .waits = how, .effect = SETS, .operand = bits(near, n * size))
#define PUT_BLOCK(name, size, how) TWICE(name, (void *far, const void *near, size_t n), (far, near, n), WRITTEN(size, how))
/* The signal is a second write, which follows the data. */
#define PUT_SIGNAL(name, size, how) \
    TWICE(name, (void *far, const void *near, size_t n, uint64_t *flag, uint64_t value, int operation), \
          (far, near, n, flag, value, operation), \
          WRITTEN(size, how); far = flag; ACCESSED(PUT, 8, .effect = signal_adds(operation) ? ADDS : SETS, .operand = value))
#define GET_BLOCK(name, size, blocks) \
    TWICE(name, (void *near, const void *far, size_t n), (near, far, n), \
          ACCESSED(GET, n * size, .waits = blocks, .result = blocks ? near : NULL))
#define BLOCKS(put, get, size) \
    PUT_BLOCK(put, size, FOR_SOURCE) PUT_BLOCK(put##_nbi, size, 0) \
    PUT_SIGNAL(put##_signal, size, FOR_SOURCE) PUT_SIGNAL(put##_signal_nbi, size, 0) \
    GET_BLOCK(get, size, 1) GET_BLOCK(get##_nbi, size, 0)
#define STRIDED(put, get, size) \
    TWICE(put, (void *far, const void *near, ptrdiff_t far_step, ptrdiff_t step, size_t n), (far, near, far_step, step, n), \
          ACCESSED(PUT, n * size, .waits = FOR_SOURCE, .effect = CHANGES, .span = n ? ((n - 1) * far_step + 1) * size : 0)) \
    TWICE(get, (void *near, const void *far, ptrdiff_t step, ptrdiff_t far_step, size_t n), \
          (near, far, step, far_step, n), ACCESSED(GET, n * size, .waits = 1))
#define SIZED(width) BLOCKS(put##width, get##width, width / 8) STRIDED(iput##width, iget##width, width / 8)
BLOCKS(putmem, getmem, 1)
SIZED(8) SIZED(16) SIZED(32) SIZED(64) SIZED(128)

/* An operation on one value: one that returns nothing, one that returns what was there, and one that will. */
#define ON(type, access, does, value, ...) \
    ACCESSED(access, sizeof(type), .effect = does, .operand = bits(&(type){value}, sizeof(type)), __VA_ARGS__)
#define UPDATE(type, name, does) TWICE(name, (type *far, type value), (far, value), ON(type, ATOMIC, does, value))
#define FETCH(type, name, parameters, arguments, does, value, ...) \
    TWICE_VALUE(type, name, (type *far LIST parameters), (far LIST arguments), \
                ON(type, ATOMIC, does, value, .waits = 1, .result = &result, __VA_ARGS__))
#define FETCHES(type, name, parameters, arguments, does, value, ...) \
    FETCH(type, name, parameters, arguments, does, value, __VA_ARGS__) \
    TWICE(name##_nbi, (type *near, type *far LIST parameters), (near, far LIST arguments), ON(type, ATOMIC, does, value))

#define TRANSFERS(name, type) \
    BLOCKS(name##_put, name##_get, sizeof(type)) STRIDED(name##_iput, name##_iget, sizeof(type)) \
    TWICE(name##_p, (type *far, type value), (far, value), ON(type, PUT, SETS, value)) \
    TWICE_VALUE(type, name##_g, (const type *far), (far), ACCESSED(GET, sizeof(type), .waits = 1, .result = &result)) \
    TEAM_MOVES(name##_broadcast, name##_collect, name##_fcollect, name##_alltoall, name##_alltoalls, sizeof(type)) \
    TEAM_REDUCTIONS(name, type)
/* `fetches` is FETCH for the old names, which have no non-blocking form. */
#define SWAPS(fetches, type, set, swap, fetch) \
    UPDATE(type, set, SETS) fetches(type, swap, (, type value), (, value), SETS, value) fetches(type, fetch, (), (), NONE, 0)
#define SUMS(fetches, type, add, fetch_add, inc, fetch_inc, compare_swap) \
    UPDATE(type, add, ADDS) fetches(type, fetch_add, (, type value), (, value), ADDS, value) \
    TWICE(inc, (type *far), (far), ON(type, ATOMIC, ADDS, 1)) fetches(type, fetch_inc, (), (), ADDS, 1) \
    fetches(type, compare_swap, (, type old, type value), (, old, value), COMPARES, value, .expected = bits(&old, sizeof old))
#define BITWISE(name, type, op) \
    UPDATE(type, name##_atomic_##op, CHANGES) FETCHES(type, name##_atomic_fetch_##op, (, type value), (, value), CHANGES, 0)

/* Collectives of teams. */

#define TEAM(name, parameters, arguments, ...) \
    WRAP_VALUE(int, shmem_##name, (void *team LIST parameters), (team LIST arguments), , \
               returned(); if (!result) team_joined(team, __VA_ARGS__))
#define TEAM_MOVE(name, ...) TEAM(name, (, void *in, const void *out, size_t n), (, in, out, n), __VA_ARGS__)
#define TEAM_MOVES(broadcast, collect, fcollect, alltoall, alltoalls, size) \
    TEAM(broadcast, (, void *in, const void *out, size_t n, int root), (, in, out, n, root), BROADCAST, root, SAME, n * size) \
    TEAM_MOVE(collect, ALLGATHER, 0, OWN, n * size) TEAM_MOVE(fcollect, ALLGATHER, 0, SAME, n * size) \
    TEAM_MOVE(alltoall, ALLTOALL, 0, SAME, n * size) \
    TEAM(alltoalls, (, void *in, const void *out, ptrdiff_t in_step, ptrdiff_t step, size_t n), (, in, out, in_step, step, n), \
         ALLTOALL, 0, SAME, n * size)
#define TEAM_REDUCTION(name, type, op) TEAM_MOVE(name##_##op##_reduce, ALLREDUCE, 0, SAME, n * sizeof(type))
#define TEAM_ARITHMETIC(name, type) TEAM_REDUCTION(name, type, sum) TEAM_REDUCTION(name, type, prod)
#define TEAM_REDUCTIONS(name, type) \
    TEAM_ARITHMETIC(name, type) TEAM_REDUCTION(name, type, min) TEAM_REDUCTION(name, type, max) \
    TEAM_REDUCTION(name, type, and) TEAM_REDUCTION(name, type, or) TEAM_REDUCTION(name, type, xor)
TEAM_MOVES(broadcastmem, collectmem, fcollectmem, alltoallmem, alltoallsmem, 1)
TEAM_ARITHMETIC(complexf, float _Complex) TEAM_ARITHMETIC(complexd, double _Complex)
TEAM(team_sync, (), (), BARRIER, 0, UNKNOWN, 0)
/* Making a team is a small allgather, as making a communicator is. */
TEAM(team_split_strided, (, int first, int stride, int pes, const void *settings, long mask, void *made),
     (, first, stride, pes, settings, mask, made), ALLGATHER, 0, SAME, 8)
TEAM(team_split_2d,
     (, int width, const void *x_settings, long x_mask, void *x, const void *y_settings, long y_mask, void *y),
     (, width, x_settings, x_mask, x, y_settings, y_mask, y), ALLGATHER, 0, SAME, 8)
WRAP_VALUE(int, shmem_team_create_ctx, (void *team, long options, void **context), (team, options, context), ,
           returned(); if (!result) add_context(*context, team))

/* Waits: when it ended, the place, the test, and the values before and after. */

#define WAITED(type, at, outcomes, value, before) \
    RECORD(SHMEM_WAIT, time_of_day(), location(at), sizeof(type), (type)-1 < 1, outcomes, \
           bits(&(value), sizeof(type)), before, bits(at, sizeof(type)))
#define BEFORE(type) int64_t before = bits(at, sizeof(type))
#define WAIT_FOR_CHANGE(name, type) \
    WRAP_VOID(name, (volatile type *at, type value), (at, value), BEFORE(type), WAITED(type, at, 5, value, before))
#define WAIT_UNTIL(name, type) \
    WRAP_VOID(name, (volatile type *at, int code, type value), (at, code, value), BEFORE(type), \
              WAITED(type, at, comparison(code), value, before))

/* The words of a wait for several, as it begins. */
static __thread int64_t *befores;
static void remember(const volatile void *words, size_t count, size_t size) {
    static __thread size_t room;
    if (count > room) befores = realloc(befores, (room = count) * sizeof *befores);
    for (size_t i = 0; i < count; i++) befores[i] = bits((const volatile char *)words + i * size, size);
}

/* `operand` declares the one value or the vector, and `value` is that for word i. */
#define SEVERAL(result, name, type, parameters, arguments, operand, value, finished, each) \
    WRAP_VALUE(result, name, (volatile type *at, size_t n LIST parameters, const int *skipped, int code, operand), \
               (at, n LIST arguments, skipped, code, values), remember(at, n, sizeof(type)), \
               finished; each WAITED(type, at + i, comparison(code), value, befores[i]))
#define ALL_OF(ended) for (size_t i = 0; ended && i < n; i++) if (!skipped || !skipped[i])
#define ANY_OF for (size_t i = result; i < n; i = n)
#define SOME_OF for (size_t k = 0, i; k < result && (i = indices[k], 1); k++)
#define SETS_OF(name, suffix, type, operand, value) \
    SEVERAL(int, name##_wait_until_all##suffix, type, (), (), operand, value, returned(), ALL_OF(1)) \
    SEVERAL(int, name##_test_all##suffix, type, (), (), operand, value, polled(result), ALL_OF(result)) \
    SEVERAL(size_t, name##_wait_until_any##suffix, type, (), (), operand, value, returned(), ANY_OF) \
    SEVERAL(size_t, name##_test_any##suffix, type, (), (), operand, value, polled(result < n), ANY_OF) \
    SEVERAL(size_t, name##_wait_until_some##suffix, type, (, size_t *indices), (, indices), operand, value, returned(), SOME_OF) \
    SEVERAL(size_t, name##_test_some##suffix, type, (, size_t *indices), (, indices), operand, value, polled(result > 0), SOME_OF)
#define WAITS(name, type) \
    WAIT_FOR_CHANGE(shmem_##name##_wait, type) WAIT_UNTIL(shmem_##name##_wait_until, type) \
    WRAP_VALUE(int, shmem_##name##_test, (volatile type *at, int code, type value), (at, code, value), BEFORE(type), \
               polled(result); if (result) WAITED(type, at, comparison(code), value, before)) \
    SETS_OF(shmem_##name, , type, type values, values) SETS_OF(shmem_##name, _vector, type, type *values, values[i])
WAIT_FOR_CHANGE(shmem_wait, long)
WAIT_UNTIL(shmem_wait_until, long)
WRAP_VALUE(uint64_t, shmem_signal_wait_until, (volatile uint64_t *at, int code, uint64_t value), (at, code, value),
           BEFORE(uint64_t), returned(); WAITED(uint64_t, at, comparison(code), value, before))
WRAP_VALUE(uint64_t, shmem_signal_fetch, (const uint64_t *far), (far), ISSUED,
           returned(); int target = REAL(shmem_my_pe)(); ACCESSED(ATOMIC, 8, .waits = 1, .result = &result))

#define REAL_ATOMICS(name, type) SWAPS(FETCHES, type, name##_atomic_set, name##_atomic_swap, name##_atomic_fetch)
#define INTEGER(name, type) \
    TRANSFERS(name, type) WAITS(name, type) REAL_ATOMICS(name, type) \
    SUMS(FETCHES, type, name##_atomic_add, name##_atomic_fetch_add, name##_atomic_inc, name##_atomic_fetch_inc, \
         name##_atomic_compare_swap) \
    BITWISE(name, type, and) BITWISE(name, type, or) BITWISE(name, type, xor)
#define OLD_SWAPS(name, type) SWAPS(FETCH, type, name##_set, name##_swap, name##_fetch)
#define OLD_ATOMICS(name, type) \
    OLD_SWAPS(name, type) SUMS(FETCH, type, name##_add, name##_fadd, name##_inc, name##_finc, name##_cswap)

TRANSFERS(char, char) TRANSFERS(schar, signed char) TRANSFERS(uchar, unsigned char)
TRANSFERS(int8, int8_t) TRANSFERS(uint8, uint8_t) TRANSFERS(int16, int16_t) TRANSFERS(uint16, uint16_t)
TRANSFERS(short, short) WAITS(short, short) TRANSFERS(ushort, unsigned short) WAITS(ushort, unsigned short)
TRANSFERS(float, float) REAL_ATOMICS(float, float) OLD_SWAPS(float, float)
TRANSFERS(double, double) REAL_ATOMICS(double, double) OLD_SWAPS(double, double)
TRANSFERS(longdouble, long double)
INTEGER(int, int) INTEGER(long, long) INTEGER(longlong, long long)
OLD_ATOMICS(int, int) OLD_ATOMICS(long, long) OLD_ATOMICS(longlong, long long)
INTEGER(uint, unsigned) INTEGER(ulong, unsigned long) INTEGER(ulonglong, unsigned long long)
INTEGER(int32, int32_t) INTEGER(int64, int64_t) INTEGER(uint32, uint32_t) INTEGER(uint64, uint64_t)
INTEGER(size, size_t) INTEGER(ptrdiff, ptrdiff_t)

/* Ordering. A fence orders the writes to each PE, as the replay does anyway, so it is only kept out of computation. */

WRAP_VOID(shmem_fence, (void), (), , )
WRAP_VOID(shmem_ctx_fence, (void *context), (context), , )
WRAP_VOID(shmem_quiet, (void), (), , begin(SHMEM_QUIET))
#define QUIET_ALL begin(SHMEM_QUIET); note(ASSUMED, "a quiet on one context waits for all contexts")
WRAP_VOID(shmem_ctx_quiet, (void *context), (context), , QUIET_ALL)
WRAP_VOID(shmem_ctx_destroy, (void *context), (context), , QUIET_ALL; remove_context(context))

/* Locks: when it was taken, or 0 as it is given up, and the place. */
WRAP_VOID(shmem_set_lock, (volatile long *lock), (lock), , RECORD(SHMEM_LOCK, time_of_day(), location(lock)))
WRAP_VOID(shmem_clear_lock, (volatile long *lock), (lock), , begin(SHMEM_QUIET); RECORD(SHMEM_LOCK, 0, location(lock)))
WRAP_VALUE(int, shmem_test_lock, (volatile long *lock), (lock), ,
           polled(!result); if (!result) RECORD(SHMEM_LOCK, time_of_day(), location(lock)))

/* Collectives: the first PE, the logarithm of the stride and the number of PEs (0 for all), and then as for MPI. */

#define SET int first, int stride, int pes
#define JOINED(...) RECORD(SHMEM_COLLECTIVE, first, stride, pes, __VA_ARGS__)
#define SYNC_ALL RECORD(SHMEM_COLLECTIVE, 0, 0, 0, BARRIER, 0, UNKNOWN)
#define BARRIER_ALL begin(SHMEM_QUIET); SYNC_ALL
WRAP_VOID(shmem_barrier_all, (void), (), , BARRIER_ALL)
WRAP_VOID(shmem_sync_all, (void), (), , SYNC_ALL)
WRAP_VOID(shmem_barrier, (SET, long *sync), (first, stride, pes, sync), , begin(SHMEM_QUIET); JOINED(BARRIER, 0, UNKNOWN))
WRAP_VOID(shmem_sync, (SET, long *sync), (first, stride, pes, sync), , JOINED(BARRIER, 0, UNKNOWN))
WRAP_VOID(shmem_sync_deprecated, (SET, long *sync), (first, stride, pes, sync), , JOINED(BARRIER, 0, UNKNOWN))

#define MOVE(name, parameters, arguments, ...) \
    WRAP_VOID(shmem_##name, (void *in, const void *out, LIST parameters, SET, long *sync), \
              (in, out, LIST arguments, first, stride, pes, sync), , JOINED(__VA_ARGS__))
#define MOVES(width) \
    MOVE(broadcast##width, (size_t n, int root), (n, root), BROADCAST, root, SAME, n * width / 8) \
    MOVE(collect##width, (size_t n), (n), ALLGATHER, 0, OWN, n * width / 8) \
    MOVE(fcollect##width, (size_t n), (n), ALLGATHER, 0, SAME, n * width / 8) \
    MOVE(alltoall##width, (size_t n), (n), ALLTOALL, 0, SAME, n * width / 8) \
    MOVE(alltoalls##width, (ptrdiff_t in_step, ptrdiff_t step, size_t n), (in_step, step, n), \
         ALLTOALL, 0, SAME, n * width / 8)
MOVES(32) MOVES(64)

#define REDUCTION(name, type, op) \
    WRAP_VOID(shmem_##name##_##op##_to_all, (void *in, const void *out, int n, SET, void *work, long *sync), \
              (in, out, n, first, stride, pes, work, sync), , JOINED(ALLREDUCE, 0, SAME, n * sizeof(type)))
#define ARITHMETIC(name, type) REDUCTION(name, type, sum) REDUCTION(name, type, prod)
#define ORDERED(name, type) ARITHMETIC(name, type) REDUCTION(name, type, min) REDUCTION(name, type, max)
#define LOGICAL(name, type) ORDERED(name, type) REDUCTION(name, type, and) REDUCTION(name, type, or) REDUCTION(name, type, xor)
LOGICAL(short, short) LOGICAL(int, int) LOGICAL(long, long) LOGICAL(longlong, long long)
ORDERED(float, float) ORDERED(double, double) ORDERED(longdouble, long double)
ARITHMETIC(complexf, float _Complex) ARITHMETIC(complexd, double _Complex)

/* Managing the heap takes a barrier. The first block is the origin of all locations in it. */
#define ALLOCATE(name, parameters, arguments) \
    WRAP_VALUE(void *, name, parameters, arguments, , returned(); BARRIER_ALL; if (!heap) heap = (uintptr_t)result)
ALLOCATE(shmem_malloc, (size_t size), (size))
ALLOCATE(shmem_malloc_with_hints, (size_t size, long hints), (size, hints))
ALLOCATE(shmalloc, (size_t size), (size))
ALLOCATE(shmem_calloc, (size_t count, size_t size), (count, size))
ALLOCATE(shmem_align, (size_t alignment, size_t size), (alignment, size))
ALLOCATE(shmemalign, (size_t alignment, size_t size), (alignment, size))
ALLOCATE(shmem_realloc, (void *block, size_t size), (block, size))
ALLOCATE(shrealloc, (void *block, size_t size), (block, size))
WRAP_VOID(shmem_free, (void *block), (block), , BARRIER_ALL)
WRAP_VOID(shfree, (void *block), (block), , BARRIER_ALL)
#endif
