/* Lists the program's live objects, for a report of leaks or of a shortage. */
#include "audit/heap/heap.h"
#include "audit/mpi/objects/handlers.h"
#include "audit/mpi/objects/quarantine.h"
#include "finding/record/event_log.h"
#include "finding/report.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

uint64_t audit_list_live(haft_leaks *list, unsigned kinds)
{
    uint64_t count = 0;
    for (const audit_counter *each = audit_newest_counter; each; each = each->older) {
        const uint64_t live = (uint64_t)audit_counter_live(each);
        if (!live || !((kinds & ~audit_uncounted_kinds) >> each->kind & 1))
            continue;
        /* With --heap, what MPI kept for one line's objects is known, as one sum. */
        const bool has_sum = kinds == AUDIT_EVERY_KIND && audit_heap_bytes_at &&
                             each->kind != AUDIT_MEMORY && each == each->origin->counters;
        haft_leaks_add_count(list, audit_kinds[each->kind].name, each->site,
                             each->origin->plan->name, live,
                             has_sum ? audit_heap_bytes_at(each->site) : each->bytes);
        count += live;
    }
    return count;
}

/* ---- When MPI refuses to create an object, the lines that hold most of its kind are the finding.
 * Under the default error handler the refused call never returns, and the auditor may not change
 * handlers, which other threads would see. So where a refusal is likely, its finding is saved
 * before the call and withdrawn after it. ---- */

#define LINES_SHOWN 5
/* In every MPI the number of context ids is a power of two above FEWEST_CONTEXTS, and MPI keeps
 * fewer than CONTEXT_MARGIN for itself. */
#define FEWEST_CONTEXTS 1024
#define CONTEXT_MARGIN 128

/* A wrong argument is the program's own business, and may be what it is testing. */
static bool means_shortage(const audit_plan *plan, int code)
{
    const audit_kind kind = plan->results[0].kind;
    int error_class = code;
    if (plan->traits & AUDIT_TOOL)
        return code == audit_abi.T_ERR_MEMORY || code == audit_abi.T_ERR_OUT_OF_HANDLES ||
               code == audit_abi.T_ERR_OUT_OF_SESSIONS;
    if (audit_mpi_is_open())
        audit_mpi.Error_class(code, &error_class);
    return error_class == audit_abi.ERR_NO_MEM || error_class == audit_abi.ERR_INTERN ||
           error_class == audit_abi.ERR_OTHER || error_class == audit_abi.ERR_UNKNOWN ||
           (kind == AUDIT_FILE && error_class == audit_abi.ERR_IO) ||
           (kind == AUDIT_WIN && error_class == audit_abi.ERR_WIN);
}

typedef struct exhaustion {
    haft_finding finding;
    haft_clue clues[1 + LINES_SHOWN];
    char detail[HAFT_DETAIL_LIMIT];
} exhaustion;

/* Returns false if too few objects live to explain a refusal. */
static bool describe(exhaustion *text, const audit_origin *origin, const char *outcome)
{
    audit_kind kind = origin->counters[0].kind;
    unsigned rivals = 0;
    for (audit_kind each = 0; each < AUDIT_KIND_COUNT; each++)
        rivals |= (unsigned)(audit_supply_of(each) == audit_supply_of(kind)) << each;
    haft_leaks list = {0};
    const uint64_t live = audit_list_live(&list, rivals);
    text->clues[0] = (haft_clue){.role = "refused", .site = haft_site_get(origin->site)};
    const uint32_t clue_count = 1 + haft_leaks_main_holders(&list, text->clues + 1, LINES_SHOWN);
    haft_leaks_clear(&list);
    snprintf(text->detail, sizeof text->detail, "in %s: %s, with %" PRIu64 " live",
             origin->plan->name, outcome, live);
    text->finding = (haft_finding){.problem = "exhaustion",
                                   .kind = audit_kinds[kind].name,
                                   .detail = text->detail,
                                   .count = 1,
                                   .clues = text->clues,
                                   .clue_count = clue_count};
    return live >= audit_kinds[kind].many;
}

void audit_note_failure(const audit_origin *origin, int code)
{
    exhaustion text;
    if (means_shortage(origin->plan, code) && describe(&text, origin, "MPI refused one more")) {
        haft_report_in(NULL, &text.finding);
        haft_log_close();
    }
}

/* Whether MPI may have no context id left. Only a new peak can be refused, so a program with a
 * steady number pays nothing. */
static bool contexts_may_end(uint32_t live)
{
    static _Atomic uint32_t peak;
    if (live <= peak)
        return false;
    peak = live;
    return __builtin_clz(live + CONTEXT_MARGIN) < __builtin_clz(live) && live > FEWEST_CONTEXTS;
}

static bool heap_lacks(int64_t bytes)
{
    void *volatile block = malloc(bytes > 0 ? (size_t)bytes : 1);
    bool lacks = !block;
    free(block);
    return lacks;
}

void *audit_expect_refusal(const audit_call *call, const audit_origin *origin)
{
    const audit_kind kind = origin->counters[0].kind;
    const uint32_t contexts = audit_supply_of(kind) == AUDIT_COMM ? audit_ledger_live(kind) : 0;
    if (contexts)
        audit_quarantine_spare_contexts();

    exhaustion text;
    bool likely =
        kind == AUDIT_MEMORY ? heap_lacks((int64_t)call->arguments[0]) : contexts_may_end(contexts);
    return likely && describe(&text, origin, "the process ended there")
               ? haft_store_in_case_of_death(&text.finding)
               : NULL;
}
