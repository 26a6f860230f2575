"""Choose gamma from the window."""

from onlinesvdd._core.jit import jit
from onlinesvdd._core.kernels import LAPLACIAN, RBF, Kernel
from onlinesvdd._core.window import Window


@jit
def propose_gamma(window: Window, kernel: Kernel) -> float:
    """Return the gamma that suits the scaled points as they are now."""
    total = 0.0
    for j in range(window.n_features):
        if not window.is_flat[j]:
            spread = window.spread[j] / window.scale[j]
            total += spread if kernel.kind == LAPLACIAN else spread * spread
    if total == 0:
        return 1.0
    return min(max((0.5 if kernel.kind == RBF else 1.0) / total, 1e-300), 1e300)
