/* The MPI calls that start and complete requests, and that probe. */
#if __has_include(<mpi.h>)
#include <stdlib.h>

#include "wrap.h"

/* A completion erases the handle, so the handles are copied first. */

static __thread MPI_Request *saved;
static __thread MPI_Status *spare;
static __thread int room;
/* The latest request that a test has ended, and whether the program has gone on testing it. */
static __thread const MPI_Request *tested;
static __thread int is_tested_again;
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
    for (int i = 0; unpacks && i < count; i++) {
        MPI_Count size;
        if (PMPI_Get_elements_x(statuses + i, MPI_BYTE, &size) == MPI_SUCCESS)
            RECORD(RECEIVED, ID(saved[indices ? indices[i] : i]), size);
    }
    begin(COMPLETE);
    if (indices) tested = NULL;
    for (int i = 0; i < count; i++) {
        MPI_Request request = saved[indices ? indices[i] : i];
        int cancelled = 0;
        if (request == MPI_REQUEST_NULL) continue;
        if (cancels) PMPI_Test_cancelled(statuses + i, &cancelled);
        NUMBERS(ID(request), PEER(statuses[i].MPI_SOURCE), TAG(statuses[i].MPI_TAG), cancelled);
    }
    for (int i = 0; i < count; i++) request_ended(saved[indices ? indices[i] : i], 1);
}

static int has_tested_one(int count, const MPI_Request *requests) {
    return (uintptr_t)tested - (uintptr_t)requests < count * sizeof *requests && saved[tested - requests] == MPI_REQUEST_NULL;
}

/* A program that tests only to keep the library going tests on and then waits, whatever a test has found. */
static void tested_all(int count, const MPI_Request *requests, int flag) {
    polled(flag);
    is_tested_again |= has_tested_one(count, requests);
    for (int i = 0; flag && i < count; i++)
        if (saved[i] != MPI_REQUEST_NULL) tested = requests + i, is_tested_again = 0;
}

static void waited_for_all(int count, const MPI_Request *requests) {
    returned();
    if (is_tested_again && has_tested_one(count, requests)) begin(TESTED_BEFORE);
    tested = NULL;
}

#define COMPLETION(name, parameters, arguments, count, ignore, finished, ended, indices) \
    WRAP_AROUND(name, (LIST parameters, MPI_Status *statuses), (LIST arguments, statuses), \
                statuses = save(count, requests, statuses, ignore), finished, completed(ended, indices, statuses))
#define ONE MPI_STATUS_IGNORE
#define MANY MPI_STATUSES_IGNORE
COMPLETION(Wait, (MPI_Request *requests), (requests), 1, ONE, waited_for_all(1, requests), 1, NULL)
COMPLETION(Test, (MPI_Request *requests, int *flag), (requests, flag), 1, ONE, tested_all(1, requests, *flag), !!*flag, NULL)
COMPLETION(Waitall, (int n, MPI_Request *requests), (n, requests), n, MANY, waited_for_all(n, requests), n, NULL)
COMPLETION(Testall, (int n, MPI_Request *requests, int *flag), (n, requests, flag),
           n, MANY, tested_all(n, requests, *flag), *flag ? n : 0, NULL)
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

#define KEPT const MPI_Request *requests
COMPLETION(Request_get_status_all, (int n, KEPT, int *flag), (n, requests, flag), n, MANY, polled(*flag), *flag ? n : 0, NULL)
COMPLETION(Request_get_status_any, (int n, KEPT, int *index, int *flag), (n, requests, index, flag),
           n, ONE, polled(*index != MPI_UNDEFINED), !!*flag, index)
COMPLETION(Request_get_status_some, (int n, KEPT, int *ended, int *indices), (n, requests, ended, indices),
           n, MANY, polled(*ended > 0), *ended, indices)

/* Open MPI gives a request a new handle if the library still works on the old one. */
static void started(int count, const MPI_Request *requests) {
    for (int i = 0; i < count; i++)
        if (saved[i] != requests[i]) RECORD(RENAME, ID(saved[i]), ID(requests[i]));
    begin(START);
    for (int i = 0; i < count; i++) number(ID(requests[i]));
}
WRAP_AROUND(Start, (MPI_Request *request), (request), save(1, request, NULL, NULL), returned(), started(1, request))
WRAP_AROUND(Startall, (int n, MPI_Request *requests), (n, requests), save(n, requests, NULL, NULL), returned(),
            started(n, requests))
WRAP_AROUND(Cancel, (MPI_Request *request), (request), cancels = 1, returned(), RECORD(FREE, ID(*request), 1))

/* Whether a request lives on, though the program may have tried to cancel it. After a free, no status will tell. */
static int lives_on(MPI_Request request) {
    int ended = 0, cancelled = 0;
    MPI_Status status;
    if (!cancels || request == MPI_REQUEST_NULL) return 0;
    if (PMPI_Request_get_status(request, &ended, &status) == MPI_SUCCESS && ended) PMPI_Test_cancelled(&status, &cancelled);
    return !cancelled;
}
WRAP_AROUND(Request_free, (MPI_Request *request), (request), MPI_Request old = *request; int lives = lives_on(old), returned(),
            if (lives) RECORD(FREE, ID(old), 2); RECORD(FREE, ID(old), 0); request_ended(old, 0))

/* Partitions: the request, the first and for those that are ready their number. */

WRAP(Pready, (int part, MPI_Request request), (part, request), RECORD(READY, ID(request), part, 1))
WRAP(Pready_range, (int first, int last, MPI_Request request), (first, last, request),
     RECORD(READY, ID(request), first, last - first + 1))
WRAP(Pready_list, (int n, const int *parts, MPI_Request request), (n, parts, request),
     for (int i = 0; i < n; i++) RECORD(READY, ID(request), parts[i], 1))
WRAP_AROUND(Parrived, (MPI_Request request, int part, int *flag), (request, part, flag), , polled(*flag),
            if (*flag) RECORD(ARRIVED, ID(request), part))

/* Buffers: the communicator, unless it is the process's buffer or a session's. */

#define DETACHED RECORD(DETACH, COMM(comm))
WRAP(Buffer_detach, (void *buffer, int *size), (buffer, size), begin(DETACH))
WRAP(Buffer_detach_c, (void *buffer, MPI_Count *size), (buffer, size), begin(DETACH))
WRAP(Buffer_flush, (void), (), begin(DETACH))
WRAP(Comm_detach_buffer, (MPI_Comm comm, void *buffer, int *size), (comm, buffer, size), DETACHED)
WRAP(Comm_detach_buffer_c, (MPI_Comm comm, void *buffer, MPI_Count *size), (comm, buffer, size), DETACHED)
WRAP(Comm_flush_buffer, (MPI_Comm comm), (comm), DETACHED)

/* Probes: the communicator, the sender and the tag. A matching probe also posts the receive. */

#define PROBED if (from != MPI_PROC_NULL) RECORD(PROBE, COMM(comm), status->MPI_SOURCE, status->MPI_TAG)
#define MATCHED \
    PROBED, RECORD(MESSAGES, POSTED(*message), COMM(comm), 0, 0, status->MPI_SOURCE, status->MPI_TAG)
WRAP_AROUND(Probe, (int from, int tag, MPI_Comm comm, MPI_Status *status), (from, tag, comm, status),
            NEED_STATUS, returned(), PROBED)
WRAP_AROUND(Iprobe, (int from, int tag, MPI_Comm comm, int *flag, MPI_Status *status), (from, tag, comm, flag, status),
            NEED_STATUS, polled(*flag), if (*flag) PROBED)
WRAP_AROUND(Mprobe, (int from, int tag, MPI_Comm comm, MPI_Message *message, MPI_Status *status),
            (from, tag, comm, message, status), NEED_STATUS, returned(), MATCHED)
WRAP_AROUND(Improbe, (int from, int tag, MPI_Comm comm, int *flag, MPI_Message *message, MPI_Status *status),
            (from, tag, comm, flag, message, status), NEED_STATUS, polled(*flag), if (*flag) MATCHED)
#endif
