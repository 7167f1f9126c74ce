/* Calls keeper.c, which the test gives one name or another. */
void keep(void);

int main(void)
{
    keep(); /* LINE: call */
    return 0;
}
