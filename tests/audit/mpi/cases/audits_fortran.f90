! One program for all three bindings.
! VARIANTS: MPIF_H USE_MPI MPI_F08
! FLAGS: -cpp -ffree-line-length-none -fallow-argument-mismatch -w
#ifdef MPI_F08
#define BINDING use mpi_f08
#define HANDLE(kind) type(kind)
#else
#define BINDING use binding
#define HANDLE(kind) integer
module binding
#ifdef MPIF_H
  include 'mpif.h'
#else
  use mpi
#endif
end module
#endif

module cases
  BINDING
  implicit none
  integer :: deletions = 0, rank, error
contains
  subroutine check(condition)
    logical, intent(in) :: condition
    if (.not. condition) error stop 3
  end subroutine

  subroutine count_deletion(comm, key, value, state, code)
    HANDLE(MPI_Comm) :: comm
    integer :: key, code
    integer(MPI_ADDRESS_KIND) :: value, state
    deletions = deletions + int(value)
    code = MPI_SUCCESS
  end subroutine

  subroutine ignore_error(comm, code)
    HANDLE(MPI_Comm) :: comm
    integer :: code
  end subroutine

  subroutine attributes_and_handlers()
    HANDLE(MPI_Comm) :: comm
    HANDLE(MPI_Errhandler) :: handler
    integer :: key
    integer(MPI_ADDRESS_KIND) :: value = 5, state = 0
    call MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, count_deletion, key, state, error)
    call MPI_Comm_dup(MPI_COMM_WORLD, comm, error)
    call MPI_Comm_set_attr(comm, key, value, error)
    call MPI_Comm_free_keyval(key, error)
    call MPI_Comm_create_errhandler(ignore_error, handler, error)
    call MPI_Comm_set_errhandler(comm, handler, error)
    call MPI_Errhandler_free(handler, error)
    call MPI_Comm_free(comm, error)
    call check(deletions == 5 .and. comm == MPI_COMM_NULL)
    ! gfortran often gives a call through a generic interface no line of its own.
    if (rank >= 0) call MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN, key, state, error) ! EXPECT: leak keyval x 2
    if (rank >= 0) call MPI_Comm_create_errhandler(ignore_error, handler, error) ! EXPECT: leak errhandler x 2
  end subroutine

  subroutine requests_and_groups()
    HANDLE(MPI_Request) :: requests(2), lost, stale
    HANDLE(MPI_Group) :: world, kept, first
    HANDLE(MPI_Message) :: message
    integer, save :: sent(1), received(1)
    integer :: step, which, size
    logical :: done
    call MPI_Recv_init(received, 1, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, requests(1), error)
    call MPI_Send_init(sent, 1, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, requests(2), error)
    do step = 1, 4
      sent = step
      call MPI_Startall(2, requests, error)
      if (step == 1) call MPI_Waitany(2, requests, which, MPI_STATUS_IGNORE, error)
      if (step == 2) call MPI_Wait(requests(1), MPI_STATUS_IGNORE, error)
      if (step == 3) call MPI_Testall(2, requests, done, MPI_STATUSES_IGNORE, error)
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
      call check(received(1) == step)
    end do
    call MPI_Request_free(requests(1), error)
    call MPI_Request_free(requests(2), error)

    ! Both finish at once, and so share one value.
    call MPI_Isend(sent, 1, MPI_INTEGER, 1 - rank, 1, MPI_COMM_WORLD, requests(1), error)
    call MPI_Isend(sent, 1, MPI_INTEGER, 1 - rank, 2, MPI_COMM_WORLD, lost, error) ! EXPECT: leak request x 2
    stale = requests(1)
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE, error)
    call check(requests(1) == MPI_REQUEST_NULL)
    if (rank >= 0) call MPI_Wait(stale, MPI_STATUS_IGNORE, error) ! EXPECT: stale-use request x 2
    call check(error == MPI_ERR_REQUEST)
    call MPI_Recv(received, 1, MPI_INTEGER, 1 - rank, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
    call MPI_Mprobe(1 - rank, 2, MPI_COMM_WORLD, message, MPI_STATUS_IGNORE, error)
    call MPI_Mrecv(received, 1, MPI_INTEGER, message, MPI_STATUS_IGNORE, error)

    call MPI_Comm_group(MPI_COMM_WORLD, world, error)
    call MPI_Comm_group(MPI_COMM_WORLD, kept, error) ! EXPECT: leak group x 2
    call MPI_Group_incl(world, 1, [0], first, error)
    call MPI_Group_size(first, size, error)
    call check(size == 1)
    call MPI_Group_free(first, error)
    call MPI_Group_free(world, error)
    call check(world == MPI_GROUP_NULL)
  end subroutine

  subroutine misuse()
    HANDLE(MPI_Comm) :: comm, old_comm
    HANDLE(MPI_Datatype) :: type, old_type
    HANDLE(MPI_File) :: file, old_file
    call MPI_Comm_dup(MPI_COMM_WORLD, comm, error)
    old_comm = comm
    call MPI_Comm_free(comm, error)
    call MPI_Comm_dup(MPI_COMM_WORLD, comm, error) ! EXPECT: leak comm x 2
    if (rank >= 0) call MPI_Barrier(old_comm, error) ! EXPECT: stale-use comm x 2
    call check(error == MPI_ERR_COMM)
    call MPI_Type_contiguous(2, MPI_REAL, type, error)
    old_type = type
    call MPI_Type_free(type, error)
    if (rank >= 0) call MPI_Type_free(old_type, error) ! EXPECT: double-free datatype x 2
    call MPI_File_open(comm, 'data', MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file, error)
    old_file = file
    call MPI_File_close(file, error)
    if (rank >= 0) call MPI_File_sync(old_file, error) ! EXPECT: stale-use file x 2
    call check(error == MPI_ERR_FILE)
  end subroutine
end module

program main
  use cases
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN, error)
  call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN, error)
  call attributes_and_handlers()
  call requests_and_groups()
  call misuse()
  call MPI_Finalize(error)
end program
