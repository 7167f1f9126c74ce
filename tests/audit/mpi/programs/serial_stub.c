/* With -DLIBRARY, a stand-in for MPI such as serial builds of solvers link; else its user. */
int MPI_Init(int *argc, char ***argv);

#ifdef LIBRARY
int MPI_Init(int *argc, char ***argv)
{
    return *argc + 6;
}
#else
int main(int argc, char **argv)
{
    return MPI_Init(&argc, &argv);
}
#endif
