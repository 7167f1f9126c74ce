/* Turns MPICH's MPL_TRMEM_ settings into haft's options. In MPICH they need a tracing build, so
 * here those that check or log memory turn tracing on. A HAFT_ variable wins over them. */
#include "mpich/settings.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* The value without the blanks around it, and its length; 0 if it is unset. */
static size_t read_trimmed(const char *name, const char **value)
{
    const char *text = getenv(name);
    if (text == NULL)
        return 0;
    while (isspace((unsigned char)*text))
        text++;
    size_t length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        length--;
    *value = text;
    return length;
}

static bool read_switch(const char *name)
{
    static const char *const words[] = {"no", "yes", "0", "1", "off", "on", "false", "true"};
    const char *value = NULL;
    const size_t length = read_trimmed(name, &value);
    if (length == 0)
        return false;
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        if (strlen(words[i]) == length && strncasecmp(value, words[i], length) == 0)
            return i % 2 == 1;
    fprintf(stderr, "haft: %s is ignored: it takes yes or no\n", name);
    return false;
}

static uint64_t read_number(const char *name)
{
    const char *value = NULL;
    const size_t length = read_trimmed(name, &value);
    if (length == 0)
        return 0;
    char *end;
    errno = 0;
    const uint64_t number = strtoull(value, &end, 10);
    if (isdigit((unsigned char)*value) && end == value + length && errno == 0)
        return number;
    fprintf(stderr, "haft: %s is ignored: it takes a number in plain digits\n", name);
    return 0;
}

static void suggest(const char *option, const char *value, const char *because)
{
    if (getenv(option) != NULL)
        return;
    const haft_status status = haft_option_set(option, value);
    if (status != HAFT_OK)
        fprintf(stderr, "haft: %s cannot set %s: %s\n", because, option, haft_status_text(status));
}

haft_mpich_settings haft_mpich_settings_load(void)
{
    const bool zero = read_switch("MPL_TRMEM_INITZERO");
    if (read_switch("MPL_TRMEM_INIT")) {
        suggest("HAFT_TRACE", "1", "MPL_TRMEM_INIT");
        suggest("HAFT_FILL", zero ? "zero" : "pattern", "MPL_TRMEM_INIT");
    }
    if (read_switch("MPL_TRMEM_VALIDATE")) {
        suggest("HAFT_TRACE", "1", "MPL_TRMEM_VALIDATE");
        suggest("HAFT_VALIDATE", "1", "MPL_TRMEM_VALIDATE");
    }
    const uint64_t log = read_number("MPL_TRMEM_TRACELEVEL");
    if (log != 0)
        suggest("HAFT_TRACE", "1", "MPL_TRMEM_TRACELEVEL");
    return (haft_mpich_settings){log, read_number("MPL_TRMEM_MAX_OVERHEAD")};
}
