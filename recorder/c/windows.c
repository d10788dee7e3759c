/* The MPI calls that make windows and epochs, and what one-sided operations do to memory. */
#if __has_include(<mpi.h>)
#include <stdlib.h>

#include "wrap.h"

/* The latest fetches of a word that have not ended. A program that has more under way is not polling. */
enum { MOST_PENDING = 64 };
static struct fetch {
    int64_t number;
    const void *result;
    int size, target;
    MPI_Win win;
    MPI_Request request;
} pending[MOST_PENDING];
static int pendings;

/* The library copies the value, since it may lie in a device's memory. */
static int64_t value_at(const void *pointer, int size) {
    char copy[WIDEST];
    int position = 0;
    if (own_comm == MPI_COMM_NULL) return bits(pointer, size);
    PMPI_Pack(pointer, size, MPI_BYTE, copy, sizeof copy, &position, own_comm);
    return bits(copy, size);
}

enum effect effect_of(MPI_Op op, MPI_Datatype type) {
    int is_real = type == MPI_FLOAT || type == MPI_DOUBLE || type == MPI_REAL || type == MPI_DOUBLE_PRECISION;
    return op == MPI_NO_OP ? LOADS : op == MPI_REPLACE ? SETS : op == MPI_SUM && !is_real ? ADDS : CHANGES;
}

void accessed(enum access access, const struct operation *it) {
    MPI_Count size = bytes(it->count, it->type), start = 0, extent = 0, lower, step = 0;
    int how = it->request != NULL;
    RECORD(ACCESS, how, how ? ID(*it->request) : 0, ID(it->win), access, PEER(it->target), size);
    if (it->target == MPI_PROC_NULL || !size) return;
    PMPI_Type_get_true_extent_x(it->type, &start, &extent);
    if (it->count > 1) PMPI_Type_get_extent_x(it->type, &lower, &step);
    int64_t span = start + extent + (it->count - 1) * step;
    int is_word = it->is_plain && !start && span == size && size <= WIDEST, writes = it->effect != NONE && it->effect != LOADS;
    if (!is_word && !writes) return;
    int has_operand = is_word && writes && it->effect != CHANGES && (it->effect != ADDS || it->count == 1);
    NUMBERS(has_operand || !writes ? it->effect : CHANGES, it->issued, it->at, span,
            has_operand ? value_at(it->operand, size) : 0);
    if (!is_word || !it->result) return;
    struct fetch *fetch = pending + (pendings < MOST_PENDING ? pendings++ : MOST_PENDING - 1);
    *fetch = (struct fetch){next_fetch(), it->result, size, it->target, it->win, how ? *it->request : MPI_REQUEST_NULL};
    NUMBERS(it->expected ? value_at(it->expected, size) : 0, fetch->number);
}

/* Ends the fetches of a request, or else those of a window at one target or all. */
static void end_fetches(MPI_Request request, MPI_Win win, int target, int has_value) {
    int kept = 0;
    for (const struct fetch *it = pending; it < pending + pendings; it++) {
        int ends = request != MPI_REQUEST_NULL ? it->request == request
                                               : it->win == win && (target < 0 || it->target == target);
        if (!ends) pending[kept++] = *it;
        else if (has_value) RECORD(FETCHED, it->number, value_at(it->result, it->size), time_of_day());
    }
    pendings = kept;
}

void request_ended(MPI_Request request, int has_value) {
    if (request != MPI_REQUEST_NULL) end_fetches(request, MPI_WIN_NULL, -1, has_value);
}

#define FETCHES_END(win, target) end_fetches(MPI_REQUEST_NULL, win, target, 1)

/* The communicator, the window, and the unit of displacements into this rank's part. */
#define EXPOSE(name, parameters, arguments, unit) \
    WRAP(name, (LIST parameters, MPI_Win *win), (LIST arguments, win), RECORD(WINDOW, COMM(comm), ID(*win), unit))
#define EXPOSE_MEMORY(suffix, unit_type) \
    EXPOSE(Win_create##suffix, (void *base, MPI_Aint size, unit_type unit, MPI_Info info, MPI_Comm comm), \
           (base, size, unit, info, comm), unit) \
    EXPOSE(Win_allocate##suffix, (MPI_Aint size, unit_type unit, MPI_Info info, MPI_Comm comm, void *base), \
           (size, unit, info, comm, base), unit) \
    WRAP(Win_allocate_shared##suffix, \
         (MPI_Aint size, unit_type unit, MPI_Info info, MPI_Comm comm, void *base, MPI_Win *win), \
         (size, unit, info, comm, base, win), \
         RECORD(WINDOW, COMM(comm), ID(*win), unit); note(IGNORED, "loads and stores in a window of shared memory"))
EXPOSE_MEMORY(, int)
EXPOSE_MEMORY(_c, MPI_Aint)
EXPOSE(Win_create_dynamic, (MPI_Info info, MPI_Comm comm), (info, comm), 1)

WRAP(Win_fence, (int promise, MPI_Win win), (promise, win), RECORD(FENCE, ID(win)), FETCHES_END(win, -1))
WRAP_AROUND(Win_free, (MPI_Win *win), (win), MPI_Win old = *win, returned(),
            RECORD(FENCE, ID(old)); end_fetches(MPI_REQUEST_NULL, old, -1, 0))

/* The window, the target or -1 for all, whether it is enough that the buffers are free, and the time. */
#define FLUSHED(target, local) RECORD(FLUSH, ID(win), target, local, time_of_day()), FETCHES_END(win, target)
#define FLUSH_ONE(name, local) \
    WRAP(name, (int target, MPI_Win win), (target, win), if (target != MPI_PROC_NULL) FLUSHED(target, local))
#define FLUSH_ALL(name, local) WRAP(name, (MPI_Win win), (win), FLUSHED(-1, local))
FLUSH_ONE(Win_flush, 0)
FLUSH_ONE(Win_flush_local, 1)
FLUSH_ALL(Win_flush_all, 0)
FLUSH_ALL(Win_flush_local_all, 1)
WRAP(Win_sync, (MPI_Win win), (win), synced(ID(win)))

/* The window, the target or -1 for all, for a lock whether it is exclusive, and the times of entry and return. */
#define TIMED(name, parameters, arguments, ...) \
    WRAP_AROUND(name, parameters, arguments, int64_t entered = time_of_day(), returned(), __VA_ARGS__)
#define LOCKED(target, exclusive) \
    if (!(promise & MPI_MODE_NOCHECK)) RECORD(LOCK, ID(win), target, exclusive, entered, time_of_day())
#define UNLOCKED(target) RECORD(UNLOCK, ID(win), target, entered, time_of_day()), FETCHES_END(win, target)
TIMED(Win_lock, (int type, int target, int promise, MPI_Win win), (type, target, promise, win),
      if (target != MPI_PROC_NULL) LOCKED(target, type == MPI_LOCK_EXCLUSIVE))
TIMED(Win_lock_all, (int promise, MPI_Win win), (promise, win), LOCKED(-1, 0))
TIMED(Win_unlock, (int target, MPI_Win win), (target, win), if (target != MPI_PROC_NULL) UNLOCKED(target))
TIMED(Win_unlock_all, (MPI_Win win), (win), UNLOCKED(-1))

/* The window, whether the rank is the origin, and the group if the epoch opens. */
WRAP(Win_post, (MPI_Group group, int promise, MPI_Win win), (group, promise, win), RECORD(EPOCH, ID(win), 0); list(group))
WRAP(Win_start, (MPI_Group group, int promise, MPI_Win win), (group, promise, win), RECORD(EPOCH, ID(win), 1); list(group))
WRAP(Win_complete, (MPI_Win win), (win), RECORD(EPOCH, ID(win), 1), FETCHES_END(win, -1))
WRAP(Win_wait, (MPI_Win win), (win), RECORD(EPOCH, ID(win), 0))
WRAP_AROUND(Win_test, (MPI_Win win, int *flag), (win, flag), , polled(*flag), if (*flag) RECORD(EPOCH, ID(win), 0))
#endif
