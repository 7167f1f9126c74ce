/* Preloaded, this makes every file system refuse writable shared mappings, as some do. */
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
void *mmap(void *address, size_t size, int access, int flags, int descriptor, off_t offset)
{
    if (descriptor >= 0 && flags & MAP_SHARED && access & PROT_WRITE) {
        errno = ENODEV;
        return MAP_FAILED;
    }
    return (void *)syscall(SYS_mmap, address, size, access, flags, descriptor, offset);
}
