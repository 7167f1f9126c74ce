/* The kernel may hold the only pointer to a block. This asks /proc, and looks into queues without
 * taking anything out of them. */
#include "audit/memory/roots.h"

#include "audit/hook/names.h"
#include "audit/memory/proc.h"
#include "base/io.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef struct receiver {
    haft_pages_visitor *visit;
    void *argument;
} receiver;

/* Passes on the hexadecimal number that follows each @p label in a file. */
static void read_numbers(const char *path, const char *label, const receiver *to)
{
    const char *const text = audit_proc_read(path);
    size_t count = 0;
    uintptr_t *const numbers = text && *text ? haft_pages_keep(strlen(text)) : NULL;
    for (const char *at = text; numbers && (at = strstr(at, label)); at++)
        numbers[count++] = strtoull(at + strlen(label), NULL, 16);
    to->visit(numbers, count * sizeof *numbers, to->argument);
}

/* A program may pass pointers to itself through a pipe or a pair of sockets. */
static void read_queue(int descriptor, bool is_pipe, const receiver *to)
{
    int size = 0, ends[2];
    void *const copy = ioctl(descriptor, FIONREAD, &size) == 0 && size >= (int)sizeof(void *)
                           ? haft_pages_keep((size_t)size)
                           : NULL;
    if (!copy)
        return;
    if (!is_pipe) {
        syscall(SYS_recvfrom, descriptor, copy, size, MSG_PEEK | MSG_DONTWAIT, NULL, NULL);
    } else if (pipe2(ends, O_NONBLOCK) == 0) {
        syscall(SYS_tee, descriptor, ends[1], size, SPLICE_F_NONBLOCK);
        haft_read(ends[0], copy, (size_t)size, HAFT_IN_SEQUENCE);
        haft_close(ends[0]);
        haft_close(ends[1]);
    }
    to->visit(copy, (size_t)size, to->argument);
}

static void examine(int folder, int descriptor, void *argument)
{
    const receiver *const to = argument;
    char name[16], text[64] = "";
    snprintf(name, sizeof name, "%d", descriptor);
    if (readlinkat(folder, name, text, sizeof text - 1) < 0)
        return;
    if (audit_starts_with(text, "pipe:") || audit_starts_with(text, "socket:")) {
        read_queue(descriptor, text[0] == 'p', to);
    } else if (strcmp(text, "anon_inode:[eventpoll]") == 0) {
        snprintf(text, sizeof text, "/proc/thread-self/fdinfo/%d", descriptor);
        read_numbers(text, " data:", to);
    } else if (strcmp(text, "anon_inode:[userfaultfd]") == 0) {
        haft_close(descriptor); /* or reading a page would wait for a thread that has stopped */
    }
}

void audit_kernel_pointers_each(haft_pages_visitor *visit, void *argument)
{
    receiver to = {visit, argument};
    const int folder = haft_open("/proc/thread-self/fd", O_RDONLY | O_DIRECTORY);
    audit_proc_each(folder, examine, &to);
    haft_close(folder);
    read_numbers("/proc/self/timers", "/", &to); /* "signal: NUMBER/VALUE" */
}
