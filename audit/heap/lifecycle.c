/* Whether and how this process's heap is traced; and the ends of its threads, and its own. */
#include "audit/heap/blame.h"
#include "audit/heap/blocks.h"
#include "audit/heap/leak_check.h"
#include "audit/heap/mappings.h"
#include "audit/heap/sampling.h"
#include "audit/heap/stop.h"
#include "audit/heap/touched.h"
#include "audit/hook/names.h"
#include "audit/start.h"
#include "base/launcher.h"
#include "base/options.h"
#include "base/output.h"
#include "finding/record/store.h"
#include "finding/report.h"
#include "trmem/heap.h"
#include "trmem/traced.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    /* Enough to name the line of a free; a mistaken one gets the whole stack. */
    FREE_DEPTH = 4,
    /* A helper that never holds this much, and has nothing to report, leaves no file. */
    HELPER_IDLE_BYTES = 16 << 20,
};

audit_heap_settings audit_heap = {.sees_every_free = true};
HAFT_THREAD_LOCAL audit_heap_thread audit_heap_self;

static pthread_key_t end_key;

void audit_heap_note(const char *format, ...)
{
    char sentence[HAFT_DETAIL_LIMIT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence, sizeof sentence, format, arguments);
    va_end(arguments);
    if (!haft_store_header_get(true) ||
        !haft_store_append(HAFT_RECORD_NOTE, NULL, 0, NULL, sentence))
        haft_print_line("%s", sentence);
}

/* Programs that only start the job. Their leaks must not fail it. */
static bool is_shell_or_launcher(const char *name)
{
    static const char *const others[] = {
        "sh",   "bash",    "dash",    "zsh",     "ksh", "csh",  "tcsh",   "env", "timeout",
        "time", "unshare", "numactl", "taskset", "ssh", "haft", "slurm*", NULL};
    return haft_is_launcher(name) || audit_matches_any(name, others);
}

bool audit_is_systems(const char *path)
{
    return fnmatch("?(/usr)/@(bin|sbin|lib|lib64|libexec)/*", path, FNM_EXTMATCH) == 0;
}

/* The last part of the path of a process's executable, in @p path. */
static const char *executable_of(pid_t process, char path[static PATH_MAX])
{
    char link[32];
    snprintf(link, sizeof link, "/proc/%d/exe", process);
    const ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[length > 0 ? length : 0] = '\0';
    return basename(path);
}

static void note_thread_end(void *unused)
{
    (void)unused;
    audit_heap_self.ended = true;
    audit_thread_note_end();
    if (audit_heap_enter())
        audit_heap_leave();
}

static audit_heap_mode begin_tracing(bool sampled)
{
    /* A sampled block stands for many, and poisoning a large one would cost too much. */
    if (sampled && !getenv("HAFT_QUARANTINE"))
        haft_option_set("HAFT_QUARANTINE", "64K");
    audit_start_library();
    if (pthread_key_create(&end_key, note_thread_end) != 0)
        return AUDIT_HEAP_OFF;
    haft_traced_follow_options();
    haft_large_keep_records_apart();
    haft_mem_class_register("mpi", 0, &audit_heap.mpi_class);
    haft_totals_start_heap(sampled ? AUDIT_SAMPLE_INTERVAL : 0,
                           audit_heap.is_helper ? HELPER_IDLE_BYTES : 0, audit_touched_look);
    audit_heap.depth = audit_stack_depth();
    audit_heap.free_depth = (uint32_t)haft_min(audit_heap.depth, FREE_DEPTH);
    audit_heap.always_traced = sampled ? AUDIT_ALWAYS_SAMPLED : 0;
    audit_heap.fast = !sampled && haft_allowed_path != HAFT_PATH_GENERAL;
    return sampled ? AUDIT_HEAP_SAMPLED : AUDIT_HEAP_EXACT;
}

static audit_heap_mode choose_mode(void)
{
    static char path[PATH_MAX];
    const uint64_t wanted = haft_option_value(HAFT_OPTION_HEAP);
    if (wanted == HAFT_HEAP_OFF || !*haft_option_text(HAFT_OPTION_OUT))
        return AUDIT_HEAP_OFF;
    const bool is_command = strcmp(executable_of(getppid(), path), "haft") == 0;
    const char *const name = executable_of(getpid(), path);
    if (is_shell_or_launcher(name))
        return AUDIT_HEAP_OFF;
    audit_heap.is_helper = !is_command && audit_is_systems(path);
    const char *const obstacle = audit_heap_obstacle();
    if (!obstacle)
        return begin_tracing(wanted == HAFT_HEAP_SAMPLE);
    if (!audit_heap.is_helper)
        audit_heap_note("the heap of %s is not traced: %s", name, obstacle);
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

bool audit_heap_is_traced(void)
{
    return audit_heap.mode > AUDIT_HEAP_OFF;
}

bool audit_heap_enter(void)
{
    audit_heap_thread *const self = &audit_heap_self;
    if (haft_unlikely(!audit_heap_is_traced())) {
        audit_heap_start();
        if (audit_heap.mode == AUDIT_HEAP_OFF)
            self->until_sample = SIZE_MAX;
    }
    if (!audit_heap_is_traced() || self->busy || haft_lock_any_held())
        return false;
    self->busy = true;
    if (!self->begun && !self->ended)
        self->begun = pthread_setspecific(end_key, self) == 0;
    return true;
}

void audit_heap_leave(void)
{
    audit_heap_thread *const self = &audit_heap_self;
    while (self->postponed_count) {
        void **const last = &self->postponed[--self->postponed_count], *const block = *last;
        *last = NULL;
        audit_free_traced(block, HAFT_SITE_UNKNOWN);
    }
    /* No destructor is sure to run again. */
    if (self->ended)
        haft_thread_end();
    self->busy = false;
}

audit_heap_call *audit_heap_present_call(void)
{
    return &audit_heap_self.call;
}

void audit_heap_remember_bytes(void)
{
    if (!audit_heap_enter())
        return;
    haft_totals_step();
    haft_totals_remember();
    audit_heap_leave();
}

uint64_t audit_heap_bytes_at(haft_site_id site)
{
    const int64_t bytes =
        audit_heap_is_traced() ? haft_totals_remembered(haft_block_kind, site) : 0;
    return bytes > 0 ? (uint64_t)bytes : 0;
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

static void end(int status, void *unused)
{
    (void)status, (void)unused;
    if (audit_parent_withheld_pages() || !audit_heap_enter())
        return;
    const uint64_t earlier_findings = haft_finding_count();
    haft_traced_validate(HAFT_SITE_UNKNOWN);
    haft_totals_step();
    audit_check_leaks();
    haft_report_repeats();
    audit_heap_leave();
    haft_report_end(NULL, haft_finding_count() > earlier_findings);
}

/* This runs before libc registers the handler that calls destructors, so `end` runs after them. */
__attribute__((constructor)) static void begin(void)
{
    if (!audit_heap_enter())
        return;
    audit_heap_take_over();
    haft_totals_step();
    audit_heap_leave();
    on_exit(end, NULL);
}
