/* Works out which MPI a process uses, and loads the layer built for it. That waits for the first
 * MPI call: by then the library is there even if it came by dlopen, as Python's does, and a
 * process that never calls MPI is left alone. */
#include "audit/gate.h"

#include <ctype.h>
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

/* Each MPI, and a symbol that only it has. MPICH's is part of the ABI that its relatives share. */
static const struct flavour {
    const char *name;
    const char *symbol;
} flavours[] = {
    {"mpich", "MPIR_Dup_fn"},
    {"openmpi", "ompi_mpi_comm_world"},
};

/* Every MPI has this, and the gate does not hide it. */
#define MPI_MARK "PMPI_Initialized"

/* What a function returns that this process's MPI does not have: any failure will do. */
#define MISSING_FUNCTION 1

/* Recursive, because starting the layer calls MPI, which may call itself through the gate. */
static pthread_mutex_t binding = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static void *mpi_library; /* never closed; NULL while the process has none */
static const audit_layer *_Atomic layer;
static atomic_uint unloads;
static char own_folder[PATH_MAX];

static bool same_module(const void *one, const void *other)
{
    Dl_info first, second;
    return one == other ||
           (dladdr(one, &first) && dladdr(other, &second) && first.dli_fbase == second.dli_fbase);
}

typedef struct module_search {
    size_t skip;
    char path[PATH_MAX];
} module_search;

static int copy_module_path(struct dl_phdr_info *module, size_t size, void *argument)
{
    (void)size;
    module_search *search = argument;
    if (search->skip-- > 0)
        return 0;
    snprintf(search->path, sizeof search->path, "%s", module->dlpi_name);
    return 1;
}

/* The first definition of @p name after the gate's, even in a library opened with RTLD_LOCAL. */
static void *find_anywhere(const char *name)
{
    void *found = dlsym(RTLD_NEXT, name);
    /* One module a pass: dlopen may not be called under dl_iterate_phdr's lock. */
    for (size_t index = 1; !found; index++) {
        module_search search = {.skip = index};
        if (!dl_iterate_phdr(copy_module_path, &search))
            break;
        void *module = dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
        if (!module)
            continue;
        found = dlsym(module, name);
        if (found && same_module(found, &unloads))
            found = NULL;
        dlclose(module);
    }
    return found;
}

static void *find_function(const char *name)
{
    void *found = dlsym(RTLD_NEXT, name);
    return found ? found : dlsym(mpi_library, name);
}

/* An executable may hold its own copy of a library's variable, which is then the one that counts.
 */
static void *find_data(const char *name)
{
    void *found = dlsym(RTLD_DEFAULT, name);
    return found ? found : dlsym(mpi_library, name);
}

/* The MPI that HAFT_MPI names, or NULL. The layer's copy of the library reports a bad value. */
static const struct flavour *forced_flavour(void)
{
    const char *text = getenv("HAFT_MPI");
    while (text && isspace((unsigned char)*text))
        text++;
    for (size_t i = 0; text && i < sizeof flavours / sizeof *flavours; i++) {
        size_t length = strlen(flavours[i].name);
        if (strncasecmp(text, flavours[i].name, length) == 0 &&
            text[length + strspn(text + length, " \t\r\n")] == '\0')
            return &flavours[i];
    }
    return NULL;
}

static const struct flavour *choose_flavour(const char *path)
{
    const struct flavour *forced = forced_flavour(), *seen = NULL;
    for (size_t i = 0; i < sizeof flavours / sizeof *flavours; i++)
        if (dlsym(mpi_library, flavours[i].symbol))
            seen = &flavours[i];
    if (forced && seen && forced != seen) {
        fprintf(stderr, "haft: not auditing: %s was asked for, but %s is %s\n", forced->name, path,
                seen->name);
        return NULL;
    }
    if (!forced && !seen)
        fprintf(stderr,
                "haft: not auditing: %s is neither MPICH nor Open MPI; if it has the binary "
                "interface of one, name that with --mpi\n",
                path);
    return forced ? forced : seen;
}

/* A library's constructor may call MPI before the gate's has run. */
static void find_own_folder(void)
{
    Dl_info self;
    if (!own_folder[0] && dladdr(&unloads, &self) && realpath(self.dli_fname, own_folder))
        *strrchr(own_folder, '/') = '\0';
}

static void load_layer(void)
{
    static const audit_gate gate = {find_function, find_data, &unloads};
    Dl_info mpi;
    void *mark = find_anywhere(MPI_MARK);
    /* A stub library for serial builds has no PMPI names, and nothing to audit. */
    if (!mark || !dladdr(mark, &mpi))
        return;
    mpi_library = dlopen(mpi.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    const struct flavour *flavour = mpi_library ? choose_flavour(mpi.dli_fname) : NULL;
    if (!flavour)
        return;

    char path[PATH_MAX + 64];
    find_own_folder();
    snprintf(path, sizeof path, "%s/libhaft-audit-%s.so", own_folder, flavour->name);
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const audit_layer *loaded = module ? dlsym(module, "haft_audit_layer") : NULL;
    if (!loaded)
        fprintf(stderr, "haft: not auditing: no usable layer for %s: %s\n", flavour->name,
                dlerror());
    else if (loaded->start(&gate))
        layer = loaded;
}

static audit_word pass_on(audit_call *call)
{
    const audit_word *a = call->arguments;
    audit_function *real = (audit_function *)call->entry->real;
    /* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): the callee ignores surplus words */
    return real(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12]);
}

static audit_word refuse_missing(audit_call *call)
{
    (void)call;
    return MISSING_FUNCTION;
}

/* Whether @p entry leads to another PMPI tool. That gets the call untouched, and the auditor
 * sees it when the tool passes it on under the PMPI name. */
static bool leads_to_tool(const audit_entry *entry, const char *name)
{
    char twin_name[64];
    snprintf(twin_name, sizeof twin_name, "P%s", name);
    const void *twin = entry->is_twin ? NULL : find_function(twin_name);
    return twin && !same_module(entry->real, twin);
}

static audit_handler *choose_handler(audit_entry *entry, audit_row row, const char *name)
{
    if (!mpi_library)
        load_layer();
    const audit_layer *auditor = layer;
    entry->real = mpi_library ? find_function(name) : find_anywhere(name);
    if (!entry->real) {
        fprintf(stderr, "haft: %s was called, but no loaded library defines it\n", name);
        return refuse_missing;
    }
    if (!auditor)
        return pass_on;
    if (!leads_to_tool(entry, name))
        return auditor->bind(entry, row);
    auditor->note_tool(entry->real);
    return pass_on;
}

audit_handler *audit_gate_bind(audit_entry *entry, audit_row row, const char *name)
{
    int saved_errno = errno;
    pthread_mutex_lock(&binding);
    audit_handler *handler = entry->handler;
    if (!handler) {
        handler = choose_handler(entry, row, name);
        /* Pairs with the acquire in each symbol. A missing function may yet be loaded. */
        if (handler != refuse_missing)
            atomic_store_explicit(&entry->handler, handler, memory_order_release);
        dlerror(); /* the failed look-ups are not the program's */
    }
    pthread_mutex_unlock(&binding);
    errno = saved_errno;
    return handler;
}

/* Stacks are cached by address, and other code may come to lie where a library was. */
__attribute__((visibility("default"))) int dlclose(void *handle)
{
    int (*real)(void *) = (int (*)(void *))dlsym(RTLD_NEXT, "dlclose");
    int result = real(handle);
    unloads++;
    return result;
}

static void end(int status, void *unused)
{
    (void)unused;
    const audit_layer *auditor = layer;
    if (auditor)
        auditor->end(status);
}

/* This runs before libc registers the handler that calls destructors, so `end` runs after them
 * all. atexit would tie it to this library's own destructor. */
__attribute__((constructor)) static void begin(void)
{
    find_own_folder(); /* before the program can change its directory */
    on_exit(end, NULL);
}
