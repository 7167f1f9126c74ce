/* Open MPI's other MPI-IO component calls the MPI interface itself. SETTING: OMPI_MCA_io=romio321
 * ONLY: openmpi NEEDS: romio321 */
#include "leaves_a_solver_alone.c" /* NOLINT(bugprone-suspicious-include) */

#if OMPI_MAJOR_VERSION >= 5
#error "only Open MPI 4 has romio321"
#endif
