/* Environment copies. A copy is its own envp: a NULL-terminated array of "NAME=value", kept sorted
 * by name so that a lookup is a binary search. Each variable has a block of its own, so a value
 * stays where it is while others change. */
#include <haft/procinfo.h>

#include "procinfo/token.h"

#include <stdlib.h>
#include <string.h>

typedef struct environment {
    haft_held held;
    char **variables;
    size_t count;
} environment;

static void release(void *object)
{
    environment *env = object;
    for (size_t i = 0; i < env->count; i++)
        haft_free(env->variables[i]);
    haft_free(env->variables);
    haft_free(env);
}

static const haft_token_kind kind = {.name = "environment", .release = release};

/* Orders two names, each ended by '=' or by its terminator. */
static int compare_names(const char *left, const char *right)
{
    for (;; left++, right++) {
        const int left_byte = *left == '=' ? 0 : (unsigned char)*left;
        const int right_byte = *right == '=' ? 0 : (unsigned char)*right;
        if (left_byte != right_byte || left_byte == 0)
            return left_byte - right_byte;
    }
}

static bool is_name(const char *name)
{
    return name != NULL && name[0] != '\0' && strchr(name, '=') == NULL;
}

/* Whether @p name is there; *position is where it is or belongs. */
static bool locate(const environment *env, const char *name, size_t *position)
{
    size_t low = 0;
    size_t high = env->count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (compare_names(env->variables[middle], name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    *position = low;
    return low < env->count && compare_names(env->variables[low], name) == 0;
}

/* Orders places in the caller's list by name, and equal names as they stand there. */
static int compare_places(const void *left, const void *right)
{
    char *const *left_place = *(char *const *const *)left;
    char *const *right_place = *(char *const *const *)right;
    const int order = compare_names(*left_place, *right_place);
    return order != 0 ? order : (left_place > right_place) - (left_place < right_place);
}

/* Adds a copy of @p variable at the end, unless it has no name or that of the one before. */
static bool append_copy(environment *env, const char *variable)
{
    if (variable[0] == '=' || strchr(variable, '=') == NULL ||
        (env->count > 0 && compare_names(env->variables[env->count - 1], variable) == 0))
        return true;
    const size_t size = strlen(variable) + 1;
    char *copy = haft_malloc(size, HAFT_MEM_PROCINFO);
    if (copy != NULL)
        env->variables[env->count++] = memcpy(copy, variable, size);
    return copy != NULL;
}

static bool fill(environment *env, char *const *variables, size_t count)
{
    env->variables = haft_calloc(count + 1, sizeof *env->variables, HAFT_MEM_PROCINFO);
    char *const **places =
        env->variables != NULL ? haft_malloc(count * sizeof *places, HAFT_MEM_PROCINFO) : NULL;
    if (places == NULL)
        return false;
    for (size_t i = 0; i < count; i++)
        places[i] = &variables[i];
    qsort(places, count, sizeof *places, compare_places);
    size_t done = 0;
    while (done < count && append_copy(env, *places[done]))
        done++;
    haft_free(places);
    return done == count;
}

haft_status haft_env_copy(char *const *variables, haft_env **copy)
{
    if (copy == NULL)
        return HAFT_ERR_ARGUMENT;
    *copy = NULL;
    size_t count = 0;
    while (variables != NULL && variables[count] != NULL)
        if (++count > HAFT_ENV_LIMIT)
            return HAFT_ERR_LIMIT;
    environment *env = haft_calloc(1, sizeof *env, HAFT_MEM_PROCINFO);
    if (env != NULL && fill(env, variables, count))
        return haft_token_add(&kind, &env->held, copy);
    if (env != NULL)
        release(env);
    return HAFT_ERR_NO_MEMORY;
}

const char *haft_env_get(haft_env *copy, const char *name)
{
    HAFT_TOKEN_HOLD(const environment, env, &kind, copy);
    size_t position;
    if (env == NULL || !is_name(name) || !locate(env, name, &position))
        return NULL;
    return env->variables[position] + strlen(name) + 1;
}

haft_status haft_env_set(haft_env *copy, const char *name, const char *value)
{
    HAFT_TOKEN_HOLD(environment, env, &kind, copy);
    if (env == NULL)
        return haft_token_refusal(copy);
    if (!is_name(name) || value == NULL)
        return HAFT_ERR_ARGUMENT;
    size_t position;
    const bool is_new = !locate(env, name, &position);
    if (is_new && env->count == HAFT_ENV_LIMIT)
        return HAFT_ERR_LIMIT;

    /* Built first: the arguments may point into the variable that it replaces. */
    char *variable = haft_malloc(strlen(name) + strlen(value) + 2, HAFT_MEM_PROCINFO);
    if (variable == NULL)
        return HAFT_ERR_NO_MEMORY;
    stpcpy(stpcpy(stpcpy(variable, name), "="), value);

    if (is_new) {
        char **longer =
            haft_realloc(env->variables, (env->count + 2) * sizeof *longer, HAFT_MEM_PROCINFO);
        if (longer == NULL) {
            haft_free(variable);
            return HAFT_ERR_NO_MEMORY;
        }
        env->variables = longer;
        memmove(&longer[position + 1], &longer[position],
                (++env->count - position) * sizeof *longer);
    } else {
        haft_free(env->variables[position]);
    }
    env->variables[position] = variable;
    return HAFT_OK;
}

/* Removes the variables from @p first up to, but not including, @p end. */
static void remove_run(environment *env, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++)
        haft_free(env->variables[i]);
    memmove(&env->variables[first], &env->variables[end], (env->count + 1 - end) * sizeof(char *));
    env->count -= end - first;
}

haft_status haft_env_unset(haft_env *copy, const char *name)
{
    if (!is_name(name))
        return HAFT_ERR_ARGUMENT;
    HAFT_TOKEN_HOLD(environment, env, &kind, copy);
    if (env == NULL)
        return haft_token_refusal(copy);
    size_t position;
    if (locate(env, name, &position))
        remove_run(env, position, position + 1);
    return HAFT_OK;
}

haft_status haft_env_filter(haft_env *copy, const char *prefix, haft_env_action action)
{
    if (prefix == NULL || strchr(prefix, '=') != NULL ||
        (action != HAFT_ENV_KEEP && action != HAFT_ENV_DROP))
        return HAFT_ERR_ARGUMENT;
    HAFT_TOKEN_HOLD(environment, env, &kind, copy);
    if (env == NULL)
        return haft_token_refusal(copy);

    /* The names that match are one run. It is found before anything is freed, since the prefix
     * may be one of this copy's values. */
    const size_t length = strlen(prefix);
    size_t first;
    locate(env, prefix, &first);
    size_t end = first;
    while (end < env->count && strncmp(env->variables[end], prefix, length) == 0)
        end++;

    if (action == HAFT_ENV_KEEP) {
        remove_run(env, end, env->count);
        remove_run(env, 0, first);
    } else {
        remove_run(env, first, end);
    }
    return HAFT_OK;
}

char *const *haft_env_envp(haft_env *copy)
{
    HAFT_TOKEN_HOLD(const environment, env, &kind, copy);
    return env != NULL ? env->variables : NULL;
}

haft_status haft_env_destroy(haft_env *copy)
{
    return haft_token_destroy(&kind, copy, __builtin_return_address(0));
}
