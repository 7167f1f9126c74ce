/* The variables of a Fortran main program last until the process ends, so what they hold is no
 * leak. gfortran keeps them on the stack, where exit would overwrite them. So when main returns,
 * its frame and the main program's are copied to static memory, which the leak check searches. */
#include "audit/heap/blame.h"

#include "audit/heap/state.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/auxv.h>

enum {
    KEPT_WORDS = 8192,
    FARTHEST_WORDS = 32768,
    STUB_WORDS = 8,  /* main is a stub; one with a larger frame has the main program inlined */
    STUB_BYTES = 64, /* and so has one with more code */
    MOST_VARIABLES = 512,
};

typedef int main_function(int count, char **arguments, char **environment);

static main_function *fortran_main; /* NULL in any other program */
static uintptr_t bias, code_start, code_size;
static volatile uintptr_t kept[KEPT_WORDS];

static bool find_fortran_code(void)
{
    const audit_elf executable = audit_elf_at((const void *)getauxval(AT_ENTRY));
    bias = executable.base;
    for (size_t i = 0; i < executable.segment_count; i++)
        if (executable.segments[i].p_type == PT_LOAD && executable.segments[i].p_flags & PF_X) {
            code_start = bias + executable.segments[i].p_vaddr;
            code_size = executable.segments[i].p_memsz;
        }
    return audit_elf_needs(&executable, (const char *const[]){"_gfortran_set_args", NULL});
}

/* Copies the dead stack below this frame, down to the first return address into the executable that
 * lies past the stub's frame. Nothing may be called after main, since it would overwrite that. */
__attribute__((no_sanitize_address, section("audit_run_main"))) static int
run_main(int count, char **arguments, char **environment)
{
    const int status = fortran_main(count, arguments, environment);
    const volatile uintptr_t *const top = __builtin_frame_address(0);
    for (size_t down = 1, used = 0; down < FARTHEST_WORDS && used < KEPT_WORDS; down++) {
        const uintptr_t word = *(top - down);
        if (word - code_start < code_size && down > STUB_WORDS)
            break;
        kept[used] = word;
        used += word != 0;
    }
    return status;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
extern HAFT_HIDDEN const char __start_audit_run_main[], __stop_audit_run_main[]; /* the linker's */

bool audit_heap_runs_main(const char *code)
{
    return code >= __start_audit_run_main && code < __stop_audit_run_main;
}

typedef int start_function(main_function *program, int count, char **arguments, void *initialize,
                           void *finish, void *finish_loader, void *stack_end);
AUDIT_EXPORT start_function __libc_start_main;
int __libc_start_main(main_function *program, int count, char **arguments, void *initialize,
                      void *finish, void *finish_loader, void *stack_end)
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
{
    start_function *const next = (start_function *)dlsym(RTLD_NEXT, "__libc_start_main");
#ifndef __powerpc__ /* where these seven arguments mean other things */
    if (audit_heap_is_traced() && find_fortran_code())
        fortran_main = program;
#endif
    return next(fortran_main ? run_main : program, count, arguments, initialize, finish,
                finish_loader, stack_end);
}

static bool is_optimised(void)
{
    static const char stores_argc[] = "\x89\x7d\xfc"; /* x86-64's mov %edi, -4(%rbp) */
    return !memmem((const void *)fortran_main, 16, stores_argc, sizeof stores_argc - 1);
}

/* Its stack has main, and at most the main program. */
static bool is_from_main_program(haft_site_id site)
{
    const haft_site *const stack = haft_site_get(site);
    uint32_t own = 0;
    while (own < stack->frame_count &&
           strcmp(stack->frames[own].module, stack->frames->module) == 0)
        own++;
    const bool from_stub =
        own == 2 && bias + stack->frames[1].offset - (uintptr_t)fortran_main < STUB_BYTES;
    return (own == 1 || from_stub) && own < stack->frame_count &&
           !strstr(stack->frames->module, ".so") &&
           strstr(stack->frames[own].module, "/libhaft-audit");
}

void audit_drop_main_variables(haft_leaks *unreachable)
{
    if (!fortran_main || !is_optimised())
        return;
    /* A variable holds one block, so a call that lost two has leaked. */
    static const void *blocks[MOST_VARIABLES];
    static haft_site_id sites[MOST_VARIABLES];
    size_t count = 0;
    for (size_t i = 0; i < unreachable->count; i++) {
        const haft_leak *const leak = &unreachable->items[i];
        if (leak->mem_class == audit_heap.mpi_class || !is_from_main_program(leak->site))
            continue;
        size_t at = 0;
        while (at < count && sites[at] != leak->site)
            at++;
        if (at < count) {
            blocks[at] = NULL;
        } else if (count < MOST_VARIABLES) {
            sites[count] = leak->site;
            blocks[count++] = leak->address;
        }
    }
    const size_t before = unreachable->count;
    haft_leaks_drop_reachable(unreachable, &(haft_range){blocks, count * sizeof *blocks}, 1, NULL);
    if (unreachable->count < before)
        audit_heap_note("blocks that the main program of %s allocated once are taken for its "
                        "variables; only a build with -O0 shows whether they leaked",
                        program_invocation_short_name);
}
