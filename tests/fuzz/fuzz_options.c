/* Fuzzes the settings. An input is an entry of the environment, NAME=VALUE; its value also goes to
 * every parser, without a terminator. Whatever is accepted must read back, and be accepted again.
 */
#include "base/options.h"
#include "base/parse.h"

#include <stdlib.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void parse_every_way(haft_span text)
{
    uint64_t value;
    require(!haft_parse_switch(text, &value) || value <= 1);
    require(!haft_parse_number(text, 1 << 26, &value) || value <= 1 << 26);
    require(!haft_parse_rate(text, &value) || value <= HAFT_RATE_ONE);
    require(!haft_parse_choice(text, "none, pattern or zero", &value) || value <= 2);
    if (haft_parse_list(text, 1000, "comm", &value))
        require(value <= 1000 && haft_parse_list(text, 1000, NULL, NULL));
}

/* Returns whether the value was accepted. */
static bool set_and_read_back(const char *name, const char *value)
{
    static char before[HAFT_OPTION_MAX], after[HAFT_OPTION_MAX];
    if (haft_option_get(name, before, sizeof before) != HAFT_OK)
        return false;
    const bool accepted = haft_option_set(name, value) == HAFT_OK;
    if (accepted)
        require(haft_option_get(name, before, sizeof before) == HAFT_OK &&
                haft_option_set(name, before) == HAFT_OK);
    require(haft_option_get(name, after, sizeof after) == HAFT_OK && strcmp(before, after) == 0);
    return accepted;
}

static bool complained;

static void note_complaint(const char *sentence)
{
    complained = sentence[0];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *const equals = size ? memchr(data, '=', size) : NULL;
    if (!equals)
        return 0;
    const size_t name_length = (size_t)(equals - (const char *)data);
    parse_every_way(haft_span_trimmed(equals + 1, size - name_length - 1));

    char *const entry = calloc(1, size + 1), **const real_environment = environ;
    require(entry);
    memcpy(entry, data, size);
    char *only_entry[] = {entry, NULL};
    /* Without tracing, some good values draw a complaint too. */
    require(haft_option_set("HAFT_TRACE", "1") == HAFT_OK);
    complained = false;
    environ = only_entry;
    haft_options_check_environment(note_complaint);
    environ = real_environment;

    /* The environment and haft_option_set agree on every value. */
    entry[name_length] = '\0';
    for (size_t i = 0; haft_option_describe(i); i++) {
        const char *const name = haft_option_describe(i)->name;
        const bool accepted = set_and_read_back(name, &entry[name_length + 1]);
        require(strlen(name) != name_length || strcmp(name, entry) != 0 || accepted != complained);
    }
    set_and_read_back(entry, &entry[name_length + 1]);
    free(entry);
    return 0;
}
