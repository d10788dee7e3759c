/* The one thing that shmem.c needs of the library's header. */
#if __has_include(<shmem.h>)
#include <shmem.h>

/* The outcomes that pass a wait's test, as the sum of 1 for less, 2 for equal and 4 for greater. */
__attribute__((visibility("hidden"))) int comparison(int code) {
    switch (code) {
    case SHMEM_CMP_LT: return 1;
    case SHMEM_CMP_EQ: return 2;
    case SHMEM_CMP_LE: return 3;
    case SHMEM_CMP_GT: return 4;
    case SHMEM_CMP_NE: return 5;
    default: return 6;
    }
}
#endif
