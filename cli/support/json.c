/* JSON through Jansson, for text that may hold any bytes. */
#include "cli/support/json.h"

#include "cli/support/text.h"

#include <string.h>

static void *allocate(size_t size)
{
    return memory_resize(NULL, size);
}

void json_use_command_memory(void)
{
    json_set_alloc_funcs(allocate, memory_free);
}

json_t *json_of_text(const char *text)
{
    json_t *value = json_string(text);
    if (value)
        return value;
    arena scratch = {0};
    value = json_string(text_as_utf8(&scratch, text));
    arena_free(&scratch);
    return value;
}

void json_set_text(json_t *object, const char *key, const char *text)
{
    if (*text)
        json_object_set_new(object, key, json_of_text(text));
}

void json_set_number(json_t *object, const char *key, uint64_t number)
{
    if (number)
        json_object_set_new(object, key, json_integer((json_int_t)number));
}

static void write_with(FILE *out, json_t *value, size_t flags)
{
    /* json_dumpf would lock the stream for every token. */
    char *text = json_dumps(value, JSON_ENSURE_ASCII | flags);
    json_decref(value);
    /* Jansson leaves DEL as it is. */
    for (const char *at = text; *at;) {
        const size_t plain = strcspn(at, "\x7f");
        fwrite(at, 1, plain, out);
        at += plain;
        for (; *at == '\x7f'; at++)
            fputs("\\u007F", out);
    }
    memory_free(text);
}

void json_write(FILE *out, json_t *value)
{
    write_with(out, value, JSON_ENCODE_ANY);
}

void json_write_members(FILE *out, json_t *object)
{
    write_with(out, object, JSON_EMBED);
}
