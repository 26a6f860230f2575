"""Extensions to Numba: how code is compiled and cached, structs, and SIMD."""
