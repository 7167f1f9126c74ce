"""Solves a Poisson problem of half a million unknowns with PETSc's algebraic multigrid."""
import numpy as np
from petsc4py import PETSc

SIDE = 700
matrix = PETSc.Mat().createAIJ([SIDE * SIDE, SIDE * SIDE], nnz=(5, 2))
first, last = matrix.getOwnershipRange()
rows = np.arange(first, last, dtype=PETSc.IntType)[:, None]
columns = rows + np.array([-SIDE, -1, 0, 1, SIDE], dtype=PETSc.IntType)
columns[columns >= SIDE * SIDE] = -1  # which PETSc skips
matrix.setValuesRCV(rows, columns, np.tile([-1.0, -1.0, 4.0, -1.0, -1.0], (len(rows), 1)))
matrix.assemble()

solution, load = matrix.createVecs()
load.set(1.0)
solver = PETSc.KSP().create()
solver.setOperators(matrix)
solver.setType("cg")
solver.getPC().setType("gamg")
solver.solve(load, solution)
assert solver.getConvergedReason() > 0
