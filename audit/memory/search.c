/* Joins the roots to the heap's own search, and keeps only what is certain. */
#include "audit/memory/search.h"

#include "audit/memory/reach.h"
#include "base/section.h"
#include "finding/record/store.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    /* How many pointers haft may have failed to see. */
    IN_REGISTERS = 64,
    IN_REQUEST_QUEUE = 64,
};

static int exit_status;

static void make_readable(int signal, siginfo_t *fault, void *context)
{
    (void)signal, (void)context;
    static uintptr_t last_page = UINTPTR_MAX;
    static uint32_t attempts;
    const uintptr_t size = haft_page_size(), page = (uintptr_t)fault->si_addr & -size;
    attempts = page == last_page ? attempts + 1 : 0;
    last_page = page;
    if (attempts == 0)
        syscall(SYS_mprotect, page, size, PROT_READ);
    else if (attempts == 1) /* with the default key */
        syscall(SYS_pkey_mprotect, page, size, PROT_READ | PROT_WRITE, 0);
    else if (attempts == 2)
        syscall(SYS_mmap, page, size, PROT_READ | PROT_WRITE,
                MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    else
        syscall(SYS_exit_group, exit_status);
}

void audit_survive_faults(int status)
{
    exit_status = status;
    const struct sigaction action = {.sa_sigaction = make_readable, .sa_flags = SA_SIGINFO};
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGBUS, &action, NULL);
}

static bool drop_reachable(haft_leaks *lost, const audit_roots *roots)
{
    size_t count = 1;
    HAFT_EACH_REGION (each, &roots->ranges, 0, UINTPTR_MAX)
        count++;
    haft_range *const ranges = haft_pages_map(count * sizeof *ranges, 0);
    if (!ranges || roots->failed)
        return false;
    count = 0;
    HAFT_EACH_REGION (each, &roots->ranges, 0, UINTPTR_MAX)
        ranges[count++] = (haft_range){(const void *)each->start, each->end - each->start};
    return audit_find_unreachable(lost, ranges, count);
}

/* `roots` has been changed to say, for each item, whether it is doubtful. */
static bool is_certain(const haft_leak *item, void *census)
{
    const haft_leaks *const lost = census;
    return !lost->roots[item - lost->items];
}

/* Each of the @p unseen_pointers might hold one block and all that it leads to, so only the sites
 * that lost more than that many are kept. Returns false without memory. */
static bool keep_certain(haft_leaks *lost, uint64_t unseen_pointers)
{
    haft_site_id last_site = 0;
    for (size_t i = 0; i < lost->count; i++)
        last_site = (haft_site_id)haft_max(last_site, lost->items[i].site);
    uint32_t *const roots_at_site = haft_pages_map((last_site + 1) * sizeof(uint32_t), 0);
    uint32_t *const roots = haft_leaks_roots(lost);
    if (!roots_at_site || !roots)
        return false;
    for (uint32_t i = 0; i < lost->count; i++)
        roots_at_site[lost->items[i].site] += roots[i] == i;
    for (uint32_t i = 0; i < lost->count; i++)
        roots[i] = roots_at_site[lost->items[roots[i]].site] <= unseen_pointers;
    lost->roots = roots;
    haft_leaks_filter(lost, is_certain, lost);
    lost->roots = NULL;
    haft_pages_unmap(roots, lost->capacity * sizeof *roots);
    return true;
}

bool audit_find_lost(haft_leaks *lost, const audit_threads *threads,
                     const audit_allocator *allocator)
{
    haft_sections_pause();
    const audit_roots roots = audit_roots_find(threads, allocator);
    bool searched = drop_reachable(lost, &roots);
    const size_t unreached = lost->count;
    const uint64_t unseen = (uint64_t)threads->unstopped * IN_REGISTERS +
                            (uint64_t)roots.request_queues * IN_REQUEST_QUEUE;
    if (searched && unseen && unreached)
        searched = keep_certain(lost, unseen);
    haft_sections_resume();
    if (searched && (threads->unstopped || lost->count < unreached))
        haft_store_unchecked(
            HAFT_GAP_PARTIAL, AUDIT_LEAKS " from lines that lost only a few blocks", "%s",
            threads->unstopped
                ? "a thread could not be stopped, and its registers may point to them"
                : "the kernel may hold pointers to them for asynchronous input or output");
    return searched;
}
