/* The registry of memory classes. Rows are only added, so readers take no lock. */
#include "trmem/classes.h"

#include "base/lock.h"
#include "base/options.h"
#include "base/parse.h"
#include "finding/report.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    NAME_LIMIT = 63
};

static struct class_row {
    const char *name;
    const char *full_name; /* NULL without a scope */
    const haft_scope *scope;
    haft_lifetime lifetime;
    atomic_bool cap_is_known;
    _Atomic uint64_t cap; /* UINT64_MAX for none */
    _Atomic uint64_t charged;
} classes[HAFT_MEM_CLASS_LIMIT] = {
    [HAFT_MEM_OTHER] = {.name = "other", .lifetime = HAFT_LIFETIME_FINALIZE},
    [HAFT_MEM_STRINGS] = {.name = "strings", .lifetime = HAFT_LIFETIME_FINALIZE},
    [HAFT_MEM_TABLES] = {.name = "haft_tables", .lifetime = HAFT_LIFETIME_OWN},
    [HAFT_MEM_TOOL] = {.name = "haft_tool", .lifetime = HAFT_LIFETIME_OWN},
    [HAFT_MEM_PROCINFO] = {.name = "haft_procinfo", .lifetime = HAFT_LIFETIME_OWN},
};

_Atomic uint32_t haft_class_count = HAFT_MEM_PROCINFO + 1;

static haft_status find_or_add(const haft_scope *scope, const char *name, haft_lifetime lifetime,
                               haft_mem_class *mem_class)
{
    const uint32_t count = atomic_load(&haft_class_count);
    for (haft_mem_class each = 0; each < count; each++)
        if (classes[each].scope == scope &&
            haft_span_is((haft_span){name, strlen(name)}, classes[each].name)) {
            *mem_class = each;
            return classes[each].lifetime == lifetime ? HAFT_OK : HAFT_ERR_EXISTS;
        }
    if (count == HAFT_MEM_CLASS_LIMIT)
        return HAFT_ERR_LIMIT;
    char full_name[2 * (NAME_LIMIT + 1)];
    snprintf(full_name, sizeof full_name, "%s_%s", scope ? scope->name : "", name);
    classes[count].name = haft_name_keep(name);
    classes[count].full_name = scope ? haft_name_keep(full_name) : NULL;
    classes[count].scope = scope;
    classes[count].lifetime = lifetime;
    if (!classes[count].name || (scope && !classes[count].full_name))
        return HAFT_ERR_NO_MEMORY;
    atomic_store(&haft_class_count, count + 1);
    *mem_class = count;
    return HAFT_OK;
}

haft_status haft_class_register(const haft_scope *scope, const char *name, uint32_t flags,
                                haft_mem_class *mem_class)
{
    static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_HEAP);
    if (!name || !name[0] || strlen(name) > NAME_LIMIT || flags & ~HAFT_MEM_PERSISTENT ||
        !mem_class)
        return HAFT_ERR_ARGUMENT;
    *mem_class = HAFT_MEM_OTHER;
    haft_lock_take(&lock);
    const haft_status status = find_or_add(
        scope, name, flags & HAFT_MEM_PERSISTENT ? HAFT_LIFETIME_PROCESS : HAFT_LIFETIME_FINALIZE,
        mem_class);
    haft_lock_drop(&lock);
    return status;
}

haft_status haft_mem_class_register(const char *name, uint32_t flags, haft_mem_class *mem_class)
{
    return haft_class_register(NULL, name, flags, mem_class);
}

const char *haft_mem_class_name(haft_mem_class mem_class)
{
    return mem_class < atomic_load(&haft_class_count) ? classes[mem_class].name : NULL;
}

const char *haft_class_full_name(haft_mem_class mem_class)
{
    return classes[mem_class].scope ? classes[mem_class].full_name : classes[mem_class].name;
}

const haft_scope *haft_class_scope(haft_mem_class mem_class)
{
    return classes[haft_class_known(mem_class)].scope;
}

haft_lifetime haft_class_lifetime(haft_mem_class mem_class)
{
    return classes[mem_class].lifetime;
}

/* Looked up at first use, since a class may be registered before the option is set. */
static bool has_cap(struct class_row *row)
{
    if (haft_unlikely(!atomic_load(&row->cap_is_known))) {
        uint64_t cap = UINT64_MAX;
        haft_option_entry(HAFT_OPTION_CLASS_LIMITS, row->name, &cap);
        atomic_store(&row->cap, cap);
        atomic_store(&row->cap_is_known, true);
    }
    return atomic_load(&row->cap) != UINT64_MAX;
}

bool haft_class_charge(haft_mem_class mem_class, size_t size, size_t replaced, haft_site_id site)
{
    struct class_row *const row = &classes[mem_class];
    if (!has_cap(row))
        return true;
    const uint64_t cap = atomic_load(&row->cap);
    uint64_t charged = atomic_load(&row->charged);
    while (charged - replaced + size <= cap)
        if (atomic_compare_exchange_weak(&row->charged, &charged, charged + size))
            return true;
    haft_report_misuse(row->scope, "exhaustion", "memory",
                       HAFT_CLUES(haft_clue_at("refused", site)),
                       "in class %s: %" PRIu64 " bytes are live, and %zu more would pass its cap "
                       "of %" PRIu64 " in HAFT_CLASS_LIMITS",
                       row->name, charged - replaced, size, cap);
    return false;
}

void haft_class_refund(haft_mem_class mem_class, size_t size)
{
    if (has_cap(&classes[mem_class]))
        atomic_fetch_sub(&classes[mem_class].charged, size);
}
