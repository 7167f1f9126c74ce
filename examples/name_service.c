/* Ownership: a name service whose keyed databases belong to all of its users together.
 * Each user counts itself in and out with haft_init and haft_finalize, in any order, and a
 * finalize callback frees the databases after the last. Run with HAFT_TRACE=1. */
#include <haft/haft.h>

#include <string.h>

typedef struct entry {
    struct entry *next;
    char *key;
    char *value;
} entry;

typedef struct database {
    entry *entries;
} database;

static haft_table *databases;

static void free_entry(entry *old)
{
    haft_free(old->key);
    haft_free(old->value); /* Leave this line out... */
    haft_free(old);
}

static bool close_database(void *object, haft_handle handle, void *unused)
{
    (void)unused;
    for (entry *old = ((database *)object)->entries, *next; old != NULL; old = next) {
        next = old->next;
        free_entry(old);
    }
    return haft_object_free(databases, handle) == HAFT_OK;
}

static int close_service(void *unused)
{
    const haft_status status = haft_table_each(databases, close_database, unused);
    databases = NULL; /* haft destroys the table; the next first user makes another */
    return status;
}

/* Returns a new database for one more user of the service. */
static haft_handle service_join(void)
{
    const haft_table_params params = {.name = "database", .object_size = sizeof(database)};
    if (haft_init() != HAFT_OK)
        return HAFT_HANDLE_NULL;
    if (databases == NULL && (haft_table_create(&params, &databases) != HAFT_OK ||
                              haft_at_finalize(close_service, NULL, 5) != HAFT_OK))
        return HAFT_HANDLE_NULL;
    haft_handle handle;
    database *fresh = haft_object_alloc(databases, &handle);
    if (fresh != NULL)
        fresh->entries = NULL;
    return handle;
}

static bool publish(haft_handle handle, const char *key, const char *value)
{
    database *names = haft_object_use(databases, handle);
    entry *fresh = names == NULL ? NULL : haft_malloc(sizeof *fresh, HAFT_MEM_OTHER);
    if (fresh == NULL)
        return false;
    fresh->key = haft_strdup(key);
    fresh->value = haft_strdup(value); /* ...and the audit names this one. */
    if (fresh->key == NULL || fresh->value == NULL) {
        free_entry(fresh);
        return false;
    }
    fresh->next = names->entries;
    names->entries = fresh;
    return true;
}

static const char *look_up(haft_handle handle, const char *key)
{
    const database *names = haft_object_use(databases, handle);
    for (const entry *at = names == NULL ? NULL : names->entries; at != NULL; at = at->next) {
        if (strcmp(at->key, key) == 0)
            return at->value;
    }
    return "";
}

int main(void)
{
    const haft_handle server = service_join();
    const haft_handle client = service_join();
    if (server == HAFT_HANDLE_NULL || client == HAFT_HANDLE_NULL ||
        !publish(server, "ocean", "port 7") || !publish(client, "ocean", "port 9"))
        return 1;

    /* The server leaves first, and what it published is still there. */
    if (haft_finalize() != HAFT_OK || strcmp(look_up(server, "ocean"), "port 7") != 0)
        return 1;
    return haft_finalize() != HAFT_OK;
}
