! VARIANTS: USE_MPI MPI_F08
! FLAGS: -cpp -ffree-line-length-none -fallow-argument-mismatch -w -fno-inline
! RUN: --buffers --heap
program arrays
#ifdef MPI_F08
  use mpi_f08
  implicit none
  type(MPI_Request) :: request, requests(2)
#else
  use mpi
  implicit none
  integer :: request, requests(2)
#endif
  integer :: rank, peer, error, i
  integer, allocatable, asynchronous :: grid(:, :), line(:)

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  peer = 1 - rank
  allocate(grid(8, 8), line(8))
  grid = rank
  line = rank

  ! Legal: a blocking call is done with its copies of the rows when it returns.
  call MPI_Irecv(line, 8, MPI_INTEGER, peer, 0, MPI_COMM_WORLD, requests(1), error)
  call MPI_Sendrecv(grid(1, :), 8, MPI_INTEGER, peer, 1, grid(2, :), 8, MPI_INTEGER, peer, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
  call MPI_Isend(grid(1, 3), 8, MPI_INTEGER, peer, 0, MPI_COMM_WORLD, requests(2), error)
  grid(:, 4) = 5
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
  call MPI_Iallreduce(MPI_IN_PLACE, line, 8, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, request, error)
  call MPI_Wait(request, MPI_STATUS_IGNORE, error)

  call MPI_Isend(line, 8, MPI_INTEGER, peer, 0, MPI_COMM_WORLD, request, error) ! EXPECT: changed-while-pending buffer x 2
  call MPI_Recv(grid, 8, MPI_INTEGER, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
  line(8) = -1
  call MPI_Wait(request, MPI_STATUS_IGNORE, error)

  call MPI_Send_init(line, 8, MPI_INTEGER, peer, 0, MPI_COMM_WORLD, request, error)
  do i = 1, 2
    line = i
    call MPI_Start(request, error)
    call MPI_Recv(grid, 8, MPI_INTEGER, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)
  end do
  call MPI_Request_free(request, error)

  call MPI_Irecv(line, 8, MPI_INTEGER, peer, 0, MPI_COMM_WORLD, request, error) ! EXPECT: freed-while-pending buffer x 2
  deallocate(line)
  call MPI_Send(grid, 8, MPI_INTEGER, peer, 0, MPI_COMM_WORLD, error)
  call MPI_Wait(request, MPI_STATUS_IGNORE, error)

  call MPI_Irecv(grid, 8, MPI_INTEGER, peer, 0, MPI_COMM_WORLD, request, error)
  call MPI_Send(grid(8, 1), 8, MPI_INTEGER, peer, 0, MPI_COMM_WORLD, error) ! EXPECT: overlap buffer x 2
  call MPI_Wait(request, MPI_STATUS_IGNORE, error)
  deallocate(grid)

  call send_a_local()
  call MPI_Recv(i, 1, MPI_INTEGER, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
  call MPI_Wait(request, MPI_STATUS_IGNORE, error)
  call MPI_Finalize(error)
contains
  ! Its frame is smaller than that of the binding's MPI_Wait.
  subroutine send_a_local()
    integer :: local
    local = rank
    call MPI_Isend(local, 1, MPI_INTEGER, peer, 0, MPI_COMM_WORLD, request, error) ! EXPECT: freed-while-pending buffer x 2
  end subroutine
end program
