/* Environment copies. */
#include "tests/procinfo/support.h"

#include <string.h>
#include <unistd.h>

TestSuite(env, .init = start, .fini = finish);

static haft_env *copy_of(char *const *variables)
{
    haft_env *copy;
    cr_assert_eq(haft_env_copy(variables, &copy), HAFT_OK);
    return copy;
}

static const char *listing(haft_env *copy)
{
    static char text[4096];
    char *end = text;
    *end = '\0';
    for (char *const *variable = haft_env_envp(copy); *variable != NULL; variable++)
        end = stpcpy(stpcpy(end, *variable), ";");
    return text;
}

Test(env, a_copy_and_the_process_change_apart)
{
    cr_assert_eq(setenv("COLOUR", "red", 1), 0);
    haft_env *copy = copy_of(environ);
    cr_assert_eq(setenv("COLOUR", "blue", 1), 0);
    cr_assert_str_eq(haft_env_get(copy, "COLOUR"), "red");
    cr_assert_eq(haft_env_unset(copy, "COLOUR"), HAFT_OK);
    cr_assert_null(haft_env_get(copy, "COLOUR"));
    const char *in_process = getenv("COLOUR");
    cr_assert_str_eq(in_process, "blue");
}

Test(env, reads_an_odd_list_as_getenv_does)
{
    haft_env *copy = copy_of(
        (char *[]){"B=first", "junk", "=nameless", "A1=x=y", "B=second", "A=", "", "B", NULL});
    cr_assert_str_eq(listing(copy), "A=;A1=x=y;B=first;");
    cr_assert_str_eq(haft_env_get(copy, "A"), "");
    cr_assert_str_eq(haft_env_get(copy, "A1"), "x=y");
    cr_assert_null(haft_env_get(copy, "A1=x"));
    cr_assert_null(haft_env_get(copy, "a"));
    cr_assert_null(haft_env_get(copy, ""));
    cr_assert_null(haft_env_get(copy, NULL));
    cr_assert_str_eq(listing(copy_of(NULL)), "");
}

Test(env, filters_by_the_start_of_the_name_alone)
{
    char *variables[] = {"PM=1", "PMI=2", "PMI_RANK=3", "PMJ=PMI", "X_PMI=5", NULL};
    haft_env *kept = copy_of(variables);
    haft_env *dropped = copy_of(variables);
    cr_assert_eq(haft_env_filter(kept, haft_env_get(kept, "PMJ"), HAFT_ENV_KEEP), HAFT_OK);
    cr_assert_eq(haft_env_filter(dropped, "PMI", HAFT_ENV_DROP), HAFT_OK);
    cr_assert_str_eq(listing(kept), "PMI=2;PMI_RANK=3;");
    cr_assert_str_eq(listing(dropped), "PM=1;PMJ=PMI;X_PMI=5;");
    cr_assert_eq(haft_env_filter(dropped, "", HAFT_ENV_DROP), HAFT_OK);
    cr_assert_str_eq(listing(dropped), "");
}

Test(env, a_value_stays_put_while_others_change_and_may_replace_itself)
{
    haft_env *copy = copy_of((char *[]){"PATH=/usr/bin", NULL});
    const char *path = haft_env_get(copy, "PATH");
    for (char name[] = "A"; name[0] <= 'Z'; name[0]++)
        cr_assert_eq(haft_env_set(copy, name, path), HAFT_OK);
    cr_assert_eq(haft_env_get(copy, "PATH"), path);
    cr_assert_eq(haft_env_set(copy, "PATH", path + 4), HAFT_OK);
    cr_assert_str_eq(haft_env_get(copy, "PATH"), "/bin");
}

Test(env, refuses_bad_arguments_and_changes_nothing)
{
    haft_env *copy = copy_of((char *[]){"A=1", NULL});
    cr_assert_eq(haft_env_copy(environ, NULL), HAFT_ERR_ARGUMENT);
    cr_assert_eq(haft_env_set(NULL, "A", "2"), HAFT_ERR_ARGUMENT);
    cr_assert_eq(haft_env_set(copy, "A=", "2"), HAFT_ERR_ARGUMENT);
    cr_assert_eq(haft_env_set(copy, "", "2"), HAFT_ERR_ARGUMENT);
    cr_assert_eq(haft_env_set(copy, "A", NULL), HAFT_ERR_ARGUMENT);
    cr_assert_eq(haft_env_unset(copy, "A=1"), HAFT_ERR_ARGUMENT);
    cr_assert_eq(haft_env_filter(copy, NULL, HAFT_ENV_DROP), HAFT_ERR_ARGUMENT);
    cr_assert_eq(haft_env_filter(copy, "A", (haft_env_action)7), HAFT_ERR_ARGUMENT);
    cr_assert_str_eq(listing(copy), "A=1;");

    static char *too_many[HAFT_ENV_LIMIT + 2];
    for (int i = 0; i <= HAFT_ENV_LIMIT; i++)
        too_many[i] = "A=1";
    cr_assert_eq(haft_env_copy(too_many, &copy), HAFT_ERR_LIMIT);
    cr_assert_null(copy);
}

/* These names sort differently with and without their '='. */
Test(env, agrees_with_a_model_over_random_changes)
{
    static const char *const names[] = {"A", "A0", "A0B", "AB", "A_", "B", "B\xc3\xa9", "a"};
    enum {
        NAME_COUNT = sizeof names / sizeof names[0]
    };
    char values[NAME_COUNT][16] = {{0}};
    haft_env *copy = copy_of(NULL);
    unsigned seed = 1;
    for (int step = 0; step < 2000; step++) {
        const int which = rand_r(&seed) % NAME_COUNT;
        const int action = rand_r(&seed) % 10;
        haft_status status;
        if (action < 6) {
            snprintf(values[which], sizeof values[which], "%d", step);
            status = haft_env_set(copy, names[which], values[which]);
        } else if (action < 8) {
            values[which][0] = '\0';
            status = haft_env_unset(copy, names[which]);
        } else {
            for (int i = 0; i < NAME_COUNT; i++) {
                if ((strncmp(names[i], names[which], strlen(names[which])) == 0) == (action == 8))
                    values[i][0] = '\0';
            }
            status =
                haft_env_filter(copy, names[which], action == 8 ? HAFT_ENV_DROP : HAFT_ENV_KEEP);
        }
        char expected[256] = "";
        for (int i = 0, length = 0; i < NAME_COUNT; i++) {
            if (values[i][0] != '\0')
                length += sprintf(expected + length, "%s=%s;", names[i], values[i]);
        }
        if (status != HAFT_OK || strcmp(listing(copy), expected) != 0)
            cr_assert_fail("step %d: %s, not %s", step, listing(copy), expected);
    }
}
