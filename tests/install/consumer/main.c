/* A user's program, built against haft in each supported way. It leaks one object, so that with
 * HAFT_TRACE=1 haft has to name the line. */
#include <haft/haft.h>

#include <stdio.h>

int main(void)
{
    const haft_table_params params = {.name = "widget", .kind = 3, .object_size = 24};
    haft_table *table;
    if (haft_init() != HAFT_OK || haft_table_create(&params, &table) != HAFT_OK)
        return 1;

    haft_handle freed, kept;
    haft_object_alloc(table, &freed);
    if (haft_object_free(table, freed) != HAFT_OK)
        return 1;
    const void *object = haft_object_alloc(table, &kept); /* EXPECT: leak widget */
    if (object == NULL || haft_object_get(table, kept) != object ||
        haft_object_get(table, freed) != NULL)
        return 1;
    printf("heap: %s\n", haft_heap_backend());
    return haft_finalize() != HAFT_OK;
}
