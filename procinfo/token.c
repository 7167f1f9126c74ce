/* The last finalize releases process tables and environment copies that users may still hold. So
 * what a user holds is a token, a serial number, and not an address. A stale token is refused
 * without touching freed memory, even when a newer object has the same address. Handle tables would
 * do the same, but they are audited and gone before this teardown step. */
#include "procinfo/token.h"

#include "base/lock.h"
#include "finding/report.h"
#include "finding/site/site.h"

#define OBJECT_LIMIT (1U << 20)

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_CLIENT);
static haft_held *objects; /* by token */
static uintptr_t serial;

haft_status haft_token_add(const haft_token_kind *kind, haft_held *object, void *token)
{
    haft_lock_take(&lock);
    *object = (haft_held){.token = (void *)++serial, .kind = kind};
    const bool full = HASH_COUNT(objects) == OBJECT_LIMIT;
    if (!full)
        HASH_ADD_PTR(objects, token, object);
    const bool added = object->hh.tbl != NULL;
    if (added)
        memcpy(token, &object->token, sizeof object->token);
    else
        kind->release(object);
    haft_lock_drop(&lock);
    return added ? HAFT_OK : full ? HAFT_ERR_LIMIT : HAFT_ERR_NO_MEMORY;
}

void *haft_token_enter(const haft_token_kind *kind, const void *token, void *caller)
{
    if (token == NULL)
        return NULL;
    haft_held *found;
    haft_lock_take(&lock);
    HASH_FIND_PTR(objects, &token, found);
    if (found != NULL && found->kind == kind)
        return found;
    haft_lock_drop(&lock);
    const haft_call call = {.return_address = caller};
    haft_report_misuse(NULL, "stale-use", kind->name,
                       HAFT_CLUES(haft_clue_at("used", haft_site_of(&call))),
                       "that was destroyed, perhaps by haft_finalize");
    return NULL;
}

void haft_token_leave(const void *entered)
{
    if (*(void *const *)entered != NULL)
        haft_lock_drop(&lock);
}

static void release(haft_held *object)
{
    HASH_DEL(objects, object);
    object->kind->release(object);
}

haft_status haft_token_destroy(const haft_token_kind *kind, const void *token, void *caller)
{
    haft_held *const object = haft_token_enter(kind, token, caller);
    if (object == NULL)
        return token == NULL ? HAFT_OK : HAFT_ERR_FREED;
    release(object);
    haft_lock_drop(&lock);
    return HAFT_OK;
}

void haft_token_release_all(void)
{
    haft_lock_take(&lock);
    while (objects != NULL)
        release(objects);
    haft_lock_drop(&lock);
}
