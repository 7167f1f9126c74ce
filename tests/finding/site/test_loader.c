/* Sites while the loader is at work: libraries that come and go, and its lock. */
#include "finding/site/loader.h"
#include "finding/site/site.h"
#include "tests/support/support.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

TRACED_SUITE(loader);

typedef void plugin_function(void (*)(void));

static const haft_site *site;

__attribute__((noinline)) static void capture(void)
{
    site = haft_site_get(haft_site_here(HAFT_CALLER, HAFT_SITE_UNKNOWN, 3));
}

static void capture_through(void *plugin)
{
    cr_assert_not_null(plugin);
    ((plugin_function *)dlsym(plugin, "call_back"))(capture);
    cr_assert_eq(site->frame_count, 3);
}

Test(loader, a_library_is_not_taken_for_the_one_that_was_there_before)
{
    const char *const paths[] = {PLUGINS "/libfirst.so", PLUGINS "/libtwin.so",
                                 PLUGINS "/libother.so"};
    const haft_site *first = NULL;
    for (int i = 0; i < 6; i++) {
        void *const plugin = dlopen(paths[i % 3], RTLD_NOW);
        capture_through(plugin);
        first = first ? first : site;
        cr_assert_str_eq(site->frames[0].module, paths[i % 3]);
        /* Under a sanitizer, a larger frame takes other code. */
        cr_assert(site->frames[0].offset == first->frames[0].offset ||
                  (i % 3 == 2 && under_a_tool()));
        cr_assert_eq(site->frames[1].offset, first->frames[1].offset);
        dlclose(plugin);
    }
}

Test(loader, a_relative_name_is_resolved_after_the_program_has_left_the_folder)
{
    cr_assert_eq(chdir(PLUGINS), 0);
    void *const plugin = dlopen("./libfirst.so", RTLD_NOW);
    cr_assert_eq(chdir("/"), 0);
    capture_through(plugin);
    cr_assert_eq(access(site->frames[0].module, R_OK), 0);
    dlclose(plugin);
}

Test(loader, a_library_whose_program_headers_were_moved_keeps_its_build_id)
{
    void *const plugin = dlopen(PLUGINS "/libmoved.so", RTLD_NOW);
    capture_through(plugin);
    const void *const function = dlsym(plugin, "call_back");
    cr_assert_str_eq(haft_module_at(function)->build_id, "0123456789abcdef");
    haft_loaded loaded;
    cr_assert(haft_loader_find(function, &loaded));
    cr_assert_not_null(haft_loaded_segment(&loaded, function));
    dlclose(plugin);
}

static int count_unloadable(struct dl_phdr_info *module, size_t size, void *count)
{
    (void)size;
    *(int *)count += !haft_module_at(module->dlpi_phdr)->permanent;
    return 0;
}

Test(loader, only_what_came_by_dlopen_is_checked_at_each_use)
{
    void *const plugin = dlopen(PLUGINS "/libfirst.so", RTLD_NOW);
    int count = 0;
    dl_iterate_phdr(count_unloadable, &count);
    dlclose(plugin);
    assert_number(count, 1);
}

static void allocate_at_a_new_site(void)
{
    static int line;
    haft_free(haft_malloc_at(8, HAFT_MEM_OTHER, "new.c", ++line, "f"));
}

static sem_t locked, done;

static int stay_in_the_loader(struct dl_phdr_info *module, size_t size, void *argument)
{
    (void)module, (void)size, (void)argument;
    allocate_at_a_new_site();
    sem_post(&locked);
    sem_wait(&done);
    return 1;
}

static void *lock_the_loader(void *unused)
{
    dl_iterate_phdr(stay_in_the_loader, NULL);
    return unused;
}

Test(loader, a_new_site_never_waits_for_its_lock, .timeout = 60)
{
    FORKS();
    set_option("HAFT_STACK_DEPTH", "16");
    pthread_t thread;
    sem_init(&locked, 0, 0);
    sem_init(&done, 0, 0);
    cr_assert_eq(pthread_create(&thread, NULL, lock_the_loader, NULL), 0);
    sem_wait(&locked);
    cr_assert_eq(signal_that_ends(allocate_at_a_new_site), 0);
#ifndef HAFT_NO_FIND_OBJECT
    if (dlsym(RTLD_DEFAULT, "_dl_find_object"))
        allocate_at_a_new_site();
#endif
    sem_post(&done);
    pthread_join(thread, NULL);
}
