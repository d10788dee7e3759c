/* Times messages from rank 0 to a rank on its own host and to one on another. src/calibration.rs reads the lines. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
#define REPORT(path, what, bytes, seconds) printf("tracewind-calibrate %s %s %d %.4e\n", path, what, bytes, seconds)
enum { DATA, CONTROL };
enum { LARGEST = 1 << 22, ROUNDS = 15, BURST = 8 };

static char *out, *in;
static int rank;

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *times, int count) {
    qsort(times, count, sizeof *times, ascending);
    return times[count / 2];
}

/* Each sends on what it has just received, as a program sends what it has just computed. */
static double one_way(int peer, int bytes, int trips, int tag) {
    double start = MPI_Wtime();
    for (int i = 0; i < trips; i++) {
        if (rank == 0) MPI_Send(in, bytes, MPI_BYTE, peer, tag, WORLD);
        MPI_Recv(in, bytes, MPI_BYTE, peer, tag, WORLD, IGNORE);
        if (rank != 0) MPI_Send(in, bytes, MPI_BYTE, peer, tag, WORLD);
    }
    return (MPI_Wtime() - start) / trips / 2;
}

/* Both send at once, as in a halo exchange. */
static double swap(int peer, int bytes, int swaps) {
    double start = MPI_Wtime();
    for (int i = 0; i < swaps; i++) {
        MPI_Request receive, send;
        MPI_Irecv(i % 2 ? in : out, bytes, MPI_BYTE, peer, DATA, WORLD, &receive);
        MPI_Isend(i % 2 ? out : in, bytes, MPI_BYTE, peer, DATA, WORLD, &send);
        MPI_Wait(&receive, IGNORE);
        MPI_Wait(&send, IGNORE);
    }
    return (MPI_Wtime() - start) / swaps;
}

static double allreduce(MPI_Comm pair) {
    double term = 1, sum, start = MPI_Wtime();
    for (int i = 0; i < 500; i++) MPI_Allreduce(&term, &sum, 1, MPI_DOUBLE, MPI_SUM, pair);
    return (MPI_Wtime() - start) / 500;
}

/* The longest message that is sent although nobody receives it. Round trips give it the time, so no clock decides. */
static int eager_limit(int peer) {
    int low = 0, high = LARGEST + 1;
    while (high - low > 1) {
        int bytes = (low + high) / 2, sent = 0;
        MPI_Request request = MPI_REQUEST_NULL;
        if (rank == 0) MPI_Isend(out, bytes, MPI_BYTE, peer, DATA, WORLD, &request);
        one_way(peer, 0, 50, CONTROL);
        MPI_Test(&request, &sent, IGNORE);
        if (rank == 0) MPI_Send(&sent, 1, MPI_INT, peer, CONTROL, WORLD);
        if (rank != 0) MPI_Recv(&sent, 1, MPI_INT, peer, CONTROL, WORLD, IGNORE);
        if (rank != 0) MPI_Recv(in, bytes, MPI_BYTE, peer, DATA, WORLD, IGNORE);
        MPI_Wait(&request, IGNORE);
        *(sent ? &low : &high) = bytes;
    }
    return low;
}

/* What a rank spends on sending a small message, or on receiving one that has come. */
static double overhead(int peer) {
    double times[200];
    for (int i = 0; i < 200; i++) {
        if (rank != 0) one_way(peer, 0, 1, CONTROL);
        double start = MPI_Wtime();
        for (int j = 0; j < BURST; j++) MPI_Send(out, 8, MPI_BYTE, peer, DATA, WORLD);
        times[i] = MPI_Wtime() - start;
        if (rank == 0) one_way(peer, 0, 1, CONTROL);
        /* A pause, since a call that waited for the others would also take them in. */
        for (start = MPI_Wtime(); MPI_Wtime() < start + 1e-4;) {}
        start = MPI_Wtime();
        for (int j = 0; j < BURST; j++) MPI_Recv(in, 8, MPI_BYTE, peer, DATA, WORLD, IGNORE);
        times[i] += MPI_Wtime() - start;
    }
    return median(times, 200) / BURST / 2;
}

/* Every round takes all sizes, so that a passing disturbance spoils no size for good. */
static void measure(const char *path, int peer, MPI_Comm pair) {
    static double trips[64][ROUNDS], swaps[64][ROUNDS], sums[ROUNDS];
    int sizes[64], count = 0;
    one_way(peer, 8, 200, DATA);
    int limit = eager_limit(peer);
    double cost = overhead(peer);
    for (int bytes = 8; bytes <= LARGEST; bytes *= 2) {
        /* Libraries change their way of sending just above a power of two. */
        int above = bytes + bytes / 4;
        sizes[count++] = bytes;
        if (bytes >= 64 && above < limit) sizes[count++] = above;
        if (bytes < limit && limit < 2 * bytes) sizes[count++] = limit;
    }
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < count; i++) {
            int repeats = 2 + LARGEST / (sizes[i] + 8192);
            one_way(peer, sizes[i], 2, DATA);
            trips[i][round] = one_way(peer, sizes[i], repeats, DATA);
            swap(peer, sizes[i], 2);
            swaps[i][round] = swap(peer, sizes[i], repeats);
        }
        MPI_Barrier(pair);
        sums[round] = allreduce(pair);
    }
    if (rank != 0) return;
    REPORT(path, "eager", limit, 0.0);
    REPORT(path, "overhead", 8, cost);
    REPORT(path, "allreduce", 8, median(sums, ROUNDS));
    for (int i = 0; i < count; i++) REPORT(path, "trip", sizes[i], median(trips[i], ROUNDS));
    for (int i = 0; i < count; i++) REPORT(path, "swap", sizes[i], median(swaps[i], ROUNDS));
}

/* All ranks of a host pass a large message round a ring. */
static double ring(MPI_Comm host, int bytes) {
    double times[ROUNDS];
    int me, size;
    MPI_Comm_rank(host, &me);
    MPI_Comm_size(host, &size);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Barrier(host);
        double start = MPI_Wtime();
        for (int i = 0; i < 16; i++) {
            MPI_Sendrecv(i % 2 ? in : out, bytes, MPI_BYTE, (me + 1) % size, DATA, i % 2 ? out : in, bytes, MPI_BYTE,
                         (me + size - 1) % size, DATA, host, IGNORE);
        }
        times[round] = (MPI_Wtime() - start) / 16;
    }
    return median(times, ROUNDS);
}

/* A barrier in which those who wait leave the cores to those who measure. */
static void doze(void) {
    MPI_Request request;
    MPI_Ibarrier(WORLD, &request);
    for (int done = 0; MPI_Test(&request, &done, IGNORE), !done;) usleep(1000);
}

int main(int argc, char **argv) {
    MPI_Comm host, pair;
    int ranks, neighbours, first;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &neighbours);
    MPI_Allreduce(&rank, &first, 1, MPI_INT, MPI_MIN, host);
    out = memset(malloc(LARGEST), 1, LARGEST);
    in = memset(malloc(LARGEST), 2, LARGEST);

    for (int far = 0; far <= 1; far++) {
        int offer = rank > 0 && (first != 0) == far ? rank : ranks, peer;
        MPI_Allreduce(&offer, &peer, 1, MPI_INT, MPI_MIN, WORLD);
        int measures = peer < ranks && (rank == 0 || rank == peer);
        MPI_Comm_split(WORLD, measures, rank, &pair);
        if (measures) measure(far ? "network" : "memory", peer - rank, pair);
        doze();
    }
    double time = first == 0 && neighbours > 1 ? ring(host, LARGEST / 4) : 0;
    if (rank == 0) {
        REPORT("host", "ring", LARGEST / 4, time);
        REPORT("host", "ranks", neighbours, 0.0);
    }
    doze();
    return MPI_Finalize();
}
