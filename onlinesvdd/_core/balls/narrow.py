"""How classifiers choose gamma."""

from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.sliding.bandwidth import propose_gamma
from onlinesvdd._core.sliding.window import Window
from onlinesvdd._core.solver.kernels import Kernel


class NarrowKernel:
    """Overrides `Model`'s choice of gamma, as the first base of a struct."""

    window: Window
    kernel: Kernel

    def narrower(self) -> float:
        """Return a radial kernel's gamma over that of a detector."""
        raise NotImplementedError

    @jit
    def look_for_gaps(self) -> None:
        """The kernel is narrow already."""

    @jit
    def wanted_gamma(self) -> float:
        factor = self.narrower() if self.kernel.is_radial() else 1.0
        return propose_gamma(self.window, self.kernel) * factor
