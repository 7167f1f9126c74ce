/* The adapter and its macros, driven as MPICH drives them but with no MPICH. */
#include "mpich/glue/haft_objects.h"
#include "mpich/mpl.h"

#include <criterion/criterion.h>
#include <haft/haft.h>
#include <string.h>

typedef struct object {
    int handle;
    int references;
    char body[40];
} object;

struct MPII_Keyval {
    object base;
};

enum {
    DATATYPE = 3,
    INFO = 7,
    KEYVAL = 9,
    MPL_MEM_COMM = 2,
};

static object direct[8];
static char findings[256];
static char order[8];

static MPIR_Object_alloc_t pool_of(int kind)
{
    return (MPIR_Object_alloc_t){
        .kind = kind, .size = sizeof(object), .direct = direct, .direct_size = 8};
}

static bool record(const haft_finding *finding, void *argument)
{
    (void)argument;
    const size_t used = strlen(findings);
    snprintf(findings + used, sizeof findings - used, "%s %s;", finding->problem, finding->kind);
    return false;
}

static void start(void)
{
    haft_set_finding_hook(record, NULL);
    MPL_trinit();
}

static void finish(void)
{
    haft_mpich_finalize((haft_mpich_ending){.list_heap_leaks = true});
}

static void *internal_Type_free(MPIR_Object_alloc_t *pool, int handle)
{
    return MPIR_Handle_get_ptr_indirect(handle, pool);
}

static int note(void *letter)
{
    order[strlen(order)] = *(const char *)letter;
    return 1;
}

Test(adapter, gives_direct_handles_to_the_five_pair_types_alone, .init = start)
{
    MPIR_Object_alloc_t pool = pool_of(DATATYPE);
    for (uint32_t i = 0; i < 8; i++) {
        object *made = MPIR_Handle_obj_alloc(&pool);
        if (i < 5)
            cr_assert(made == &direct[i] && (uint32_t)made->handle == 0x8c000000U + i);
        else
            cr_assert_eq(haft_handle_storage((haft_handle)made->handle), HAFT_STORAGE_INDIRECT);
        MPIR_Handle_obj_free(&pool, made);
    }
    finish();
    cr_assert_str_empty(findings);
}

Test(adapter, frees_a_keyval_whose_handle_mpich_rewrote, .init = start)
{
    MPIR_Object_alloc_t pool = pool_of(KEYVAL);
    for (int i = 0; i < 200; i++) {
        struct MPII_Keyval *keyval = MPIR_Handle_obj_alloc(&pool);
        const int issued = keyval->base.handle;
        cr_assert_eq(issued & 0x03c00000, 0);
        keyval->base.handle |= 0x03c00000;
        MPIR_Handle_obj_free(&pool, keyval);
        cr_assert_eq(haft_handle_check(pool.table, (haft_handle)issued), HAFT_ERR_FREED);
    }
    finish();
    cr_assert_str_empty(findings);
}

Test(adapter, calls_a_stale_lookup_a_double_free_only_in_a_free, .init = start)
{
    MPIR_Object_alloc_t pool = pool_of(KEYVAL);
    object *made = MPIR_Handle_obj_alloc(&pool);
    const int handle = made->handle;
    cr_assert_eq(internal_Type_free(&pool, handle), made);
    MPIR_Handle_obj_free(&pool, made);
    /* MPICH's own code does not expect NULL, and gets what the object last held. */
    const object *const freed = MPIR_Handle_get_ptr_indirect(handle, &pool);
    cr_assert(freed && freed->handle == handle);
    cr_assert_null(internal_Type_free(&pool, handle));
    finish();
    cr_assert_str_eq(findings, "stale-use keyval;double-free keyval;");
}

Test(adapter, reuses_a_pool_after_finalize_and_keeps_infos, .init = start)
{
    MPIR_Object_alloc_t infos = pool_of(INFO), keyvals = pool_of(KEYVAL);
    object *info = MPIR_Info_handle_obj_alloc(&infos);
    for (int round = 0; round < 3; round++) {
        object *made = MPIR_Handle_obj_alloc(&keyvals);
        cr_assert_not_null(made);
        MPIR_Handle_obj_free(&keyvals, made);
        finish();
        cr_assert_null(haft_table_next(haft_table_next(NULL)), "only the infos' table is left");
        cr_assert_eq(MPIR_Handle_get_ptr_indirect(info->handle, &infos), info);
        /* From here on the program is a user of haft too, so MPICH's finalize is not the last. */
        cr_assert_eq(haft_init(), HAFT_OK);
        MPL_trinit();
    }
    MPIR_Info_handle_obj_free(&infos, info);
    while (haft_finalize() == HAFT_OK)
        continue;
    cr_assert_str_empty(findings);
}

Test(adapter, runs_callbacks_in_mpichs_two_phases, .init = start)
{
    MPIR_Add_finalize(note, "d", 0);
    MPIR_Add_finalize(note, "b", 9);
    MPIR_Add_finalize(note, "c", 4);
    MPIR_Add_finalize(note, "a", 9);
    MPIR_Add_finalize(note, "x", 11);
    MPII_Call_finalize_callbacks(6, 10);
    cr_assert_str_eq(order, "ab");
    MPII_Call_finalize_callbacks(0, 4);
    finish();
    cr_assert_str_eq(order, "abcd");
}

Test(adapter, counts_blocks_in_mpichs_classes, .init = start)
{
    haft_mem_class comm;
    haft_heap_stats stats;
    void *block = MPL_trmalloc(61, MPL_MEM_COMM, __LINE__, __FILE__);
    cr_assert_eq(haft_mem_class_register("comm", 0, &comm), HAFT_OK);
    cr_assert_eq(haft_heap_get_stats(comm, &stats), HAFT_OK);
    cr_assert_eq(stats.live_bytes, 61);
    cr_assert_null(MPL_trrealloc(block, 0, MPL_MEM_COMM, __LINE__, __FILE__));

    char *packed = MPL_strdup_no_spaces(" a b  c ");
    cr_assert_str_eq(packed, "abc");
    MPL_trfree(packed, __LINE__, __FILE__);
    cr_assert_eq(MPL_trvalid("heap"), 0);
    finish();
    cr_assert_str_empty(findings);
}
