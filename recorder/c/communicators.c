/* The MPI calls that make communicators: who makes it, the new handle, and its local and remote groups. */
#if __has_include(<mpi.h>)
#include <stdlib.h>

#include "wrap.h"

/* A communicator that is not ready yet cannot be asked, so `like` is one with the same members. */
static void created(MPI_Comm makers, MPI_Comm made, MPI_Comm like) {
    MPI_Group group;
    int inter;
    NUMBERS(COMM(makers), COMM(made));
    if (made == MPI_COMM_NULL) return;
    PMPI_Comm_test_inter(like, &inter);
    for (int remote = 0; remote <= !!inter; remote++) {
        (remote ? PMPI_Comm_remote_group : PMPI_Comm_group)(like, &group);
        list(group);
        PMPI_Group_free(&group);
    }
}

#define CREATE_BY(makers, name, parameters, arguments) \
    WRAP_AROUND(name, (MPI_Comm comm, LIST parameters MPI_Comm *made), (comm, LIST arguments made), , returned(), \
                if (makers != MPI_COMM_NULL) { RECORD(COMMUNICATOR, BLOCKING); created(makers, *made, *made); })
#define CREATE(...) CREATE_BY(comm, __VA_ARGS__)
CREATE(Comm_dup, (), ())
CREATE(Comm_dup_with_info, (MPI_Info info,), (info,))
CREATE(Comm_create, (MPI_Group group,), (group,))
CREATE(Comm_split, (int colour, int key,), (colour, key,))
CREATE(Comm_split_type, (int type, int key, MPI_Info info,), (type, key, info,))
CREATE(Cart_create, (int n, const int *widths, const int *periods, int reorder,), (n, widths, periods, reorder,))
CREATE(Cart_sub, (const int *kept,), (kept,))
CREATE(Graph_create, (int n, const int *index, const int *edges, int reorder,), (n, index, edges, reorder,))
CREATE(Dist_graph_create,
       (int n, const int *from, const int *degrees, const int *to, const int *weights, MPI_Info info, int reorder,),
       (n, from, degrees, to, weights, info, reorder,))
CREATE(Dist_graph_create_adjacent,
       (int in, const int *from, const int *in_weights, int out, const int *to, const int *weights, MPI_Info info,
        int reorder,),
       (in, from, in_weights, out, to, weights, info, reorder,))
CREATE(Intercomm_merge, (int high,), (high,))
CREATE_BY(*made, Comm_create_group, (MPI_Group group, int tag,), (group, tag,))
CREATE_BY(*made, Intercomm_create, (int leader, MPI_Comm bridge, int far_leader, int tag,),
          (leader, bridge, far_leader, tag,))
WRAP(Comm_idup, (MPI_Comm comm, MPI_Comm *made, MPI_Request *request), (comm, made, request),
     RECORD(COMMUNICATOR, POSTED(*request)); created(comm, *made, comm))
WRAP(Comm_idup_with_info, (MPI_Comm comm, MPI_Info info, MPI_Comm *made, MPI_Request *request),
     (comm, info, made, request), RECORD(COMMUNICATOR, POSTED(*request)); created(comm, *made, comm))
#define FROM_GROUPS(name, parameters, arguments) \
    WRAP(name, (LIST parameters, const char *tag, MPI_Info info, MPI_Errhandler handler, MPI_Comm *made), \
         (LIST arguments, tag, info, handler, made), \
         if (*made != MPI_COMM_NULL) { RECORD(COMMUNICATOR, BLOCKING); created(*made, *made, *made); })
FROM_GROUPS(Comm_create_from_group, (MPI_Group group), (group))
FROM_GROUPS(Intercomm_create_from_groups, (MPI_Group group, int leader, MPI_Group far_group, int far_leader),
            (group, leader, far_group, far_leader))

/* The handle may come back from a call that is not recorded. */
#define RELEASE(name) WRAP_AROUND(name, (MPI_Comm *comm), (comm), int64_t id = COMM(*comm), returned(), RECORD(FORGET, id))
RELEASE(Comm_free)
RELEASE(Comm_disconnect)
#endif
