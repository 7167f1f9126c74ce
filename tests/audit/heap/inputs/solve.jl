# Calls BLAS, GMP and PCRE through Julia's compiled code.
using LinearAlgebra
a = [1/(i+j) for i in 1:50, j in 1:50] + I
println(round(sum(a \ ones(50)), digits=6), " ", big(2)^200, " ", match(r"b+", "abbc").match)
