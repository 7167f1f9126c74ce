/* The choice of a mode, and what stands in its way. */
#include "audit/heap/start.h"

#include "audit/fault/guards.h"
#include "audit/heap/blame.h"
#include "audit/heap/next.h"
#include "audit/hook/elf.h"
#include "audit/memory/context.h"
#include "audit/memory/sampling.h"
#include "audit/memory/space.h"
#include "audit/start.h"
#include "base/lock.h"
#include "trmem/large_map.h"
#include "trmem/traced.h"
#include "valgrind/annotate.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

enum {
    /* Enough to name the line of a free; a mistaken one gets the whole stack. */
    FREE_DEPTH = 4,
    /* A helper that never holds this much, and has nothing to report, leaves no file. */
    HELPER_IDLE_BYTES = 16 << 20,
};

/* The last part of the path of a process's executable, in @p path. */
static const char *executable_of(pid_t process, char path[static PATH_MAX])
{
    char link[32];
    snprintf(link, sizeof link, "/proc/%d/exe", process);
    const ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[length > 0 ? length : 0] = '\0';
    return basename(path);
}

/* Programs that only start the job. Their leaks must not fail it. A user's program may have any of
 * these common names, so the name alone is not enough. */
static bool is_shell_or_launcher(const char *path)
{
    static const char *const starts_programs[] = {"?(v)fork", "exec[lv]*", "posix_spawn*",
                                                  "@(orte|prte|opal|slurm|flux|PMIx)_*", NULL};
    const audit_elf program = audit_elf_at((const void *)getauxval(AT_ENTRY));
    const bool has_such_name = haft_is_launcher(path) || strcmp(basename(path), "haft") == 0;
    return (has_such_name && audit_elf_needs(&program, starts_programs)) ||
           (haft_is_system_file(path) && haft_role_of(path) != HAFT_ROLE_PROGRAM) ||
           audit_elf_find(&program, "shell_version_string"); /* bash, wherever it is installed */
}

typedef struct first_definer {
    const char *name;
    bool is_haft;
} first_definer;

static bool defines(const audit_elf *module, void *argument)
{
    first_definer *const first = argument;
    first->is_haft = audit_elf_is_auditor(module);
    return audit_elf_find(module, first->name);
}

/* Whether calls of @p name come straight to haft. */
static bool is_hafts(const char *name)
{
    first_definer first = {name, false};
    return audit_find_module(defines, &first) && first.is_haft;
}

/* Why this process's heap must be left alone, or NULL. */
static const char *find_obstacle(void)
{
    if (haft_tool_owns_malloc())
        return "a sanitizer or Valgrind has it";
    if (!is_hafts("malloc"))
        return "it has a malloc of its own";
    const audit_elf allocator = audit_elf_at((const void *)audit_next.malloc);
    if (audit_elf_find(&allocator, "mvapich2_minit"))
        return "MVAPICH2 insists on seeing each call of its own malloc";
    return audit_context_start() ? NULL : "it has used up its thread-specific keys";
}

/* In exact mode, free sees who calls it, unless the program has put one of its own in front. */
static void watch_loader(void)
{
    haft_loaded loader;
    const ElfW(Phdr) *const code = haft_loader_segment((const void *)_r_debug.r_brk, &loader);
    if (!code || !is_hafts("free"))
        return;
    audit_heap.loader_start = loader.bias + code->p_vaddr;
    audit_heap.loader_size = code->p_memsz;
    haft_loader_epoch++;
}

static audit_heap_mode begin_tracing(bool sampled)
{
    /* A sampled block stands for many, so a short quarantine holds it long enough. */
    if (sampled && !getenv("HAFT_QUARANTINE"))
        haft_option_set("HAFT_QUARANTINE", "64K");
    audit_start_library();
    /* Once, since getenv is unsafe later: the realloc inside setenv frees the environment. */
    haft_rank_choose(haft_rank());
    haft_large_host = (struct haft_large_host){true, sampled ? audit_sample_cover : NULL};
    haft_traced_follow_options();
    haft_totals_start_heap(sampled ? AUDIT_SAMPLE_INTERVAL : 0,
                           audit_heap.is_helper ? HELPER_IDLE_BYTES : 0, audit_spaces_look);
    audit_heap.observes = audit_observes();
    audit_heap.free_depth = (uint32_t)haft_min(audit_heap.depth, FREE_DEPTH);
    audit_heap.always_traced = sampled ? AUDIT_ALWAYS_SAMPLED : 0;
    audit_heap.fast = !sampled && haft_allowed_path != HAFT_PATH_GENERAL;
    if (!sampled) {
        watch_loader();
        audit_guards_start(audit_save_modules_of);
    }
    if (strcasecmp(getenv("UCX_MEM_MMAP_HOOK_MODE") ?: "", "reloc") == 0 && !audit_heap.is_helper)
        haft_store_unchecked(
            HAFT_GAP_PARTIAL, "mappings",
            "with UCX_MEM_MMAP_HOOK_MODE=reloc, UCX takes calls of mmap past haft");
    return sampled ? AUDIT_HEAP_SAMPLED : AUDIT_HEAP_EXACT;
}

static audit_heap_mode choose_mode(void)
{
    static char path[PATH_MAX];
    const uint64_t wanted = haft_option_value(HAFT_OPTION_HEAP);
    audit_heap.depth = audit_stack_depth(); /* a pool on a device needs it too */
    if (wanted == HAFT_HEAP_OFF || !*haft_option_text(HAFT_OPTION_OUT))
        return AUDIT_HEAP_OFF;
    audit_heap.is_command = strcmp(executable_of(getppid(), path), "haft") == 0;
    const char *const name = executable_of(getpid(), path);
    if (is_shell_or_launcher(path))
        return AUDIT_HEAP_OFF;
    /* A program that is run by naming the loader has that for its executable, and no AT_BASE. */
    audit_heap.is_helper =
        getauxval(AT_BASE) && !audit_heap.is_command && haft_is_system_file(path);
    const char *const obstacle = find_obstacle();
    if (!obstacle)
        return begin_tracing(wanted == HAFT_HEAP_SAMPLE || audit_observes());
    char what[NAME_MAX + 16];
    snprintf(what, sizeof what, "the heap of %.*s", NAME_MAX, name);
    haft_store_unchecked(audit_heap.is_helper ? HAFT_GAP_PARTIAL : HAFT_GAP_WHOLE, what, "%s",
                         obstacle);
    return AUDIT_HEAP_OFF;
}

void audit_heap_start(void)
{
    audit_next_find();
    /* The loader may allocate before the C library has an environment. */
    if (audit_heap.mode != AUDIT_HEAP_UNSTARTED || !environ || !audit_next.malloc)
        return;
    const int saved_errno = errno;
    audit_heap.mode = AUDIT_HEAP_STARTING;
    audit_heap.mode = choose_mode();
    audit_heap.sees_every_free = audit_heap.mode == AUDIT_HEAP_EXACT;
    if (audit_heap.mode == AUDIT_HEAP_OFF)
        audit_heap.always_traced = SIZE_MAX;
    else
        haft_fork_install();
    errno = saved_errno;
}

/* Fork handlers that are registered first run nearest to the fork, and haft's must be those: the
 * others may allocate, which they could not while haft holds its locks. */
int __register_atfork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void),
                      void *module)
{
    audit_next_find();
    /* An allocator's own handlers must be nearer still, since haft calls it under those locks. */
    if (!audit_is_other_allocator((const void *)before))
        audit_heap_start();
    return audit_next.__register_atfork(before, in_parent, in_child, module);
}
