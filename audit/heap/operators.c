/* Only the shared C++ library's operators are seen. Those that a program or a library has of its
 * own, replaced, inlined or linked statically, look like malloc and free. So a mismatch is reported
 * only where the code on the side of malloc or free can have no such operators. */
#include "audit/heap/operators.h"

#include "audit/hook/hook.h"
#include "audit/memory/context.h"
#include "base/section.h"
#include "finding/report.h"
#include "trmem/traced.h"

#include <errno.h>

/* Every C++ library defines this beside its operators. */
#define LIBRARY_MARK "_ZSt15set_new_handlerPFvvE"

HAFT_THREAD_LOCAL uint8_t audit_operator_family;

/* The memory classes. They are 0, which is malloc's, until the operators are hooked. */
static haft_mem_class single, array;
static atomic_bool operators_replaced;

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): a family is one name */
#define OPERATORS(ROW, new, delete, family) \
    ROW(new##m, family) ROW(new##mRKSt9nothrow_t, family) ROW(new##mSt11align_val_t, family) \
    ROW(new##mSt11align_val_tRKSt9nothrow_t, family) \
    ROW(delete##Pv, first ? family : 0) ROW(delete##Pvm, first ? family : 0) \
    ROW(delete##PvRKSt9nothrow_t, first ? family : 0) \
    ROW(delete##PvSt11align_val_t, first ? family : 0) \
    ROW(delete##PvmSt11align_val_t, first ? family : 0) \
    ROW(delete##PvSt11align_val_tRKSt9nothrow_t, first ? family : 0)
/* NOLINTEND(bugprone-macro-parentheses) */
#define ALL_OPERATORS(ROW) OPERATORS(ROW, _Znw, _Zdl, single) OPERATORS(ROW, _Zna, _Zda, array)
/* clang-format on */

/* One operator calls another, and the outermost counts. A delete of null never reaches free. The
 * call is a jump, so that stacks and exceptions are as they were. */
#define WRAPPER(name, family)                                                    \
    static void *(*real_##name)(uintptr_t, uintptr_t, uintptr_t);                \
    static void *wrap_##name(uintptr_t first, uintptr_t second, uintptr_t third) \
    {                                                                            \
        if (!audit_operator_family)                                              \
            audit_operator_family = (uint8_t)(family);                           \
        return real_##name(first, second, third);                                \
    }
ALL_OPERATORS(WRAPPER)

#define HOOK(name, family) AUDIT_HOOK(name),
static const audit_hook hooks[] = {ALL_OPERATORS(HOOK)};

void audit_operators_hook(void)
{
    if (audit_heap.mode != AUDIT_HEAP_EXACT || !audit_find_definition(LIBRARY_MARK).address)
        return;
    if (array || (haft_class_register(NULL, "new", 0, &single) == HAFT_OK &&
                  haft_class_register(NULL, "new_array", 0, &array) == HAFT_OK))
        audit_hook_by_mark(LIBRARY_MARK, hooks, HAFT_COUNT_OF(hooks));
}

/* ---- Whose code may have operators of its own ---- */

/* Those that are hooked, or that take_over.c has pointed at the hooks, lead out of the module. */
static bool exports_unseen_operator(const audit_elf *module, void *unused)
{
    (void)unused;
    for (size_t i = 0; i < HAFT_COUNT_OF(hooks); i++)
        if (audit_elf_contains(module, audit_elf_address_of(module, hooks[i].name)))
            return true;
    return false;
}

/* A static copy of operator new throws std::bad_alloc. So the module has that type's name, and
 * either the unwinder or a call to it. */
static bool hides_cpp_library(const audit_elf *module)
{
    static const char name[] = "St9bad_alloc";
    static const char *const unwinds[] = {"_Unwind_*", "dl_iterate_phdr", "_dl_find_object", NULL};
    if (audit_elf_is_auditor(module) || !audit_elf_needs(module, unwinds))
        return false;
    for (size_t i = 0; i < module->segment_count; i++) {
        const ElfW(Phdr) *segment = &module->segments[i];
        if (segment->p_type == PT_LOAD && (segment->p_flags & (PF_R | PF_W)) == PF_R &&
            memmem((void *)(module->base + segment->p_vaddr), segment->p_filesz, name, sizeof name))
            return true;
    }
    return false;
}

/* Whether @p module is written in C++ and calls malloc or free, and yet takes no operator from the
 * C++ library. If @p of_arrays is not NULL, those of arrays are meant. */
static bool may_hide_operators(const audit_elf *module, void *of_arrays)
{
    static const char *const singles[] = {"_Znwm*", "_ZdlPv*", NULL};
    static const char *const arrays[] = {"_Znam*", "_ZdaPv*", NULL};
    return !audit_elf_find(module, "_Znwm") &&
           audit_elf_needs(module, (const char *const[]){"malloc", "free", NULL}) &&
           !audit_elf_needs(module, of_arrays ? arrays : singles) &&
           (audit_elf_needs(module, (const char *const[]){"_Z*", "__gxx_personality_v0", NULL}) ||
            hides_cpp_library(module));
}

/* Whether the call that returns to @p code went straight to the auditor. */
static bool is_direct_call(const char *code)
{
#ifdef __x86_64__
    int32_t distance;
    if (code[-5] == '\xe8') { /* to an entry of the PLT, which may begin with endbr64 and bnd */
        memcpy(&distance, code - sizeof distance, sizeof distance);
        code += distance;
        if ((uintptr_t)code % 8 != 0 || !haft_is_readable((uintptr_t)code))
            return false;
        code += memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0;
        code += (*code == '\xf2') + 6;
    }
    if (code[-6] != '\xff' || (code[-5] != '\x25' && code[-5] != '\x15'))
        return false;
    memcpy(&distance, code - sizeof distance, sizeof distance);
    const uintptr_t slot = (uintptr_t)(code + distance);
    const audit_elf auditor = audit_elf_at(hooks);
    return slot % 8 == 0 && haft_is_readable(slot) &&
           audit_elf_contains(&auditor, *(const uintptr_t *)slot);
#else
    (void)code;
    return false;
#endif
}

/* Whether the call of malloc or free that returns to @p code is surely no operator of @p family.
 * If the call is not direct, any other module's operator may have ended in a jump. */
static bool is_meant(const char *code, haft_mem_class family)
{
    const audit_elf module = audit_elf_at(code - 1);
    return module.symbols && !audit_elf_find(&module, "_Znwm") &&
           !may_hide_operators(&module, family == array ? &array : NULL) &&
           (is_direct_call(code) || !audit_find_module(may_hide_operators, NULL));
}

static bool is_certain(const haft_block *block, bool resizes, const char *freeing)
{
    const haft_return_point *frames[HAFT_STACK_LIMIT];
    /* What MPI allocates has the site of the program's call, and not its own. */
    if (!haft_site_stack(block->created, frames).count ||
        *haft_site_place(block->created)->function)
        return false;
    if (audit_find_module(exports_unseen_operator, NULL)) {
        if (!atomic_exchange(&operators_replaced, true))
            haft_store_unchecked(HAFT_GAP_PARTIAL, "whether new and delete match",
                                 "the program or a library has operators of its own");
        return false;
    }
    if (!block->mem_class)
        return is_meant(frames[0]->address, audit_operator_family);
    /* An operator that throws may leave its family to the next malloc. */
    const audit_elf creator = audit_elf_at(frames[0]->address - 1);
    if (!audit_elf_find(&creator, "_Znwm"))
        return false;
    return audit_operator_family || resizes || is_meant(freeing, block->mem_class);
}

/* ---- The finding ---- */

static const char *allocator_of(haft_mem_class family)
{
    return !family ? "malloc" : family == array ? "new[]" : "new";
}

static void report(const haft_block *block, bool resizes, haft_caller caller)
{
    const haft_mem_class used = audit_operator_family;
    const haft_site_id site = haft_site_here(caller, HAFT_SITE_UNKNOWN, audit_heap.depth);
    haft_report_misuse(
        NULL, "mismatched-free", HAFT_BLOCK_KIND,
        HAFT_CLUES(haft_clue_at("freed", site), haft_clue_at("created", block->created)),
        "%p: a block of %zu bytes from %s is given to %s", (void *)block->start, block->size,
        allocator_of(block->mem_class),
        resizes         ? "realloc"
        : !used         ? "free"
        : used == array ? "delete[]"
                        : "delete");
}

HAFT_RARE void audit_judge_mismatch(haft_block block, bool resizes, haft_caller caller)
{
    /* A hash of both ends, with the verdict in its lowest bit. */
    static _Atomic uint64_t verdicts[1024];
    if (haft_peek(&operators_replaced))
        return;
    const uint64_t families = (uint64_t)block.mem_class << 8 | audit_operator_family;
    const uint64_t ends =
        haft_mix(haft_mix((uintptr_t)caller.return_address) + (families << 32 | block.created)) | 1;
    _Atomic uint64_t *const place = &verdicts[(ends >> 1) % HAFT_COUNT_OF(verdicts)];
    uint64_t verdict = haft_peek(place);
    if ((verdict | 1) != ends) {
        const int saved_errno = errno;
        verdict = ends - !is_certain(&block, resizes, caller.return_address);
        haft_poke(place, verdict);
        errno = saved_errno;
    }
    if (verdict & 1)
        report(&block, resizes, caller);
}

void *audit_check_partner(void *pointer, bool resizes, haft_caller caller)
{
    if (!array || !pointer || audit_heap_self.busy || haft_lock_any_held())
        return pointer;
    haft_block block = {0};
    const haft_block_state state = haft_block_identify(pointer, &block);
    const size_t offset = (size_t)((char *)pointer - block.start);
    /* The count takes a word, or the objects' alignment. */
    const bool is_behind_count = state == HAFT_BLOCK_INTERIOR && block.mem_class == array &&
                                 !resizes && offset >= sizeof(size_t) && offset < block.size &&
                                 haft_is_power_of_two(offset) &&
                                 ((size_t *)pointer)[-1] - 1 < block.size - offset &&
                                 (block.size - offset) % ((size_t *)pointer)[-1] == 0 &&
                                 (uintptr_t)block.start % offset == 0;
    if ((state != HAFT_BLOCK_LIVE && !is_behind_count) ||
        block.mem_class == audit_operator_family || !audit_heap_enter())
        return pointer;
    if (is_behind_count)
        report(&block, false, caller);
    else
        audit_judge_mismatch(block, resizes, caller);
    audit_heap_leave();
    return block.start;
}
