/* Kokkos tells a tool of each view, with its label. haft gives it the two callbacks directly.
 * Naming itself in KOKKOS_TOOLS_LIBS would take the place of a tool that the program chooses, and
 * makes some versions print a warning or abort.
 *
 * When Kokkos loads a tool, it overwrites all callbacks and then starts the tool. haft sets its own
 * again at that moment, and passes each call on. */
#include "audit/heap/start.h"
#include "audit/hook/hook.h"
#include "audit/hook/symbol_file.h"
#include "audit/memory/context.h"
#include "audit/pools/pool.h"
#include "base/options.h"

#include <sys/auxv.h>

/* Kokkos::Tools::Experimental::set_allocate_data_callback and its twin. */
#define SETTER(name) \
    "_ZN6Kokkos5Tools12Experimental" name "EPFv28Kokkos_Profiling_SpaceHandlePKcPKvmE"
#define ALLOCATE_SETTER SETTER("26set_allocate_data_callback")
#define DEALLOCATE_SETTER SETTER("28set_deallocate_data_callback")

typedef struct space_name {
    char name[64];
} space_name;

typedef void data_callback(space_name space, const char *label, const void *start, uint64_t size);
typedef void callback_setter(data_callback *callback);

static data_callback *real_kokkosp_allocate_data, *real_kokkosp_deallocate_data;
static void (*real_kokkosp_init_library)(int order, uint64_t version, uint32_t devices,
                                         void *details);

static void on_allocate(space_name space, const char *label, const void *start, uint64_t size)
{
    audit_pool_note(start, size, size, label, HAFT_SITE_UNKNOWN, HAFT_CALLER);
    if (real_kokkosp_allocate_data)
        real_kokkosp_allocate_data(space, label, start, size);
}

static void on_deallocate(space_name space, const char *label, const void *start, uint64_t size)
{
    if (real_kokkosp_deallocate_data)
        real_kokkosp_deallocate_data(space, label, start, size);
    audit_pool_forget(start);
}

typedef struct setters {
    callback_setter *allocate, *deallocate;
} setters;

/* Kokkos is mostly linked statically, and then only the program's file has its symbols. */
static setters find_in_program(void)
{
    static const char *const in_any_kokkos[] = {"__cxa_begin_catch", NULL};
    const audit_elf program = audit_elf_at((const void *)getauxval(AT_ENTRY));
    const uintptr_t first = audit_elf_needs(&program, in_any_kokkos)
                                ? audit_program_function(&program, ALLOCATE_SETTER)
                                : 0;
    return (setters){(void *)first,
                     first ? (void *)audit_program_function(&program, DEALLOCATE_SETTER) : NULL};
}

/* Anew each time, since a library may have been closed. */
static setters find_setters(void)
{
    static setters in_program;
    static bool has_read_program;
    const audit_definition exported = audit_find_definition(ALLOCATE_SETTER);
    if (exported.address)
        return (setters){(void *)exported.address,
                         (void *)audit_elf_address_of(&exported.module, DEALLOCATE_SETTER)};
    if (!has_read_program)
        in_program = find_in_program();
    has_read_program = true;
    return in_program;
}

static void set_callbacks(setters set)
{
    if (set.allocate && set.deallocate) {
        set.allocate(on_allocate);
        set.deallocate(on_deallocate);
    }
}

static void wrap_kokkosp_init_library(int order, uint64_t version, uint32_t devices, void *details)
{
    /* A later one is started by another tool, which passes calls on to it. */
    if (order == 0) {
        const audit_elf tool = audit_elf_at((const void *)real_kokkosp_init_library);
        real_kokkosp_allocate_data = (void *)audit_elf_address_of(&tool, "kokkosp_allocate_data");
        real_kokkosp_deallocate_data =
            (void *)audit_elf_address_of(&tool, "kokkosp_deallocate_data");
        set_callbacks(find_setters());
    }
    real_kokkosp_init_library(order, version, devices, details);
}

static void watch_for_kokkos(void)
{
    static const audit_hook hooks[] = {AUDIT_HOOK(kokkosp_init_library)};
    static callback_setter *known;
    audit_heap_start();
    const setters set = audit_heap_is_traced() || haft_option_value(HAFT_OPTION_GPU)
                            ? find_setters()
                            : (setters){0};
    /* Only once, or callbacks that the program has set would be lost. */
    if (set.allocate != known)
        set_callbacks(set);
    known = set.allocate;
    if (known && !real_kokkosp_init_library)
        audit_hook_by_mark("kokkosp_init_library", hooks, HAFT_COUNT_OF(hooks));
}
AUDIT_WATCH_LIBRARIES(watch_for_kokkos);
