/* The tokens by which users hold process tables and environment copies. The last finalize
 * releases process tables and environment copies that users may still hold, so what a user holds
 * is a token, not an address: a slot's number and a serial. A stale token is refused without
 * touching freed memory, even when a newer object has the same slot or address. Handle tables
 * would do the same, but they are audited and gone before this teardown step. */
#include "procinfo/token.h"

#include "base/lock.h"
#include "finding/report.h"
#include "finding/site/site.h"

#include <haft/trmem.h>

#define SLOT_BITS 20
#define SLOT_LIMIT (UINT32_C(1) << SLOT_BITS)
#define FIRST_CAPACITY 8

typedef struct slot {
    const haft_token_kind *kind; /* NULL while free */
    void *object;
    uintptr_t token;
    uint32_t next_free;
} slot;

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_CLIENT);
static slot *slots;
static uint32_t capacity;
static uint32_t taken;
static uint32_t first_free; /* equals capacity when there is none */
static uintptr_t serial;

static haft_status grow(void)
{
    if (capacity == SLOT_LIMIT)
        return HAFT_ERR_LIMIT;
    const uint32_t larger = capacity == 0 ? FIRST_CAPACITY : 2 * capacity;
    slot *moved = haft_realloc(slots, larger * sizeof *moved, HAFT_MEM_PROCINFO);
    if (moved == NULL)
        return HAFT_ERR_NO_MEMORY;
    for (uint32_t i = capacity; i < larger; i++)
        moved[i] = (slot){.next_free = i + 1};
    slots = moved;
    capacity = larger;
    return HAFT_OK;
}

static void release_slot(uint32_t number)
{
    slots[number].kind->release(slots[number].object);
    slots[number] = (slot){.next_free = first_free};
    first_free = number;
    if (--taken == 0) {
        haft_free(slots);
        slots = NULL;
        capacity = first_free = 0;
    }
}

static uint32_t slot_of(const void *token)
{
    return (uint32_t)((uintptr_t)token & (SLOT_LIMIT - 1));
}

haft_status haft_token_add(const haft_token_kind *kind, void *object, void **token)
{
    haft_lock_take(&lock);
    const haft_status status = first_free == capacity ? grow() : HAFT_OK;
    if (status == HAFT_OK) {
        const uint32_t number = first_free;
        first_free = slots[number].next_free;
        serial = serial % (UINTPTR_MAX >> SLOT_BITS) + 1; /* never 0, so no token is NULL */
        slots[number] =
            (slot){.kind = kind, .object = object, .token = serial << SLOT_BITS | number};
        taken++;
        *token = (void *)slots[number].token;
    } else {
        kind->release(object);
    }
    haft_lock_drop(&lock);
    return status;
}

static void report_stale(const haft_token_kind *kind, void *caller)
{
    const haft_call call = {.return_address = caller};
    haft_report_misuse(NULL, "stale-use", kind->name,
                       HAFT_CLUES(haft_clue_at("used", haft_site_with_stack(&call, &caller, 1))),
                       "that was destroyed, perhaps by haft_finalize");
}

void *haft_token_enter(const haft_token_kind *kind, const void *token, void *caller)
{
    if (token == NULL)
        return NULL;
    const uint32_t number = slot_of(token);
    haft_lock_take(&lock);
    if (number < capacity && slots[number].token == (uintptr_t)token && slots[number].kind == kind)
        return slots[number].object;
    haft_lock_drop(&lock);
    report_stale(kind, caller);
    return NULL;
}

void haft_token_leave(void)
{
    haft_lock_drop(&lock);
}

haft_status haft_token_destroy(const haft_token_kind *kind, const void *token, void *caller)
{
    if (token == NULL)
        return HAFT_OK;
    if (haft_token_enter(kind, token, caller) == NULL)
        return HAFT_ERR_FREED;
    release_slot(slot_of(token));
    haft_token_leave();
    return HAFT_OK;
}

void haft_token_release_all(void)
{
    haft_lock_take(&lock);
    for (uint32_t number = 0; number < capacity; number++) {
        if (slots[number].kind != NULL)
            release_slot(number);
    }
    haft_lock_drop(&lock);
}
