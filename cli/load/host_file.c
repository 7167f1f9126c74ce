/* Packs and unpacks a host's file. The header has its layout. */
#include "cli/load/host_file.h"

#include "base/common.h"
#include "base/io.h"
#include "finding/record/store_format.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>
#include <zlib.h>

/* No zlib stream unpacks to more than this many times its size. */
#define MOST_RATIO 1032

static void reserve(input *buffer, size_t size)
{
    if (size > buffer->capacity)
        buffer->bytes = memory_resize(buffer->bytes, buffer->capacity = size + size / 2);
}

char *host_record_add(input *records, uint32_t type, size_t size)
{
    const haft_record_head head = {type, (uint32_t)size};
    const size_t padded = haft_round_up(size, HAFT_STORE_ALIGNMENT);
    reserve(records, records->size + sizeof head + padded);
    char *const body = mempcpy(records->bytes + records->size, &head, sizeof head);
    memset(body + size, 0, padded - size);
    records->size += sizeof head + padded;
    return body;
}

static bool write_fully(const char *path, const void *bytes, size_t size, bool syncs)
{
    const int file = haft_open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW);
    const bool written = file >= 0 && haft_write(file, bytes, size, 0) &&
                         (!syncs || fdatasync(file) == 0 || errno == EINVAL);
    /* NFS may tell of a failed write only now. */
    if (written)
        return close(file) == 0;
    haft_close(file);
    return false;
}

/* Readers pass over a name that begins with a dot. */
static const char *draft_path(arena *memory, const char *folder, const char *name)
{
    return arena_format(memory, "%s/.%s", folder, name);
}

const char *host_alarm_path(arena *memory, const char *folder, const char *run_id)
{
    return arena_format(memory, "%s/.%s.alarm", folder, run_id);
}

void host_file_drop_draft(const char *folder, const char *name)
{
    arena scratch = {0};
    unlink(draft_path(&scratch, folder, name));
    arena_free(&scratch);
}

int host_file_write(const char *folder, const char *name, const input *records, uint64_t left_out,
                    bool syncs)
{
    arena scratch = {0};
    uLongf size = compressBound(records->size);
    host_header *const header = arena_resize(&scratch, NULL, sizeof *header + size);
    *header = (host_header){.version = HOST_VERSION,
                            .header_size = sizeof *header,
                            .size = records->size,
                            .written_ns = haft_nanoseconds(CLOCK_REALTIME),
                            .left_out = left_out};
    memcpy(header->magic, HOST_MAGIC, sizeof header->magic);
    const char *const draft = draft_path(&scratch, folder, name);
    errno = ENOMEM;
    const bool done = compress2((Bytef *)(header + 1), &size, (const Bytef *)records->bytes,
                                records->size, Z_BEST_SPEED) == Z_OK &&
                      write_fully(draft, header, sizeof *header + size, syncs) &&
                      rename(draft, arena_format(&scratch, "%s/%s", folder, name)) == 0;
    const int error = done ? 0 : errno;
    if (!done)
        unlink(draft);
    arena_free(&scratch);
    return error;
}

const char *host_file_unpack(const char *bytes, size_t size, host_header *header, input *records)
{
    records->size = 0;
    if (size && memcmp(bytes, HOST_MAGIC, MIN(size, sizeof header->magic)) != 0)
        return "it is not a host's file of haft's";
    if (size < sizeof *header)
        return "it is cut short";
    memcpy(header, bytes, sizeof *header);
    if (header->version == __builtin_bswap32(HOST_VERSION))
        return "it is from a machine of the other byte order; run haft report there";
    if (header->version != HOST_VERSION)
        return "its format version is not 1, so it needs a later haft";
    if (header->header_size < sizeof *header || header->header_size > size ||
        header->size > MIN(HOST_LIMIT, size * MOST_RATIO))
        return "its header is damaged";
    reserve(records, header->size + 1);
    uLongf unpacked = header->size;
    if (uncompress((Bytef *)records->bytes, &unpacked, (const Bytef *)bytes + header->header_size,
                   size - header->header_size) != Z_OK ||
        unpacked != header->size)
        return "it is damaged or cut short";
    records->size = unpacked;
    return NULL;
}
