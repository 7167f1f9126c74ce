/* Saves the blocks that the leak check could not reach. Nothing is judged here: every block is kept
 * with its stack, and so is what the command needs to know about the modules on those stacks. It
 * then decides which leaks are the program's, in cli/report/owner.c. */
#include "audit/heap/blame.h"

#include "audit/heap/heap.h"
#include "audit/hook/elf.h"
#include "audit/memory/context.h"
#include "audit/python.h"
#include "base/lock.h"
#include "finding/mark.h"
#include "finding/record/store.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MODULE_LIMIT = 4096,
    RECORD_LIMIT = 4 * PATH_MAX,
};

/* What is in the findings file already: modules, and a bit for each site. */
static const haft_module *saved[MODULE_LIMIT];
static uint8_t done[HAFT_SITE_LIMIT / CHAR_BIT];
static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_HEAP);

/* The name by which Python imports an extension module, such as numpy.linalg.lapack_lite; else "".
 * As for Python, a folder is a package if it has an __init__.py. */
static const char *python_name(const audit_elf *module, const char *path)
{
    static char name[PATH_MAX];
    if (audit_elf_find(module, "Py_Initialize"))
        return HAFT_PYTHON_INTERPRETER;
    const char *const file = basename(path);
    const int stem = (int)strcspn(file, ".");
    snprintf(name, sizeof name, "PyInit_%.*s", stem, file);
    if (!audit_elf_find(module, name))
        return "";
    const char *start = file;
    while (start > path + 1) {
        snprintf(name, sizeof name, "%.*s__init__.py", (int)(start - path), path);
        if (syscall(SYS_faccessat, AT_FDCWD, name, F_OK) != 0)
            break;
        for (start--; start > path && start[-1] != '/';)
            start--;
    }
    snprintf(name, sizeof name, "%.*s", (int)(file - start) + stem, start);
    for (char *slash = name; (slash = strchr(slash, '/'));)
        *slash = '.';
    return name;
}

/* Packs the names that the dynamic section has under @p tag. Returns whether there was one. */
static bool pack_names(haft_packer *record, const audit_elf *module, ElfW(Sxword) tag)
{
    const uint64_t before = record->size;
    for (const ElfW(Dyn) *entry = module->dynamic; entry && entry->d_tag != DT_NULL; entry++) {
        const char *const name = entry->d_tag == tag ? module->names + entry->d_un.d_val : NULL;
        if (name && record->size + strlen(name) + PATH_MAX + 3 < RECORD_LIMIT)
            haft_pack_text(record, name);
    }
    return record->size > before;
}

static void save_module(const haft_module *module, const void *address)
{
    size_t place = 0;
    while (place < MODULE_LIMIT && saved[place] && saved[place] != module)
        place++;
    if (place == MODULE_LIMIT || saved[place] || !module || !*module->path)
        return;
    saved[place] = module;

    const bool loaded = haft_module_holds(module, address);
    const audit_elf elf = audit_elf_at(loaded ? address : NULL);
    const uint32_t as_program =
        HAFT_MODULE_EXECUTABLE | (audit_has_fortran_main() ? HAFT_MODULE_FORTRAN_MAIN : 0);
    const uint32_t flags = (loaded ? 0 : HAFT_MODULE_UNLOADED) |
                           (audit_heap.is_command ? 0 : HAFT_MODULE_IN_HELPER) |
                           (audit_elf_contains(&elf, getauxval(AT_ENTRY)) ? as_program : 0);
    static unsigned char bytes[RECORD_LIMIT];
    haft_packer record = {.bytes = bytes};
    haft_pack(&record, &flags, sizeof flags);
    haft_pack_text(&record, module->path);
    /* An unloaded library is only known by the name that it was loaded under, as is the auditor. */
    if (!pack_names(&record, &elf, DT_SONAME))
        haft_pack_text(&record,
                       loaded && !audit_elf_is_auditor(&elf) ? "" : basename(module->path));
    haft_pack_text(&record, python_name(&elf, module->path));
    pack_names(&record, &elf, DT_NEEDED);
    haft_store_append(HAFT_RECORD_MODULE, bytes, record.size, "");
}

static void save_modules_of(haft_site_id site)
{
    if (done[site / CHAR_BIT] >> site % CHAR_BIT & 1)
        return;
    done[site / CHAR_BIT] |= 1U << site % CHAR_BIT;
    haft_store_header_get(true);
    const haft_return_point *frames[HAFT_STACK_LIMIT];
    const uint32_t count = haft_site_stack(site, frames).count;
    for (uint32_t index = 0; index < count; index++) {
        if (haft_script_function(frames[index]->module->build_id))
            save_module(haft_module_at(audit_python_code()), audit_python_code());
        else
            save_module(frames[index]->module, frames[index]->address);
    }
}

void audit_save_modules_of(haft_site_id site)
{
    haft_lock_take(&lock);
    save_modules_of(site);
    haft_lock_drop(&lock);
}

/* A forked child has a file of its own. */
static void forget_the_parents(void)
{
    if (!saved[0])
        return;
    memset((void *)saved, 0, sizeof saved);
    memset(done, 0, sizeof done);
}

__attribute__((constructor)) static void watch_forks(void)
{
    static haft_fork_hooks hooks = {.rank = HAFT_RANK_HEAP, .in_child = forget_the_parents};
    haft_fork_watch(&hooks);
}

static void save_group(const haft_finding *group, void *unused)
{
    (void)unused;
    haft_store_finding(group, true);
}

/* What a forked child inherited is its parent's to report. */
static bool is_own(const haft_leak *leak, void *unused)
{
    (void)unused;
    return leak->number > haft_mark_of_birth();
}

void audit_report_lost(haft_leaks *lost)
{
    haft_leaks_filter(lost, is_own, NULL);
    for (size_t index = 0; index < lost->count; index++)
        save_modules_of(lost->items[index].site);
    haft_leaks_find_roots(lost);
    haft_leaks_each_group(lost, HAFT_LOST, save_group, NULL);
}
