/* Prints how far apart the two ranks' cores are just now, as the microseconds that 8 bytes take. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

static void probe(void) {
    enum { TRIPS = 20, TRIES = 10 };
    int rank;
    double word = 0, least = 1;
    /* The library's own functions, since the recorder takes the place of the PMPI ones too. */
    Dl_info found;
    dladdr(dlsym(RTLD_DEFAULT, "PMPI_Wtick"), &found);
    void *library = dlopen(found.dli_fname, RTLD_NOW);
    __typeof__(PMPI_Send) *send = dlsym(library, "PMPI_Send");
    __typeof__(PMPI_Recv) *receive = dlsym(library, "PMPI_Recv");
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < TRIES; i++) {
        double start = PMPI_Wtime();
        for (int trip = 0; trip < TRIPS; trip++) {
            if (rank == 0) send(&word, 1, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
            receive(&word, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            if (rank == 1) send(&word, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
        }
        double time = (PMPI_Wtime() - start) / TRIPS / 2;
        if (time < least) least = time;
    }
    if (rank == 0) printf("probe %.3f\n", least * 1e6);
}
