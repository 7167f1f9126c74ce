/* Finds unknown functions, and watches their arguments. Words beyond a function's parameters are
 * read too; whatever they hold can only make the auditor check less. */
#include "audit/mpi/objects/unknown.h"

#include "audit/hook/names.h"
#include "audit/mpi/calls/gate.h"
#include "audit/mpi/objects/proxy.h"
#include "audit/mpi/objects/quarantine.h"
#include "audit/mpi/objects/uses.h"
#include "audit/mpi/calls/wrappers.h"
#include "base/output.h"

#include <errno.h>

#define WRAPPER_COUNT 256
#define WORD_COUNT 16

atomic_bool audit_unknown_was_called;
atomic_uint audit_uncounted_kinds;

static struct {
    const char *name;
    uintptr_t address;
} functions[WRAPPER_COUNT];
static size_t function_count;

static bool is_in_a_table(const char *name)
{
    static const char handle_free[][40] = {
#define PASS(name) #name,
#include "audit/mpi/calls/unwrapped.def"
    };
    for (size_t i = 0; i < HAFT_COUNT_OF(handle_free); i++)
        if (strcmp(name, handle_free[i]) == 0)
            return true;
    for (size_t twin = 1; twin < AUDIT_ENTRY_COUNT; twin += 2)
        if (strcmp(name, audit_wrapper_name(twin) + 1) == 0)
            return true;
    return false;
}

bool audit_is_unknown_function(const audit_symbol *symbol, const char *name)
{
    const int type = ELF64_ST_TYPE(symbol->st_info);
    name += name[0] == 'P';
    if (symbol->st_shndx == SHN_UNDEF || (type != STT_FUNC && type != STT_GNU_IFUNC) ||
        !(audit_starts_with(name, "MPI_") || audit_starts_with(name, "MPIX_")))
        return false;
    /* Fortran's names are in capitals or end in an underscore, or say so. */
    const char *end = name + strlen(name);
    return strpbrk(name, "abcdefghijklmnopqrstuvwxyz") && end[-1] != '_' &&
           !(end - name > 4 && (strcmp(end - 2, "_f") == 0 || strcmp(end - 4, "_f08") == 0)) &&
           !is_in_a_table(name);
}

/* An extension may come in a library of its own, and look inside handles from there. */
static bool find_extension(const audit_elf *module, void *found)
{
    for (size_t i = 0, count = module->path[0] ? audit_elf_symbol_count(module) : 0; i < count;
         i++) {
        const char *name = module->names + module->symbols[i].st_name;
        if ((name[0] == 'P' || audit_starts_with(name, "MPIX_")) &&
            audit_elf_contains(module, module->base + module->symbols[i].st_value) &&
            audit_is_unknown_function(&module->symbols[i], name)) {
            *(const char **)found = name;
            return true;
        }
    }
    return false;
}

const char *audit_find_bypass(void)
{
    /* A Fortran binding inside the library reaches the C functions without the loader. */
    const char *found = "mpi_wait_";
    if (function_count)
        return functions[0].name + (functions[0].name[0] == 'P');
    if (audit_elf_find(&audit_gate.library, found) || audit_find_module(find_extension, &found))
        return found;
    return NULL;
}

static bool is_live(audit_kind kind, audit_word word)
{
    const audit_word value = audit_handle_from(kind, word);
    if (audit_has_proxies(kind))
        return audit_unproxied_is_live(kind, value);
    bool locked = audit_ledger_lock(AUDIT_INFO); /* always taken: this may be any thread */
    const audit_record *record = audit_ledger_find(kind, value);
    bool live = record && record->state == AUDIT_LIVE && record->tally;
    audit_ledger_unlock(locked);
    return live;
}

static void stop_counting(const char *function, audit_kind kind)
{
    if (!(atomic_fetch_or(&audit_uncounted_kinds, 1U << kind) >> kind & 1))
        haft_print_line(
            "not reporting leaks of %s objects: %s, which haft does not know, may have freed some",
            audit_kinds[kind].name, function);
}

static void watch_word(const char *function, audit_word word)
{
    audit_word target;
    const bool cannot_look = !audit_peek(word, &target);
    for (audit_kind kind = 0; kind < AUDIT_KIND_COUNT; kind++) {
        /* An array of requests may begin with a null one. */
        bool may_free =
            kind == AUDIT_MEMORY || kind == AUDIT_EVENT
                ? is_live(kind, word)
                : target && (is_live(kind, audit_handle_load(kind, &target)) ||
                             (kind == AUDIT_REQUEST &&
                              audit_handle_load(kind, &target) == audit_abi.REQUEST_NULL));
        may_free |= cannot_look;
        if (may_free)
            stop_counting(function, kind);
        if (may_free || is_live(kind, word) ||
            (kind == AUDIT_COMM && (audit_handle_from(kind, word) == audit_abi.COMM_WORLD ||
                                    audit_handle_from(kind, word) == audit_abi.COMM_SELF)))
            audit_quarantine_close(kind);
    }
}

/* All that registers can carry is passed on, and more of the stack than any MPI function uses. A
 * floating-point result stays in its register. The call is variadic in case the function is. */
#define EIGHT(prefix) \
    prefix##0, prefix##1, prefix##2, prefix##3, prefix##4, prefix##5, prefix##6, prefix##7
#define PARAMETERS EIGHT(audit_word a), EIGHT(audit_word b), EIGHT(double f)

__attribute__((noinline)) static audit_word call_unknown(size_t number, PARAMETERS)
{
    const audit_word words[WORD_COUNT] = {EIGHT(a), EIGHT(b)};
    const char *name = functions[number].name;
    const int saved_errno = errno;
    audit_unknown_was_called = true;
    for (size_t i = 0; audit_has_begun() && i < WORD_COUNT; i++)
        watch_word(name + (name[0] == 'P'), words[i]);
    errno = saved_errno;
    return ((audit_word(*)(audit_word, ...))functions[number].address)(EIGHT(a), EIGHT(b),
                                                                       EIGHT(f));
}

/* Wrappers are numbered in octal. */
/* clang-format off */
#define EACH_OF_8(DO, n) DO(n##0) DO(n##1) DO(n##2) DO(n##3) DO(n##4) DO(n##5) DO(n##6) DO(n##7)
#define EACH_OF_64(DO, n) \
    EACH_OF_8(DO, n##0) EACH_OF_8(DO, n##1) EACH_OF_8(DO, n##2) EACH_OF_8(DO, n##3) \
    EACH_OF_8(DO, n##4) EACH_OF_8(DO, n##5) EACH_OF_8(DO, n##6) EACH_OF_8(DO, n##7)
#define EACH_WRAPPER(DO) EACH_OF_64(DO, 00) EACH_OF_64(DO, 01) EACH_OF_64(DO, 02) EACH_OF_64(DO, 03)
/* clang-format on */

#define WRAPPER(number)                                            \
    static audit_word wrap_unknown_##number(PARAMETERS)            \
    {                                                              \
        return call_unknown(number, EIGHT(a), EIGHT(b), EIGHT(f)); \
    }
EACH_WRAPPER(WRAPPER)

uintptr_t audit_wrap_unknown(const char *name, uintptr_t address)
{
    size_t number = 0; /* a function's two names share one */
    while (number < function_count && functions[number].address != address)
        number++;
    if (number == function_count && number < WRAPPER_COUNT) {
        functions[number].name = name;
        functions[function_count++].address = address;
    }
    switch (number) {
#define CASE(number) \
    case number:     \
        return (uintptr_t)wrap_unknown_##number;
        EACH_WRAPPER(CASE)
    default:
        return 0;
    }
}

void audit_unknown_forget(void)
{
    function_count = 0;
}
