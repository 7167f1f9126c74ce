/* Writes notices; the header says what they are. */
#include "finding/record/notice.h"

#include "base/io.h"
#include "base/launcher.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

static char folder[PATH_MAX];
static char run_list[PATH_MAX];
static char own_run_id[40];

static bool remember(const char *variable, char *copy, size_t size)
{
    return snprintf(copy, size, "%s", getenv(variable) ?: "") > 0;
}

bool haft_notices_begin(void)
{
    remember("HAFT_RUN_LIST", run_list, sizeof run_list);
    /* haft record leaves no file but one for each host. */
    return !getenv("HAFT_WATCHER") && remember("HAFT_OUT", folder, sizeof folder) &&
           remember("HAFT_RUN_ID", own_run_id, sizeof own_run_id);
}

haft_notice_name haft_notice_named(const char *run_id, haft_notice_topic topic, uint64_t key)
{
    haft_notice_name name;
    snprintf(name.text, sizeof name.text, "%.40s.%c%016" PRIx64 HAFT_NOTICE_SUFFIX, run_id,
             (char)topic, key);
    return name;
}

bool haft_notice_write(const char *name, const char *text)
{
    const int parent = haft_open(folder, O_PATH);
    const int file = haft_open_at(parent, name, O_WRONLY | O_CREAT | O_EXCL);
    haft_close(parent);
    if (file < 0)
        return false;
    const bool written = haft_write(file, text, strlen(text), 0);
    haft_close(file);
    haft_run_list_add(run_list, name);
    return written;
}

void haft_notice_remove(const char *name)
{
    const int parent = haft_open(folder, O_PATH);
    unlinkat(parent, name, 0);
    haft_close(parent);
}

void haft_notice(haft_notice_topic topic, uint64_t key)
{
    haft_notice_write(haft_notice_named(own_run_id, topic, key).text, "");
}

bool haft_notice_exists(haft_notice_topic topic, uint64_t key)
{
    const int parent = haft_open(folder, O_PATH);
    const int result = faccessat(parent, haft_notice_named(own_run_id, topic, key).text, F_OK, 0);
    haft_close(parent);
    return result == 0;
}

haft_notice_name haft_notice_gap(uint64_t key, haft_gap gap, const char *program, const char *why)
{
    char text[640];
    snprintf(text, sizeof text, "%d %d %.300s\n%s", (int)gap, (int)haft_rank(), program, why);
    const haft_notice_name name = haft_notice_named(own_run_id, HAFT_NOTICE_GAP, key);
    if (haft_notice_write(name.text, text))
        return name;
    if (errno != EEXIST && gap == HAFT_GAP_WHOLE) {
        snprintf(text, sizeof text, "haft: a program is unchecked: %s\n", why);
        haft_write(STDERR_FILENO, text, strlen(text), HAFT_IN_SEQUENCE);
    }
    return (haft_notice_name){0};
}

uint32_t haft_notice_host(const char *name)
{
    return (uint32_t)haft_hash_bytes(0, name, strlen(name));
}

uint32_t haft_notice_this_host(void)
{
    struct utsname system;
    uname(&system);
    return haft_notice_host(system.nodename);
}
