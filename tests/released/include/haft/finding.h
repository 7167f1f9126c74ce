/* Findings: the record of one leak or misuse, and the hook that receives it. */
#ifndef HAFT_FINDING_H
#define HAFT_FINDING_H

#include <haft/base.h>

HAFT_BEGIN_DECLS

/** One frame of a stack, in the form that outlives the process. */
typedef struct haft_frame {
    const char *module;   /**< path of the executable or library; "" if unknown */
    const char *build_id; /**< in hexadecimal; "" if the module has none */
    uint64_t offset;      /**< the return address less the module's load bias */
} haft_frame;

/** A place in the program. Each is stored once, and lives as long as the process. */
typedef struct haft_site {
    const char *file;     /**< "" if unknown */
    const char *function; /**< "" if unknown */
    int32_t line;
    uint32_t frame_count; /**< at most HAFT_STACK_DEPTH */
    const haft_frame *frames;
} haft_site;

/** What one site has to do with a finding. */
typedef struct haft_clue {
    const char *role;      /**< "created", "first freed", "freed again", "holds", ... */
    const haft_site *site; /**< never NULL */
    const char *kind;      /**< where the clue counts things, their kind; else NULL */
    uint64_t count;        /**< 0 unless the clue counts things */
    uint64_t bytes;
} haft_clue;

typedef struct haft_finding {
    const char *problem; /**< "leak", "double-free", "stale-use", "overrun", ... */
    const char *kind;    /**< a table's name, or "memory" for a heap block */
    const char *detail;  /**< the rest of the headline; may be "" */
    uint64_t count;      /**< objects leaked; 1 for a misuse */
    uint64_t bytes;
    /** The first clue is the finding's site: the creation for a leak or an overrun, otherwise
     *  the offending call. A finding about a setting has none. */
    const haft_clue *clues;
    uint32_t clue_count;
} haft_finding;

/** Receives every finding, repeats too, on the thread that caused it and under no lock of
 *  haft's: it may allocate, call haft or fork. @p finding is valid during the call. Returns
 *  whether haft should print the finding as well. A finding that the hook itself causes is
 *  printed and not passed to it. */
typedef bool haft_finding_hook(const haft_finding *finding, void *argument);

/** Replaces the hook; NULL removes it. It stays across haft_finalize. */
HAFT_API void haft_set_finding_hook(haft_finding_hook *hook, void *argument);

/** How many findings this process has had, repeats included. */
HAFT_API uint64_t haft_finding_count(void);

/** Sets the rank that findings carry. Until then it is taken from the launcher's environment;
 *  a negative rank means none. */
HAFT_API void haft_set_rank(int32_t rank);

/** A point in the order of allocations, of heap blocks and table objects alike. */
typedef uint64_t haft_mark;

/** The mark before every allocation. */
#define HAFT_MARK_START ((haft_mark)0)

/** Marks now. @p label, which may be NULL, names the mark in the event log. */
HAFT_API haft_mark haft_mark_take(const char *label);

HAFT_END_DECLS

#endif
