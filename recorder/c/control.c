/* The MPI calls that start and end the job, complete requests, and make communicators, windows and epochs. */
#if __has_include(<mpi.h>)
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "wrap.h"

/* Handles differ between the two families of MPI, so going on would crash the program. */
static void check_library(void) {
    static char version[1 << 14];
    int length;
    PMPI_Get_library_version(version, &length);
#ifdef OPEN_MPI
    int fits = !strstr(version, "MPICH");
#else
    int fits = !strstr(version, "Open MPI");
#endif
    if (fits) return;
    fprintf(stderr, "tracewind: the recorder was built for another MPI than the program's, which is %.*s; "
                    "name the program's mpicc with --cc\n", (int)strcspn(version, ",\n"), version);
    exit(2);
}

#define INIT(name, parameters, arguments) \
    EXPORT int PMPI_##name parameters { \
        int rank, ranks; \
        check_library(); \
        log_prepare(); \
        int error = REAL(PMPI_##name) arguments; \
        if (error != MPI_SUCCESS) return error; \
        PMPI_Comm_rank(MPI_COMM_WORLD, &rank); \
        PMPI_Comm_size(MPI_COMM_WORLD, &ranks); \
        log_open(rank, ranks); \
        return error; \
    } \
    EXPORT int MPI_##name parameters __attribute__((alias("PMPI_" #name)));
INIT(Init, (int *argc, char ***argv), (argc, argv))
INIT(Init_thread, (int *argc, char ***argv, int required, int *provided), (argc, argv, required, provided))

EXPORT int PMPI_Finalize(void) {
    log_close();
    /* The log goes on if the program also uses OpenSHMEM. */
    int recording = enter(), error = REAL(PMPI_Finalize)();
    if (recording) returned(), leave();
    return error;
}
EXPORT int MPI_Finalize(void) __attribute__((alias("PMPI_Finalize")));

/* Requests. A completion erases the handle, so the handles are copied first. */

static __thread MPI_Request *saved;
static __thread MPI_Status *spare;
static __thread int room;
/* Until a program cancels, no status needs to be asked about it. */
static int cancels;

static MPI_Status *save(int count, const MPI_Request *requests, MPI_Status *statuses, MPI_Status *ignore) {
    if (count >= room) {
        room = 2 * count + 1;
        saved = realloc(saved, room * sizeof *saved);
        spare = realloc(spare, room * sizeof *spare);
    }
    for (int i = 0; i < count; i++) saved[i] = requests[i];
    return statuses == ignore ? spare : statuses;
}

/* Without indices, the first `count` requests have ended. */
static void completed(int count, const int *indices, const MPI_Status *statuses) {
    if (count == MPI_UNDEFINED || count == 0 || (indices && *indices == MPI_UNDEFINED)) return;
    begin(COMPLETE);
    for (int i = 0; i < count; i++) {
        MPI_Request request = saved[indices ? indices[i] : i];
        int cancelled = 0;
        if (request == MPI_REQUEST_NULL) continue;
        if (cancels) PMPI_Test_cancelled(statuses + i, &cancelled);
        NUMBERS(ID(request), PEER(statuses[i].MPI_SOURCE), TAG(statuses[i].MPI_TAG), cancelled);
    }
}

#define COMPLETION(name, parameters, arguments, count, ignore, finished, ended, indices) \
    WRAP_AROUND(name, (LIST parameters, MPI_Status *statuses), (LIST arguments, statuses), \
                statuses = save(count, requests, statuses, ignore), finished, completed(ended, indices, statuses))
#define ONE MPI_STATUS_IGNORE
#define MANY MPI_STATUSES_IGNORE
COMPLETION(Wait, (MPI_Request *requests), (requests), 1, ONE, returned(), 1, NULL)
COMPLETION(Test, (MPI_Request *requests, int *flag), (requests, flag), 1, ONE, polled(*flag), !!*flag, NULL)
COMPLETION(Waitall, (int n, MPI_Request *requests), (n, requests), n, MANY, returned(), n, NULL)
COMPLETION(Testall, (int n, MPI_Request *requests, int *flag), (n, requests, flag),
           n, MANY, polled(*flag), *flag ? n : 0, NULL)
COMPLETION(Waitany, (int n, MPI_Request *requests, int *index), (n, requests, index), n, ONE, returned(), 1, index)
COMPLETION(Testany, (int n, MPI_Request *requests, int *index, int *flag), (n, requests, index, flag),
           n, ONE, polled(*index != MPI_UNDEFINED), !!*flag, index)
COMPLETION(Waitsome, (int n, MPI_Request *requests, int *ended, int *indices), (n, requests, ended, indices),
           n, MANY, returned(), *ended, indices)
COMPLETION(Testsome, (int n, MPI_Request *requests, int *ended, int *indices), (n, requests, ended, indices),
           n, MANY, polled(*ended > 0), *ended, indices)
/* The request lives on, but the rank has waited for it. */
WRAP_AROUND(Request_get_status, (MPI_Request request, int *flag, MPI_Status *statuses), (request, flag, statuses),
            statuses = save(1, &request, statuses, ONE), polled(*flag), completed(!!*flag, NULL, statuses))

WRAP(Start, (MPI_Request *request), (request), RECORD(START, ID(*request)))
WRAP(Startall, (int n, MPI_Request *requests), (n, requests),
     begin(START); for (int i = 0; i < n; i++) number(ID(requests[i])))
WRAP_AROUND(Cancel, (MPI_Request *request), (request), cancels = 1, returned(), RECORD(FREE, ID(*request), 1))
WRAP_AROUND(Request_free, (MPI_Request *request), (request), int64_t id = ID(*request), returned(), RECORD(FREE, id, 0))

/* A probe's wait falls to the receive that follows. A matching probe posts that receive. */

#define MATCHED \
    if (from != MPI_PROC_NULL) RECORD(MESSAGES, POSTED(*message), COMM(comm), 0, 0, status->MPI_SOURCE, status->MPI_TAG)
WRAP(Probe, (int from, int tag, MPI_Comm comm, MPI_Status *status), (from, tag, comm, status), )
WRAP_AROUND(Iprobe, (int from, int tag, MPI_Comm comm, int *flag, MPI_Status *status), (from, tag, comm, flag, status),
            , polled(*flag), )
WRAP_AROUND(Mprobe, (int from, int tag, MPI_Comm comm, MPI_Message *message, MPI_Status *status),
            (from, tag, comm, message, status), NEED_STATUS, returned(), MATCHED)
WRAP_AROUND(Improbe, (int from, int tag, MPI_Comm comm, int *flag, MPI_Message *message, MPI_Status *status),
            (from, tag, comm, flag, message, status), NEED_STATUS, polled(*flag), if (*flag) MATCHED)

/* Communicators: who makes it, the new handle, and its local and remote groups. */

/* A group's size, and its members as ranks of the world. */
static void list(MPI_Group group) {
    MPI_Group world;
    int size;
    PMPI_Group_size(group, &size);
    int *ranks = calloc(2 * size + 1, sizeof *ranks);
    for (int i = 0; i < size; i++) ranks[i] = i;
    PMPI_Comm_group(MPI_COMM_WORLD, &world);
    PMPI_Group_translate_ranks(group, size, ranks, world, ranks + size);
    PMPI_Group_free(&world);
    number(size);
    for (int i = 0; i < size; i++) number(ranks[size + i]);
    free(ranks);
}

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
#if MPI_VERSION >= 4
WRAP(Comm_idup_with_info, (MPI_Comm comm, MPI_Info info, MPI_Comm *made, MPI_Request *request),
     (comm, info, made, request), RECORD(COMMUNICATOR, POSTED(*request)); created(comm, *made, comm))
#endif

/* Windows and their epochs. */

#define EXPOSE(name, parameters, arguments) \
    WRAP(name, (LIST parameters, MPI_Win *win), (LIST arguments, win), RECORD(WINDOW, COMM(comm), ID(*win)))
#define EXPOSE_MEMORY(suffix, unit_type) \
    EXPOSE(Win_create##suffix, (void *base, MPI_Aint size, unit_type unit, MPI_Info info, MPI_Comm comm), \
           (base, size, unit, info, comm)) \
    EXPOSE(Win_allocate##suffix, (MPI_Aint size, unit_type unit, MPI_Info info, MPI_Comm comm, void *base), \
           (size, unit, info, comm, base)) \
    WRAP(Win_allocate_shared##suffix, \
         (MPI_Aint size, unit_type unit, MPI_Info info, MPI_Comm comm, void *base, MPI_Win *win), \
         (size, unit, info, comm, base, win), \
         RECORD(WINDOW, COMM(comm), ID(*win)); note(IGNORED, "loads and stores in a window of shared memory"))
EXPOSE_MEMORY(, int)
#if MPI_VERSION >= 4
EXPOSE_MEMORY(_c, MPI_Aint)
#endif
EXPOSE(Win_create_dynamic, (MPI_Info info, MPI_Comm comm), (info, comm))

WRAP(Win_fence, (int promise, MPI_Win win), (promise, win), RECORD(FENCE, ID(win)))
WRAP_AROUND(Win_free, (MPI_Win *win), (win), int64_t id = ID(*win), returned(), RECORD(FENCE, id))

/* The window, the target or -1 for all, and whether it is enough that the buffers are free. */
#define FLUSH_ONE(name, local) \
    WRAP(name, (int target, MPI_Win win), (target, win), \
         if (target != MPI_PROC_NULL) RECORD(FLUSH, ID(win), target, local))
#define FLUSH_ALL(name, local) WRAP(name, (MPI_Win win), (win), RECORD(FLUSH, ID(win), -1, local))
FLUSH_ONE(Win_unlock, 0)
FLUSH_ONE(Win_flush, 0)
FLUSH_ONE(Win_flush_local, 1)
FLUSH_ALL(Win_unlock_all, 0)
FLUSH_ALL(Win_flush_all, 0)
FLUSH_ALL(Win_flush_local_all, 1)
#define FREE_LOCK note(ASSUMED, "taking the lock of a window costs nothing")
WRAP(Win_lock, (int type, int target, int promise, MPI_Win win), (type, target, promise, win), FREE_LOCK)
WRAP(Win_lock_all, (int promise, MPI_Win win), (promise, win), FREE_LOCK)

/* The window, whether the rank is the origin, and the group if the epoch opens. */
WRAP(Win_post, (MPI_Group group, int promise, MPI_Win win), (group, promise, win), RECORD(EPOCH, ID(win), 0); list(group))
WRAP(Win_start, (MPI_Group group, int promise, MPI_Win win), (group, promise, win), RECORD(EPOCH, ID(win), 1); list(group))
WRAP(Win_complete, (MPI_Win win), (win), RECORD(EPOCH, ID(win), 1))
WRAP(Win_wait, (MPI_Win win), (win), RECORD(EPOCH, ID(win), 0))
WRAP_AROUND(Win_test, (MPI_Win win, int *flag), (win, flag), , polled(*flag), if (*flag) RECORD(EPOCH, ID(win), 0))
#endif
