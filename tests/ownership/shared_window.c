/* A shared-memory window. Each process maps it and unmaps it; only its creator unlinks it. */
#include "tests/ownership/must.h"

#include <haft/haft.h>

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define WINDOW_BYTES 65536
#define ACCESS (PROT_READ | PROT_WRITE)

static char name[64];

static int unmap_window(void *window)
{
    haft_munmap(window, WINDOW_BYTES); /* Leave this line out... */
    return 0;
}

static int unlink_window(void *unused)
{
    (void)unused;
    return shm_unlink(name);
}

static int *map_window(void)
{
    const int fd = shm_open(name, O_RDWR, 0);
    /* ...and the audit names the next. */
    int *window = haft_mmap(NULL, WINDOW_BYTES, ACCESS, MAP_SHARED, fd, 0, HAFT_MEM_OTHER);
    MUST(window != MAP_FAILED && close(fd) == 0);
    MUST(haft_at_finalize(unmap_window, window, 5) == HAFT_OK);
    return window;
}

int main(void)
{
    snprintf(name, sizeof name, "/haft-test-window-%ld", (long)getpid());
    const int fd = shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600);
    MUST(fd >= 0 && ftruncate(fd, WINDOW_BYTES) == 0 && close(fd) == 0);

    const pid_t child = fork();
    MUST(child >= 0 && haft_init() == HAFT_OK);
    int *window = map_window();
    if (child == 0) {
        window[1] = 42;
        return haft_finalize() != HAFT_OK;
    }

    MUST(haft_at_finalize(unlink_window, NULL, 4) == HAFT_OK);
    int status = -1;
    const bool child_wrote = waitpid(child, &status, 0) == child && window[1] == 42;
    MUST(haft_finalize() == HAFT_OK && child_wrote && status == 0);
    MUST(shm_open(name, O_RDWR, 0) == -1 && errno == ENOENT);
    return 0;
}
