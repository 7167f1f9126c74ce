/* The variables of a Fortran main program last until the process ends, so what they hold is no
 * leak. gfortran keeps them on the stack, where exit would overwrite them. So haft calls main
 * itself, and when that returns copies its frame and the main program's to static memory, which the
 * leak check searches. main is a stub that calls the main program, unless that was inlined into it.
 */
#include "audit/heap/heap.h"
#include "audit/hook/elf.h"

#include <dlfcn.h>
#include <limits.h>
#include <sys/auxv.h>
#include <sys/resource.h>

enum {
    KEPT_WORDS = 65536,
    LARGEST_FRAME = 256 << 20, /* under OpenMP, all of its arrays are on the stack */
    STUB_WORDS = 16,   /* of stack, with the calls that the stub makes to start the runtime */
    USED_WORDS = 1024, /* of stack that the start of the process has left addresses in */
};

typedef int main_function(int count, char **arguments, char **environment);

static main_function *fortran_main; /* NULL in any other program */
static uintptr_t bias, code_start, code_size;
static volatile uintptr_t kept[KEPT_WORDS];

/* A static libgfortran has left no dynamic symbol, but it has the names of its settings. The search
 * reads the whole executable, so other programs are first told by two imports that they seldom
 * have. */
static bool holds_fortran_runtime(const audit_elf *executable, const ElfW(Phdr) * segment)
{
    static const char setting[] = "GFORTRAN_UNBUFFERED_ALL";
    return audit_elf_needs(executable, (const char *const[]){"*secure_getenv", NULL}) &&
           audit_elf_needs(executable, (const char *const[]){"strerror_l", NULL}) &&
           memmem((const void *)(bias + segment->p_vaddr), segment->p_filesz, setting,
                  sizeof setting);
}

static bool find_fortran_code(void)
{
    const audit_elf executable = audit_elf_at((const void *)getauxval(AT_ENTRY));
    bool found = audit_elf_needs(&executable, (const char *const[]){"_gfortran_set_args", NULL});
    bias = executable.base;
    for (size_t i = 0; i < executable.segment_count; i++) {
        const ElfW(Phdr) *const segment = &executable.segments[i];
        if (segment->p_type != PT_LOAD || (segment->p_flags & (PF_R | PF_W)) != PF_R)
            continue;
        if (segment->p_flags & PF_X) {
            code_start = bias + segment->p_vaddr;
            code_size = segment->p_memsz;
        }
        found = found || holds_fortran_runtime(&executable, segment);
    }
    return found;
}

/* A frame may also hold pointers to functions, which are aligned. A return address seldom is, and
 * passing over one only keeps one more frame. */
#define IS_RETURN_ADDRESS(word) (((word)&HAFT_ADDRESS_BITS) - code_start < code_size && (word) % 16)

/* The program's name is the first thing that the kernel put on the stack. */
static uintptr_t lowest_of_stack(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_STACK, &limit);
    return getauxval(AT_EXECFN) - haft_min(limit.rlim_cur, LARGEST_FRAME) + 2 * (uintptr_t)PATH_MAX;
}

/* The main program's frame ends at the first return address into the executable that lies past the
 * stub's frame. Older ones, such as a static runtime's constructors leave, are erased first.
 * Nothing may be called after main, since it would overwrite the frames. */
__attribute__((no_sanitize_address, section("audit_run_main"))) static int
run_main(int count, char **arguments, char **environment)
{
    volatile uintptr_t *const top = __builtin_frame_address(0);
    for (size_t down = STUB_WORDS; down < USED_WORDS; down++)
        if (IS_RETURN_ADDRESS(*(top - down)))
            *(top - down) = 0;
    const uintptr_t lowest = lowest_of_stack();
    const int status = fortran_main(count, arguments, environment);
    for (size_t down = 1, used = 0; (uintptr_t)(top - down) > lowest && used < KEPT_WORDS; down++) {
        const uintptr_t word = *(top - down);
        if (IS_RETURN_ADDRESS(word) && down > STUB_WORDS)
            break;
        kept[used] = word;
        used += word > UINT16_MAX && word <= HAFT_ADDRESS_BITS &&
                word % 4 == 0; /* numbers would fill the room */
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

bool audit_has_fortran_main(void)
{
    return fortran_main;
}
