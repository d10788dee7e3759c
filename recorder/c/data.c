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

/* The length of a collective's lists. On an inter-communicator they are not read. */
static int members(MPI_Comm comm) {
    int inter, size;
    PMPI_Comm_test_inter(comm, &inter);
    PMPI_Comm_size(comm, &size);
    return inter ? 0 : size;
}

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
#include "data.h"

#if MPI_VERSION >= 4
#undef COUNT
#undef OFFSET
#undef SIZED
#define COUNT MPI_Count
#define OFFSET MPI_Aint
#define SIZED(name) name##_c
#include "data.h"

/* A partitioned transfer is taken as one message, which leaves when the request starts. */
#define PARTITIONED(name, buffer, peer_list) \
    WRAP(name, (buffer data, int parts, MPI_Count count, MPI_Datatype type, int peer, int tag, MPI_Comm comm, \
                MPI_Info info, MPI_Request *request), \
         (data, parts, count, type, peer, tag, comm, info, request), \
         RECORD(MESSAGES, PERSISTENT(*request), COMM(comm), STANDARD, peer_list); \
         note(ASSUMED, "a partitioned transfer is one message, sent when its request starts"))
PARTITIONED(Psend_init, const void *, LIST(1, PEER(peer), tag, bytes(parts * count, type)))
PARTITIONED(Precv_init, void *, LIST(0, PEER(peer), TAG(tag)))
#endif

WRAP(Fetch_and_op, (const void *data, void *result, MPI_Datatype type, int target, MPI_Aint at, MPI_Op op, MPI_Win win),
     (data, result, type, target, at, op, win), ACCESSED(BLOCKING, ATOMIC, 1, type))
WRAP(Compare_and_swap,
     (const void *data, const void *expected, void *result, MPI_Datatype type, int target, MPI_Aint at, MPI_Win win),
     (data, expected, result, type, target, at, win), ACCESSED(BLOCKING, ATOMIC, 1, type))

WRAP(Barrier, (MPI_Comm comm), (comm), RECORD(COLLECTIVE, BLOCKING, COMM(comm), BARRIER, 0, UNKNOWN))
WRAP(Ibarrier, (MPI_Comm comm, MPI_Request *request), (comm, request),
     RECORD(COLLECTIVE, POSTED(*request), COMM(comm), BARRIER, 0, UNKNOWN))
#if MPI_VERSION >= 4
WRAP(Barrier_init, (MPI_Comm comm, MPI_Info info, MPI_Request *request), (comm, info, request),
     RECORD(COLLECTIVE, PERSISTENT(*request), COMM(comm), BARRIER, 0, UNKNOWN))
#endif
#endif
