/* Process tables. The entries are kept in the very array that a debugger reads, so publishing
 * copies nothing, and a rank costs that entry alone: its strings are shared. */
#include <haft/procinfo.h>

#include "procinfo/token.h"

#include <string.h>

#define RANKS_PER_BUCKET 8

/* A name is stored once, in a chain of its table. The number of ranks bounds the number of names,
 * so the buckets never grow. A uthash entry would cost several times as much as the name itself,
 * and a job may have a quarter of a million hosts. */
typedef struct shared_name {
    struct shared_name *next;
    char text[];
} shared_name;

typedef struct process_table {
    haft_held held;
    size_t size;
    size_t filled;
    shared_name **buckets; /* in the same block, after the entries */
    size_t bucket_count;
    haft_process latest; /* the entry set last, whose strings the next rank probably shares */
    haft_process **exposed_entries;
    int *exposed_size;
    haft_process entries[]; /* host_name is NULL until a rank is set */
} process_table;

static void release(void *object)
{
    process_table *table = object;
    if (table->exposed_entries != NULL && *table->exposed_entries == table->entries) {
        *table->exposed_size = 0;
        *table->exposed_entries = NULL;
    }
    for (size_t bucket = 0; bucket < table->bucket_count; bucket++)
        for (shared_name *each = table->buckets[bucket], *next; each != NULL; each = next) {
            next = each->next;
            haft_free(each);
        }
    haft_free(table);
}

static const haft_token_kind kind = {.name = "process-table", .release = release};

haft_status haft_proctable_create(size_t size, haft_proctable **table)
{
    if (table == NULL)
        return HAFT_ERR_ARGUMENT;
    *table = NULL;
    if (size == 0)
        return HAFT_ERR_ARGUMENT;
    if (size > HAFT_PROCTABLE_LIMIT)
        return HAFT_ERR_LIMIT;
    const size_t bucket_count = size / RANKS_PER_BUCKET + 1;
    process_table *fresh = haft_calloc(
        1, sizeof *fresh + size * sizeof(haft_process) + bucket_count * sizeof(shared_name *),
        HAFT_MEM_PROCINFO);
    if (fresh == NULL)
        return HAFT_ERR_NO_MEMORY;
    fresh->size = size;
    fresh->buckets = (shared_name **)&fresh->entries[size];
    fresh->bucket_count = bucket_count;
    return haft_token_add(&kind, &fresh->held, table);
}

/* Makes *shared the table's copy of @p text, unless it is that already. */
static haft_status share(process_table *table, const char *text, char **shared)
{
    if (text == NULL || text[0] == '\0')
        return HAFT_ERR_ARGUMENT;
    if (*shared != NULL && strcmp(text, *shared) == 0)
        return HAFT_OK;
    const size_t length = strnlen(text, HAFT_PROCTABLE_TEXT_LIMIT + 1);
    if (length > HAFT_PROCTABLE_TEXT_LIMIT)
        return HAFT_ERR_LIMIT;
    shared_name **link = &table->buckets[haft_hash_bytes(0, text, length) % table->bucket_count];
    while (*link != NULL && strcmp((*link)->text, text) != 0)
        link = &(*link)->next;
    if (*link == NULL) {
        if ((*link = haft_calloc(1, sizeof **link + length + 1, HAFT_MEM_PROCINFO)) == NULL)
            return HAFT_ERR_NO_MEMORY;
        memcpy((*link)->text, text, length);
    }
    *shared = (*link)->text;
    return HAFT_OK;
}

haft_status haft_proctable_set(haft_proctable *table, size_t rank, const char *host,
                               const char *executable, int pid)
{
    HAFT_TOKEN_HOLD(process_table, live, &kind, table);
    if (live == NULL)
        return haft_token_refusal(table);
    if (rank >= live->size || pid < 0)
        return HAFT_ERR_ARGUMENT;
    if (live->entries[rank].host_name != NULL)
        return HAFT_ERR_EXISTS;
    haft_status status = share(live, host, &live->latest.host_name);
    if (status == HAFT_OK)
        status = share(live, executable, &live->latest.executable_name);
    if (status != HAFT_OK)
        return status;
    live->latest.pid = pid;
    live->entries[rank] = live->latest;
    live->filled++;
    return HAFT_OK;
}

const haft_process *haft_proctable_get(haft_proctable *table, size_t rank)
{
    HAFT_TOKEN_HOLD(const process_table, live, &kind, table);
    const bool is_set = live != NULL && rank < live->size && live->entries[rank].host_name != NULL;
    return is_set ? &live->entries[rank] : NULL;
}

haft_status haft_proctable_expose(haft_proctable *table, haft_process **entries, int *size)
{
    HAFT_TOKEN_HOLD(process_table, live, &kind, table);
    if (live == NULL)
        return haft_token_refusal(table);
    if (entries == NULL || size == NULL)
        return HAFT_ERR_ARGUMENT;
    if (live->filled < live->size)
        return HAFT_ERR_NOT_FOUND;
    if (live->exposed_entries != NULL &&
        (live->exposed_entries != entries || live->exposed_size != size))
        return HAFT_ERR_EXISTS;
    live->exposed_entries = entries;
    live->exposed_size = size;
    *entries = live->entries;
    *size = (int)live->size;
    return HAFT_OK;
}

haft_status haft_proctable_destroy(haft_proctable *table)
{
    return haft_token_destroy(&kind, table, __builtin_return_address(0));
}
