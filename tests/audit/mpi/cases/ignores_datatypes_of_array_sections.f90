! A binding may describe an array section by a datatype of its own, which is not the program's leak.
! RANKS: 1
program sections
  use mpi_f08
  implicit none
  integer :: grid(8, 8), row(8), step
  grid = 3
  call MPI_Init()
  do step = 1, 100
    call MPI_Sendrecv(grid(2, :), 8, MPI_INTEGER, 0, 0, row, 8, MPI_INTEGER, 0, 0, MPI_COMM_SELF, &
                      MPI_STATUS_IGNORE)
    call MPI_Bcast(grid(3, :), 8, MPI_INTEGER, 0, MPI_COMM_SELF)
  end do
  print *, sum(row)
  call MPI_Finalize()
end program
