/* What the wrappers of MPI's functions share. */
#ifndef TRACEWIND_WRAP_H
#define TRACEWIND_WRAP_H

#include <mpi.h>

#include "log.h"

/* Defines MPI_name and PMPI_name, which Fortran bindings call. `before` runs only if the call is
 * recorded, and `after` only if it has also succeeded. */
#define WRAP_AROUND(name, parameters, arguments, before, finished, after) \
    EXPORT int PMPI_##name parameters { \
        if (!enter()) return REAL(PMPI_##name) arguments; \
        before; \
        int error = REAL(PMPI_##name) arguments; \
        finished; \
        if (error == MPI_SUCCESS) { after; } \
        else note(IGNORED, "MPI calls that returned an error"); \
        leave(); \
        return error; \
    } \
    EXPORT int MPI_##name parameters __attribute__((alias("PMPI_" #name)));
#define WRAP(name, parameters, arguments, ...) \
    WRAP_AROUND(name, parameters, arguments, , returned(), LIST(__VA_ARGS__))

/* A handle is an integer in some libraries and a pointer in others. */
#define ID(handle) ((int64_t)(intptr_t)(handle))
#define COMM(comm) ((comm) == MPI_COMM_WORLD ? 0 : (comm) == MPI_COMM_SELF ? 1 : ID(comm))
#define PEER(rank) ((rank) == MPI_ANY_SOURCE ? -1 : (rank) == MPI_PROC_NULL ? -2 : (rank))
#define TAG(tag) ((tag) == MPI_ANY_TAG ? -1 : (tag))

/* How an operation is issued: two numbers, of which the second is its request. */
#define BLOCKING 0, 0
#define POSTED(request) 1, ID(request)
#define PERSISTENT(request) 2, ID(request)

/* Gives a call a status to fill, since only that names the sender of a wildcard. */
#define NEED_STATUS \
    MPI_Status own_status; \
    if (status == MPI_STATUS_IGNORE) status = &own_status

static inline int64_t bytes(MPI_Count count, MPI_Datatype type) {
    MPI_Count size = 0;
    if (count > 0) PMPI_Type_size_x(type, &size);
    return count * size;
}

#endif
