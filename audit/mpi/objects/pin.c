/* Pins, which keep the value of a freed window or file from the next one.
 *
 * A handle that is a pointer came from malloc, which gives a block that was just freed to the next
 * request of its size: so the pin is such a block. It must come from libc's heap, as MPI's did.
 * MPICH gives a freed window's slot to the next window, so there the pin is a tiny window. Neither
 * is relied on: a pin counts only if it is seen to have the value. */
#include "audit/mpi/calls/gaps.h"
#include "audit/mpi/objects/quarantine.h"

#include <stdlib.h>

#define SIZE_STEP 16
#define SIZE_CLASSES 128
/* glibc caches this many freed blocks of each size for a thread, and merges any further one with
 * its neighbours. */
#define CACHED_BLOCKS 7

/* The size that last worked for each kind, or 0. */
static _Atomic size_t known_sizes[AUDIT_KIND_COUNT];

/* A block that was allocated only to see which address it gets. */
typedef struct probe {
    struct probe *next;
} probe;

/* Allocates blocks of @p size, or of all sizes for 0, onto @p probes. Returns the first that
 * covers the address @p wanted, which is then not on that list. */
static void *allocate_probes(audit_kind kind, size_t size, audit_word wanted, probe **probes)
{
    size_t last = size ? size : (size_t)SIZE_STEP * SIZE_CLASSES;
    for (size_t bytes = size ? size : SIZE_STEP / 2; bytes <= last; bytes += SIZE_STEP)
        for (int i = 0; i < CACHED_BLOCKS; i++) {
            probe *block = malloc(bytes);
            if (!block)
                return NULL;
            if (wanted - (audit_word)block < bytes) {
                known_sizes[kind] = wanted == (audit_word)block ? bytes : size;
                return block;
            }
            block->next = *probes;
            *probes = block;
        }
    return NULL;
}

static audit_word free_and_pin_block(const audit_call *call, audit_kind kind, audit_word value,
                                     audit_word *pin)
{
    probe *probes = NULL;
    size_t size = known_sizes[kind];
    allocate_probes(kind, size, 0, &probes); /* makes room in the cache */
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): no block covers address 0 */
    audit_word result = audit_call_real(call);
    if (audit_succeeded(result)) {
        *pin = (audit_word)allocate_probes(kind, size, value, &probes);
        if (!*pin && size)
            *pin = (audit_word)allocate_probes(kind, 0, value, &probes);
    }
    while (probes) {
        probe *next = probes->next;
        free(probes);
        probes = next;
    }
    return result;
}

/* A window duplicates its communicator. On MPI_COMM_SELF itself that would run the program's copy
 * callbacks, and a failure its error handler. */
static audit_word pin_with_window(audit_word value)
{
    audit_word stored_comm = 0, stored_window = 0;
    if (audit_contexts_are_few()) {
        audit_note_gap(AUDIT_GAP_FEW_CONTEXTS);
        return 0;
    }
    if (audit_mpi.Comm_split(audit_abi.COMM_SELF, 0, 0, &stored_comm) != AUDIT_SUCCESS)
        return 0;
    const audit_word alone = audit_handle_load(AUDIT_COMM, &stored_comm);
    audit_mpi.Comm_set_errhandler(alone, audit_abi.ERRORS_RETURN);
    bool made = audit_mpi.Win_create(NULL, 0, 1, audit_abi.INFO_NULL, alone, &stored_window) ==
                AUDIT_SUCCESS;
    audit_mpi.Comm_free(&stored_comm);
    if (made && audit_handle_load(AUDIT_WIN, &stored_window) == value)
        return value;
    if (made)
        audit_mpi.Win_free(&stored_window);
    return 0;
}

static bool is_from_malloc(audit_kind kind)
{
    return kind != AUDIT_WIN || audit_mpi.is_open_mpi;
}

audit_word audit_free_and_pin(const audit_call *call, audit_kind kind, audit_word value,
                              audit_word *pin)
{
    *pin = 0;
    if (is_from_malloc(kind))
        return free_and_pin_block(call, kind, value, pin);
    audit_word result = audit_call_real(call);
    /* Threads may not make collective calls on MPI_COMM_SELF at once, and the program's might. */
    if (audit_succeeded(result) && audit_mpi.world_is_open && !audit_concurrent())
        *pin = pin_with_window(value);
    return result;
}

void audit_unpin(audit_kind kind, audit_word pin)
{
    audit_word stored = 0;
    audit_handle_store(kind, &stored, pin);
    if (is_from_malloc(kind))
        free((void *)pin);
    else
        audit_mpi.Win_free(&stored);
}
