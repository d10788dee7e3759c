/* What shmem.c needs of the library's header. */
#if __has_include(<shmem.h>)
#include <shmem.h>
#include <stdint.h>

#define HIDDEN __attribute__((visibility("hidden")))

/* The outcomes that pass a wait's test, as the sum of 1 for less, 2 for equal and 4 for greater. */
HIDDEN int comparison(int code) {
    switch (code) {
    case SHMEM_CMP_LT: return 1;
    case SHMEM_CMP_EQ: return 2;
    case SHMEM_CMP_LE: return 3;
    case SHMEM_CMP_GT: return 4;
    case SHMEM_CMP_NE: return 5;
    default: return 6;
    }
}

/* Open MPI 5 has these calls of OpenSHMEM 1.5, though it says 1.4. */
#ifdef SHMEM_SIGNAL_ADD
/* A variable holds it, which a program that uses only MPI does not have. */
#pragma weak oshmem_team_world
#ifndef SHMEM_TEAM_WORLD
#pragma weak SHMEM_TEAM_WORLD
#endif
HIDDEN void *world_team(void) { return (void *)(intptr_t)SHMEM_TEAM_WORLD; }
HIDDEN int signal_adds(int operation) { return operation == SHMEM_SIGNAL_ADD; }
#else
HIDDEN void *world_team(void) { return NULL; }
HIDDEN int signal_adds(int operation) { return operation; }
#endif
#endif
