/* Finds where the program made a call, and numbers those places. The caller holds the log's lock. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <unwind.h>

#include "log.h"

/* A return address, with the wrapper that was called. */
static struct place {
    const void *address;
    const char *function;
    /* The site's number, from 1; or 0 within a binding, such as that for Fortran, which calls for the program. */
    int site;
    /* In a binding: how many words above the wrapper's frame the program's return address lay last time, or 0. */
    int distance;
} places[1 << 15];
enum { PLACES = sizeof places / sizeof *places };
static int used, sites;

static struct place *slot(const void *address, const char *function) {
    size_t at = ((uintptr_t)address * UINT64_C(0x9e3779b97f4a7c15) >> 40) % PLACES;
    while (places[at].function && (places[at].address != address || places[at].function != function)) at = (at + 1) % PLACES;
    return places + at;
}

static int is_binding(const char *path) {
    static const char *const BINDINGS[] = {"libmpi.", "libmpi_", "libmpich", "libmpifort", "libmpicxx", "libfmpich", "liboshmem", "libcaf_"};
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    for (size_t i = 0; i < sizeof BINDINGS / sizeof *BINDINGS; i++)
        if (!strncmp(name, BINDINGS[i], strlen(BINDINGS[i]))) return 1;
    return strstr(name, "libtracewind.so") != NULL;
}

static void define(int site, const void *address, const char *function, const struct link_map *object) {
    static char path[PATH_MAX];
    struct stat file = {0};
    if (!object || !realpath(*object->l_name ? object->l_name : "/proc/self/exe", path) || stat(path, &file)) *path = 0;
    /* The byte before a return address is part of the call. */
    int64_t offset = object ? (uintptr_t)address - object->l_addr - 1 : 0;
    aside(NEW_SITE);
    NUMBERS(site, offset, file.st_size, file.st_mtime, strlen(function));
    text(function);
    text(path);
}

/* The place of an address, which is entered if it is new. NULL once the table is full. */
static struct place *find(const void *address, const char *function) {
    struct place *place = slot(address, function);
    if (place->function) return place;
    if (used > PLACES / 2) return NULL;
    int program_errno = errno;
    Dl_info info;
    struct link_map *object = NULL;
    if (!dladdr1(address, &info, (void **)&object, RTLD_DL_LINKMAP)) object = NULL;
    used++;
    *place = (struct place){address, function, object && is_binding(object->l_name) ? 0 : ++sites, 0};
    if (place->site) define(place->site, address, function, object);
    errno = program_errno;
    return place;
}

struct search { const struct caller *caller; struct place *binding; int site; };

static _Unwind_Reason_Code look_at(struct _Unwind_Context *context, void *argument) {
    struct search *search = argument;
    void *address = (void *)_Unwind_GetIP(context), **stack = (void **)_Unwind_GetCFA(context);
    if (stack <= search->caller->frame) return _URC_NO_REASON;
    struct place *place = find(address, search->caller->function);
    if (place && !place->site) return _URC_NO_REASON;
    search->site = place ? place->site : 0;
    /* That is where a call leaves it on x86. Elsewhere the stack is unwound every time. */
    if (stack[-1] == address && stack - search->caller->frame < 1024) search->binding->distance = stack - 1 - search->caller->frame;
    return _URC_END_OF_STACK;
}

int site_of(const struct caller *caller) {
    struct place *place = find(caller->address, caller->function);
    if (!place || place->site) return place ? place->site : 0;
    /* Unwinding takes microseconds, and a binding's frame has the same size each time. */
    int known = place->distance ? slot(caller->frame[place->distance], caller->function)->site : 0;
    if (known) return known;
    struct search search = {caller, place, 0};
    _Unwind_Backtrace(look_at, &search);
    return search.site;
}
