/* Which keyvals are set on each object. The auditor needs to know for two reasons. The delete
 * callbacks of an object in quarantine must still run in the program's free, so the auditor deletes
 * its attributes there. And a freed keyval stays valid for as long as an attribute has it.
 *
 * An object's map may name too many keyvals, since a copy callback can decline, but never too few.
 */
#include "audit/mpi/objects/handlers.h"
#include "audit/mpi/objects/quarantine.h"
#include "audit/mpi/objects/uses.h"

typedef struct audit_attribute {
    audit_mapped mapped;  /* by the keyval's handle */
    audit_record *keyval; /* NULL if its creation was not seen */
} audit_attribute;

/* The object and the keyval of a call are its first two handles. */
static audit_word handle_at(const audit_call *call, size_t which)
{
    const audit_parameter parameter = call->entry->plan->values[which];
    return audit_handle_argument(call, parameter.kind, parameter.index);
}

static void insert(audit_record *object, int key, audit_record *keyval)
{
    const audit_key sought = {(uint64_t)key, 0};
    if (audit_map_find(object->attributes, sought))
        return;
    audit_attribute *attribute = audit_map_add(&object->attributes, sought, sizeof *attribute);
    if (!attribute)
        object->callbacks_owed = true;
    else if ((attribute->keyval = keyval))
        keyval->attached++;
}

static void forget(audit_record *object, int key)
{
    audit_attribute *attribute = audit_map_find(object->attributes, (audit_key){(uint64_t)key, 0});
    if (!attribute)
        return;
    audit_record *keyval = attribute->keyval;
    audit_map_remove(&object->attributes, &attribute->mapped);
    if (keyval && --keyval->attached == 0 && keyval->state == AUDIT_LINGERING)
        audit_quarantine_add(keyval);
}

static int key_of(const audit_mapped *attribute)
{
    return (int)attribute->key.first;
}

void audit_attributes_forget(audit_record *object)
{
    while (object->attributes)
        forget(object, key_of(audit_map_newest(object->attributes)));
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
    int code = AUDIT_SUCCESS;
    bool locked = audit_ledger_lock(object->kind);
    /* A callback may itself set and delete attributes. */
    while (object->attributes && code == AUDIT_SUCCESS) {
        int key = key_of(audit_map_newest(object->attributes));
        audit_ledger_unlock(locked);
        audit_deleting_depth++;
        code = delete_if_set(object, key);
        audit_deleting_depth--;
        locked = audit_ledger_lock(object->kind);
        if (code == AUDIT_SUCCESS)
            forget(object, key);
    }
    audit_unlock_and_dispose(locked);
    return code;
}

audit_word audit_handle_attach(audit_call *call)
{
    audit_word result = audit_handle_use(call);
    bool is_programs = audit_caller_of(call) != AUDIT_CALLER_MPI;
    /* Under the standard ABI, MPICH repeats the program's call with handles of its own. */
    if (!audit_succeeded(result) || (!is_programs && call->entry->is_twin))
        return result;
    const audit_kind kind = call->entry->plan->values[0].kind;

    bool locked = audit_ledger_lock(kind);
    audit_record *keyval = audit_ledger_find(AUDIT_KEYVAL, handle_at(call, 1));
    if (keyval && keyval->state == AUDIT_FREED)
        keyval = NULL;
    /* MPI's own attributes can wait for the real free. */
    audit_record *object = NULL;
    if (keyval || is_programs)
        object = audit_ledger_find(kind, handle_at(call, 0))
                     ?: audit_ledger_add(kind, handle_at(call, 0), NULL, 0);
    if (object && object->state != AUDIT_FREED)
        insert(object, (int)handle_at(call, 1), keyval);
    audit_ledger_unlock(locked);
    return result;
}

audit_word audit_handle_detach(audit_call *call)
{
    audit_deleting_depth++;
    audit_word result = audit_handle_use(call);
    audit_deleting_depth--;
    if (!audit_succeeded(result))
        return result;
    const audit_kind kind = call->entry->plan->values[0].kind;
    bool locked = audit_ledger_lock(kind);
    audit_record *object = audit_ledger_find(kind, handle_at(call, 0));
    if (object)
        forget(object, (int)handle_at(call, 1));
    audit_unlock_and_dispose(locked);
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
    for (const audit_mapped *each = copy ? original->attributes : NULL; each; each = each->hh.next)
        insert(copy, key_of(each), ((const audit_attribute *)each)->keyval);
    audit_ledger_unlock(locked);
    return result;
}
