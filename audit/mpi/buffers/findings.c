/* A finding's first clue is its site: the call that was given the buffer. */
#include "audit/mpi/buffers/findings.h"

#include "finding/report.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

/* Left out if its site is unknown. */
typedef struct clue {
    const char *role;
    haft_site_id site;
} clue;

static const char *call_of(const buffer_use *use)
{
    return haft_site_get(use->site)->function;
}

static const char *verb_of(const buffer_use *use)
{
    return use->access == BUFFER_KEPT ? "keeps" : use->access == BUFFER_READ ? "reads" : "writes";
}

__attribute__((format(printf, 5, 6))) static void
report(const char *problem, const buffer_use *use, clue second, clue third, const char *format, ...)
{
    const clue further[] = {second, third, {"request made", use->prepared}};
    haft_clue clues[1 + HAFT_COUNT_OF(further)] = {
        {.role = "given to MPI", .site = haft_site_get(use->site)}};
    uint32_t count = 1;
    for (size_t i = 0; i < HAFT_COUNT_OF(further); i++)
        if (further[i].site)
            clues[count++] =
                (haft_clue){.role = further[i].role, .site = haft_site_get(further[i].site)};

    char detail[HAFT_DETAIL_LIMIT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    haft_report(&(haft_finding){.problem = problem,
                                .kind = "buffer",
                                .detail = detail,
                                .count = 1,
                                .clues = clues,
                                .clue_count = count});
}

void report_freed(const buffer_use *use, const char *how, haft_site_id freed,
                  haft_site_id allocated)
{
    report("freed-while-pending", use, (clue){how, freed}, (clue){"allocated", allocated},
           "that %s still %s", call_of(use), verb_of(use));
}

void report_frame_gone(const buffer_use *use, haft_site_id noticed)
{
    report("freed-while-pending", use, (clue){"noticed", noticed}, (clue){0},
           "that %s still %s: it was on the stack of a function that has returned", call_of(use),
           verb_of(use));
}

void report_changed(const buffer_use *use, haft_site_id completed)
{
    report("changed-while-pending", use, (clue){"completed", completed}, (clue){0},
           "that %s reads: it differs at %s", call_of(use), haft_site_get(completed)->function);
}

void report_overlap(const buffer_use *later, const buffer_use *earlier, bool within_call)
{
    if (within_call)
        report("overlap", later, (clue){0}, (clue){0}, "that %s both reads and writes",
               call_of(later));
    else
        report("overlap", later, (clue){"pending since", earlier->site},
               (clue){"its request made", earlier->prepared}, "that %s %s while %s still %s it",
               call_of(later), verb_of(later), call_of(earlier), verb_of(earlier));
}

void report_too_small(const buffer_use *use, const audit_block *block)
{
    const clue allocated = {"allocated", block->allocated};
    if (block->is_freed)
        report("too-small", use, (clue){"freed", block->freed}, allocated,
               "that %s %s: its block of %zu bytes is already freed", call_of(use), verb_of(use),
               block->bytes);
    else
        report("too-small", use, allocated, (clue){0},
               "that %s %s: %" PRId64 " bytes from offset %" PRId64 " of a block of %zu",
               call_of(use), use->access >= BUFFER_FETCHED ? "may write" : verb_of(use),
               use->bytes.length, use->bytes.start - (int64_t)block->start, block->bytes);
}
