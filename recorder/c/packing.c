/* Measures how long the library takes to pack and unpack a derived type. That happens inside calls, whose time is
 * otherwise not replayed. Each type is tried on memory of the recorder's own. */
#if __has_include(<mpi.h>)
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "wrap.h"

/* A trial has as many elements as the call, unless they would cover more memory than this. */
static const MPI_Count LARGEST_TRIAL = 64 << 20;
/* No predefined type is larger. */
enum { LARGEST_NAMED = 32 };
/* After its first rounds, it ends once it has taken this many nanoseconds. */
static const int64_t TRIAL_TIME = 20000000;

static const char NOT_TRIED[] = "the time to pack a derived type that could not be tried";

/* Nanoseconds for each element at either end, in a trial of `count`. It is kept as an attribute of the type. */
struct cost { MPI_Count count; double each; int is_permuted; };
static int key = MPI_KEYVAL_INVALID;
int unpacks;

static int forget(MPI_Datatype type, int key, void *cost, void *unused) {
    (void)type, (void)key, (void)unused;
    free(cost);
    return MPI_SUCCESS;
}

static int64_t cpu_time(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

/* The rank sends itself elements that lie from `start` on, within `span` bytes. MPI_Pack would not do: MPICH takes
 * ten times as long over a message as over that. Returns whether there was room to try. */
static int try(struct cost *cost, MPI_Datatype type, MPI_Count start, MPI_Count span) {
    if (own_comm == MPI_COMM_NULL) return 0;
    char *memory = mmap(NULL, 2 * span, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) return 0;
    char *halves[] = {memory - start, memory + span - start};
    /* The first round goes the other way, so that both halves have pages of their own. The quickest is the one that
     * neither new pages nor other processes have held up. */
    int64_t least = INT64_MAX, reading = INT64_MAX, end = cpu_time() + TRIAL_TIME;
    for (int round = 0; round < 4 || (round < 16 && cpu_time() < end); round++) {
        int64_t first = cpu_time(), second = cpu_time();
        PMPI_Sendrecv(halves[!round], cost->count, type, 0, 0, halves[!!round], cost->count, type, 0, 0, own_comm,
                      MPI_STATUS_IGNORE);
        int64_t time = cpu_time() - second;
        if (time < least) least = time;
        if (second - first < reading) reading = second - first;
    }
    munmap(memory, 2 * span);
    cost->each = (least - reading) / 2.0 / cost->count;
    return 1;
}

/* The calls of MPI 3 abort on a type that was made with large counts. `inner` is that of a row or a copy. */
static int combiner_of(MPI_Datatype type, MPI_Datatype *inner) {
    int combiner, integer;
    MPI_Aint address;
#if MPI_VERSION >= 4
    MPI_Count integers, addresses, counts, types, count;
    PMPI_Type_get_envelope_c(type, &integers, &addresses, &counts, &types, &combiner);
    if (inner && (combiner == MPI_COMBINER_CONTIGUOUS || combiner == MPI_COMBINER_DUP))
        PMPI_Type_get_contents_c(type, integers, 0, counts, 1, &integer, &address, &count, inner);
#else
    int integers, addresses, types;
    PMPI_Type_get_envelope(type, &integers, &addresses, &types, &combiner);
    if (inner && (combiner == MPI_COMBINER_CONTIGUOUS || combiner == MPI_COMBINER_DUP))
        PMPI_Type_get_contents(type, integers, 0, 1, &integer, &address, inner);
#endif
    return combiner;
}

/* Whether it is a predefined type, or rows of one. Programs make those anew for each message. */
static int is_plain(MPI_Datatype type) {
    MPI_Datatype inner = MPI_DATATYPE_NULL;
    if (combiner_of(type, &inner) == MPI_COMBINER_NAMED) return 1;
    if (inner == MPI_DATATYPE_NULL) return 0;
    int plain = is_plain(inner);
    if (combiner_of(inner, NULL) != MPI_COMBINER_NAMED) PMPI_Type_free(&inner);
    return plain;
}

/* Whether a type without gaps sends its bytes in another order than they lie in, as a transposed matrix does. */
static int permutes(MPI_Datatype type, MPI_Count start, MPI_Count size) {
    if (is_plain(type)) return 0;
    unsigned char *memory = own_comm == MPI_COMM_NULL || size > 4 * LARGEST_TRIAL ? NULL : malloc(2 * size);
    int position = 0;
    if (!memory) return note(IGNORED, NOT_TRIED), 0;
    for (MPI_Count at = 0; at < size; at++) memory[at] = (uint64_t)at * at * UINT64_C(0x9e3779b97f4a7c15) >> 56;
    int differs = !PMPI_Pack(memory - start, 1, type, memory + size, size, &position, own_comm) &&
                  memcmp(memory, memory + size, size);
    free(memory);
    return differs;
}

int64_t packing(MPI_Count count, MPI_Datatype type) {
    MPI_Count size, start, extent, lower, step;
    struct cost *cost;
    int found;
    if (count <= 0) return 0;
    PMPI_Type_size_x(type, &size);
    PMPI_Type_get_true_extent_x(type, &start, &extent);
    PMPI_Type_get_extent_x(type, &lower, &step);
    int is_dense = extent == size && (count == 1 || step == size);
    if (!size || (is_dense && size <= LARGEST_NAMED)) return 0;
    /* The pairs of MPI_MINLOC have padding, which nobody packs. */
    if (size <= 20 && combiner_of(type, NULL) == MPI_COMBINER_NAMED) return 0;
    MPI_Count most = LARGEST_TRIAL / (llabs(step) > size ? llabs(step) : size) + 1, tried = count < most ? count : most;
    if (key == MPI_KEYVAL_INVALID) PMPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, forget, &key, NULL);
    PMPI_Type_get_attr(type, key, &cost, &found);
    if (!found) {
        PMPI_Type_set_attr(type, key, cost = calloc(1, sizeof *cost));
        cost->is_permuted = extent == size && permutes(type, start, size);
    }
    if (is_dense && !cost->is_permuted) return 0;
    if (tried > 4 * cost->count) {
        MPI_Count reach = (tried - 1) * step;
        cost->count = tried;
        if (!try(cost, type, reach < 0 ? start + reach : start, extent + llabs(reach)))
            note(IGNORED, NOT_TRIED);
    }
    return cost->each * count;
}

void packs(int64_t pack, int64_t unpack, int64_t room) {
    if (pack <= 0 && unpack <= 0) return;
    RECORD(PACKING, pack > 0 ? pack : 0, unpack > 0 ? unpack : 0, room);
    unpacks |= room > 0;
}
#endif
