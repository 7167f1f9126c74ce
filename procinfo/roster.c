/* The last finalize releases process tables and environment copies behind their users' backs, so
 * what a user holds is a token, not an address: a seat's number and a serial. A stale token is
 * refused without touching freed memory, even when a newer object has the same seat or address.
 * Handle tables would do the same, but they are audited and gone before this teardown step. */
#include "procinfo/roster.h"

#include "base/lock.h"
#include "finding/report.h"
#include "finding/site/site.h"

#include <haft/trmem.h>

#define SEAT_BITS 20
#define SEAT_LIMIT (UINT32_C(1) << SEAT_BITS)
#define FIRST_CAPACITY 8

typedef struct seat {
    const haft_roster_kind *kind; /* NULL while vacant */
    void *object;
    uintptr_t token;
    uint32_t next_vacant;
} seat;

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_CLIENT);
static seat *seats;
static uint32_t capacity;
static uint32_t taken;
static uint32_t first_vacant; /* equals capacity when there is none */
static uintptr_t serial;

static haft_status grow(void)
{
    if (capacity == SEAT_LIMIT)
        return HAFT_ERR_LIMIT;
    const uint32_t larger = capacity == 0 ? FIRST_CAPACITY : 2 * capacity;
    seat *moved = haft_realloc(seats, larger * sizeof *moved, HAFT_MEM_PROCINFO);
    if (moved == NULL)
        return HAFT_ERR_NO_MEMORY;
    for (uint32_t i = capacity; i < larger; i++)
        moved[i] = (seat){.next_vacant = i + 1};
    seats = moved;
    capacity = larger;
    return HAFT_OK;
}

static void vacate(uint32_t number)
{
    seats[number].kind->release(seats[number].object);
    seats[number] = (seat){.next_vacant = first_vacant};
    first_vacant = number;
    if (--taken == 0) {
        haft_free(seats);
        seats = NULL;
        capacity = first_vacant = 0;
    }
}

static uint32_t seat_of(const void *token)
{
    return (uint32_t)((uintptr_t)token & (SEAT_LIMIT - 1));
}

haft_status haft_roster_add(const haft_roster_kind *kind, void *object, void **token)
{
    haft_lock_take(&lock);
    const haft_status status = first_vacant == capacity ? grow() : HAFT_OK;
    if (status == HAFT_OK) {
        const uint32_t number = first_vacant;
        first_vacant = seats[number].next_vacant;
        serial = serial % (UINTPTR_MAX >> SEAT_BITS) + 1; /* never 0, so no token is NULL */
        seats[number] =
            (seat){.kind = kind, .object = object, .token = serial << SEAT_BITS | number};
        taken++;
        *token = (void *)seats[number].token;
    } else {
        kind->release(object);
    }
    haft_lock_drop(&lock);
    return status;
}

static void report_stale(const haft_roster_kind *kind, void *caller)
{
    const haft_call call = {.return_address = caller};
    const haft_clue clue = {.role = "used",
                            .site = haft_site_get(haft_site_with_stack(&call, &caller, 1))};
    haft_report(&(haft_finding){.problem = "stale-use",
                                .kind = kind->name,
                                .detail = "that was destroyed, perhaps by haft_finalize",
                                .count = 1,
                                .clues = &clue,
                                .clue_count = 1});
}

void *haft_roster_enter(const haft_roster_kind *kind, const void *token, void *caller)
{
    if (token == NULL)
        return NULL;
    const uint32_t number = seat_of(token);
    haft_lock_take(&lock);
    if (number < capacity && seats[number].token == (uintptr_t)token && seats[number].kind == kind)
        return seats[number].object;
    haft_lock_drop(&lock);
    report_stale(kind, caller);
    return NULL;
}

void haft_roster_leave(void)
{
    haft_lock_drop(&lock);
}

haft_status haft_roster_destroy(const haft_roster_kind *kind, const void *token, void *caller)
{
    if (token == NULL)
        return HAFT_OK;
    if (haft_roster_enter(kind, token, caller) == NULL)
        return HAFT_ERR_FREED;
    vacate(seat_of(token));
    haft_roster_leave();
    return HAFT_OK;
}

void haft_roster_release_all(void)
{
    haft_lock_take(&lock);
    for (uint32_t number = 0; number < capacity; number++) {
        if (seats[number].kind != NULL)
            vacate(number);
    }
    haft_lock_drop(&lock);
}
