/* Passes blocks from malloc to an allocator's further functions, found late and by name. With OWN,
 * the allocator is linked into the program; otherwise old names of the C library's are used too. */
#define _GNU_SOURCE 1
#include <assert.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef void *function(void *block, size_t first, size_t second);

static char *text(size_t size)
{
    return strcpy(malloc(size), "kept");
}

int main(void)
{
    static const char *const frees[] = {"sdallocx", "tc_free_sized", "mi_free_size"};
    static const char *const moves[] = {"rallocx", "tc_realloc", "mi_realloc"};
    static const char *const sizes[] = {"sallocx", "tc_malloc_size", "mi_usable_size"};
    int found = 0;
    for (size_t size = 100; size < 1 << 20; size *= 30)
        for (size_t i = 0; i < 3; i++) {
            function *const release = dlsym(RTLD_DEFAULT, frees[i]), *const move = dlsym(RTLD_DEFAULT, moves[i]),
                            *const size_of = dlsym(RTLD_DEFAULT, sizes[i]);
            if (!release)
                continue;
            release(text(size), size, 0);
            char *const block = text(size);
            assert((size_t)size_of(block, 0, 0) >= size);
            char *const moved = move(block, 3 * size, 0);
            found += strcmp(moved, "kept") == 0;
            free(realloc(moved, 5 * size));
        }
    char *const longer = reallocarray(text(70000), 3, 70000);
    printf("%d %s\n", found, longer);
#if defined(__x86_64__) && !defined(OWN)
    void (*const old_free)(void *) = found ? free : (void (*)(void *))dlvsym(RTLD_DEFAULT, "cfree", "GLIBC_2.2.5");
    old_free(longer);
#else
    free(longer);
#endif
}
