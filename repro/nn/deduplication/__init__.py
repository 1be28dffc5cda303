"""Convolutional networks on a CPU that evaluate each distinct receptive field of a batch once.

Game screens repeat almost all of their patches. `index` finds the distinct windows of every layer, and `layers`
computes the dense network's function and gradient from tables of them, with the kernels in `kernels`.
"""
