/* Suppression files. Patterns have no escapes, so that they read as they match: a byte that cannot
 * be typed is matched by ?. Rules name no line, since lines move. */
#include "cli/report/suppress.h"

#include "cli/support/input.h"
#include "cli/support/text.h"

#include <ctype.h>
#include <strings.h>

#define FILE_LIMIT (16 * MEBIBYTE)
#define RULE_LIMIT 100000
#define BAD_LINE_LIMIT 20
#define NO_BREAK_SPACE "\xc2\xa0"

typedef enum key {
    PROBLEM,
    KIND,
    CALL,
    FUNCTION,
    FILE_NAME,
    LIBRARY,
    STACK,
    KEYS
} key;

static const char *const keys[KEYS] = {"problem", "kind",    "call", "function",
                                       "file",    "library", "stack"};

typedef struct suppression_term {
    key key;
    const char *pattern;
} suppression_term;

/* One text of a subject, which a term with that key may fit. */
typedef struct fact {
    key key;
    const char *text;
    bool (*fits)(const char *pattern, const char *text);
} fact;

typedef ARRAY(fact) fact_list;

/* A pattern for a path may leave out leading folders. */
static bool path_fits(const char *pattern, const char *path)
{
    while (!text_matches(pattern, path)) {
        const char *slash = strchr(path, '/');
        if (!slash)
            return false;
        path = slash + 1;
    }
    return true;
}

static void add_frame(arena *memory, fact_list *facts, const source_frame *frame, bool in_stack)
{
    ARRAY_ADD(memory, *facts, (fact){in_stack ? STACK : FUNCTION, frame->function, text_matches});
    ARRAY_ADD(memory, *facts, (fact){in_stack ? STACK : FILE_NAME, frame->file, path_fits});
    ARRAY_ADD(memory, *facts, (fact){in_stack ? STACK : FILE_NAME, frame->path, path_fits});
    fact library = {in_stack ? STACK : LIBRARY, frame->module, path_fits};
    ARRAY_ADD(memory, *facts, library);
    /* libfoo.so is how people name libfoo.so.3.1. */
    const char *const version = strstr(text_base_name(frame->module), ".so.");
    if (version) {
        library.text =
            arena_copy(memory, frame->module, (size_t)(version - frame->module) + strlen(".so"));
        ARRAY_ADD(memory, *facts, library);
    }
}

static fact_list facts_of(arena *memory, const suppress_subject *subject, bool with_stack)
{
    fact_list facts = {0};
    ARRAY_ADD(memory, facts, (fact){PROBLEM, subject->problem, text_matches_any_case});
    /* What may be leaked may also be live when the job is cut short. */
    if (subject->unfinished)
        ARRAY_ADD(memory, facts, (fact){PROBLEM, "leak", text_matches_any_case});
    ARRAY_ADD(memory, facts, (fact){KIND, subject->kind, text_matches_any_case});
    ARRAY_ADD(memory, facts, (fact){CALL, subject->site->call, text_matches_any_case});
    add_frame(memory, &facts, &subject->site->at, false);
    if (with_stack) {
        add_frame(memory, &facts, &subject->site->at, true);
        FOR_EACH_AT (frame, subject->site->frames)
            add_frame(memory, &facts, frame, true);
    }
    return facts;
}

static bool rule_fits(const suppression_use *rule, fact_list facts)
{
    FOR_EACH_AT (term, rule->terms) {
        bool fits = false;
        FOR_EACH_AT (each, facts)
            fits = fits || (each->key == term->key && each->fits(term->pattern, each->text));
        if (!fits)
            return false;
    }
    return true;
}

static void index_rules(suppression_list *rules)
{
    rules->index.memory = &rules->memory;
    text_list patterns = {0};
    for (size_t number = 0; number < rules->count; number++, patterns.count = 0) {
        const suppression_use *rule = &rules->items[number];
        FOR_EACH_AT (term, rule->terms) {
            ARRAY_ADD(&rules->memory, patterns, term->pattern);
            rules->looks_at_stacks |= term->key == STACK;
        }
        pattern_index_add(&rules->index, number, &patterns);
    }
}

suppression_use *suppress_match(suppression_list *rules, const suppress_subject *subject)
{
    if (!rules->count)
        return NULL;
    if (!rules->index.piece_sizes)
        index_rules(rules);
    arena scratch = {0};
    const fact_list facts = facts_of(&scratch, subject, rules->looks_at_stacks);
    size_t first = rules->count; /* the lowest number of a rule that fits, so far */
    FOR_EACH_AT (each, facts)
        for (const rule_chain *const *chain = pattern_index_find(&rules->index, each->text); *chain;
             chain++)
            for (const rule_chain *link = *chain; link && link->number < first; link = link->next)
                if (rule_fits(&rules->items[link->number], facts))
                    first = link->number;
    arena_free(&scratch);
    return first < rules->count ? &rules->items[first] : NULL;
}

static size_t space_length(const char *at)
{
    if (strncmp(at, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)) == 0)
        return strlen(NO_BREAK_SPACE);
    return isspace((unsigned char)*at) ? 1 : 0;
}

static const char *skip_spaces(const char *at)
{
    while (space_length(at))
        at += space_length(at);
    return at;
}

/* These parsers move @p at on, and return NULL or what is wrong. */
static const char *parse_pattern(arena *memory, const char **at, const char **pattern)
{
    const char *start = *at;
    const char *end = start;
    if (*start == '"' || *start == '\'') {
        end = strchr(start + 1, *start);
        if (!end)
            return "a quote is not closed";
        start++;
        *at = end + 1;
    } else {
        while (*end && !space_length(end))
            end++;
        *at = end;
        if (*start == '#' || end == start)
            return "a key has no pattern";
        if (strchr(",;", end[-1]))
            return "terms are separated by spaces alone";
        if (memchr(start, '=', (size_t)(end - start)))
            return "a pattern has = in it; separate terms by spaces, or put it in quotes";
        if (strncmp(start, "\xe2\x80", 2) == 0)
            return "a pattern starts with a typographic sign; use plain \" for quotes";
    }
    *pattern = arena_copy(memory, start, (size_t)(end - start));
    return NULL;
}

static const char *parse_term(arena *memory, const char **at, suppression_term *term)
{
    size_t length = 0;
    while ((*at)[length] && (*at)[length] != '=' && !space_length(*at + length))
        length++;
    key row = 0;
    while (row < KEYS && (strlen(keys[row]) != length || strncasecmp(keys[row], *at, length) != 0))
        row++;
    if (row == KEYS)
        return arena_format(memory,
                            "'%.*s' is not a key; write key=pattern, with problem, kind, call, "
                            "function, file, library or stack",
                            length < 80 ? (int)length : 80, *at);
    *at = skip_spaces(*at + length);
    if (**at != '=')
        return arena_format(memory, "= must follow '%s'", keys[row]);
    *at = skip_spaces(*at + 1);
    term->key = row;
    return parse_pattern(memory, at, &term->pattern);
}

static const char *parse_line(suppression_list *rules, suppression_use rule, const char *line)
{
    const char *start = skip_spaces(line);
    if (!*start || *start == '#')
        return NULL;
    const char *end = start;
    const char *trouble = NULL;
    for (const char *at = start; !trouble && *at && *at != '#'; at = skip_spaces(at)) {
        suppression_term term = {0};
        trouble = parse_term(&rules->memory, &at, &term);
        ARRAY_ADD(&rules->memory, rule.terms, term);
        end = at;
    }
    rule.text = arena_copy(&rules->memory, start, (size_t)(end - start));
    if (!trouble)
        ARRAY_ADD(&rules->memory, *rules, rule);
    return trouble;
}

bool suppress_parse(suppression_list *rules, const char *path, const char *text, text_list *errors)
{
    char *rest = arena_text(&rules->memory, text);
    size_t bad_lines = 0;
    for (size_t number = 1; *rest && bad_lines < BAD_LINE_LIMIT; number++) {
        const char *line = rest;
        char *end = rest + strcspn(rest, "\r\n");
        rest = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
        *end = '\0';
        const char *trouble =
            parse_line(rules, (suppression_use){.file = path, .line = number}, line);
        if (trouble) {
            ARRAY_ADD(&rules->memory, *errors,
                      arena_format(&rules->memory, "%s:%zu: %s", path, number, trouble));
            bad_lines++;
        }
        if (rules->count > RULE_LIMIT) {
            ARRAY_ADD(&rules->memory, *errors,
                      arena_format(&rules->memory, "%s:%zu: the limit is %d rules", path, number,
                                   RULE_LIMIT));
            return false;
        }
    }
    return bad_lines == 0;
}

void suppress_load(suppression_list *rules, const char *path, text_list *errors)
{
    input file = {0};
    const char *trouble = input_read_text(&file, path, FILE_LIMIT);
    if (trouble)
        ARRAY_ADD(
            &rules->memory, *errors,
            arena_format(&rules->memory, "cannot read the suppressions in %s: %s", path, trouble));
    else
        suppress_parse(rules, path, file.bytes, errors);
    memory_free(file.bytes);
}
