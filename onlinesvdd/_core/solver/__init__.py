"""The box QP, its matrix and its kernels. It knows no model."""
