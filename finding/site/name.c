/* Stored names. */
#include "finding/site/name.h"

#include "base/parse.h"
#include "finding/site/intern.h"

static bool matches(const void *record, const void *key)
{
    const haft_span *const text = key;
    const char *const name = record;
    return strncmp(name, text->start, text->length) == 0 && name[text->length] == '\0';
}

static bool fill(void *record, const void *key, uint32_t id)
{
    (void)id;
    const haft_span *const text = key;
    memcpy(record, text->start, text->length);
    return true;
}

const char *haft_name_keep(const char *text)
{
    static haft_intern_type names = {.matches = matches, .fill = fill};
    if (!text)
        text = "";
    const haft_span key = {text, strnlen(text, HAFT_NAME_LIMIT)};
    return haft_intern(&names, haft_hash_bytes(0, text, key.length), &key, key.length + 1);
}
