/* A list behind a handle, as MPI's info objects are. Freeing it nulls the caller's variable, and a
 * copy of the handle that the caller kept no longer resolves. */
#include "tests/ownership/must.h"

#include <haft/haft.h>

typedef struct cell {
    struct cell *next;
    int number;
} cell;

static haft_table *lists;

static void list_push(haft_handle list, int number)
{
    cell **head = haft_object_use(lists, list);
    cell *fresh = haft_malloc(sizeof *fresh, HAFT_MEM_OTHER);
    MUST(head != NULL && fresh != NULL);
    *fresh = (cell){.next = *head, .number = number};
    *head = fresh;
}

static bool list_free(haft_handle *list)
{
    cell **head = haft_object_get(lists, *list);
    if (head == NULL)
        return false;
    for (cell *old; (old = *head) != NULL;) {
        *head = old->next;
        haft_free(old);
    }
    haft_object_free(lists, *list); /* Leave this line out... */
    *list = HAFT_HANDLE_NULL;
    return true;
}

int main(void)
{
    const haft_table_params params = {.name = "list", .object_size = sizeof(cell *)};
    MUST(haft_init() == HAFT_OK && haft_table_create(&params, &lists) == HAFT_OK);
    haft_handle list;
    cell **head = haft_object_alloc(lists, &list); /* ...and the audit names this one. */
    MUST(head != NULL);
    *head = NULL;
    for (int number = 0; number < 5; number++)
        list_push(list, number);

    const haft_handle kept = list;
    MUST(list_free(&list) && list == HAFT_HANDLE_NULL && !list_free(&list));
    const bool resolves = haft_object_get(lists, kept) != NULL;
    MUST(haft_finalize() == HAFT_OK);
    return resolves;
}
