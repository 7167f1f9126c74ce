"""Solves a Laplace problem on a distributed grid with PETSc.
ONLY: mpich5-apps openmpi5-apps
"""
from petsc4py import PETSc

grid = PETSc.DMDA().create([24, 24], stencil_width=1)
matrix = grid.createMatrix()
(left, right), (low, high) = grid.getRanges()
row, column = PETSc.Mat.Stencil(), PETSc.Mat.Stencil()
for i in range(left, right):
    for j in range(low, high):
        row.index = i, j
        matrix.setValueStencil(row, row, 4.0)
        for neighbour in (i - 1, j), (i + 1, j), (i, j - 1), (i, j + 1):
            if 0 <= min(neighbour) and max(neighbour) < 24:
                column.index = neighbour
                matrix.setValueStencil(row, column, -1.0)
matrix.assemble()

solution, load = matrix.createVecs()
load.set(1.0)
for method in "bjacobi", "gamg":
    solver = PETSc.KSP().create()
    solver.setOperators(matrix)
    solver.setType("cg")
    solver.getPC().setType(method)
    solver.solve(load, solution)
    assert solver.getConvergedReason() > 0
    PETSc.Sys.Print(method, solver.getIterationNumber(), solution.norm().hex())
    solver.destroy()
for each in solution, load, matrix, grid:
    each.destroy()
