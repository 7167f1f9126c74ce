/* One line of code whose live count follows a shape, beside a line that churns. Everything is
 * freed at the end. Usage: shapes SHAPE STEPS CHURN */
#include <haft/haft.h>

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST = 1 << 20
};

static void *blocks[MOST];
static long held;

static void hold(long wanted)
{
    while (held < wanted && held < MOST)
        blocks[held++] = haft_malloc(16, HAFT_MEM_OTHER); /* LINE shaped */
    while (held > wanted)
        haft_free(blocks[--held]);
}

/* How many blocks @p shape holds at step @p at of @p steps. */
static long height(const char *shape, long at, long steps)
{
    const long middle = steps / 2;
    const struct {
        const char *name;
        long height;
    } shapes[] = {
        {"linear", at},
        {"slow", at * 40 / steps},
        {"stairs", at * 10 / steps * 30},
        {"quadratic", at * at / steps},
        {"noisy", at + at * 7919 % 50},
        {"late", at < steps * 2 / 3 ? 100 : 100 + at - steps * 2 / 3},
        {"on-a-pool", steps / 4 + at},
        {"on-a-large-pool", 1000 + at / 8},
        {"then-freed", at < steps * 3 / 4 ? at : 0},
        {"constant", 500},
        {"warm-up", at < steps / 4 ? at : steps / 4},
        {"cache", 1000 - 1000 / (1 + at * 40 / steps)},
        {"saw", at % (steps / 10)},
        {"two-teeth", at % middle},
        {"taller-teeth", at % 2 ? at / 20 : 0},
        {"one-step", at < middle ? 10 : 500},
        {"falling", (steps - at) / 4},
        {"few", at * 10 / steps},
    };
    for (size_t index = 0; index < sizeof shapes / sizeof *shapes; index++)
        if (strcmp(shape, shapes[index].name) == 0)
            return shapes[index].height;
    exit(2);
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    const long steps = strtol(argv[2], NULL, 10);
    const long churn = strtol(argv[3], NULL, 10);
    haft_init();
    if (strcmp(argv[1], "built-then-used") == 0) {
        hold(steps);
        sleep(3);
    } else {
        for (long at = 0; at < steps; at++) {
            hold(height(argv[1], at, steps));
            for (long turn = 0; turn < churn; turn++)
                haft_free(haft_malloc(32, HAFT_MEM_OTHER));
        }
    }
    hold(0);
    return haft_finalize();
}
