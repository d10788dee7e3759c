/* OpenSHMEM 1.4. Libraries differ in the qualifiers of its prototypes, so these do without the header. */
#if __has_include(<shmem.h>)
#define _GNU_SOURCE
#include <link.h>
#include <stdlib.h>
#include <string.h>

#include "log.h"

int shmem_my_pe(void);
int shmem_n_pes(void);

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

/* A value of up to eight bytes, as an integer with its sign. */
static int64_t bits(const volatile void *pointer, size_t size) {
    union { int8_t a; int16_t b; int32_t c; int64_t d; } value;
    if (size > 8) return 0;
    memcpy(&value, (const void *)pointer, size);
    return size == 1 ? value.a : size == 2 ? value.b : size == 4 ? value.c : size == 8 ? value.d : 0;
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

/* Puts, gets and atomics. What a write leaves behind tells which wait it satisfies. */

enum effect { NONE, SETS, ADDS, CHANGES };

#define ISSUED int64_t issued = time_of_day()
#define ACCESSED(access, waits, size, span, effect, value) \
    RECORD(SHMEM_ACCESS, access, waits, pe, size, effect); \
    if (effect != NONE) NUMBERS(issued, location(far), span, value)

/* Each comes with a context too. */
#define TWICE(wrap, name, parameters, arguments, ...) \
    wrap(shmem_##name, (LIST parameters, int pe), (LIST arguments, pe), __VA_ARGS__) \
    wrap(shmem_ctx_##name, (void *context, LIST parameters, int pe), (context, LIST arguments, pe), __VA_ARGS__)
#define TWICE_VALUE(type, name, parameters, arguments, ...) \
    WRAP_VALUE(type, shmem_##name, (LIST parameters, int pe), (LIST arguments, pe), ISSUED, returned(); __VA_ARGS__) \
    WRAP_VALUE(type, shmem_ctx_##name, (void *context, LIST parameters, int pe), (context, LIST arguments, pe), \
               ISSUED, returned(); __VA_ARGS__)

#define PUT_BLOCK(name, size) \
    TWICE(WRAP_VOID, name, (void *far, const void *near, size_t n), (far, near, n), \
          ISSUED; int64_t value = bits(near, n * size), \
          ACCESSED(PUT, 0, n * size, n * size, (n * size > 8 ? CHANGES : SETS), value))
#define GET_BLOCK(name, size, waits) \
    TWICE(WRAP_VOID, name, (void *near, const void *far, size_t n), (near, far, n), , \
          RECORD(SHMEM_ACCESS, GET, waits, pe, n * size, NONE))
#define BLOCKS(put, get, size) \
    PUT_BLOCK(put, size) PUT_BLOCK(put##_nbi, size) GET_BLOCK(get, size, 1) GET_BLOCK(get##_nbi, size, 0)
#define STRIDED(put, get, size) \
    TWICE(WRAP_VOID, put, (void *far, const void *near, ptrdiff_t far_step, ptrdiff_t step, size_t n), \
          (far, near, far_step, step, n), ISSUED, \
          ACCESSED(PUT, 0, n * size, n ? ((n - 1) * far_step + 1) * size : 0, CHANGES, 0)) \
    TWICE(WRAP_VOID, get, (void *near, const void *far, ptrdiff_t step, ptrdiff_t far_step, size_t n), \
          (near, far, step, far_step, n), , RECORD(SHMEM_ACCESS, GET, 1, pe, n * size, NONE))
#define SIZED(width) BLOCKS(put##width, get##width, width / 8) STRIDED(iput##width, iget##width, width / 8)
BLOCKS(putmem, getmem, 1)
SIZED(8) SIZED(16) SIZED(32) SIZED(64) SIZED(128)

/* An operation on one value that returns nothing, and one that returns what was there. */
#define ON(type, access, waits, effect, value) \
    ACCESSED(access, waits, sizeof(type), sizeof(type), (effect), bits(&(type){value}, sizeof(type)))
#define UPDATE(type, name, effect, left) \
    TWICE(WRAP_VOID, name, (type *far, type value), (far, value), ISSUED, ON(type, ATOMIC, 0, effect, left))
#define FETCH(type, name, effect, left) \
    TWICE_VALUE(type, name, (type *far, type value), (far, value), ON(type, ATOMIC, 1, effect, left))

#define TRANSFERS(name, type) \
    BLOCKS(name##_put, name##_get, sizeof(type)) STRIDED(name##_iput, name##_iget, sizeof(type)) \
    TWICE(WRAP_VOID, name##_p, (type *far, type value), (far, value), ISSUED, ON(type, PUT, 0, SETS, value)) \
    TWICE_VALUE(type, name##_g, (const type *far), (far), ON(type, GET, 1, NONE, 0))
#define SWAPS(type, set, swap, fetch) \
    UPDATE(type, set, SETS, value) FETCH(type, swap, SETS, value) \
    TWICE_VALUE(type, fetch, (const type *far), (far), ON(type, ATOMIC, 1, NONE, 0))
#define SUMS(type, add, fetch_add, inc, fetch_inc, compare_swap) \
    UPDATE(type, add, ADDS, value) FETCH(type, fetch_add, ADDS, value) \
    TWICE(WRAP_VOID, inc, (type *far), (far), ISSUED, ON(type, ATOMIC, 0, ADDS, 1)) \
    TWICE_VALUE(type, fetch_inc, (type *far), (far), ON(type, ATOMIC, 1, ADDS, 1)) \
    TWICE_VALUE(type, compare_swap, (type *far, type expected, type value), (far, expected, value), \
                ON(type, ATOMIC, 1, result == expected ? SETS : NONE, value))
#define BITWISE(name, type, op) \
    UPDATE(type, name##_atomic_##op, CHANGES, 0) FETCH(type, name##_atomic_fetch_##op, CHANGES, 0)

/* Waits: when it ended, the place, the test, and the values before and after. */

int comparison(int code) __attribute__((visibility("hidden")));
#define WAITED(type, outcomes) \
    RECORD(SHMEM_WAIT, time_of_day(), location(at), sizeof(type), (type)-1 < 1, outcomes, \
           bits(&value, sizeof(type)), before, bits(at, sizeof(type)))
#define BEFORE(type) int64_t before = bits(at, sizeof(type))
#define WAIT_FOR_CHANGE(name, type) \
    WRAP_VOID(name, (volatile type *at, type value), (at, value), BEFORE(type), WAITED(type, 5))
#define WAIT_UNTIL(name, type) \
    WRAP_VOID(name, (volatile type *at, int code, type value), (at, code, value), BEFORE(type), \
              WAITED(type, comparison(code)))
#define WAITS(name, type) \
    WAIT_FOR_CHANGE(shmem_##name##_wait, type) WAIT_UNTIL(shmem_##name##_wait_until, type) \
    WRAP_VALUE(int, shmem_##name##_test, (volatile type *at, int code, type value), (at, code, value), BEFORE(type), \
               polled(result); if (result) WAITED(type, comparison(code)))
WAIT_FOR_CHANGE(shmem_wait, long)
WAIT_UNTIL(shmem_wait_until, long)

#define REAL_ATOMICS(name, type) SWAPS(type, name##_atomic_set, name##_atomic_swap, name##_atomic_fetch)
#define INTEGER(name, type) \
    TRANSFERS(name, type) WAITS(name, type) REAL_ATOMICS(name, type) \
    SUMS(type, name##_atomic_add, name##_atomic_fetch_add, name##_atomic_inc, name##_atomic_fetch_inc, \
         name##_atomic_compare_swap) \
    BITWISE(name, type, and) BITWISE(name, type, or) BITWISE(name, type, xor)
#define OLD_SWAPS(name, type) SWAPS(type, name##_set, name##_swap, name##_fetch)
#define OLD_ATOMICS(name, type) \
    OLD_SWAPS(name, type) SUMS(type, name##_add, name##_fadd, name##_inc, name##_finc, name##_cswap)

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
WRAP_VOID(shmem_ctx_destroy, (void *context), (context), , QUIET_ALL)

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
ALLOCATE(shmalloc, (size_t size), (size))
ALLOCATE(shmem_calloc, (size_t count, size_t size), (count, size))
ALLOCATE(shmem_align, (size_t alignment, size_t size), (alignment, size))
ALLOCATE(shmemalign, (size_t alignment, size_t size), (alignment, size))
ALLOCATE(shmem_realloc, (void *block, size_t size), (block, size))
ALLOCATE(shrealloc, (void *block, size_t size), (block, size))
WRAP_VOID(shmem_free, (void *block), (block), , BARRIER_ALL)
WRAP_VOID(shfree, (void *block), (block), , BARRIER_ALL)
#endif
