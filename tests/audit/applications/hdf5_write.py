"""Writes one HDF5 file from both ranks, independently and collectively, and reads it back.
ONLY: mpich5-apps openmpi5-apps
"""
import hashlib

import h5py
import numpy
from mpi4py import MPI

world = MPI.COMM_WORLD
values = numpy.arange(4096.0).reshape(64, 64)

with h5py.File("field.h5", "w", driver="mpio", comm=world) as file:
    file.create_dataset("rows", values.shape, "f8")[world.rank::2] = values[world.rank::2]
    columns = file.create_dataset("columns", values.shape, "f8", chunks=(16, 16))
    with columns.collective:
        columns[:, world.rank::2] = values[:, world.rank::2]

if world.rank == 0:
    with h5py.File("field.h5") as file:
        for name, written in file.items():
            assert (written[:] == values).all()
            print(name, hashlib.sha256(written[:]).hexdigest())
