/* Functions that have no row in calls.def: a vendor's extensions, or a later standard's. Each gets
 * a wrapper, and changes nothing until it is called. Nothing tells what its parameters are, so the
 * wrapper looks at every word that could be one, and gives up the checks that could go wrong:
 *
 *   any call                     a freed value that is not in quarantine may be a new object's
 *   a word is a handle           frees of that kind are no longer put off
 *   a word points to a handle    the call may free it, so that kind's leaks are not reported
 *
 * A proxy is swapped for MPI's own handle, for the length of the call: in the word itself, in the
 * array or struct that the word points to, and in an array that such a struct points to. */
#include "audit/hook/hook.h"
#include "audit/hook/names.h"
#include "audit/mpi/auditor.h"
#include "audit/mpi/objects/handlers.h"
#include "audit/mpi/objects/quarantine.h"
#include "audit/mpi/objects/uses.h"

#include <errno.h>
#include <linux/futex.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#define WRAPPER_COUNT 256
#define WORD_COUNT 16
/* An array or a struct is taken to end where this many bytes hold no proxy or null handle. */
#define STRETCH 256
/* Or up to this many, if the argument before it could be its length. */
#define LONGEST_STRETCH 2048
/* This many words at the start of a struct are tried as pointers. */
#define STRUCT_POINTERS 8
/* An argument that has led to no handle in this many calls is taken for data, whose bits could
 * match a proxy's by chance. From then on only the first word behind it is looked at. */
#define TRIAL_CALLS 16
/* The wrapper's own frames lie within this many bytes below that of call_unknown. */
#define OWN_FRAMES 2048

static struct unknown_function {
    const char *name;
    uintptr_t address;
    _Atomic uint64_t calls;
    atomic_bool leads_to_handles[WORD_COUNT];
} functions[WRAPPER_COUNT];
static size_t function_count;
static bool any_unwrapped;

/* ---- A call ---- */

typedef struct unknown_call {
    const char *name;
    audit_word frame; /* of call_unknown */
    struct swap {
        audit_word place, real;
        haft_handle inverted; /* the proxy, in a form that a search by a stray pointer passes by */
        audit_kind kind;
    } * swaps;
    size_t count, capacity;
    bool may_complete; /* it has been given a request, a window or a file */
} unknown_call;

static void stop_counting(const unknown_call *call, audit_kind kind)
{
    if (atomic_fetch_or(&audit_uncounted_kinds, 1U << kind) >> kind & 1)
        return;
    char what[64];
    snprintf(what, sizeof what, "leaks of %s objects", audit_kinds[kind].name);
    haft_store_unchecked(HAFT_GAP_PARTIAL, what,
                         "%s, which haft does not know, may have freed some", call->name);
}

static bool is_live(audit_kind kind, audit_word word)
{
    const bool locked = audit_ledger_lock(AUDIT_INFO); /* always taken: this may be any thread */
    const audit_record *record = audit_ledger_find(kind, audit_handle_from(kind, word));
    const bool live = record && record->state == AUDIT_LIVE && record->counter;
    audit_ledger_unlock(locked);
    return live;
}

/* For a kind that has a ledger. @p target is what @p word points to, or 0. */
static void watch(unknown_call *call, audit_kind kind, audit_word word, audit_word target)
{
    const audit_word value = audit_handle_from(kind, word);
    const bool may_free = kind == AUDIT_MEMORY || kind == AUDIT_EVENT
                              ? is_live(kind, word)
                              : target && is_live(kind, audit_handle_load(kind, &target));
    if (may_free)
        stop_counting(call, kind);
    if (may_free || is_live(kind, word) ||
        (kind == AUDIT_COMM && (value == audit_abi.COMM_WORLD || value == audit_abi.COMM_SELF))) {
        audit_quarantine_close(kind);
        call->may_complete |= kind == AUDIT_WIN || kind == AUDIT_FILE;
    }
}

/* The kernel changes the int at @p place by nothing, and fails if it is read-only. */
static bool is_writable(audit_word place)
{
    return syscall(SYS_futex, place, FUTEX_WAKE_OP_PRIVATE, 0, NULL, place,
                   FUTEX_OP(FUTEX_OP_OR, 0, FUTEX_OP_CMP_EQ, 0)) >= 0;
}

/* Replaces a handle, unless another thread has changed it. */
static bool exchange(audit_kind kind, audit_word place, audit_word old, audit_word new)
{
    if (audit_is_narrow(kind))
        return atomic_compare_exchange_strong((_Atomic uint32_t *)place, &(uint32_t){old}, new);
    return atomic_compare_exchange_strong((_Atomic audit_word *)place, &old, new);
}

/* If @p value, which was read at @p place, is a proxy, puts MPI's handle there. Without memory to
 * remember that, the program keeps MPI's handle, which works as well. */
static bool swap(unknown_call *call, audit_kind kind, audit_word place, audit_word value)
{
    audit_proxy *record = audit_proxy_find(kind, value);
    if (!record || place - (audit_word)record < sizeof *record ||
        call->frame - place <= OWN_FRAMES || !is_writable(place) ||
        !exchange(kind, place, value, record->real))
        return false;
    if (!audit_proxy_find(kind, value)) { /* a stray word pointed into the table of proxies */
        audit_handle_store(kind, (void *)place, value);
        return false;
    }
    if (haft_raw_grow(&call->swaps, call->count, &call->capacity, sizeof *call->swaps))
        call->swaps[call->count++] = (struct swap){place, record->real, ~record->handle, kind};
    else
        stop_counting(call, kind);
    call->may_complete |= kind == AUDIT_REQUEST;
    return true;
}

/* Swaps the proxies from @p start on, until @p stretch bytes have held none. Returns whether it met
 * a proxy or a null handle. */
static bool swap_all(unknown_call *call, audit_word start, size_t stretch)
{
    audit_word end = start > UINT16_MAX ? start + stretch : 0;
    audit_word row_end = start; /* of the handles that follow each other from the start on */
    char copy[STRETCH + sizeof(audit_word)];
    bool found = false;
    for (audit_word place = start; place < end; place += sizeof(int)) {
        const size_t offset = (place - start) % STRETCH;
        if (offset == 0)
            audit_read_stray(copy, place, sizeof copy);
        for (audit_kind kind = AUDIT_FIRST_PROXY; kind < AUDIT_KIND_COUNT; kind++) {
            const audit_word value = audit_handle_load(kind, copy + offset);
            const bool swapped =
                place % audit_handle_size(kind) == 0 && swap(call, kind, place, value);
            if (!swapped && (!value || value != audit_kinds[kind].null))
                continue;
            /* A proxy beyond that row may only be a neighbour of the argument. It still counts,
             * unless another thread could take MPI's handle from there meanwhile. */
            if (swapped && (place <= row_end || audit_concurrent()))
                stop_counting(call, kind);
            if (place == row_end)
                row_end += audit_handle_size(kind);
            end = place + haft_max(stretch, STRETCH);
            found = true;
        }
    }
    return found;
}

/* Returns whether the word leads to handles. If it @p is_data, the search is short. */
static bool examine(unknown_call *call, audit_word *word, int word_before, bool is_data)
{
    const audit_word given = *word;
    audit_word target[STRUCT_POINTERS] = {0};
    if (call->frame - given > OWN_FRAMES)
        audit_read_stray(target, given, sizeof target);
    for (audit_kind kind = 0; kind < AUDIT_FIRST_PROXY; kind++)
        watch(call, kind, given, target[0]);
    for (audit_kind kind = AUDIT_FIRST_PROXY; kind < AUDIT_KIND_COUNT; kind++) {
        const audit_proxy *record = audit_proxy_find(kind, audit_handle_from(kind, given));
        if (record)
            *word = record->real;
        call->may_complete |= record && kind == AUDIT_REQUEST;
    }
    const size_t length =
        haft_min((uint32_t)word_before * audit_handle_size(AUDIT_REQUEST), LONGEST_STRETCH);
    bool found = swap_all(call, given, is_data ? sizeof(int) : haft_max(length, STRETCH));
    for (size_t i = 0; i < STRUCT_POINTERS && !is_data; i++)
        found |= swap_all(call, target[i], STRETCH);
    return found;
}

/* Gives the program its proxies back, except for the objects that the call has freed. */
static void swap_back(const unknown_call *call)
{
    for (const struct swap *each = call->swaps; each < call->swaps + call->count; each++) {
        const audit_word proxy = audit_proxy_value(each->kind, ~each->inverted);
        audit_proxy *record = audit_proxy_find(each->kind, proxy);
        audit_word stored;
        audit_read_stray(&stored, each->place, sizeof stored);
        const audit_word now = audit_handle_load(each->kind, &stored);
        if (now == each->real && exchange(each->kind, each->place, now, proxy))
            continue;
        stop_counting(call, each->kind);
        if (record && record->counter && now == audit_kinds[each->kind].null) {
            if (record->buffers)
                audit_buffers_forget(record->buffers);
            audit_proxy_free(each->kind, record, HAFT_SITE_UNKNOWN);
        }
    }
    haft_raw_free(call->swaps);
}

/* A floating-point result comes in the register of the first such argument. So by calling this as a
 * function that returns or takes a double, the register can be read and set. */
static void do_nothing(void)
{
}
static void (*volatile keep_registers)(void) = do_nothing;

/* All that registers can carry is passed on, and more of the stack than any MPI function uses. A
 * floating-point result stays in its register. The call is variadic in case the function is. */
#define EIGHT(prefix) \
    prefix##0, prefix##1, prefix##2, prefix##3, prefix##4, prefix##5, prefix##6, prefix##7
#define PARAMETERS EIGHT(audit_word a), EIGHT(audit_word b), EIGHT(double f)

__attribute__((noinline)) static audit_word call_unknown(size_t number, PARAMETERS)
{
    audit_word w[WORD_COUNT] = {EIGHT(a), EIGHT(b)};
    struct unknown_function *function = &functions[number];
    unknown_call call = {.name = function->name, .frame = (audit_word)__builtin_frame_address(0)};
    int saved_errno = errno;
    if (audit_has_begun) {
        audit_unknown_was_called = true;
        const uint64_t earlier_calls = function->calls++;
        if (earlier_calls == 0)
            haft_store_unchecked(HAFT_GAP_PARTIAL, "some uses of freed MPI objects",
                                 "the program called %s, which haft does not know", call.name);
        for (size_t i = 0; i < WORD_COUNT; i++) {
            const bool is_data = earlier_calls >= TRIAL_CALLS && !function->leads_to_handles[i];
            if (examine(&call, &w[i], i > 0 ? (int)w[i - 1] : 0, is_data))
                function->leads_to_handles[i] = true;
        }
    }
    if (call.may_complete && audit_buffers_give_up)
        audit_buffers_give_up();
    errno = saved_errno;
    const audit_word result = ((audit_word(*)(audit_word, ...))function->address)(
        w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11], w[12], w[13],
        w[14], w[15], EIGHT(f));
    if (call.swaps) {
        const double floating_result = ((double (*)(void))keep_registers)();
        saved_errno = errno;
        swap_back(&call);
        errno = saved_errno;
        ((void (*)(double))keep_registers)(floating_result);
    }
    return result;
}

/* ---- Finding and wrapping them ---- */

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

/* The address of the function's wrapper; 0 if there are too many. */
static uintptr_t wrapper_for(const char *name, uintptr_t address)
{
    size_t number = 0; /* a function's two names share one */
    while (number < function_count && functions[number].address != address)
        number++;
    if (number < WRAPPER_COUNT) {
        functions[number].name = name + (name[0] == 'P');
        functions[number].address = address;
        function_count += number == function_count;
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

static bool has_row(const char *name)
{
    static const char names[][40] = {
#define PASS(name) #name,
#define ROW(name, ...) #name,
#define INNER(...)
#include "audit/mpi/calls/calls.def"
    };
    for (size_t i = 0; i < HAFT_COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

/* Whether @p symbol defines a function with a C name of MPI's that has no row. */
static bool is_unknown(const audit_symbol *symbol, const char *name)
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
           !has_row(name);
}

static bool redirect_unknown(const audit_elf *module, const void *unused)
{
    (void)unused;
    bool whole = true;
    for (size_t i = 0, count = audit_elf_symbol_count(module); i < count; i++) {
        audit_symbol *symbol = &module->symbols[i];
        const uintptr_t address = module->base + symbol->st_value;
        const char *name = module->names + symbol->st_name;
        if (audit_elf_contains(module, address) && is_unknown(symbol, name))
            whole &= audit_hook_redirect(module, symbol, wrapper_for(name, address));
    }
    return whole;
}

bool audit_wrap_unknown_functions(const audit_elf *module, void *unused)
{
    /* Modules that have none, so that each is searched once. */
    static const void *searched[4093];
    const void **known = &searched[(uintptr_t)module->symbols % HAFT_COUNT_OF(searched)];
    if (!module->path[0] || *known == module->names)
        return false;
    /* A program's own library may define MPI_ names, but not PMPI_ or MPIX_ ones. */
    const bool is_library = module->base == audit_mpi.module.base;
    bool has_any = false, has_unwrapped = false;
    for (size_t i = 0, count = audit_elf_symbol_count(module); i < count; i++) {
        const audit_symbol *symbol = &module->symbols[i];
        const char *name = module->names + symbol->st_name;
        const bool is_own = audit_elf_contains(module, module->base + symbol->st_value);
        if ((is_library ? is_own
                        : name[0] == 'P' || (name[0] == 'M' && audit_starts_with(name, "MPIX_"))) &&
            is_unknown(symbol, name)) {
            has_any = true;
            has_unwrapped |= is_own;
        }
    }
    *known = has_any ? NULL : module->names;
    if (has_unwrapped && !audit_hook_edit(module, redirect_unknown, unused))
        any_unwrapped = true;
    if (has_unwrapped && audit_has_begun)
        audit_check_for_bypass();
    return false;
}

void audit_check_for_bypass(void)
{
    /* A Fortran binding inside the library reaches the C functions without the loader. */
    const char *why = any_unwrapped ? "this MPI has unknown functions that haft cannot watch"
                      : audit_elf_find(&audit_mpi.module, "mpi_wait_")
                          ? "this MPI's Fortran functions can use them unseen"
                          : NULL;
    if (why && atomic_exchange(&audit_gives_proxies, false))
        haft_store_unchecked(HAFT_GAP_PARTIAL, "MPI's requests, groups and messages", "%s", why);
}
