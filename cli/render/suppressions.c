/* A report as the suppression rules that would hide its findings. */
#include "cli/render/render.h"

#include "cli/render/words.h"
#include "cli/support/text.h"

#include <ctype.h>

/* " key=pattern" for exactly @p value, or "" if that is unknown. */
static const char *term_for(arena *memory, const char *key, const char *value)
{
    if (!*value)
        return "";
    char *pattern = arena_text(memory, value);
    bool plain = true;
    for (char *at = pattern; *at;) {
        const size_t length = haft_text_plain_length(at);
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
    arena memory = {0};
    const crash_list crashes = crashes_of(&memory, job);
    FOR_EACH_AT (crash, crashes)
        fprintf(out, "# %s\n", text_printable(&memory, words_whole_crash(&memory, crash)));
    FOR_EACH (gap, job->unchecked)
        fprintf(out, "# %s\n", text_printable(&memory, words_gap(&memory, gap)));
    map written = {0};
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        FOR_EACH (finding, *lists[list]) {
            FOR_EACH (origin, finding->origins) {
                const char *rule = rule_for(&memory, finding, origin->site);
                if (map_add(&memory, &written, rule))
                    fprintf(out, "%s\n", rule);
            }
        }
    }
    arena_free(&memory);
}
