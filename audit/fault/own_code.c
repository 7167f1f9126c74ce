/* Sorts modules into kinds, and reads a stack by those. */
#include "audit/fault/own_code.h"

#include "audit/hook/hook.h"
#include "audit/hook/names.h"
#include "audit/memory/context.h"
#include "base/launcher.h"

#include <sys/auxv.h>

enum {
    SCRIPT_DEPTH = 2,
    REMEMBERED_MODULES = 1024,
    KIND_BITS = 8,
};

typedef enum module_kind {
    SYSTEMS_CODE,
    OWN_LIBRARY,
    OWN_PROGRAM,
    MPI,
    AUDITOR,
    LOADER,
    SYSTEMS_SCRIPT,
    OWN_SCRIPT,
    IMPORTER, /* Python's, whose blocks are the interpreter's own */
} module_kind;

static atomic_bool has_own_code;

/* On a cluster, MPI and its components lie outside the system's folders too. */
static bool is_mpis(const char *path)
{
    return haft_is_part_of_mpi(path) || audit_starts_with(basename(path), "mca_") ||
           audit_starts_with(basename(path), "libmca_");
}

static bool is_interpreter(const char *path)
{
    return audit_starts_with(basename(path), "python3") ||
           audit_starts_with(basename(path), "libpython3");
}

/* Python counts as the system's wherever it is installed. */
static bool is_systems(const char *path)
{
    return haft_is_system_file(path) || is_interpreter(path);
}

static module_kind find_kind(const haft_module *module)
{
    if (haft_script_function(module->build_id))
        return *module->path == '<'       ? IMPORTER
               : is_systems(module->path) ? SYSTEMS_SCRIPT
                                          : OWN_SCRIPT;
    if (module == haft_module_at(&has_own_code))
        return AUDITOR;
    /* The program that the user asked to check may lie anywhere, as it does in a container. */
    if (module == haft_module_at((const void *)getauxval(AT_ENTRY)) && !audit_heap.is_helper &&
        !is_interpreter(module->path)) {
        has_own_code = true; /* the loader's list has no path for it */
        return OWN_PROGRAM;
    }
    if (*module->path && module == haft_module_at((const void *)getauxval(AT_BASE)))
        return LOADER;
    return is_mpis(module->path) ? MPI : is_systems(module->path) ? SYSTEMS_CODE : OWN_LIBRARY;
}

/* A large program asks this for millions of frames. One word holds a module and its kind. */
static module_kind kind_of(const haft_module *module)
{
    static _Atomic uint64_t remembered[REMEMBERED_MODULES];
    _Atomic uint64_t *const place = &remembered[haft_mix((uintptr_t)module) % REMEMBERED_MODULES];
    uint64_t word = haft_peek(place);
    if (word >> KIND_BITS != (uintptr_t)module) {
        word = (uint64_t)(uintptr_t)module << KIND_BITS | find_kind(module);
        haft_poke(place, word);
    }
    return (module_kind)(uint8_t)word;
}

/* What libraries take as they are loaded would use up the budgets before main begins. */
static bool is_loading(haft_stack stack)
{
    for (uint32_t i = 0; i < stack.count; i++)
        if (kind_of(stack.frames[i]->module) == LOADER)
            return true;
    return false;
}

static bool is_own_code(haft_stack stack, uint32_t depth)
{
    for (uint32_t i = 0; i < stack.count && i < depth; i++) {
        const module_kind kind = kind_of(stack.frames[i]->module);
        if (kind == MPI)
            return false;
        if (kind == OWN_PROGRAM || (kind == OWN_LIBRARY && !is_loading(stack)))
            return true;
        depth += kind == AUDITOR;
    }
    return false;
}

static bool is_own_script(haft_stack stack)
{
    for (uint32_t i = 0, seen = 0; i < stack.count && seen < SCRIPT_DEPTH; i++) {
        const module_kind kind = kind_of(stack.frames[i]->module);
        if (kind == OWN_SCRIPT || kind == IMPORTER)
            return kind == OWN_SCRIPT;
        seen += kind == SYSTEMS_SCRIPT;
    }
    return false;
}

audit_taker audit_taker_at(haft_site_id site, uint32_t depth)
{
    const haft_return_point *frames[HAFT_STACK_LIMIT];
    const haft_stack stack = haft_site_stack(site, frames);
    return is_own_code(stack, depth)                           ? AUDIT_TAKER_OWN_CODE
           : audit_python_is_present() && is_own_script(stack) ? AUDIT_TAKER_OWN_SCRIPT
                                                               : AUDIT_TAKER_OTHER;
}

bool audit_has_own_code(void)
{
    return has_own_code;
}

static bool is_users(const audit_elf *module, void *unused)
{
    (void)unused;
    return strchr(module->path, '/') && !haft_is_system_file(module->path) &&
           !audit_elf_is_auditor(module);
}

static void look_for_own_code(void)
{
    if (!has_own_code && !audit_heap.observes && audit_find_module(is_users, NULL))
        has_own_code = true;
}
AUDIT_WATCH_LIBRARIES(look_for_own_code);
