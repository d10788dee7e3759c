/* The MPI calls that move data. Since MPI 4 each has a twin with large counts. */
#if __has_include(<mpi.h>)
#include <stdlib.h>

#include "wrap.h"

enum mode { STANDARD, SYNCHRONOUS, BUFFERED };

static int rank_in(MPI_Comm comm) {
    int rank;
    PMPI_Comm_rank(comm, &rank);
    return rank;
}

static int is_inter(MPI_Comm comm) {
    int inter;
    PMPI_Comm_test_inter(comm, &inter);
    return inter;
}

/* The length of a collective's lists. */
static int peers(MPI_Comm comm) {
    int size;
    (is_inter(comm) ? PMPI_Comm_remote_size : PMPI_Comm_size)(comm, &size);
    return size;
}

/* The time to unpack as much as has come. */
static int64_t unpacked(MPI_Count count, MPI_Datatype type, const MPI_Status *status) {
    MPI_Count size;
    int64_t whole = packing(count, type);
    return whole && !PMPI_Get_elements_x(status, MPI_BYTE, &size) ? (double)whole * size / bytes(count, type) : 0;
}

/* Whether the origin's buffer of a one-sided operation holds the very bytes of the target's. */
static int is_plain(MPI_Count count, MPI_Datatype type, MPI_Count far_count, MPI_Datatype far_type) {
    MPI_Count start, extent, step, size = bytes(count, type);
    if (!size || size > WIDEST || size != bytes(far_count, far_type)) return 0;
    PMPI_Type_get_extent_x(type, &start, &step);
    PMPI_Type_get_true_extent_x(type, &start, &extent);
    return !start && extent + (count - 1) * step == size;
}

#define ISSUED int64_t issued = time_of_day()
#define ACCESSED(access, elements, of_type, ...) \
    accessed(access, &(struct operation){.issued = issued, .target = target, .at = at, .count = elements, \
                                         .type = of_type, .win = win, __VA_ARGS__})

struct neighbours {
    int sources, destinations;
    /* The sources, the destinations, and room for their weights. */
    int *ranks;
};

static struct neighbours neighbours(MPI_Comm comm) {
    int topology, in = 0, out = 0, weighted;
    PMPI_Topo_test(comm, &topology);
    if (topology == MPI_CART) {
        PMPI_Cartdim_get(comm, &in);
        out = in *= 2;
    } else if (topology == MPI_GRAPH) {
        PMPI_Graph_neighbors_count(comm, rank_in(comm), &in);
        out = in;
    } else {
        PMPI_Dist_graph_neighbors_count(comm, &in, &out, &weighted);
    }
    int *from = calloc(2 * (in + out) + 1, sizeof *from), *to = from + in;
    if (topology == MPI_CART) {
        for (int i = 0; i < in; i += 2) PMPI_Cart_shift(comm, i / 2, 1, from + i, from + i + 1);
    } else if (topology == MPI_GRAPH) {
        PMPI_Graph_neighbors(comm, rank_in(comm), in, from);
    } else {
        PMPI_Dist_graph_neighbors(comm, in, from, to + out, out, to, to + out + in);
    }
    for (int i = 0; topology != MPI_DIST_GRAPH && i < in; i++) to[i] = from[i];
    return (struct neighbours){in, out, from};
}

#define COUNT int
#define OFFSET int
#define SIZED(name) name
/* Open MPI had persistent collectives before the standard did. */
#define PERSISTENT_FORM(name, parameters, arguments, ...) \
    WRAP(name, parameters, arguments, __VA_ARGS__) \
    WRAP_SYMBOL(MPIX_##name, parameters, arguments, , returned(), __VA_ARGS__)
#include "data.h"

WRAP(Barrier, (MPI_Comm comm), (comm), RECORD(COLLECTIVE, BLOCKING, COMM(comm), BARRIER, 0, UNKNOWN))
WRAP(Ibarrier, (MPI_Comm comm, MPI_Request *request), (comm, request),
     RECORD(COLLECTIVE, POSTED(*request), COMM(comm), BARRIER, 0, UNKNOWN))
PERSISTENT_FORM(Barrier_init, (MPI_Comm comm, MPI_Info info, MPI_Request *request), (comm, info, request),
                RECORD(COLLECTIVE, PERSISTENT(*request), COMM(comm), BARRIER, 0, UNKNOWN))

#undef COUNT
#undef OFFSET
#undef SIZED
#undef PERSISTENT_FORM
#define COUNT MPI_Count
#define OFFSET MPI_Aint
#define SIZED(name) name##_c
#define PERSISTENT_FORM(name, ...) WRAP(name##_c, __VA_ARGS__)
#include "data.h"

/* The request, the communicator, whether it sends, the peer, the tag, and the number and size of its partitions. */
#define PARTITIONS(name, sends) \
    WRAP(name, (void *data, int parts, MPI_Count count, MPI_Datatype type, int peer, int tag, MPI_Comm comm, \
                MPI_Info info, MPI_Request *request), \
         (data, parts, count, type, peer, tag, comm, info, request), \
         RECORD(PARTITIONED, ID(*request), COMM(comm), sends, PEER(peer), tag, parts, bytes(count, type)))
PARTITIONS(Psend_init, 1)
PARTITIONS(Precv_init, 0)

WRAP_AROUND(Fetch_and_op,
            (const void *data, void *result, MPI_Datatype type, int target, MPI_Aint at, MPI_Op op, MPI_Win win),
            (data, result, type, target, at, op, win), ISSUED, returned(),
            ACCESSED(ATOMIC, 1, type, .effect = effect_of(op, type), .operand = data, .result = result, .is_plain = 1))
WRAP_AROUND(Compare_and_swap,
            (const void *data, const void *expected, void *result, MPI_Datatype type, int target, MPI_Aint at, MPI_Win win),
            (data, expected, result, type, target, at, win), ISSUED, returned(),
            ACCESSED(ATOMIC, 1, type, .effect = COMPARES, .operand = data, .expected = expected, .result = result, .is_plain = 1))
#endif
