/* Open MPI's other MPI-IO component calls the MPI interface itself. SETTING: OMPI_MCA_io=romio321
 * ONLY: openmpi */
#include "leaves_a_solver_alone.c" /* NOLINT(bugprone-suspicious-include) */
