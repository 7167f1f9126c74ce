/* What a launcher knows about a job: its processes by rank, and their environments.
 *
 * The last haft_finalize releases both kinds of object. A call on a released one is a finding,
 * and fails with HAFT_ERR_FREED or returns NULL. A call that fails changes nothing. */
#ifndef HAFT_PROCINFO_H
#define HAFT_PROCINFO_H

#include <haft/base.h>

HAFT_BEGIN_DECLS

typedef struct haft_proctable haft_proctable;
typedef struct haft_env haft_env;

#define HAFT_PROCTABLE_LIMIT (1 << 26) /**< ranks in one table */
#define HAFT_PROCTABLE_TEXT_LIMIT 4095 /**< bytes in a host's or an executable's name */
#define HAFT_ENV_LIMIT (1 << 18)       /**< variables in one copy */

/** One rank, with the layout and field names of MPIR_PROCDESC. The strings are the table's, and
 *  are shared between ranks: do not change them. */
typedef struct haft_process {
    char *host_name;
    char *executable_name;
    int pid;
} haft_process;

/** Creates a table of @p size ranks, at least 1, with none set. On failure *table is NULL. */
HAFT_API haft_status haft_proctable_create(size_t size, haft_proctable **table);

/** Sets one rank, in any order, and copies the strings. A rank that is already set gives
 *  HAFT_ERR_EXISTS; one outside the table, an empty string or a negative pid HAFT_ERR_ARGUMENT. */
HAFT_API haft_status haft_proctable_set(haft_proctable *table, size_t rank, const char *host,
                                        const char *executable, int pid);

/** The entry of @p rank, valid as long as the table; NULL if there is none or it is not set. */
HAFT_API const haft_process *haft_proctable_get(haft_proctable *table, size_t rank);

/** Stores the whole array and its length in two variables that outlive the table, and clears them
 *  when the table is released, unless they show another table by then. This is what
 *  haft_mpir_publish is built on. Fails with HAFT_ERR_NOT_FOUND while a rank is missing, and with
 *  HAFT_ERR_EXISTS if the table is already exposed in other variables. */
HAFT_API haft_status haft_proctable_expose(haft_proctable *table, haft_process **entries,
                                           int *size);

/** Optional. NULL does nothing. */
HAFT_API haft_status haft_proctable_destroy(haft_proctable *table);

/** Copies a NULL-terminated list of "NAME=value", such as environ; NULL is an empty list. As with
 *  getenv, the first of two equal names counts. Entries with no name or no '=' are left out.
 *  On failure *copy is NULL. */
HAFT_API haft_status haft_env_copy(char *const *variables, haft_env **copy);

/** The value, valid until that variable is changed or removed; NULL if there is none. */
HAFT_API const char *haft_env_get(haft_env *copy, const char *name);

/** Adds or replaces a variable. A name is not empty and has no '='. */
HAFT_API haft_status haft_env_set(haft_env *copy, const char *name, const char *value);

/** Removes a variable; as with unsetenv, it need not be there. */
HAFT_API haft_status haft_env_unset(haft_env *copy, const char *name);

typedef enum haft_env_action {
    HAFT_ENV_KEEP = 0, /**< keep only the names that start with the prefix */
    HAFT_ENV_DROP = 1, /**< remove them */
} haft_env_action;

HAFT_API haft_status haft_env_filter(haft_env *copy, const char *prefix, haft_env_action action);

/** The list for execve or posix_spawn, sorted by name, and valid until the copy next changes.
 *  It allocates nothing. */
HAFT_API char *const *haft_env_envp(haft_env *copy);

/** Optional. NULL does nothing. */
HAFT_API haft_status haft_env_destroy(haft_env *copy);

HAFT_END_DECLS

#endif
