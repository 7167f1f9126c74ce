/* A misuse often ends in MPI_Abort, and Hydra then kills every process and drops what is printed
 * afterwards. Without --out nothing would be left to report from. So the process puts a byte in a
 * FIFO, and haft run takes it out when it has printed. */
#include "finding/record/store_watcher.h"

#include "base/io.h"
#include "base/options.h"

#include <stdatomic.h>
#include <stdio.h>
#include <sys/ioctl.h>

/* A program that survives this many will not abort on the next; the rest are printed at its end. */
#define WAIT_LIMIT 32
#define PATIENCE_MILLISECONDS 10000

void haft_store_await_watcher(void)
{
    static atomic_int waits;
    const char *list = haft_option_text(HAFT_OPTION_RUN_LIST);
    char path[PATH_MAX];
    if (!*list || waits >= WAIT_LIMIT ||
        snprintf(path, sizeof path, "%s" HAFT_WATCHER_SUFFIX, list) >= PATH_MAX)
        return;
    waits++;
    /* For reading too, so that no write raises SIGPIPE. */
    const int fifo = haft_open(path, O_RDWR | O_NONBLOCK);
    if (fifo < 0)
        return;
    int unread = haft_write(fifo, "", 1, HAFT_IN_SEQUENCE);
    for (int left = PATIENCE_MILLISECONDS; unread && left && ioctl(fifo, FIONREAD, &unread) == 0;
         left--)
        haft_sleep(1000000);
    if (unread)
        waits = WAIT_LIMIT;
    haft_close(fifo);
}
