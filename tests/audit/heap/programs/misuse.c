/* Each misuse of a block of the size that the argument gives, among blocks that are not traced. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static char *volatile block;

int main(int argc, char **argv)
{
    const size_t size = strtoull(argv[1], NULL, 10);
    if (argc > 2) { /* so long after the first free that its record is gone */
        char *const volatile early = malloc(size);
        free(early);
        for (int i = 0; i < 100; i++)
            free(block = malloc(70000));
        free(early);
        return puts("survived") < 0;
    }
    block = malloc(size); /* EXPECT: underrun memory x 1 */
    memset(block - 32, 1, 32);
    free(block);
    block = malloc(size); /* EXPECT: overrun memory x 1 */
    memset(block + size, 1, 32);
    free(block);
    block = malloc(size); /* EXPECT: write-after-free memory x 1 */
    free(block);
    block[size / 2] = 7;

    block = malloc(size);
    free(block + size / 32 * 16); /* EXPECT: interior-free memory x 1 */
    free(block);
    free(block); /* EXPECT: double-free memory x 1 */

    char *const volatile first = malloc(size), *const volatile second = malloc(size);
    free(first);
    free(second);
    (void)mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); /* oversized blocks make way */
    free(second); /* EXPECT: double-free memory x 1 */
    puts("survived");
}
