/* A library that reads one element too far, and with -DMAIN a program that calls it. */
#include <stdlib.h>

long peek(const long *cells, int index);

#ifdef MAIN
int main(int argc, char **argv)
{
    long *const cells = calloc(100, sizeof *cells);
    if (argc > 1)
        free(cells);
    peek(cells, argc > 1 ? 0 : 100);
    if (argc == 1)
        free(cells);
}
#else
long peek(const long *cells, int index)
{
    return cells[index];
}
#endif
