! Open MPI's binding converts the handle before and after the free, and after MPI_Finalize either
! would be fatal.
! RANKS: 1
! ONLY: abi-openmpi
program late
  implicit none
  include 'mpif.h'
  integer :: comm, kept, pair, group, op, error
  external :: add
  call MPI_Init(error)
  call MPI_Comm_dup(MPI_COMM_WORLD, kept, error) ! EXPECT: leak comm x 1
  call MPI_Comm_dup(MPI_COMM_WORLD, comm, error)
  call MPI_Type_contiguous(2, MPI_INTEGER, pair, error)
  call MPI_Comm_group(comm, group, error)
  call MPI_Op_create(add, .true., op, error)
  call MPI_Finalize(error)
  call MPI_Comm_free(comm, error) ! EXPECT: after-finalize comm x 1
  call MPI_Type_free(pair, error) ! EXPECT: after-finalize datatype x 1
  call MPI_Group_free(group, error) ! EXPECT: after-finalize group x 1
  call MPI_Op_free(op, error) ! EXPECT: after-finalize op x 1
  if (comm /= MPI_COMM_NULL .or. pair /= MPI_DATATYPE_NULL .or. op /= MPI_OP_NULL) stop 3
end program

subroutine add()
end subroutine
