! Open MPI's binding asks MPI for the C handle first, which after MPI_Finalize would be fatal.
! RANKS: 1
! ONLY: abi-openmpi
! ENDS BADLY
program late
  implicit none
  include 'mpif.h'
  integer :: comm, kept, error
  call MPI_Init(error)
  call MPI_Comm_dup(MPI_COMM_WORLD, kept, error) ! EXPECT: leak comm x 1
  call MPI_Comm_dup(MPI_COMM_WORLD, comm, error)
  call MPI_Finalize(error)
  call MPI_Comm_free(comm, error) ! EXPECT: after-finalize comm x 1
end program
