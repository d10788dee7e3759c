/* What the wrappers of MPI's functions share. */
#ifndef TRACEWIND_WRAP_H
#define TRACEWIND_WRAP_H

#include <mpi.h>

#include "log.h"

/* Defines MPI_name and PMPI_name, which Fortran bindings call. `before` runs only if the call is
 * recorded, and the last argument only if it has also succeeded.
 *
 * Calls are wrapped whatever MPI_VERSION says. The linker is told to export only those that the library has.
 * They have other names in C, since libraries differ in the qualifiers of their prototypes. */
#define WRAP_AROUND(name, ...) WRAP_SYMBOL(MPI_##name, __VA_ARGS__)
#define WRAP_SYMBOL(symbol, parameters, arguments, before, finished, ...) \
    EXPORT int our_##symbol parameters __asm__("P" #symbol); \
    EXPORT int our_##symbol parameters { \
        static __typeof__(our_##symbol) *real; \
        if (!real) real = hidden("P" #symbol); \
        if (!enter()) return real arguments; \
        before; \
        int error = real arguments; \
        finished; \
        if (error == MPI_SUCCESS) { __VA_ARGS__; } \
        else note(IGNORED, "MPI calls that returned an error"); \
        leave(); \
        return error; \
    } \
    EXPORT int also_##symbol parameters __asm__(#symbol) __attribute__((alias("P" #symbol)));
#define WRAP(name, parameters, arguments, ...) \
    WRAP_AROUND(name, parameters, arguments, , returned(), __VA_ARGS__)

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

#pragma GCC visibility push(hidden)

/* The recorder's own copy of MPI_COMM_SELF, or MPI_COMM_NULL in a program that has only sessions. */
extern MPI_Comm own_comm;
/* Writes a group's size, and its members as ranks of the world. */
void list(MPI_Group group);

/* The CPU time, in nanoseconds, that the library takes to pack or to unpack data that has gaps. */
int64_t packing(MPI_Count count, MPI_Datatype type);
/* Says that of the record that follows. `room` is the size of a receive that may get less. */
void packs(int64_t pack, int64_t unpack, int64_t room);
/* Whether any receive has said so. */
extern int unpacks;

/* A one-sided operation, for the numbers that follow its size. */
struct operation {
    int64_t issued;
    enum effect effect;
    const void *operand, *expected;
    void *result;
    /* Whether those hold the data just as the target does. */
    int is_plain;
    int target;
    MPI_Aint at;
    MPI_Count count;
    MPI_Datatype type;
    MPI_Win win;
    const MPI_Request *request;
};
enum effect effect_of(MPI_Op op, MPI_Datatype type);
void accessed(enum access access, const struct operation *operation);
/* A request has ended, or is given up. */
void request_ended(MPI_Request request, int has_value);

#pragma GCC visibility pop

#endif
