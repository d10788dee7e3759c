/* Runs the collectives listed in the file `calls`, one a line as `NAME ROOT BYTES`, and writes to
   `sent.RANK` a line for each with the bytes that this rank sent to every other.

   Open MPI's monitoring counts them. MPICH is watched where it hands its messages to UCX. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_RANKS = 512 };
static int rank, ranks;
static size_t sent[MOST_RANKS];

#ifdef OPEN_MPI
/* Its own totals can be had only at the end of a job, so each message is taken as it is counted. */
void mca_common_monitoring_record_pml(int to, size_t bytes, int tag) { sent[to] += bytes; }

static void start_counting(void) {}
#else
static void *endpoints[MOST_RANKS], *last_endpoint;

/* MPICH gives UCX the size of contiguous data in bytes. */
#define WATCH(name)                                                                             \
    void *name(void *endpoint, const void *data, size_t bytes, uint64_t tag, const void *how) { \
        static __typeof__(name) *real;                                                          \
        if (!real) real = dlsym(RTLD_NEXT, #name);                                              \
        for (int peer = 0; peer < ranks; peer++) sent[peer] += endpoints[peer] == endpoint ? bytes : 0; \
        return real(last_endpoint = endpoint, data, bytes, tag, how);                           \
    }
WATCH(ucp_tag_send_nbx)
WATCH(ucp_tag_send_sync_nbx)

/* There are more ranks than cores. */
unsigned ucp_worker_progress(void *worker) {
    static __typeof__(ucp_worker_progress) *real;
    if (!real) real = dlsym(RTLD_NEXT, "ucp_worker_progress");
    unsigned events = real(worker);
    if (!events) sched_yield();
    return events;
}

static void start_counting(void) {
    for (int distance = 1; distance < ranks; distance++) {
        int to = (rank + distance) % ranks, from = (rank + ranks - distance) % ranks;
        last_endpoint = NULL;
        MPI_Sendrecv(NULL, 0, MPI_BYTE, to, 0, NULL, 0, MPI_BYTE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        endpoints[to] = last_endpoint;
    }
}
#endif

/* A name that starts with I is the non-blocking form. */
#define CALL(blocking, nonblocking, ...)                                    \
    if (!strcmp(name, #blocking)) MPI_##blocking(__VA_ARGS__, MPI_COMM_WORLD); \
    if (!strcmp(name, #nonblocking)) MPI_##nonblocking(__VA_ARGS__, MPI_COMM_WORLD, &request)

/* In the v-forms, member m's block is `bytes` times (m + 1) % 3, and i sends j that of member i + j. */
static void run(const char *name, int root, int bytes) {
    int blocks[MOST_RANKS], starts[MOST_RANKS], pairs[MOST_RANKS], elements[MOST_RANKS];
    int width = bytes % 8 == 0 ? 8 : 4, count = bytes / width;
    MPI_Datatype type = width == 8 ? MPI_DOUBLE : MPI_FLOAT;
    for (int m = 0; m < ranks; m++) {
        blocks[m] = (m + 1) % 3 * bytes, pairs[m] = (rank + m + 1) % 3 * bytes;
        starts[m] = 2 * m * bytes, elements[m] = blocks[m] / width;
    }
    char *out = calloc(2 * ranks, bytes), *in = calloc(2 * ranks, bytes);
    MPI_Request request = MPI_REQUEST_NULL;
    CALL(Bcast, Ibcast, out, bytes, MPI_BYTE, root);
    CALL(Reduce, Ireduce, out, in, count, type, MPI_SUM, root);
    CALL(Allreduce, Iallreduce, out, in, count, type, MPI_SUM);
    CALL(Scan, Iscan, out, in, count, type, MPI_SUM);
    CALL(Gather, Igather, out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, root);
    CALL(Gatherv, Igatherv, out, blocks[rank], MPI_BYTE, in, blocks, starts, MPI_BYTE, root);
    CALL(Scatter, Iscatter, out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, root);
    CALL(Scatterv, Iscatterv, out, blocks, starts, MPI_BYTE, in, blocks[rank], MPI_BYTE, root);
    CALL(Allgather, Iallgather, out, bytes, MPI_BYTE, in, bytes, MPI_BYTE);
    CALL(Allgatherv, Iallgatherv, out, blocks[rank], MPI_BYTE, in, blocks, starts, MPI_BYTE);
    CALL(Alltoall, Ialltoall, out, bytes, MPI_BYTE, in, bytes, MPI_BYTE);
    CALL(Alltoallv, Ialltoallv, out, pairs, starts, MPI_BYTE, in, pairs, starts, MPI_BYTE);
    CALL(Reduce_scatter_block, Ireduce_scatter_block, out, in, count, type, MPI_SUM);
    CALL(Reduce_scatter, Ireduce_scatter, out, in, elements, type, MPI_SUM);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    free(out), free(in);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    char name[64];
    sprintf(name, "sent.%d", rank);
    FILE *calls = fopen("calls", "r"), *counts = fopen(name, "w");
    start_counting();
    for (int root, bytes; fscanf(calls, "%63s %d %d", name, &root, &bytes) == 3;) {
        memset(sent, 0, sizeof sent);
        run(name, root, bytes);
        for (int peer = 0; peer < ranks; peer++)
            fprintf(counts, "%zu ", peer == rank ? 0 : sent[peer]);
        fputc('\n', counts);
    }
    fclose(counts);
    return MPI_Finalize();
}
