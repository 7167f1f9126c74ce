/* Loads each library that it is given in the place of the one before, and has it lose a block.
 * With -DSIZE this is such a library. All have the same code, so their stacks have the same words.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef SIZE
void lose(void);

void lose(void)
{
    static void *volatile block;
    for (int i = 0; i < 1000; i++)
        free(block = malloc(SIZE));
#line SIZE
    block = malloc(SIZE);
    block = NULL;
}
#else
#ifdef OWN_FREE
void __libc_free(void *block); /* NOLINT(bugprone-reserved-identifier) */
static volatile long frees;

void free(void *block) /* NOLINT(readability-inconsistent-declaration-parameter-name) */
{
    __libc_free(block);
    frees++;
}
#endif

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        void *const library = dlopen(argv[i], RTLD_NOW);
        void (*const lose)(void) = (void (*)(void))dlsym(library, "lose");
        printf("%p\n", (void *)lose);
        lose();
        dlclose(library);
    }
    return 0;
}
#endif
