/* Seeded random calls on tables and the heap, right and wrong ones, compared step by step with a
 * plain model: arrays of what should be live, and of what should be stale. */
#include "tests/support/support.h"

#include <stdlib.h>

SUITE(model);

enum {
    MOST_LIVE = 700,
    MOST_STALE = 256,
    MOST_BLOCKS = 200,
    TABLES = 3
};

typedef struct object {
    haft_handle handle;
    void *address;
    haft_reference reference;
    uint32_t retains;
    bool freed; /* by its user */
    uint8_t fill;
} object;

typedef struct model_table {
    haft_table *table;
    haft_table_params params;
    object live[MOST_LIVE], stale[MOST_STALE];
    uint64_t live_count, ended, total, peak, destroyed;
    uint64_t pages_out, slots_made;
    bool growing, one_thread;
    _Alignas(16) char direct[4 * 300];
} model_table;

typedef struct block {
    char *start;
    size_t size;
    uint8_t fill;
} block;

static model_table tables[TABLES];
static block blocks[MOST_BLOCKS];
static uint64_t seed, first_seed, step, findings;

#define CHECK(condition) check(condition, #condition, __LINE__)

static void check(bool holds, const char *text, int line)
{
    if (!holds)
        cr_assert_fail("seed %" PRIu64 ", step %" PRIu64 ", line %d: %s", first_seed, step, line,
                       text);
}

static uint64_t below(uint64_t bound)
{
    return draw(&seed, bound);
}

static void count_destruction(void *address, void *model)
{
    (void)address;
    ((model_table *)model)->destroyed++;
}

static void *acquire(size_t bytes, size_t alignment, void *model)
{
    ((model_table *)model)->pages_out++;
    return aligned_alloc(alignment, bytes);
}

static void release(void *page, size_t bytes, void *model)
{
    (void)bytes;
    CHECK(((model_table *)model)->pages_out-- > 0);
    free(page);
}

/* Each object fills its slot with one byte, so a slot whose bytes were kept is still uniform. */
static int make(void *slot, void *argument)
{
    model_table *const model = argument;
    memset(slot, 7, model->params.object_size);
    model->slots_made++;
    return 0;
}

static void unmake(void *slot, void *argument)
{
    model_table *const model = argument;
    CHECK(is_filled(slot, model->params.object_size, *(uint8_t *)slot) && model->slots_made-- > 0);
    for (size_t i = 0; i < model->live_count; i++)
        CHECK(model->live[i].address != slot);
}

static void draw_page_params(model_table *model)
{
    haft_table_params *const params = &model->params;
    params->page_argument = params->slot_argument = model;
    if (below(3) == 0)
        params->page_acquire = acquire, params->page_release = release;
    if (below(3) == 0)
        params->slot_init = make, params->slot_fini = unmake;
    /* Their stale window must still cover the handles that the model remembers. */
    if (params->page_acquire || params->slot_init)
        params->max_objects = haft_min(params->max_objects, 1 << 16);
}

static void check_new_object(const model_table *model, const object *added)
{
    CHECK(haft_object_handle(model->table, added->address) == added->handle);
    CHECK(!model->params.slot_init ||
          is_filled(added->address, model->params.object_size, *(uint8_t *)added->address));
    CHECK(!model->params.page_acquire || table_stats(model->table).pages == model->pages_out);
}

static void open_table(model_table *model)
{
    static const size_t limits[] = {5, 64, 200, MOST_LIVE, 1 << 20, 1 << 24, 1 << 26};
    *model = (model_table){.growing = true, .one_thread = below(2)};
    haft_table_params *const params = &model->params;
    params->name = "model";
    params->kind = (uint32_t)(model - tables) * 7;
    params->object_size = 1 + below(300);
    params->max_objects = limits[below(HAFT_COUNT_OF(limits))];
    params->alignment = (size_t)1 << below(8);
    params->destructor = below(2) ? count_destruction : NULL;
    params->destructor_argument = model;
    params->direct_objects = model->direct;
    params->direct_count = below(3) ? 0 : 4;
    draw_page_params(model);
    assert_ok(haft_table_create(params, &model->table));
}

static void allocate(model_table *model)
{
    const bool full = model->live_count == model->params.max_objects;
    if (model->live_count == MOST_LIVE && !full)
        return;
    object added = {.fill = (uint8_t)step};
    added.address = step % 2 ? haft_object_alloc(model->table, &added.handle)
                             : haft_object_alloc_at(model->table, &added.handle, HAFT_HERE);
    CHECK(full ? !added.address && errno == ENOSPC : added.address != NULL);
    findings += full;
    if (!added.address)
        return;
    for (size_t i = 0; i < model->live_count; i++)
        CHECK(model->live[i].handle != added.handle && model->live[i].address != added.address);
    check_new_object(model, &added);
    memset(added.address, added.fill, model->params.object_size);
    if (below(4) == 0)
        CHECK(haft_reference_take(model->table, added.handle, &added.reference) == HAFT_OK);
    model->live[model->live_count++] = added;
    model->total++;
    model->peak = haft_max(model->peak, model->live_count);
}

static void check_object(const model_table *model, const object *each)
{
    CHECK(haft_object_use(model->table, each->handle) == each->address);
    CHECK(is_filled(each->address, model->params.object_size, each->fill));
    CHECK(haft_object_retains(model->table, each->handle) == each->retains);
    CHECK(!each->reference || haft_reference_get(each->reference, NULL, NULL) == each->address);
}

static void end_if_unheld(model_table *model, object *each)
{
    if (!each->freed || each->retains)
        return;
    CHECK(!haft_object_get(model->table, each->handle));
    model->stale[model->ended++ % MOST_STALE] = *each;
    *each = model->live[--model->live_count];
}

static void free_object(model_table *model, object *each)
{
    check_object(model, each);
    CHECK(haft_object_free(model->table, each->handle) == (each->freed ? HAFT_ERR_FREED : HAFT_OK));
    findings += each->freed;
    each->freed = true;
    end_if_unheld(model, each);
}

static void retain_or_release(model_table *model, object *each, bool retain)
{
    const haft_status status = retain ? haft_object_retain(model->table, each->handle)
                                      : haft_object_release(model->table, each->handle);
    CHECK(status == (!model->params.destructor ? HAFT_ERR_ARGUMENT
                     : retain || each->retains ? HAFT_OK
                                               : HAFT_ERR_NOT_RETAINED));
    findings += status != HAFT_OK;
    if (status == HAFT_OK)
        each->retains += retain ? 1 : -1;
    end_if_unheld(model, each);
}

static void try_stale(model_table *model)
{
    if (model->ended == 0)
        return;
    const object *const stale = &model->stale[below(haft_min(model->ended, MOST_STALE))];
    CHECK(!haft_reference_get(stale->reference, NULL, NULL));
    if (haft_handle_storage(stale->handle) == HAFT_STORAGE_DIRECT) /* it has no generation */
        return;
    CHECK(haft_handle_check(model->table, stale->handle) == HAFT_ERR_FREED);
    CHECK(!haft_object_use(model->table, stale->handle));
    CHECK(haft_object_free(model->table, stale->handle) == HAFT_ERR_FREED);
    findings += 2;
}

static bool add_handle(void *address, haft_handle handle, void *sum)
{
    *(uint64_t *)sum += haft_mix(handle ^ (uintptr_t)address);
    return true;
}

static void check_table(const model_table *model)
{
    const haft_table_stats stats = table_stats(model->table);
    CHECK(stats.live == model->live_count);
    CHECK(stats.total == model->total);
    CHECK(!model->one_thread || stats.peak == model->peak);
    CHECK(model->destroyed == (model->params.destructor ? model->ended : 0));
    uint64_t visited = 0, expected = 0;
    CHECK(haft_table_each(model->table, add_handle, &visited) == HAFT_OK);
    for (const object *each = model->live; each < model->live + model->live_count; each++) {
        check_object(model, each);
        add_handle(each->address, each->handle, &expected);
    }
    CHECK(visited == expected);
}

static void empty_table(model_table *model)
{
    while (model->live_count)
        model->live->retains ? retain_or_release(model, model->live, false)
                             : free_object(model, model->live);
}

static void *table_step(void *argument)
{
    model_table *const model = argument;
    object *const some = model->live_count ? &model->live[below(model->live_count)] : NULL;
    const uint64_t choice = below(1000);
    if (choice < (model->growing ? 550 : 200) || !some)
        allocate(model);
    else if (choice < 780)
        free_object(model, some);
    else if (choice < 920)
        retain_or_release(model, some, choice < 820);
    else if (choice < 990)
        try_stale(model);
    else if (choice < 993)
        haft_table_trim(model->table);
    else if (choice < 997)
        check_table(model);
    else if (choice < 999)
        model->growing = !model->growing;
    else if (below(3) == 0)
        empty_table(model);
    return NULL;
}

/* A thread of its own, whose cache comes and goes, while the main one's stays. */
static void *steps_elsewhere(void *model)
{
    for (uint64_t count = below(200); count > 0; count--)
        table_step(model);
    return NULL;
}

static void heap_step(block *each)
{
    CHECK(!each->start || is_filled(each->start, each->size, each->fill));
    const size_t size = 1 + (below(8) ? below(100) : below(3000));
    const uint64_t choice = below(4);
    if (each->start && choice > 0) {
        haft_free(each->start);
        if (tracing() && choice == 1) {
            haft_free(each->start);
            findings++;
        }
        *each = (block){0};
        return;
    }
    if (choice == 0) {
        each->start = haft_realloc(each->start, size, HAFT_MEM_OTHER);
        CHECK(is_filled(each->start, haft_min(size, each->size), each->fill));
    } else if (choice == 1) {
        each->start = haft_calloc(size, 1, HAFT_MEM_OTHER);
        CHECK(is_filled(each->start, size, 0));
    } else {
        each->start = choice == 2 ? haft_malloc(size, HAFT_MEM_OTHER)
                                  : haft_aligned_alloc(1 << below(9), size, HAFT_MEM_OTHER);
    }
    *each = (block){memset(each->start, (uint8_t)step, size), size, (uint8_t)step};
}

static void check_and_empty_heap(void)
{
    const haft_heap_stats stats = heap_stats(HAFT_MEM_ALL);
    uint64_t count = 0, bytes = 0;
    for (block *each = blocks; each < blocks + MOST_BLOCKS; each++) {
        count += each->start != NULL;
        bytes += each->size;
        haft_free(each->start);
        *each = (block){0};
    }
    CHECK(!tracing() || (stats.live_blocks == count && stats.live_bytes == bytes));
    CHECK(haft_heap_validate() == 0);
}

Test(model, tables_and_heap_agree_with_it)
{
    mute_findings();
    set_option("HAFT_FAIL_ON_LEAK", "1");
    set_option("HAFT_QUARANTINE", "64K");
    for (first_seed = 1; first_seed <= (under_a_tool() ? 3 : 40); first_seed++) {
        seed = first_seed << 32;
        assert_ok(haft_init());
        for (int i = 0; i < TABLES; i++)
            open_table(&tables[i]);
        for (step = 0; step < 20000; step++) {
            model_table *const model = &tables[below(TABLES)];
            if (below(4) == 0)
                heap_step(&blocks[below(MOST_BLOCKS)]);
            else if (!model->one_thread && below(500) == 0)
                in_thread(steps_elsewhere, model);
            else
                table_step(model);
            CHECK(haft_finding_count() == findings);
        }
        for (int i = 0; i < TABLES; i++) {
            check_table(&tables[i]);
            empty_table(&tables[i]);
        }
        check_and_empty_heap();
        assert_ok(haft_finalize());
        for (int i = 0; i < TABLES; i++)
            CHECK(tables[i].pages_out == 0 && tables[i].slots_made == 0);
        CHECK(haft_finding_count() == findings);
    }
}
