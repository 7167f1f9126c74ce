/* The tables of proxies, and what is done with them off the fast path. */
#include "audit/mpi/objects/proxy.h"

/* Room for a loop that leaks for a long time. HAFT_MAX_OBJECTS raises it. */
#define PROXY_LIMIT (1 << 22)

haft_table *audit_proxy_tables[AUDIT_KIND_COUNT];
audit_freed_proxy audit_freed_proxies[AUDIT_FREED_PROXIES];
_Thread_local uint32_t audit_next_freed_proxy;

bool audit_proxies_start(void)
{
    for (audit_kind kind = AUDIT_FIRST_PROXY; kind < AUDIT_KIND_COUNT; kind++) {
        const haft_table_params params = {
            .name = audit_kinds[kind].name,
            .kind = audit_proxy_kind_bits(kind),
            .object_size = sizeof(audit_proxy),
            .alignment = _Alignof(audit_proxy),
            .max_objects = kind == AUDIT_REQUEST || kind == AUDIT_GROUP ? PROXY_LIMIT : 0,
            .persistent = true,
        };
        if (haft_table_create(&params, &audit_proxy_tables[kind]) != HAFT_OK)
            return false;
    }
    return true;
}

typedef struct closed_session {
    audit_word session;
    haft_site_id freed;
} closed_session;

static bool free_if_owned(void *object, haft_handle handle, void *argument)
{
    audit_proxy *record = object;
    const closed_session *closed = argument;
    (void)handle;
    if (record->owner == closed->session)
        audit_proxy_free(AUDIT_PVAR_HANDLE, record, closed->freed);
    return true;
}

void audit_proxy_free_owned(audit_word session, haft_site_id freed)
{
    haft_table_each(audit_proxy_tables[AUDIT_PVAR_HANDLE], free_if_owned,
                    &(closed_session){session, freed});
}
