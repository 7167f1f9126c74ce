/* Scopes: libraries in one process that neither see nor fail for each other's faults. */
#include "tests/support/support.h"

static bool free_block(const haft_block_info *block, void *unused)
{
    (void)unused;
    haft_free((void *)block->address);
    return true;
}

static void begin(void)
{
    begin_test();
    set_option("HAFT_FAIL_ON_LEAK", "1");
}

/* The tools would find the blocks that these tests leak. */
static void end(void)
{
    haft_heap_each(HAFT_MARK_START, free_block, NULL);
    end_test();
}

TestSuite(scopes, .init = begin, .fini = end);

static haft_scope *open_scope(const char *name)
{
    haft_scope *scope;
    assert_ok(haft_scope_open(name, &scope));
    return scope;
}

static haft_mem_class class_of(haft_scope *scope, const char *name)
{
    haft_mem_class mem_class;
    assert_ok(haft_scope_class(scope, name, 0, &mem_class));
    return mem_class;
}

/* Without tracing, a leaked block could not be found and freed afterwards. */
static void *leak_block(size_t size, haft_mem_class mem_class, const char *file, int line,
                        const char *function)
{
    return tracing() ? haft_calloc_at(1, size, mem_class, file, line, function) : NULL;
}
#define LEAK(size, mem_class) leak_block(size, mem_class, HAFT_HERE)

Test(scopes, a_leak_is_named_at_its_own_close_and_fails_no_other)
{
    LEAKS_OBJECTS();
    assert_ok(haft_init());
    haft_scope *const leaky = open_scope("leaky"), *const tidy = open_scope("tidy");
    haft_table *const requests = new_table(.scope = leaky), *const others =
                                                                new_table(.scope = tidy);
    const haft_handle kept = new_object(others);
    void *const tidys = haft_malloc(30, class_of(tidy, "buffer"));

    void **const object = haft_object_get(requests, AT("object", new_object(requests)));
    object[0] = AT("name", LEAK(20, HAFT_MEM_OTHER));
    object[1] = tidys;
    AT("buffer", LEAK(10, class_of(leaky, "buffer")));
    assert_status(haft_scope_close(leaky), HAFT_ERR_LEAK);
    if (tracing())
        expect_printed("haft: leak of request: 1 not freed, 56 bytes (*) in scope leaky\n"
                       "  created at <object>\n"
                       "  holds what was created at <name> (1 of memory, 20 bytes)\n"
                       "haft: leak of memory: 1 not freed, 10 bytes (*) in scope leaky\n"
                       "  created at <buffer>\n"
                       "haft: in all, 3 not freed, 86 bytes, in 2 groups\n");
    else
        expect_printed("haft: leak of request: 1 not freed, 56 bytes (*) in scope leaky\n");
    assert_status(haft_table_destroy(requests), HAFT_ERR_NO_TABLE);

    assert_ok(haft_object_free(others, kept));
    haft_free(tidys);
    assert_ok(haft_scope_close(tidy));
    assert_ok(haft_finalize());
}

Test(scopes, the_last_close_finalizes_but_does_not_fail_for_the_process)
{
    LEAKS_OBJECTS();
    haft_scope *const scope = open_scope("tidy");
    new_object(new_table(.name = "unscoped"));
    assert_ok(haft_scope_close(scope));
    cr_assert(strstr(take_printed(), "haft: leak of unscoped: 1 not freed"));
    assert_status(haft_finalize(), HAFT_ERR_NOT_INITIALIZED);
}

static char order[8];

static int note(void *letter)
{
    order[strlen(order)] = *(const char *)letter;
    return *(const char *)letter == 'x';
}

static int use_while_closing(void *scope)
{
    assert_status(haft_scope_close(scope), HAFT_ERR_NOT_INITIALIZED);
    new_table(.scope = scope);
    return haft_scope_at_close(scope, note, "c", 0);
}

Test(scopes, run_their_own_callbacks_in_order)
{
    haft_scope *const first = open_scope("first"), *const second = open_scope("second");
    assert_ok(haft_at_finalize(note, "p", 10));
    assert_ok(haft_scope_at_close(first, note, "b", 3));
    assert_ok(haft_scope_at_close(first, use_while_closing, first, 5));
    assert_ok(haft_scope_at_close(first, note, "a", 7));
    assert_ok(haft_scope_at_close(second, note, "x", 0));
    assert_ok(haft_scope_close(first));
    cr_assert_str_eq(order, "abc");
    cr_assert_null(haft_table_next(NULL));
    assert_status(haft_scope_close(second), HAFT_ERR_CALLBACK);
    cr_assert_str_eq(order, "abcxp");
}

static bool count(const haft_finding *finding, void *counter)
{
    *(uint64_t *)counter += finding->count;
    return false;
}

Test(scopes, send_each_finding_to_the_hook_of_its_table_or_class)
{
    uint64_t to_process = 0, to_scope = 0;
    haft_set_finding_hook(count, &to_process);
    haft_scope *const hooked = open_scope("hooked"), *const plain = open_scope("plain");
    haft_scope_set_hook(hooked, count, &to_scope);
    haft_table *const own = new_table(.scope = hooked, .max_objects = 1);
    haft_object_use(new_table(.scope = plain), HAFT_HANDLE_NULL);
    haft_object_use(new_table(.kind = 1), HAFT_HANDLE_NULL);
    assert_number(to_process, 2);

    const haft_handle handle = new_object(own);
    assert_refused(haft_object_alloc(own, &(haft_handle){0}), ENOSPC);
    if (tracing())
        scribble(haft_object_get(own, handle), 56);
    assert_ok(haft_object_free(own, handle));
    assert_status(haft_object_free(own, handle), HAFT_ERR_FREED);
    for (size_t size = 24; tracing() && size < 10000; size *= 100) {
        char *const block = haft_malloc(size, class_of(hooked, "buffer"));
        haft_free(block + 1);
        scribble(block, (ptrdiff_t)size);
        haft_free(block);
        haft_free(block);
        scribble(block, 0); /* found by the close */
    }
    assert_ok(haft_scope_close(hooked));
    assert_number(to_scope, tracing() ? 11 : 2);

    haft_object_use(own, handle); /* the hook's library may be gone by now */
    assert_number(to_process, 3);
    assert_ok(haft_scope_close(plain));
}

Test(scopes, name_themselves_in_a_misuse)
{
    haft_scope *const scope = open_scope("yaksa");
    AT("use", haft_object_use(new_table(.scope = scope), HAFT_HANDLE_NULL));
    expect_printed("haft: invalid-handle of request 0x00000000: null handle in scope yaksa\n"
                   "  used at <use>\n");
    assert_ok(haft_scope_close(scope));
}

Test(scopes, have_classes_of_their_own_and_get_them_back)
{
    haft_mem_class unscoped;
    assert_ok(haft_mem_class_register("buffer", 0, &unscoped));
    haft_scope *const twin = open_scope("library");
    const haft_mem_class twins = class_of(twin, "buffer");
    for (int round = 0; round < 300; round++) {
        haft_scope *const scope = open_scope("library");
        assert_number(class_of(scope, "buffer"), twins + 1);
        assert_number(class_of(scope, "BUFFER"), twins + 1);
        assert_ok(haft_scope_close(scope));
    }
    cr_assert(twins != unscoped);
    cr_assert_str_eq(haft_mem_class_name(twins), "buffer");
    haft_free(haft_malloc(8, twins));
    assert_ok(haft_heap_dump_classes(stderr));
    cr_assert((strstr(take_printed(), "library_buffer") != NULL) == tracing());
    assert_ok(haft_scope_close(twin));
}

Test(scopes, leave_what_is_persistent_and_miss_no_late_block)
{
    assert_ok(haft_init());
    haft_scope *const scope = open_scope("library");
    haft_mem_class lasting;
    assert_ok(haft_scope_class(scope, "lasting", HAFT_MEM_PERSISTENT, &lasting));
    const haft_mem_class ordinary = class_of(scope, "ordinary");
    haft_table *const table = new_table(.scope = scope, .persistent = true);
    const haft_handle handle = new_object(table);
    void *const block = haft_malloc(8, lasting);
    assert_ok(haft_scope_close(scope));

    AT("late", LEAK(9, ordinary));
    assert_ok(haft_finalize());
    expect_printed("%s", tracing()
                             ? "haft: leak of memory: 1 not freed, 9 bytes * in scope library\n"
                               "  created at <late>\nhaft: in all, 1 not freed*\n"
                             : "");
    assert_ok(haft_object_free(table, handle));
    haft_free(block);
    assert_ok(haft_table_destroy(table));
}

Test(scopes, refuse_bad_arguments_and_a_closed_scope)
{
    haft_scope *scope = open_scope("library"), *refused = scope;
    char name[65] = {0};
    assert_status(haft_scope_open(name, &refused), HAFT_ERR_ARGUMENT);
    cr_assert_null(refused);
    assert_status(haft_scope_open(memset(name, 'n', 64), &refused), HAFT_ERR_ARGUMENT);
    assert_status(haft_scope_open(NULL, &refused), HAFT_ERR_ARGUMENT);
    assert_status(haft_scope_open("library", NULL), HAFT_ERR_ARGUMENT);
    assert_status(haft_scope_at_close(scope, note, "a", 11), HAFT_ERR_ARGUMENT);
    assert_status(haft_scope_at_close(NULL, note, "a", 0), HAFT_ERR_ARGUMENT);
    assert_status(haft_scope_close(NULL), HAFT_ERR_ARGUMENT);
    assert_ok(haft_scope_close(scope));

    haft_table *table;
    const haft_table_params params = {.name = "late", .object_size = 8, .scope = scope};
    assert_status(haft_table_create(&params, &table), HAFT_ERR_NOT_INITIALIZED);
    assert_status(haft_scope_class(scope, "a", 0, &(haft_mem_class){0}), HAFT_ERR_NOT_INITIALIZED);
    assert_status(haft_scope_at_close(scope, note, "a", 0), HAFT_ERR_NOT_INITIALIZED);
    assert_status(haft_scope_close(scope), HAFT_ERR_NOT_INITIALIZED);
    assert_status(haft_finalize(), HAFT_ERR_NOT_INITIALIZED);
}

Test(scopes, are_refused_past_their_limit)
{
    enum {
        LIMIT = 4096
    };
    static haft_scope *all[LIMIT];
    for (size_t i = 0; i < LIMIT; i++)
        all[i] = open_scope("library");
    assert_status(haft_scope_open("library", &(haft_scope *){0}), HAFT_ERR_LIMIT);
    for (size_t i = 0; i < LIMIT; i++)
        assert_ok(haft_scope_close(all[i]));
    assert_ok(haft_scope_close(open_scope("library")));
}

/* What one library should see. */
typedef struct library {
    haft_scope *scope;
    haft_table *table;
    haft_mem_class buffers;
    uint64_t callbacks_waiting, leaks, misuses, heard;
} library;

static int count_down(void *self)
{
    ((library *)self)->callbacks_waiting--;
    return 0;
}

static void close_library(library *self)
{
    assert_status(haft_scope_close(self->scope), self->leaks ? HAFT_ERR_LEAK : HAFT_OK);
    assert_number(self->heard, self->leaks + self->misuses);
    assert_number(self->callbacks_waiting, 0);
    *self = (library){0};
}

static void act(library *self, uint64_t *seed)
{
    haft_handle handle;
    switch (draw(seed, 8)) {
    case 0:
        memset(haft_object_alloc(self->table, &handle), 0, 56);
        self->leaks++;
        break;
    case 1:
        self->leaks += LEAK(1 + draw(seed, 2000), self->buffers) != NULL;
        break;
    case 2:
        assert_ok(haft_object_free(self->table, handle = new_object(self->table)));
        assert_status(haft_object_free(self->table, handle), HAFT_ERR_FREED);
        self->misuses++;
        break;
    case 3:
        assert_ok(haft_scope_at_close(self->scope, count_down, self, (int)draw(seed, 11)));
        self->callbacks_waiting++;
        break;
    case 4:
        haft_free(haft_malloc(1 + draw(seed, 2000), self->buffers));
        break;
    default:
        close_library(self);
    }
}

Test(scopes, agree_with_a_model_of_libraries_that_come_and_go)
{
    LEAKS_OBJECTS();
    static const char *const names[] = {"one", "two", "two", "three"};
    library all[HAFT_COUNT_OF(names)] = {0};
    uint64_t seed = 19, to_process = 0;
    haft_set_finding_hook(count, &to_process);
    for (int step = 0; step < 3000; step++) {
        const size_t which = draw(&seed, HAFT_COUNT_OF(all));
        library *const self = &all[which];
        if (!self->scope) {
            self->scope = open_scope(names[which]);
            self->table = new_table(.scope = self->scope, .max_objects = 1000);
            self->buffers = class_of(self->scope, "buffer");
            haft_scope_set_hook(self->scope, count, &self->heard);
        }
        act(self, &seed);
    }
    for (size_t i = 0; i < HAFT_COUNT_OF(all); i++)
        if (all[i].scope)
            close_library(&all[i]);
    assert_number(to_process, 0);
    cr_assert_null(haft_table_next(NULL));
}
