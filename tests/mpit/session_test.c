/* Sessions and handles: what is refused, and what is freed with what. */
#include "tests/mpit/support.h"

#include <string.h>

TestSuite(sessions, .init = open_interface, .fini = close_interface);

static watch live_handles(void)
{
    return watch_named("haft_pvar-handle_live", HAFT_MPIT_LEVEL);
}

Test(sessions, freeing_a_session_frees_its_handles_and_nulls_the_variable)
{
    const watch handles = live_handles();
    watch doomed = live_handles();
    int count;
    for (int i = 0; i < 10; i++)
        OK(haft_mpit_pvar_alloc(doomed.session, 0, NULL, &doomed.handle, &count));
    cr_assert_eq(reading(handles), 12);
    haft_handle copy = doomed.session;
    OK(haft_mpit_session_free(&doomed.session));
    cr_assert(doomed.session == HAFT_HANDLE_NULL && reading(handles) == 1);

    const watch successor = live_handles();
    whole value;
    GIVES(haft_mpit_session_free(&doomed.session), HAFT_ERR_NO_SESSION);
    GIVES(haft_mpit_session_free(&copy), HAFT_ERR_NO_SESSION);
    GIVES(haft_mpit_pvar_read(copy, successor.handle, &value), HAFT_ERR_NO_SESSION);
    GIVES(haft_mpit_pvar_read(successor.session, doomed.handle, &value), HAFT_ERR_NO_HANDLE);
    cr_assert(reading(successor) == 2 && haft_finding_count() == 0);
}

Test(sessions, refuses_a_handle_of_another_session_or_of_another_sort)
{
    watch mine = live_handles();
    watch theirs = live_handles();
    haft_handle cvar = cvar_named("HAFT_PRINT");
    whole value;
    GIVES(haft_mpit_pvar_read(mine.session, theirs.handle, &value), HAFT_ERR_NO_HANDLE);
    GIVES(haft_mpit_pvar_start(mine.session, theirs.handle), HAFT_ERR_NO_HANDLE);
    GIVES(haft_mpit_pvar_free(mine.session, &theirs.handle), HAFT_ERR_NO_HANDLE);
    GIVES(haft_mpit_pvar_read(mine.session, cvar, &value), HAFT_ERR_NO_HANDLE);
    GIVES(haft_mpit_pvar_read(mine.handle, mine.session, &value), HAFT_ERR_NO_SESSION);
    GIVES(haft_mpit_cvar_read(mine.handle, &value), HAFT_ERR_NO_HANDLE);
    GIVES(haft_mpit_pvar_read(mine.session, mine.handle, NULL), HAFT_ERR_ARGUMENT);
    cr_assert_eq(reading(theirs), 2);

    OK(haft_mpit_pvar_free(mine.session, &mine.handle));
    haft_handle stale = cvar;
    OK(haft_mpit_cvar_free(&cvar));
    cr_assert(mine.handle == HAFT_HANDLE_NULL && cvar == HAFT_HANDLE_NULL);
    GIVES(haft_mpit_cvar_free(&stale), HAFT_ERR_NO_HANDLE);
}

Test(sessions, a_session_from_before_the_last_close_is_refused)
{
    const watch old = live_handles();
    close_interface();
    open_interface();
    const watch fresh = live_handles();
    whole value;
    GIVES(haft_mpit_pvar_read(old.session, old.handle, &value), HAFT_ERR_NO_SESSION);
    GIVES(haft_mpit_pvar_read(fresh.session, old.handle, &value), HAFT_ERR_NO_HANDLE);
}

static haft_status only_even(void *stored, void *object, const void *value)
{
    (void)object;
    if (*(const int *)value % 2 != 0)
        return HAFT_ERR_ARGUMENT;
    *(int *)stored = *(const int *)value;
    return HAFT_OK;
}

Test(sessions, a_refused_write_leaves_a_control_variable_as_it_was)
{
    static char text[4] = "old";
    static int even = 2, constant = 5;
    static haft_mpit_variable variables[] = {
        {.name = "text", .type = HAFT_MPIT_TEXT, .count = sizeof text, .address = text},
        {.name = "even", .address = &even, .write = only_even, .argument = &even},
        {.name = "constant", .scope = HAFT_MPIT_SCOPE_CONSTANT, .address = &constant}};
    for (int i = 0; i < 3; i++)
        OK(haft_mpit_provide(one_cvar, &variables[i], 0));
    GIVES(haft_mpit_cvar_write(cvar_named("text"), "four"), HAFT_ERR_ARGUMENT);
    GIVES(haft_mpit_cvar_write(cvar_named("even"), &(int){3}), HAFT_ERR_ARGUMENT);
    GIVES(haft_mpit_cvar_write(cvar_named("constant"), &(int){6}), HAFT_ERR_READ_ONLY);
    cr_assert(strcmp(text, "old") == 0 && even == 2 && constant == 5);
    OK(haft_mpit_cvar_write(cvar_named("text"), "new"));
    OK(haft_mpit_cvar_write(cvar_named("even"), &(int){4}));
    cr_assert(strcmp(text, "new") == 0 && even == 4);
}
