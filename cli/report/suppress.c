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

typedef bool matcher(const char *pattern, const report_entry *entry, const source_site *site);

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

static bool problem_fits(const char *pattern, const report_entry *entry, const source_site *site)
{
    (void)site;
    /* What may be leaked may also be live when the job is cut short. */
    return text_matches_any_case(pattern, entry->problem) ||
           (entry->unfinished && text_matches_any_case(pattern, "leak"));
}

static bool kind_fits(const char *pattern, const report_entry *entry, const source_site *site)
{
    (void)site;
    return text_matches_any_case(pattern, entry->kind);
}

static bool call_fits(const char *pattern, const report_entry *entry, const source_site *site)
{
    (void)entry;
    return text_matches_any_case(pattern, site->call);
}

static bool function_fits(const char *pattern, const report_entry *entry, const source_site *site)
{
    (void)entry;
    return text_matches(pattern, site->at.function);
}

static bool file_fits(const char *pattern, const report_entry *entry, const source_site *site)
{
    (void)entry;
    return path_fits(pattern, site->at.file) || path_fits(pattern, site->at.path);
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

static bool library_fits(const char *pattern, const report_entry *entry, const source_site *site)
{
    (void)entry;
    return module_fits(pattern, site->at.module);
}

static bool frame_fits(const char *pattern, const source_frame *frame)
{
    return text_matches(pattern, frame->function) || path_fits(pattern, frame->file) ||
           path_fits(pattern, frame->path) || module_fits(pattern, frame->module);
}

static bool stack_fits(const char *pattern, const report_entry *entry, const source_site *site)
{
    (void)entry;
    for (size_t index = 0; index < site->frame_count; index++)
        if (frame_fits(pattern, &site->frames[index]))
            return true;
    return frame_fits(pattern, &site->at);
}

static const struct {
    const char *key;
    matcher *fits;
} keys[] = {
    {"problem", problem_fits},   {"kind", kind_fits}, {"call", call_fits},
    {"function", function_fits}, {"file", file_fits}, {"library", library_fits},
    {"stack", stack_fits},
};

size_t suppress_match(const report *job, const report_entry *entry, const source_site *site)
{
    for (size_t index = 0; index < job->suppressions.count; index++) {
        const suppression_use *rule = &job->suppressions.items[index];
        size_t term = 0;
        while (term < rule->term_count &&
               rule->terms[term].fits(rule->terms[term].pattern, entry, site))
            term++;
        if (term == rule->term_count)
            return index + 1;
    }
    return 0;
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

static const char *parse_line(report *job, suppression_use rule, const char *line)
{
    ARRAY(suppression_term) terms = {0};
    const char *start = skip_spaces(line);
    const char *end = start;
    const char *trouble = NULL;
    for (const char *at = start; !trouble && *at && *at != '#'; at = skip_spaces(at)) {
        suppression_term term = {0};
        trouble = parse_term(&job->memory, &at, &term);
        ARRAY_ADD(terms, term);
        end = at;
    }
    if (!trouble && terms.count) {
        rule.text = arena_copy(&job->memory, start, (size_t)(end - start));
        rule.terms = arena_copy(&job->memory, terms.items, terms.count * sizeof *terms.items);
        rule.term_count = terms.count;
        ARRAY_ADD(job->suppressions, rule);
    }
    memory_free(terms.items);
    return trouble;
}

bool suppress_parse(report *job, const char *path, const char *text)
{
    char *rest = arena_text(&job->memory, text);
    size_t bad_lines = 0;
    for (size_t number = 1; *rest && bad_lines < BAD_LINE_LIMIT; number++) {
        const char *line = rest;
        char *end = rest + strcspn(rest, "\r\n");
        rest = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
        *end = '\0';
        const char *trouble =
            parse_line(job, (suppression_use){.file = path, .line = number}, line);
        if (trouble) {
            report_error(job, "%s:%zu: %s", path, number, trouble);
            bad_lines++;
        }
        if (job->suppressions.count > RULE_LIMIT) {
            report_error(job, "%s:%zu: the limit is %d rules", path, number, RULE_LIMIT);
            return false;
        }
    }
    return bad_lines == 0;
}

bool suppress_load(report *job, const char *path)
{
    input file = {0};
    const char *trouble = input_read_text(&file, path, FILE_LIMIT);
    if (trouble)
        report_error(job, "cannot read the suppressions in %s: %s", path, trouble);
    const bool loaded = !trouble && suppress_parse(job, path, file.bytes);
    memory_free(file.bytes);
    return loaded;
}

/* " key=pattern" for exactly @p value, or "" if that is unknown. */
static const char *term_for(arena *memory, const char *key, const char *value)
{
    if (!*value)
        return "";
    char *pattern = arena_text(memory, value);
    bool plain = true;
    for (char *at = pattern; *at;) {
        const size_t length = text_plain_length(at);
        if (!length || *at == '*' || *at == '"')
            *at = '?';
        plain &= isalnum((unsigned char)*at) || strchr("_-+./:?", *at);
        at += length ? length : 1;
    }
    return arena_format(memory, plain ? " %s=%s" : " %s=\"%s\"", key, pattern);
}

static const char *rule_for(arena *memory, const report_finding *finding, const source_site *site)
{
    /* Only as much of the path as is the same in another checkout. */
    const char *file = site->at.file[0] == '/' ? text_base_name(site->at.file) : site->at.file;
    while (strncmp(file, "../", 3) == 0)
        file += 3;
    return arena_format(
               memory, "%s%s%s%s%s",
               *finding->problem ? term_for(memory, "problem", finding->problem) : " problem=\"\"",
               term_for(memory, "kind", finding->kind), term_for(memory, "call", site->call),
               term_for(memory, "function", site->at.function),
               *file ? term_for(memory, "file", file)
                     : term_for(memory, "library", text_base_name(site->at.module))) +
           1;
}

void render_suppressions(const report *job, FILE *out)
{
    fputs("# For haft's --suppressions. A line hides the findings that fit all of its terms.\n",
          out);
    const finding_list *const lists[] = {&job->findings, &job->known};
    map written = {0};
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        for (size_t index = 0; index < lists[list]->count; index++) {
            report_finding *finding = lists[list]->items[index];
            for (size_t origin = 0; origin < finding->origins.count; origin++) {
                const char *rule =
                    rule_for(&written.memory, finding, finding->origins.items[origin]->site);
                void **slot = map_slot(&written, rule, strlen(rule));
                if (!*slot)
                    fprintf(out, "%s\n", rule);
                *slot = finding;
            }
        }
    }
    map_free(&written);
}
