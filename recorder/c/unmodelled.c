/* Calls that communicate but are not modelled. Each is counted, and its time stays computation.
 *
 * All their arguments are integers or pointers, so one prototype hands on those of any. */
#include "log.h"

#define WORDS long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k, long l
#define PASS(symbol, name) \
    EXPORT long symbol(WORDS) { \
        if (!enter()) return REAL(symbol)(a, b, c, d, e, f, g, h, i, j, k, l); \
        long result = REAL(symbol)(a, b, c, d, e, f, g, h, i, j, k, l); \
        passed(); \
        note(IGNORED, name); \
        leave(); \
        return result; \
    }
#define BOTH(symbol, name) \
    PASS(P##symbol, name) \
    EXPORT long symbol(WORDS) __attribute__((alias("P" #symbol)));
#define MPI(name) BOTH(MPI_##name, "MPI_" #name)
#define SIZED(name) MPI(name) BOTH(MPI_##name##_c, "MPI_" #name)
#define MPIX(name) BOTH(MPIX_##name, "MPIX_" #name)

/* The library does collective file access with messages of its own, which are not the program's. */
#define TRANSFERS(verb) \
    SIZED(File_##verb) SIZED(File_##verb##_at) SIZED(File_##verb##_shared) \
    SIZED(File_i##verb) SIZED(File_i##verb##_at) SIZED(File_i##verb##_shared) \
    SIZED(File_##verb##_all) SIZED(File_##verb##_at_all) SIZED(File_##verb##_ordered) \
    SIZED(File_i##verb##_all) SIZED(File_i##verb##_at_all) \
    SIZED(File_##verb##_all_begin) SIZED(File_##verb##_at_all_begin) SIZED(File_##verb##_ordered_begin) \
    MPI(File_##verb##_all_end) MPI(File_##verb##_at_all_end) MPI(File_##verb##_ordered_end)
TRANSFERS(read)
TRANSFERS(write)
MPI(File_open) MPI(File_close) MPI(File_sync) MPI(File_set_view) MPI(File_set_size) MPI(File_set_info)
MPI(File_preallocate) MPI(File_set_atomicity) MPI(File_seek_shared) MPI(File_get_position_shared) MPI(File_delete)

MPI(Comm_spawn) MPI(Comm_spawn_multiple) MPI(Comm_accept) MPI(Comm_connect) MPI(Comm_join)
MPI(Publish_name) MPI(Unpublish_name) MPI(Lookup_name) MPI(Grequest_start) MPI(Comm_set_info) MPI(Win_set_info)
MPI(Buffer_iflush) MPI(Comm_iflush_buffer) SIZED(Session_detach_buffer) MPI(Session_flush_buffer) MPI(Session_iflush_buffer)

/* Extensions: fault tolerance, and MPICH's streams and communicators of threads. */
MPIX(Comm_agree) MPIX(Comm_iagree) MPIX(Comm_revoke) MPIX(Comm_shrink) MPIX(Grequest_start) MPIX(Grequest_class_allocate)
MPIX(Stream_comm_create) MPIX(Stream_comm_create_multiplex) MPIX(Threadcomm_init) MPIX(Threadcomm_start)
#define SIZED_X(name) MPIX(name) BOTH(MPIX_##name##_c, "MPIX_" #name)
SIZED_X(Stream_send) SIZED_X(Stream_isend) SIZED_X(Stream_recv) SIZED_X(Stream_irecv) SIZED_X(Allreduce_enqueue)
SIZED_X(Send_enqueue) SIZED_X(Isend_enqueue) SIZED_X(Recv_enqueue) SIZED_X(Irecv_enqueue)
MPIX(Wait_enqueue) MPIX(Waitall_enqueue)

#if __has_include(<shmem.h>)
/* What goes through this pointer is loads and stores. */
PASS(shmem_ptr, "shmem_ptr")

/* Open MPI's extensions, most of which have since come into the standard under other names. */
#define X(name) PASS(shmemx_##name, "shmemx_" #name)
#define BITWISE(type, op) X(type##_atomic_##op) X(type##_atomic_fetch_##op)
#define MASKS(type) BITWISE(type, and) BITWISE(type, or) BITWISE(type, xor)
#define REDUCTIONS(type) \
    X(type##_and_to_all) X(type##_or_to_all) X(type##_xor_to_all) X(type##_min_to_all) X(type##_max_to_all) \
    X(type##_sum_to_all) X(type##_prod_to_all) X(type##_p) X(type##_g)
#define ATOMICS(type) \
    X(type##_add) X(type##_cswap) X(type##_fadd) X(type##_fetch) X(type##_finc) X(type##_inc) X(type##_set) \
    X(type##_swap) X(type##_wait) X(type##_wait_until)
REDUCTIONS(int16) REDUCTIONS(int32) REDUCTIONS(int64) ATOMICS(int32) ATOMICS(int64)
MASKS(int32) MASKS(int64) MASKS(uint32) MASKS(uint64) X(alltoall_global_nb) X(malloc_with_hint)
#endif
