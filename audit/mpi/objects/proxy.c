/* The tables of proxies, and what is done with them off the fast path. */
#include "audit/mpi/objects/proxy.h"

/* Room for a loop that leaks for a long time. HAFT_MAX_OBJECTS raises it. */
#define PROXY_LIMIT (1 << 22)

bool audit_gives_proxies;
haft_table *audit_proxy_tables[AUDIT_KIND_COUNT];
audit_freed_proxy audit_freed_proxies[AUDIT_FREED_PROXIES];
_Thread_local uint32_t audit_next_freed_proxy;

/* The kind bits of proxies: 12 for requests, then on, where MPICH has 11 for requests and messages
 * and 2 for groups. */
static uint32_t table_kind(audit_kind kind)
{
    return (12 + kind - AUDIT_REQUEST) % 16;
}

bool audit_proxies_start(bool gives_proxies)
{
    audit_gives_proxies = gives_proxies;
    for (audit_kind kind = AUDIT_FIRST_PROXY; kind < AUDIT_KIND_COUNT; kind++) {
        const haft_table_params params = {
            .name = audit_kinds[kind].name,
            .kind = table_kind(kind),
            .object_size = sizeof(audit_proxy),
            .alignment = _Alignof(audit_proxy),
            .max_objects = kind == AUDIT_REQUEST || kind == AUDIT_GROUP ? PROXY_LIMIT : 0,
            .persistent = true,
        };
        const haft_handle first =
            (haft_handle)HAFT_STORAGE_INDIRECT << 30 | table_kind(kind) << HAFT_PAYLOAD_BITS;
        /* No value has all ones there, after the shift. */
        audit_kinds[kind].proxy_form =
            gives_proxies ? audit_proxy_value(kind, first) >> HAFT_PAYLOAD_BITS : ~(audit_word)0;
        if (haft_table_create(&params, &audit_proxy_tables[kind]) != HAFT_OK)
            return false;
    }
    return true;
}

int audit_proxy_refuse(const audit_call *call, audit_kind kind, audit_word value, bool frees)
{
    haft_handle handle = (haft_handle)value;
    /* A variable that was never set can look like a proxy. That is an error, but no finding. */
    if (haft_handle_check(audit_proxy_tables[kind], handle) == HAFT_ERR_NEVER_ISSUED)
        return audit_raise(call, audit_kinds[kind].error_class);
    audit_history history = {0};
    for (const audit_freed_proxy *each = audit_freed_proxies;
         each < audit_freed_proxies + AUDIT_FREED_PROXIES; each++)
        if (each->handle == handle)
            history = (audit_history){.created = each->created, .freed = each->freed};
    return audit_refuse(call, kind, frees, &history);
}

typedef struct closed_session {
    audit_word session;
    const audit_origin *freed;
} closed_session;

static bool free_if_owned(void *object, haft_handle handle, void *argument)
{
    const audit_proxy *record = object;
    const closed_session *closed = argument;
    if (record->owner == closed->session) {
        audit_proxy_note_freed(record, closed->freed);
        haft_object_free(audit_proxy_tables[AUDIT_PVAR_HANDLE], handle);
    }
    return true;
}

void audit_proxy_free_owned(audit_word session, const audit_origin *freed)
{
    haft_table_each(audit_proxy_tables[AUDIT_PVAR_HANDLE], free_if_owned,
                    &(closed_session){session, freed});
}
