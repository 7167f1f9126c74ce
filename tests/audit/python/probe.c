/* Preloaded into an interpreter: reads Python's stack inside every malloc, and on request. */
#include "audit/python.h"

#include <inttypes.h>
#include <stdio.h>

void *__libc_malloc(size_t size); /* NOLINT(bugprone-reserved-identifier) */
void *malloc(size_t size);
const char *probe_stack(void);
const char *probe_large_malloc(void);

enum {
    LARGE = 777000
};

static HAFT_THREAD_LOCAL haft_site_id last_large;

void *malloc(size_t size)
{
    const haft_site_id site = audit_python_site_here(HAFT_CALLER, HAFT_SITE_UNKNOWN, 16);
    if (size / 1000 == LARGE / 1000)
        last_large = site;
    return __libc_malloc(size);
}

/* One line of "file:line:function" for each Python frame. */
static const char *text_of(haft_site_id id)
{
    static _Thread_local char text[1 << 15];
    const haft_site *const site = haft_site_get(id);
    size_t length = 0;
    text[0] = '\0';
    for (const haft_frame *frame = site->frames; frame < site->frames + site->frame_count; frame++)
        if (haft_script_function(frame->build_id) && length < sizeof text)
            length += snprintf(text + length, sizeof text - length, "%s:%" PRIu64 ":%s\n",
                               frame->module, frame->offset, haft_script_function(frame->build_id));
    return text;
}

const char *probe_stack(void)
{
    return text_of(audit_python_site_here(HAFT_CALLER, HAFT_SITE_UNKNOWN, 40));
}

const char *probe_large_malloc(void)
{
    return text_of(last_large);
}
