/* Reads files of rules about runtimes, and matches names against their patterns. */
#include "cli/report/runtimes.h"

#include "cli/report/runtime_rules.h"

#include <fnmatch.h>
#include <strings.h>

#define SPACES " \t\r"

static const char *const keys[RULE_KEYS] = {"library",  "python",       "call",  "function",
                                            "defines",  "except",       "loads", "folder",
                                            "memcheck", "memcheck-leak"};

const char *runtimes_built_in(void)
{
    return runtime_rules;
}

/* Returns NULL, or what is wrong. Keys may only add to the runtimes from number @p first on. */
static const char *parse_line(arena *memory, runtime_list *all, size_t first, char *line)
{
    size_t length = strcspn(line, "#");
    while (length && strchr(SPACES, line[length - 1]))
        length--;
    line[length] = '\0';
    line += strspn(line, SPACES);
    const char *const word = strsep(&line, SPACES);
    if (!*word)
        return NULL;
    const bool starts_runtime = strcasecmp(word, "runtime") == 0;
    rule_key key = 0;
    while (key < RULE_KEYS && strcasecmp(keys[key], word) != 0)
        key++;
    if (key == RULE_KEYS && !starts_runtime)
        return arena_format(memory, "'%.80s' is not a key; haft rules lists them", word);
    if (!line)
        return arena_format(memory, "nothing follows '%s'", word);
    if (starts_runtime) {
        ARRAY_ADD(memory, *all, (runtime){.name = line + strspn(line, SPACES)});
        return NULL;
    }
    if (all->count == first)
        return "a line 'runtime NAME' must come first";
    for (const char *pattern; (pattern = strsep(&line, SPACES));)
        if (*pattern)
            ARRAY_ADD(memory, all->items[all->count - 1].patterns[key], pattern);
    return NULL;
}

void runtimes_parse(arena *memory, runtime_list *all, const char *path, const char *text,
                    text_list *errors)
{
    const size_t first = all->count;
    char *rest = arena_text(memory, text);
    for (size_t number = 1; rest; number++) {
        const char *const trouble = parse_line(memory, all, first, strsep(&rest, "\n"));
        if (trouble) {
            ARRAY_ADD(memory, *errors, arena_format(memory, "%s:%zu: %s", path, number, trouble));
            return;
        }
    }
}

bool runtime_has(const runtime *one, rule_key key, const char *text)
{
    FOR_EACH (pattern, one->patterns[key])
        if (*text && fnmatch(pattern, text, 0) == 0)
            return true;
    return false;
}

const runtime *runtime_with(const runtime_list *all, rule_key key, const char *text)
{
    FOR_EACH_AT (one, *all)
        if (runtime_has(one, key, text))
            return one;
    return NULL;
}
