/* The event log's file. It is written with plain calls and not mapped, since a mapping turns a full
 * disk into SIGBUS on some file systems, and logging must never end the program. After a failure
 * nothing more is written: a log with a hole would give wrong counts, and a cut one does not. */
#include "finding/record/event_log_file.h"

#include "base/options.h"
#include "finding/record/store_file.h"

#include <time.h>

enum {
    END_SIZE = 3,
    /* Holds the longest site: 64 frames, each with the longest path. */
    WAITING_LIMIT = 640 << 10,
    /* Copying this much costs more than a system call of its own. */
    WRITE_AT_ONCE = 32 << 10,
};

static struct {
    atomic_bool open;
    haft_kept_file kept;
    uint64_t written;
    uint64_t limit;
    size_t waiting_size;
    uint8_t waiting[WAITING_LIMIT];
} file;

void haft_log_file_abandon(void)
{
    if (file.open)
        haft_kept_file_close(&file.kept);
    file.open = false;
    file.written = 0;
    file.waiting_size = 0;
}

static void write_bytes(const uint8_t *bytes, size_t size)
{
    if (!file.open || size == 0)
        return;
    if (haft_write(haft_kept_file_descriptor(&file.kept), bytes, size, (off_t)file.written))
        file.written += size;
    else
        haft_log_file_abandon();
}

void haft_log_file_write(void)
{
    write_bytes(file.waiting, file.waiting_size);
    file.waiting_size = 0;
}

/* @p size is at most WAITING_LIMIT. */
static uint8_t *make_room(size_t size)
{
    if (file.waiting_size + size > WAITING_LIMIT)
        haft_log_file_write();
    file.waiting_size += size;
    return file.waiting + file.waiting_size - size;
}

void haft_log_file_add(const void *bytes, size_t size)
{
    if (size >= WRITE_AT_ONCE) {
        haft_log_file_write();
        write_bytes(bytes, size);
    } else if (file.open) {
        memcpy(make_room(size), bytes, size);
    }
}

void haft_log_file_add_number(uint64_t number)
{
    if (file.open)
        haft_log_put_number(make_room(haft_log_number_size(number)), number);
}

bool haft_log_file_is_open(void)
{
    return file.open;
}

void haft_log_file_begin(haft_log_record type, uint64_t first_number, uint64_t further_size)
{
    const uint64_t size = haft_log_number_size(first_number) + further_size;
    const uint64_t least_size = file.written + file.waiting_size + END_SIZE;
    if (least_size + 1 + haft_log_number_size(size) + size > file.limit) {
        const uint8_t end[END_SIZE] = {HAFT_LOG_END, 1, HAFT_LOG_AT_LIMIT};
        if (least_size <= file.limit)
            haft_log_file_add(end, sizeof end);
        haft_log_file_write();
        haft_log_file_abandon();
    }
    haft_log_file_add_number(type);
    haft_log_file_add_number(size);
    haft_log_file_add_number(first_number);
}

void haft_log_file_add_site(haft_site_id id)
{
    const haft_site *site = haft_site_get(id);
    if (haft_site_encode(site, NULL) > WAITING_LIMIT)
        site = haft_site_get(HAFT_SITE_UNKNOWN);
    const size_t size = haft_site_encode(site, NULL);
    haft_log_file_begin(HAFT_LOG_SITE, id, size);
    if (file.open)
        haft_site_encode(site, make_room(size));
}

void haft_log_file_open(uint64_t flags)
{
    file.limit = haft_option_value(HAFT_OPTION_LOG_LIMIT);
    file.open = haft_store_file_create_log(&file.kept);
    if (file.limit > HAFT_LOG_MAGIC_SIZE) {
        haft_log_file_add(HAFT_LOG_MAGIC, HAFT_LOG_MAGIC_SIZE);
        haft_log_file_add_number(HAFT_LOG_VERSION);
    }
    haft_log_file_begin(HAFT_LOG_START, haft_nanoseconds(CLOCK_REALTIME),
                        haft_log_number_size(flags));
    haft_log_file_add_number(flags);
    haft_log_file_write();
}
