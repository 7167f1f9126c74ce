/* Suppression files. Patterns have no escapes, so that they read as they match: a byte that cannot
 * be typed is matched by ?. Rules name no line, since lines move. */
#include "cli/report/suppress.h"

#include "cli/support/text.h"

#include <ctype.h>
#include <limits.h>
#include <strings.h>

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

typedef ARRAY(suppression_use *) rule_list;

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

/* libfoo.so is how people name libfoo.so.3.1. */
static bool library_fits(const char *pattern, const char *module)
{
    const char *const version = strstr(text_base_name(module), ".so.");
    char unversioned[PATH_MAX];
    if (version)
        snprintf(unversioned, sizeof unversioned, "%.*s.so", (int)(version - module), module);
    return path_fits(pattern, module) || (version && path_fits(pattern, unversioned));
}

static bool frame_fits(suppression_term term, const source_frame *frame)
{
    const bool any = term.key == STACK;
    return ((any || term.key == FUNCTION) && text_matches(term.pattern, frame->function)) ||
           ((any || term.key == LIBRARY) && library_fits(term.pattern, frame->module)) ||
           ((any || term.key == FILE_NAME) &&
            (path_fits(term.pattern, frame->file) || path_fits(term.pattern, frame->path)));
}

static bool term_fits(suppression_term term, const report_finding *finding)
{
    /* What may be leaked may also be live when the job is cut short. */
    if (term.key == PROBLEM)
        return text_matches_any_case(term.pattern, finding->problem) ||
               (finding->unfinished && text_matches_any_case(term.pattern, "leak"));
    if (term.key == KIND)
        return text_matches_any_case(term.pattern, finding->kind);
    if (term.key == CALL)
        return text_matches_any_case(term.pattern, finding->site->call);
    if (term.key == STACK)
        FOR_EACH_AT (frame, finding->site->frames)
            if (frame_fits(term, frame))
                return true;
    return frame_fits(term, &finding->site->at);
}

static bool rule_fits(const suppression_use *rule, const report_finding *finding)
{
    FOR_EACH (term, rule->terms)
        if (!term_fits(term, finding))
            return false;
    return true;
}

static void index_rules(suppression_list *rules)
{
    FOR_EACH_AT (rule, *rules) {
        const char *function = "";
        FOR_EACH (term, rule->terms)
            if (term.key == FUNCTION)
                function = term.pattern;
        rule_list *const alike = map_record(&rules->memory, &rules->by_function, function,
                                            strcspn(function, "*?"), sizeof *alike);
        ARRAY_ADD(&rules->memory, *alike, rule);
    }
}

/* A generated file has a rule for each finding, and trying all on all would take quadratic time. So
 * a rule is filed under its pattern for the function, up to the first wildcard, and a finding is
 * only held against those that are filed under a prefix of its function's name. */
suppression_use *suppress_match(suppression_list *rules, const report_finding *finding)
{
    if (!rules->by_function.count)
        index_rules(rules);
    const char *const function = finding->site->at.function;
    suppression_use *first = NULL;
    for (size_t length = 0; length <= strlen(function); length++) {
        const rule_list *const alike = map_find(&rules->by_function, function, length);
        if (alike)
            FOR_EACH (rule, *alike)
                if ((!first || rule < first) && rule_fits(rule, finding))
                    first = rule;
    }
    return first;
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

void suppress_parse(suppression_list *rules, const char *path, const char *text, text_list *errors)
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
            TEXT_ADD(&rules->memory, *errors, "%s:%zu: %s", path, number, trouble);
            bad_lines++;
        }
        if (rules->count > RULE_LIMIT) {
            TEXT_ADD(&rules->memory, *errors, "%s:%zu: the limit is %d rules", path, number,
                     RULE_LIMIT);
            return;
        }
    }
}
