/* The rules that say what belongs to a runtime such as MPI or Python. The built-in ones are in
 * runtimes.rules, which also explains the keys; owner.c applies them. */
#ifndef HAFT_CLI_REPORT_RUNTIMES_H
#define HAFT_CLI_REPORT_RUNTIMES_H

#include "cli/support/memory.h"

typedef enum rule_key {
    RULE_LIBRARY,
    RULE_PYTHON,
    RULE_CALL,
    RULE_FUNCTION,
    RULE_DEFINES,
    RULE_EXCEPT,
    RULE_LOADS,
    RULE_FOLDER,
    RULE_MEMCHECK,
    RULE_MEMCHECK_LEAK,
    RULE_KEYS
} rule_key;

typedef struct runtime {
    const char *name;
    text_list patterns[RULE_KEYS];
} runtime;

typedef ARRAY(runtime) runtime_list;

/* The text of runtimes.rules. */
const char *runtimes_built_in(void);

/* Adds the runtimes in @p text, which came from @p path. Its first bad line goes to @p errors. */
void runtimes_parse(arena *memory, runtime_list *all, const char *path, const char *text,
                    text_list *errors);

/* Whether @p text fits one of the runtime's patterns for @p key. An empty text fits none. */
bool runtime_has(const runtime *one, rule_key key, const char *text);

/* The first runtime for which that holds, or NULL. */
const runtime *runtime_with(const runtime_list *all, rule_key key, const char *text);

#endif
