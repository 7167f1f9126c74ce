! A main program's variables last to the end, in its frame or in registers. RUN: --heap RANKS: 0
module fields
contains
  subroutine set_up(field)
    real, allocatable :: field(:)
    real, pointer :: work(:)
    allocate(field(100))
    allocate(work(50)) ! EXPECT: leak memory x 1
    call random_number(work)
    field = sum(work)
  end subroutine
end module

program solver
  use fields
  real, allocatable :: pressure(:), weights(:)
  allocate(weights(1000 + command_argument_count()))
  weights = 1
  call set_up(pressure)
  print *, size(pressure), weights(command_argument_count() + 1)
end program
