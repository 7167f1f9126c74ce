/* Turns MPICH's MPL_TRMEM_ settings into haft's options. In MPICH they need a tracing build, so
 * here those that check or log memory turn tracing on. A HAFT_ variable wins over them. */
#include "mpich/settings.h"

#include "base/io.h"
#include "base/parse.h"

#include <stdio.h>
#include <stdlib.h>

static bool parse_number(haft_span text, uint64_t *value)
{
    return haft_parse_number(text, UINT64_MAX, value);
}

/* 0 if the variable is unset, empty or not what it @p takes. */
static uint64_t read_setting(const char *name, bool (*parse)(haft_span, uint64_t *),
                             const char *takes)
{
    const char *const text = getenv(name) ?: "";
    const haft_span trimmed = haft_span_trimmed(text, strlen(text));
    uint64_t value = 0;
    if (trimmed.length > 0 && !parse(trimmed, &value))
        fprintf(stderr, "haft: %s is ignored: it takes %s\n", name, takes);
    return value;
}

static bool read_switch(const char *name)
{
    return read_setting(name, haft_parse_switch, "yes or no");
}

static uint64_t read_number(const char *name)
{
    return read_setting(name, parse_number, "a whole number");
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
    HAFT_UNCANCELLABLE;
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
