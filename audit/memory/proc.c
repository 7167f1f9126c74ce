/* Whole files and numbered entries of /proc, by system calls alone. */
#include "audit/memory/proc.h"

#include "base/io.h"
#include "base/pages.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

char *audit_proc_read(const char *path)
{
    for (size_t room = 256 << 10;; room *= 8) {
        char *const text = haft_pages_map(room, 0);
        const int file = text ? haft_open(path, O_RDONLY) : -1;
        size_t size = 0;
        ssize_t more;
        while ((more = haft_read(file, text + size, room - size, HAFT_IN_SEQUENCE)) > 0)
            size += (size_t)more;
        haft_close(file);
        if (more == 0 && size < room)
            return text;
        haft_pages_unmap(text, room);
        if (more < 0)
            return NULL;
    }
}

bool audit_proc_next_mapping(char **text, audit_mapping *mapping)
{
    char *rest = strsep(text, "\n");
    if (!rest || !*rest)
        return false;
    int name_at = 0;
    mapping->start = strtoull(rest, &rest, 16);
    mapping->end = strtoull(rest + 1, &rest, 16);
    sscanf(rest, "%4s %*s %*s %*s %n", mapping->permissions, &name_at);
    mapping->name = rest + name_at;
    return true;
}

void audit_proc_each(int folder, void (*visit)(int folder, int number, void *argument),
                     void *argument)
{
    _Alignas(struct dirent64) char entries[4096];
    lseek(folder, 0, SEEK_SET);
    for (long size; (size = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;)
        for (const char *at = entries; at < entries + size;) {
            const struct dirent64 *const entry = (const void *)at;
            if (entry->d_name[0] != '.')
                visit(folder, (int)strtol(entry->d_name, NULL, 10), argument);
            at += entry->d_reclen;
        }
}
