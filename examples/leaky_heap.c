/* A program that knows nothing of haft, for haft run --heap. It keeps every step's field, which is
 * growth, and loses the label of each step that it skips, which is a leak. */
#include <stdio.h>
#include <stdlib.h>

enum {
    STEPS = 200,
    CELLS = 20000
};

static double *history[STEPS];

static void write_step(int step)
{
    char *const label = malloc(32); /* EXPECT: leak memory */
    if (!label || step % 50 != 0)
        return; /* NOLINT(clang-analyzer-unix.Malloc): the leak */
    snprintf(label, 32, "step %d", step);
    puts(label);
    free(label);
}

int main(void)
{
    for (int step = 0; step < STEPS; step++) {
        history[step] = malloc(CELLS * sizeof(double));
        for (int cell = 0; history[step] && cell < CELLS; cell++)
            history[step][cell] = step;
        write_step(step);
    }
    for (int step = 0; step < STEPS; step++)
        free(history[step]);
    return 0;
}
