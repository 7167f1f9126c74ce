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

typedef bool matcher(const char *pattern, const suppress_subject *subject);

typedef struct suppression_term {
    matcher *fits;
    const char *pattern;
} suppression_term;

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

static bool problem_fits(const char *pattern, const suppress_subject *subject)
{
    /* What may be leaked may also be live when the job is cut short. */
    return text_matches_any_case(pattern, subject->problem) ||
           (subject->unfinished && text_matches_any_case(pattern, "leak"));
}

static bool kind_fits(const char *pattern, const suppress_subject *subject)
{
    return text_matches_any_case(pattern, subject->kind);
}

static bool call_fits(const char *pattern, const suppress_subject *subject)
{
    return text_matches_any_case(pattern, subject->site->call);
}

static bool function_fits(const char *pattern, const suppress_subject *subject)
{
    return text_matches(pattern, subject->site->at.function);
}

static bool file_fits(const char *pattern, const suppress_subject *subject)
{
    return path_fits(pattern, subject->site->at.file) || path_fits(pattern, subject->site->at.path);
}

/* libfoo.so is how people name libfoo.so.3.1. */
static bool module_fits(const char *pattern, const char *module)
{
    if (path_fits(pattern, module))
        return true;
    const char *name = text_base_name(module);
    const char *version = strstr(name, ".so.");
    if (!version)
        return false;
    arena scratch = {0};
    const bool fits = path_fits(
        pattern, arena_copy(&scratch, module, (size_t)(version - module) + strlen(".so")));
    arena_free(&scratch);
    return fits;
}

static bool library_fits(const char *pattern, const suppress_subject *subject)
{
    return module_fits(pattern, subject->site->at.module);
}

static bool frame_fits(const char *pattern, const source_frame *frame)
{
    return text_matches(pattern, frame->function) || path_fits(pattern, frame->file) ||
           path_fits(pattern, frame->path) || module_fits(pattern, frame->module);
}

static bool stack_fits(const char *pattern, const suppress_subject *subject)
{
    FOR_EACH_AT (frame, subject->site->frames)
        if (frame_fits(pattern, frame))
            return true;
    return frame_fits(pattern, &subject->site->at);
}

static const struct {
    const char *key;
    matcher *fits;
} keys[] = {
    {"problem", problem_fits},   {"kind", kind_fits}, {"call", call_fits},
    {"function", function_fits}, {"file", file_fits}, {"library", library_fits},
    {"stack", stack_fits},
};

static bool rule_fits(const suppression_use *rule, const suppress_subject *subject)
{
    FOR_EACH_AT (term, rule->terms)
        if (!term->fits(term->pattern, subject))
            return false;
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
            rules->looks_at_stacks |= term->fits == stack_fits;
        }
        pattern_index_add(&rules->index, number, &patterns);
    }
}

typedef struct search {
    suppression_list *rules;
    const suppress_subject *subject;
    size_t first; /* the lowest number of a rule that fits, so far */
} search;

static void try_rules_with(search *for_rule, const char *text)
{
    suppression_list *rules = for_rule->rules;
    for (const rule_chain *const *chain = pattern_index_find(&rules->index, text); *chain; chain++)
        for (const rule_chain *link = *chain; link && link->number < for_rule->first;
             link = link->next)
            if (rule_fits(&rules->items[link->number], for_rule->subject))
                for_rule->first = link->number;
}

static void try_rules_with_frame(search *for_rule, const source_frame *frame)
{
    const char *const texts[] = {frame->function, frame->file, frame->path, frame->module};
    for (size_t index = 0; index < COUNT_OF(texts); index++)
        try_rules_with(for_rule, texts[index]);
}

suppression_use *suppress_match(suppression_list *rules, const suppress_subject *subject)
{
    if (!rules->count)
        return NULL;
    if (!rules->index.piece_sizes)
        index_rules(rules);
    const source_site *site = subject->site;
    search for_rule = {rules, subject, rules->count};
    const char *const words[] = {subject->problem, subject->unfinished ? "leak" : "", subject->kind,
                                 site->call};
    for (size_t index = 0; index < COUNT_OF(words); index++)
        try_rules_with(&for_rule, words[index]);
    try_rules_with_frame(&for_rule, &site->at);
    for (size_t index = 0; rules->looks_at_stacks && index < site->frames.count; index++)
        try_rules_with_frame(&for_rule, &site->frames.items[index]);
    return for_rule.first < rules->count ? &rules->items[for_rule.first] : NULL;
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
    size_t row = 0;
    while (row < COUNT_OF(keys) &&
           (strlen(keys[row].key) != length || strncasecmp(keys[row].key, *at, length) != 0))
        row++;
    if (row == COUNT_OF(keys))
        return arena_format(memory,
                            "'%.*s' is not a key; write key=pattern, with problem, kind, call, "
                            "function, file, library or stack",
                            length < 80 ? (int)length : 80, *at);
    *at = skip_spaces(*at + length);
    if (**at != '=')
        return arena_format(memory, "= must follow '%s'", keys[row].key);
    *at = skip_spaces(*at + 1);
    term->fits = keys[row].fits;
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
