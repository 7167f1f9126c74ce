! With OpenMP the main program's arrays are on the stack, between its allocatables.
! RUN: --heap RANKS: 0
! FLAGS: -O0 -fopenmp
program solver
  real, allocatable :: first(:)
  real :: field(200000), weights(200000)
  real, allocatable :: last(:, :)
  call random_number(field)
  call random_number(weights)
  allocate(first(1000), last(30, 30))
  first = 1
  last = 2
  print *, sum(first) + sum(last), sum(field * weights) > 0
end program
