/* Six programs that are too small for two ranks, and so mostly communicate. */
#define _GNU_SOURCE
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "probe.h"

#define WORLD MPI_COMM_WORLD
/* Each program takes its steps divided by `brevity`. */
static int rank, ranks, brevity;

static double *filled(int count) {
    double *values = malloc(count * sizeof *values);
    for (int i = 0; i < count; i++) values[i] = sin(i + rank);
    return values;
}

/* Heat spreads round a ring of thin strips: halos of 2 KiB. */
static double jacobi(void) {
    enum { WIDTH = 256, ROWS = 2, STEPS = 200000 };
    double *old = filled((ROWS + 2) * WIDTH), *new = filled((ROWS + 2) * WIDTH);
    int up = (rank + 1) % ranks, down = (rank + ranks - 1) % ranks;
    for (int step = 0; step < STEPS / brevity; step++) {
        MPI_Request requests[4];
        MPI_Irecv(old, WIDTH, MPI_DOUBLE, down, 0, WORLD, requests);
        MPI_Irecv(old + (ROWS + 1) * WIDTH, WIDTH, MPI_DOUBLE, up, 1, WORLD, requests + 1);
        MPI_Isend(old + ROWS * WIDTH, WIDTH, MPI_DOUBLE, up, 0, WORLD, requests + 2);
        MPI_Isend(old + WIDTH, WIDTH, MPI_DOUBLE, down, 1, WORLD, requests + 3);
        MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
        for (int i = WIDTH; i < (ROWS + 1) * WIDTH; i++) {
            new[i] = (old[i - 1] + old[i + 1] + old[i - WIDTH] + old[i + WIDTH]) / 4 + 1e-3;
        }
        double *swap = old;
        old = new, new = swap;
    }
    return old[WIDTH];
}

/* The power method on a short vector: an allreduce of 8 bytes in each step. */
static double power(void) {
    enum { LENGTH = 16, STEPS = 1000000 };
    double *vector = filled(LENGTH), norm = 1;
    for (int step = 0; step < STEPS / brevity; step++) {
        double sum = 0, scale = 1 / sqrt(norm);
        for (int i = 0; i < LENGTH; i++) vector[i] = vector[i] * scale + 1e-3, sum += vector[i] * vector[i];
        MPI_Allreduce(&sum, &norm, 1, MPI_DOUBLE, MPI_SUM, WORLD);
    }
    return norm;
}

/* A field is scaled and handed on: messages of 256 KiB. */
static double shift(void) {
    enum { LENGTH = 32768, STEPS = 8000 };
    double *mine = filled(LENGTH), *theirs = filled(LENGTH);
    for (int step = 0; step < STEPS / brevity; step++) {
        MPI_Sendrecv(mine, LENGTH, MPI_DOUBLE, (rank + 1) % ranks, 0, theirs, LENGTH, MPI_DOUBLE,
                     (rank + ranks - 1) % ranks, 0, WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < LENGTH; i++) mine[i] = theirs[i] / 2 + 1;
    }
    return mine[0];
}

/* A wavefront goes to and fro, and only one rank works at a time: messages of 64 KiB. */
static double sweep(void) {
    enum { LENGTH = 8192, STEPS = 10000 };
    double *front = filled(LENGTH);
    for (int step = 0; step < 2 * (STEPS / brevity); step++) {
        int way = step % 2 ? -1 : 1, from = rank - way, to = rank + way;
        if (from >= 0 && from < ranks) MPI_Recv(front, LENGTH, MPI_DOUBLE, from, 0, WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < LENGTH; i++) front[i] = front[i] / 2 + 1;
        if (to >= 0 && to < ranks) MPI_Send(front, LENGTH, MPI_DOUBLE, to, 0, WORLD);
    }
    return front[0];
}

/* A matrix is scaled and transposed: an all-to-all of 12 KiB blocks. */
static double transpose(void) {
    enum { BLOCK = 1536, STEPS = 60000 };
    double *rows = filled(BLOCK * ranks), *columns = filled(BLOCK * ranks);
    for (int step = 0; step < STEPS / brevity; step++) {
        MPI_Alltoall(rows, BLOCK, MPI_DOUBLE, columns, BLOCK, MPI_DOUBLE, WORLD);
        for (int i = 0; i < BLOCK * ranks; i++) rows[i] = columns[i] / 2 + 1;
    }
    return rows[0];
}

/* A worker asks a server, in messages of 8 B to 3 KiB. */
static double query(void) {
    enum { LONGEST = 384, STEPS = 400000 };
    double *values = filled(LONGEST);
    for (int step = 0; step < STEPS / brevity && rank < 2; step++) {
        int length = 1 + step * 37 % LONGEST;
        if (rank) MPI_Send(values, length, MPI_DOUBLE, 0, 0, WORLD);
        MPI_Recv(values, LONGEST, MPI_DOUBLE, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < length; i++) values[i] = values[i] / 2 + 1;
        if (!rank) MPI_Send(values, length, MPI_DOUBLE, 1, 0, WORLD);
    }
    return values[0];
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    brevity = atoi(argv[2]);
    probe();
#define RUN(program) if (!strcmp(argv[1], #program)) printf("%g\n", program())
    RUN(jacobi);
    RUN(power);
    RUN(shift);
    RUN(sweep);
    RUN(transpose);
    RUN(query);
    probe();
    return MPI_Finalize();
}
