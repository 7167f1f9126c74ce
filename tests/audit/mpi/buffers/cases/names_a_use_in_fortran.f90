! Threads that were started before MPI use the ghost cells too early. RUN: --buffers
! FLAGS: -fopenmp -O2
! NEEDS WATCHPOINTS
program early_ghosts
  use mpi_f08
  implicit none
  integer, parameter :: n = 64
  real(8), asynchronous :: u(n, 0:n)
  real(8) :: v(n, n)
  type(MPI_Request) :: request
  integer :: rank, provided, j

  !$omp parallel do num_threads(2)
  do j = 0, n
    u(:, j) = j
  end do
  call MPI_Init_thread(MPI_THREAD_FUNNELED, provided)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Irecv(u(1, 0), n, MPI_REAL8, 1 - rank, 0, MPI_COMM_WORLD, request) ! EXPECT: used-while-pending buffer x 2
  !$omp parallel do num_threads(2) schedule(static)
  do j = n, 1, -1
    v(:, j) = u(:, j - 1) + u(:, j) ! EXPECT: read buffer
  end do
  call MPI_Send(v(1, n), n, MPI_REAL8, 1 - rank, 0, MPI_COMM_WORLD)
  call MPI_Wait(request, MPI_STATUS_IGNORE)
  call MPI_Finalize()
end program
