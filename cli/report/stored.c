/* A stored report may have passed through other tools and editors, so no member is trusted to be
 * there, or to be of its type. */
#include "cli/report/stored.h"

const char *stored_text(arena *memory, const json_t *object, const char *key)
{
    return arena_text(memory, json_string_value(json_object_get(object, key)) ?: "");
}

int64_t stored_number(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    /* Some tools write 3 as 3.0. */
    const double real = json_real_value(value);
    if (json_is_real(value) && real >= 0 && real < 0x1p63 && real == (double)(int64_t)real)
        return (int64_t)real;
    return json_is_integer(value) && json_integer_value(value) >= 0 ? json_integer_value(value)
                                                                    : -1;
}

source_frame stored_frame(arena *memory, const json_t *object)
{
    return (source_frame){.file = stored_text(memory, object, "file"),
                          .path = "",
                          .module = stored_text(memory, object, "module"),
                          .function = stored_text(memory, object, "function"),
                          .line = (uint32_t)MAX(stored_number(object, "line"), 0),
                          .offset =
                              strtoull(stored_text(memory, object, "offset"), NULL, 16)
                                  ?: strtoull(stored_text(memory, object, "address"), NULL, 16)};
}

report_finding *stored_line(arena *memory, const json_t *object)
{
    const source_site site = {.at = stored_frame(memory, json_object_get(object, "site")),
                              .call = stored_text(memory, object, "call"),
                              .label = ""};
    const report_finding line = {.problem = stored_text(memory, object, "problem"),
                                 .kind = stored_text(memory, object, "kind"),
                                 .site = arena_copy(memory, &site, sizeof site),
                                 .line_hash =
                                     strtoull(stored_text(memory, object, "line_hash"), NULL, 16),
                                 .count = (uint64_t)MAX(stored_number(object, "count"), 0)};
    return arena_copy(memory, &line, sizeof line);
}

json_t *stored_parse(report *job, const char *what, const char *path, const char *text, size_t size)
{
    json_error_t error;
    json_t *const root = json_loadb(text, size, JSON_REJECT_DUPLICATES, &error);
    const int64_t version = stored_number(root, "version");
    if (!root)
        report_error(job, "%s:%d: %s is not JSON: %s", path, error.line, what, error.text);
    else if (!json_is_array(json_object_get(root, "findings")))
        report_error(job, "%s %s is not from haft report --format json", what, path);
    else if (version != 1)
        report_error(job, "%s %s %s", what, path,
                     version > 1 ? "is not of version 1, so it needs a later haft"
                                 : "has no number as its \"version\"");
    else
        return root;
    json_decref(root);
    return NULL;
}
