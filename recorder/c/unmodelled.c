/* Calls that communicate but are not modelled. Each is counted, and its time stays computation.
 *
 * All their arguments are integers or pointers, so one prototype hands on those of any. */
#include "log.h"

#define WORDS long a, long b, long c, long d, long e, long f, long g, long h, long i, long j
#define PASS(symbol, name) \
    EXPORT long symbol(WORDS) { \
        if (!enter()) return REAL(symbol)(a, b, c, d, e, f, g, h, i, j); \
        long result = REAL(symbol)(a, b, c, d, e, f, g, h, i, j); \
        passed(); \
        note(IGNORED, name); \
        leave(); \
        return result; \
    }
#define MPI(name) \
    PASS(PMPI_##name, "MPI_" #name) \
    EXPORT long MPI_##name(WORDS) __attribute__((alias("PMPI_" #name)));
#define SHMEM(name) PASS(shmem_##name, "shmem_" #name)

/* The library does collective file access with messages of its own, which are not the program's. */
#define TRANSFERS(verb) \
    MPI(File_##verb) MPI(File_##verb##_at) MPI(File_##verb##_shared) \
    MPI(File_i##verb) MPI(File_i##verb##_at) MPI(File_i##verb##_shared) \
    MPI(File_##verb##_all) MPI(File_##verb##_at_all) MPI(File_##verb##_ordered) \
    MPI(File_i##verb##_all) MPI(File_i##verb##_at_all) \
    MPI(File_##verb##_all_begin) MPI(File_##verb##_at_all_begin) MPI(File_##verb##_ordered_begin) \
    MPI(File_##verb##_all_end) MPI(File_##verb##_at_all_end) MPI(File_##verb##_ordered_end)
TRANSFERS(read)
TRANSFERS(write)
MPI(File_open) MPI(File_close) MPI(File_sync) MPI(File_set_view) MPI(File_set_size) MPI(File_set_info)
MPI(File_preallocate) MPI(File_set_atomicity) MPI(File_seek_shared)

MPI(Comm_spawn) MPI(Comm_spawn_multiple) MPI(Comm_accept) MPI(Comm_connect) MPI(Comm_join)
MPI(Comm_create_from_group) MPI(Intercomm_create_from_groups) MPI(Grequest_start)

/* What goes through this pointer is loads and stores. */
SHMEM(ptr)
/* OpenSHMEM 1.5. */
SHMEM(team_split_strided) SHMEM(team_split_2d) SHMEM(team_sync) SHMEM(team_create_ctx)
SHMEM(putmem_signal) SHMEM(putmem_signal_nbi) SHMEM(signal_wait_until)
SHMEM(broadcastmem) SHMEM(collectmem) SHMEM(fcollectmem) SHMEM(alltoallmem) SHMEM(alltoallsmem)
