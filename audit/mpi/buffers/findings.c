/* The wording of the findings about buffers. The first clue of each is the call that was given
 * the buffer. */
#include "audit/mpi/buffers/pending.h"
#include "finding/report.h"

#include <inttypes.h>
#include <stdio.h>

/* The first arguments of haft_report_misuse. The further ones here are one or two more clues. */
#define MISUSE(problem, use, ...)                                         \
    NULL, problem, "buffer",                                              \
        HAFT_CLUES(haft_clue_at("given to MPI", (use).site), __VA_ARGS__, \
                   haft_clue_at("request made", (use).prepared))

static const char *call_of(buffer_use use)
{
    return haft_site_get(use.site)->function;
}

static const char *verb_of(buffer_use use)
{
    return use.access == BUFFER_KEPT ? "keeps" : use.access == BUFFER_READ ? "reads" : "writes";
}

void report_freed(buffer_use use, const char *how, haft_site_id freed, haft_site_id allocated)
{
    haft_report_misuse(MISUSE("freed-while-pending", use, haft_clue_at(how, freed),
                              haft_clue_at("allocated", allocated)),
                       "that %s still %s", call_of(use), verb_of(use));
}

void report_frame_gone(buffer_use use, haft_site_id noticed)
{
    haft_report_misuse(MISUSE("freed-while-pending", use, haft_clue_at("noticed", noticed)),
                       "that %s still %s: it was on the stack of a function that has returned",
                       call_of(use), verb_of(use));
}

void report_changed(buffer_use use, haft_site_id written, haft_site_id completed)
{
    haft_report_misuse(MISUSE("changed-while-pending", use, haft_clue_at("written", written),
                              haft_clue_at("completed", completed)),
                       "that %s reads: it %s%s", call_of(use),
                       completed ? "differs at " : "was changed meanwhile",
                       completed ? haft_site_get(completed)->function : "");
}

#define USED "used-while-pending"
#define USED_DETAIL "that %s may still write"

void report_used(buffer_use use, haft_site_id read, haft_site_id written)
{
    haft_report_misuse(
        MISUSE(USED, use, haft_clue_at("read", read), haft_clue_at("written", written)),
        USED_DETAIL, call_of(use));
}

void *save_used(buffer_use use, haft_site_id read, haft_site_id written)
{
    char detail[HAFT_DETAIL_LIMIT];
    snprintf(detail, sizeof detail, USED_DETAIL, call_of(use));
    const haft_clue clues[] = {haft_clue_at("given to MPI", use.site),
                               read ? haft_clue_at("read", read)
                                    : haft_clue_at("written", written)};
    return clues[1].site ? haft_store_in_case_of_death(
                               &(haft_finding){USED, "buffer", detail, 1, 0, clues, 2})
                         : NULL;
}

void report_overlap(buffer_use later, buffer_use earlier, bool within_call)
{
    if (within_call)
        haft_report_misuse(MISUSE("overlap", later, {0}), "that %s both reads and writes",
                           call_of(later));
    else
        haft_report_misuse(MISUSE("overlap", later, haft_clue_at("pending since", earlier.site),
                                  haft_clue_at("its request made", earlier.prepared)),
                           "that %s %s while %s still %s it", call_of(later), verb_of(later),
                           call_of(earlier), verb_of(earlier));
}

void report_too_small(buffer_use use, const audit_block *block)
{
    if (block->is_freed)
        haft_report_misuse(MISUSE("too-small", use, haft_clue_at("freed", block->freed),
                                  haft_clue_at("allocated", block->allocated)),
                           "that %s %s: its block of %zu bytes is already freed", call_of(use),
                           verb_of(use), block->bytes);
    else
        haft_report_misuse(MISUSE("too-small", use, haft_clue_at("allocated", block->allocated)),
                           "that %s %s: %" PRId64 " bytes from offset %" PRId64
                           " of a block of %zu",
                           call_of(use), use.access >= BUFFER_FETCHED ? "may write" : verb_of(use),
                           use.bytes.length, use.bytes.start - (int64_t)block->start, block->bytes);
}

void report_unsynchronised(buffer_use use, haft_site_id queued)
{
    haft_report_misuse(MISUSE("unsynchronised", use, haft_clue_at("queued", queued)),
                       "that %s %s while work queued on the GPU still writes it", call_of(use),
                       verb_of(use));
}
