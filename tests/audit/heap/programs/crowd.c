/* A library that takes blocks of its own, and with -DMAIN a program whose array is older. */
#include <stdlib.h>

void progress(void);

#ifdef MAIN
int main(void)
{
    int *volatile cells = calloc(101, sizeof *cells);
    progress();
    const int past = cells[101]; /* EXPECT: invalid-read memory */
    free(cells);
    return past == 1;
}
#else
static void *volatile kept[4];

void progress(void)
{
    kept[0] = malloc(5);
    kept[1] = malloc(5);
    kept[2] = malloc(5);
    kept[3] = malloc(5);
}
#endif
