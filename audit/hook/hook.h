/* How the auditor gets between a program and a library, whenever that library is loaded.
 *
 * The library's own dynamic symbols are pointed at the wrappers, after the loader has relocated it
 * and before its constructors run. From then on the loader itself gives out a wrapper wherever it
 * would have given out the function: to lazy calls, later libraries, dlsym, dlvsym and
 * RTLD_DEEPBIND. Addresses that it has already stored are rewritten. So a function that the library
 * lacks stays missing, and no way to one that it has leads past the auditor.
 *
 * To follow a library, a file needs only its wrappers and one table:
 *
 *     AUDIT_HOOK_LIBRARY("pool_create", AUDIT_HOOK(pool_take), AUDIT_HOOK(pool_give));
 *
 * All of this runs in every process of a job, before most constructors, and must not allocate. */
#ifndef HAFT_AUDIT_HOOK_HOOK_H
#define HAFT_AUDIT_HOOK_HOOK_H

#include "audit/hook/elf.h"

typedef struct audit_hook {
    const char *name;
    const void *wrapper;
    void *original; /* a function pointer's address; it is set before the wrapper can be called */
} audit_hook;

/* The row for a wrapper called wrap_NAME, which calls the library through real_NAME. */
#define AUDIT_HOOK(name)                               \
    {                                                  \
#name, (const void *)wrap_##name, &real_##name \
    }

/* Applies these rows to the first library that defines the symbol @p mark. */
#define AUDIT_HOOK_LIBRARY(mark, ...)                          \
    static void hook_library(void)                             \
    {                                                          \
        static const audit_hook hooks[] = {__VA_ARGS__};       \
        audit_hook_by_mark(mark, hooks, HAFT_COUNT_OF(hooks)); \
    }                                                          \
    AUDIT_WATCH_LIBRARIES(hook_library)

/* Has @p function, which takes and returns nothing, called when the process starts and whenever
 * libraries have been loaded since. errno is kept for it. */
#define AUDIT_WATCH_LIBRARIES(function)                                                        \
    __attribute__((section("audit_watchers"), used)) static void (*watcher_##function)(void) = \
        function

void audit_hook_by_mark(const char *mark, const audit_hook *hooks, size_t count);
void audit_hook_library(const audit_elf *library, const audit_hook *hooks, size_t count);

/* The same for the C library, and for libpthread, which before glibc 2.34 has some of it. */
void audit_hook_c_library(const audit_hook *hooks, size_t count);

/* For a library whose functions no fixed table can list. @p edit calls audit_hook_redirect for each
 * symbol that it wants. Returns false if it did, or if the system refused a change. */
bool audit_hook_edit(const audit_elf *library,
                     bool (*edit)(const audit_elf *library, const void *argument),
                     const void *argument);

/* Returns false if @p symbol is not a plain function, or there is no wrapper. */
bool audit_hook_redirect(const audit_elf *library, audit_symbol *symbol, uintptr_t wrapper);

#endif
