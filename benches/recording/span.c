/* Preloaded into an unrecorded run, prints each rank's seconds from MPI_Init to MPI_Finalize. */
#include <mpi.h>
#include <stdio.h>

static double start;

int MPI_Init(int *argc, char ***argv) {
    int error = PMPI_Init(argc, argv);
    start = PMPI_Wtime();
    return error;
}

int MPI_Finalize(void) {
    printf("span %.6f\n", PMPI_Wtime() - start);
    fflush(stdout);
    return PMPI_Finalize();
}
