/* Another thread holds the loader's lock. */
#include "tests/host/steps/scene.h"

#include <link.h>

static int stand_in_the_loader(struct dl_phdr_info *module, size_t size, void *argument)
{
    (void)module, (void)size, (void)argument;
    haft_test_step("loader: locked");
    return 1;
}

static void lock_the_loader(void)
{
    dl_iterate_phdr(stand_in_the_loader, NULL);
}

CASE(a_site_that_is_known_does_not_wait_for_the_loader)
{
    skip_unless(traced());
    CHECK_EQUAL(haft_option_set("HAFT_STACK_DEPTH", "1"), HAFT_OK);
    begin(CAPACITY);
    actor_run_until(other, lock_the_loader, "loader: locked");
    actor_run(owner, touch);
    actor_resume(other, NULL);
    end(CAPACITY);
}
