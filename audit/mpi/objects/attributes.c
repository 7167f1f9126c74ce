/* Each object has a list of its keyvals, newest first. A list may name too many, since a copy
 * callback can decline, but never too few. */
#include "audit/mpi/objects/attributes.h"

#include "audit/mpi/objects/handlers.h"
#include "audit/mpi/objects/quarantine.h"
#include "audit/mpi/objects/trail.h"
#include "audit/mpi/objects/uses.h"

typedef struct audit_attribute {
    struct audit_attribute *next;
    audit_record *keyval; /* NULL if its creation was not seen */
    int key;
} audit_attribute;

/* The object and keyval of a call, which are its first two handles. */
typedef struct pairing {
    audit_kind kind;
    audit_word object;
    int key;
} pairing;

static pairing pairing_of(const audit_call *call)
{
    const audit_parameter *handles = call->entry->plan->values;
    return (pairing){handles[0].kind,
                     audit_handle_argument(call, handles[0].kind, handles[0].index),
                     (int)call->arguments[handles[1].index]};
}

static audit_attribute **find_attribute(audit_record *object, int key)
{
    audit_attribute **link = &object->attributes;
    while (*link && (*link)->key != key)
        link = &(*link)->next;
    return link;
}

static bool insert(audit_record *object, audit_attribute **link, int key, audit_record *keyval)
{
    audit_attribute *attribute = haft_malloc(sizeof *attribute, HAFT_MEM_OTHER);
    if (!attribute) {
        object->callbacks_owed = true;
        return false;
    }
    *attribute = (audit_attribute){*link, keyval, key};
    *link = attribute;
    if (keyval)
        keyval->attached++;
    return true;
}

static void unlink_attribute(audit_attribute **link, audit_record **evicted)
{
    audit_attribute *attribute = *link;
    if (!attribute)
        return;
    audit_record *keyval = attribute->keyval;
    *link = attribute->next;
    haft_free(attribute);
    if (keyval && --keyval->attached == 0 && keyval->state == AUDIT_LINGERING)
        audit_quarantine_add(keyval, evicted);
}

void audit_attributes_forget(audit_record *object, audit_record **evicted)
{
    while (object->attributes)
        unlink_attribute(&object->attributes, evicted);
}

static int delete_if_set(const audit_record *object, int key)
{
    void *value;
    int is_set = 0;
    if (object->kind == AUDIT_COMM) {
        audit_mpi.Comm_get_attr(object->value, key, &value, &is_set);
        return is_set ? audit_mpi.Comm_delete_attr(object->value, key) : AUDIT_SUCCESS;
    }
    audit_mpi.Type_get_attr(object->value, key, &value, &is_set);
    return is_set ? audit_mpi.Type_delete_attr(object->value, key) : AUDIT_SUCCESS;
}

int audit_attributes_delete(audit_record *object)
{
    audit_record *evicted = NULL;
    int code = AUDIT_SUCCESS;
    bool locked = audit_ledger_lock(object->kind);
    /* A callback may itself set and delete attributes. */
    while (object->attributes && code == AUDIT_SUCCESS) {
        int key = object->attributes->key;
        audit_ledger_unlock(locked);
        audit_deleting_attributes(true);
        code = delete_if_set(object, key);
        audit_deleting_attributes(false);
        locked = audit_ledger_lock(object->kind);
        if (code == AUDIT_SUCCESS)
            unlink_attribute(find_attribute(object, key), &evicted);
    }
    audit_ledger_unlock(locked);
    audit_quarantine_dispose(evicted);
    return code;
}

audit_word audit_handle_attach(audit_call *call)
{
    audit_word result = audit_handle_use(call);
    bool is_programs = audit_caller_of(call) != AUDIT_CALLER_MPI;
    /* Under the standard ABI, MPICH repeats the program's call with handles of its own. */
    if (!audit_succeeded(result) || (!is_programs && call->entry->is_twin))
        return result;
    pairing pair = pairing_of(call);

    bool locked = audit_ledger_lock(pair.kind);
    audit_record *keyval = audit_ledger_find(AUDIT_KEYVAL, (audit_word)pair.key);
    if (keyval && keyval->state == AUDIT_FREED)
        keyval = NULL;
    /* MPI's own attributes can wait for the real free. */
    audit_record *object = NULL;
    if (keyval || is_programs) {
        object = audit_ledger_find(pair.kind, pair.object);
        if (!object)
            object = audit_ledger_add(pair.kind, pair.object, NULL, 0);
    }
    if (object && object->state != AUDIT_FREED && !*find_attribute(object, pair.key))
        insert(object, &object->attributes, pair.key, keyval);
    audit_ledger_unlock(locked);
    return result;
}

audit_word audit_handle_detach(audit_call *call)
{
    audit_deleting_attributes(true);
    audit_word result = audit_handle_use(call);
    audit_deleting_attributes(false);
    if (!audit_succeeded(result))
        return result;
    pairing pair = pairing_of(call);
    audit_record *evicted = NULL;
    bool locked = audit_ledger_lock(pair.kind);
    audit_record *object = audit_ledger_find(pair.kind, pair.object);
    if (object)
        unlink_attribute(find_attribute(object, pair.key), &evicted);
    audit_ledger_unlock(locked);
    audit_quarantine_dispose(evicted);
    return result;
}

audit_word audit_handle_duplicate(audit_call *call)
{
    const audit_plan *plan = call->entry->plan;
    audit_kind kind = plan->values[0].kind;
    call->made = NULL;
    audit_word result = audit_handle_create(call);
    if (!audit_succeeded(result))
        return result;
    audit_word made = audit_handle_load(kind, (void *)call->arguments[plan->results[0].index]);
    if (call->made)
        call->made->duplicate = made;

    bool locked = audit_ledger_lock(kind);
    const audit_record *original = audit_ledger_find(kind, audit_handle_argument(call, kind, 0));
    audit_record *copy = original && original->attributes ? audit_ledger_find(kind, made) : NULL;
    if (copy) {
        audit_attribute **end = &copy->attributes;
        for (const audit_attribute *each = original->attributes; each; each = each->next)
            if (insert(copy, end, each->key, each->keyval))
                end = &(*end)->next;
    }
    audit_ledger_unlock(locked);
    return result;
}
