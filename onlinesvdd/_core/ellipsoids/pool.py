"""The points that an ellipsoid's Newton steps may move, and the box QP that gives each step."""

from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.simd import LANES, Lanes, count_from, dot, splat, store, where
from onlinesvdd._core.compiler.struct import (
    Flags,
    Indices,
    Matrix,
    Struct,
    Vector,
    call_python,
    grown,
    struct,
)
from onlinesvdd._core.ellipsoids.dense import roomy
from onlinesvdd._core.solver.box_qp import BoxQP
from onlinesvdd._core.solver.kernels import Kernel

VACANT = -1
DAMPING = 1e-11  # on the Hessian's diagonal, as it is often singular


@struct
class Pool(Struct):
    """Positions up to `size` hold the members. The rest of the support follows, up to `count`.

    The QP's matrix and factor outlive a step, and even a slide, while they still give good steps.
    Its variables then differ from the weights by a shift, which its bounds take up.
    """

    qp: BoxQP
    size: int
    count: int
    has_matrix: bool

    slots: Indices  # by position, as are the next four
    weights: Vector
    caps: Vector
    distances: Vector
    is_new: Flags  # the matrix lacks this member
    position: Indices  # by slot, plus 1; 0 for none
    is_wanted: Flags  # by slot

    def __init__(self) -> None:
        super().__init__()
        self.qp = BoxQP(Kernel("linear", 1.0, 1, 0.0))

    def reserve(self, n_slots: int) -> None:
        self.position, self.is_wanted = (
            grown(self.position, n_slots),
            grown(self.is_wanted, n_slots),
        )
        # Vacant positions come on top of the slots.
        for name in ("slots", "weights", "caps", "distances", "is_new"):
            setattr(self, name, grown(getattr(self, name), 2 * n_slots + LANES))

    def grow_matrix(self, size: int) -> None:
        self.qp.preload(roomy(size))
        self.has_matrix = False

    @jit
    def clear(self) -> None:
        for k in range(self.size):
            if self.slots[k] != VACANT:
                self.position[self.slots[k]] = 0
        self.size = self.count = 0
        self.has_matrix = False

    @jit
    def drop(self, slot: int) -> None:
        position = self.position[slot] - 1
        if position >= 0:
            self.slots[position], self.position[slot] = VACANT, 0
            if self.has_matrix:
                self.qp.remove(position)

    @jit
    def admit(self, wanted: Indices, count: int) -> None:
        """Make `wanted[:count]` the members. Those that stay keep their positions."""
        slots, position, is_wanted = self.slots, self.position, self.is_wanted
        if not self.has_matrix or count < 0.8 * self.size:
            self.clear()
        for k in range(count):
            is_wanted[wanted[k]] = True
        for k in range(self.size):
            if slots[k] != VACANT and not is_wanted[slots[k]]:
                self.drop(slots[k])
        vacancy = 0
        for k in range(count):
            slot = wanted[k]
            is_wanted[slot] = False
            if position[slot] == 0:
                while vacancy < self.size and slots[vacancy] != VACANT:
                    vacancy += 1
                slots[vacancy], position[slot], self.is_new[vacancy] = slot, vacancy + 1, True
                self.size = max(self.size, vacancy + 1)
        while self.size > 0 and slots[self.size - 1] == VACANT:
            self.size -= 1
        if self.size > len(self.qp.weights):
            call_python(self, "grow_matrix", self.size)

    @jit
    def pack(self, support: Indices, n_support: int, weights: Vector, caps: Vector) -> None:
        """Append the support points that are not members, and copy in weights and caps."""
        slots, position, count = self.slots, self.position, self.size
        for k in range(n_support):
            slots[count] = support[k]
            count += position[support[k]] == 0
        own_weights, own_caps = self.weights, self.caps
        for k in range(count):
            slot = slots[k]
            own_weights[k] = 0.0 if slot == VACANT else weights[slot]
            own_caps[k] = 0.0 if slot == VACANT else caps[slot]
        for k in range(count, count + LANES):
            own_weights[k] = 0.0
        self.count = count

    @jit
    def copy_points(self, points: Matrix, n_features: int, out: Matrix) -> None:
        """Copy columns from their slots to their positions. Vacancies and padding become 0."""
        slots, count = self.slots, self.count
        for j in range(n_features):
            source, target = points[j], out[j]
            store(target, count, splat(0.0))
            for k in range(count):
                target[k] = 0.0 if slots[k] == VACANT else source[slots[k]]

    @jit
    def unpack(self, weights: Vector) -> None:
        for k in range(self.size):
            if self.slots[k] != VACANT:
                weights[self.slots[k]] = self.weights[k]

    @jit
    def store_couplings(self, i: int, j: int, couplings: Lanes) -> None:
        """Set half the Hessian in row i, from column j on, given (x - c)' S^-1 (y - c)."""
        half_hessian = couplings * (couplings * 0.5 + 1.0)
        store(self.qp.gram.lines, (i + 1, j), where(count_from(j) < self.size, half_hessian, 0.0))

    @jit
    def damp(self, i: int, noise: float) -> None:
        gram = self.qp.gram
        entry = max(gram.lines[i + 1, i], 0.0) * (1 + DAMPING) + noise
        gram.diagonal[i] = gram.lines[i + 1, i] = entry
        self.is_new[i] = False

    @jit
    def adopt_matrix(self, noise: float) -> None:
        """Start the QP again, on the rows that were all just stored."""
        qp = self.qp
        for k in range(self.size):
            self.damp(k, noise)
            qp.weights[k], qp.lower[k], qp.upper[k] = self.weights[k], 0.0, self.caps[k]
        for k in range(self.size, qp.gram.extent):
            qp.weights[k] = qp.lower[k] = qp.upper[k] = qp.gram.diagonal[k] = 0.0
        qp.gram.extent = self.size
        qp.restart()
        self.has_matrix = True

    @jit
    def adopt_row(self, i: int, distance: float) -> None:
        """Extend the QP with the new member whose row was just stored, as if at `distance`."""
        gram = self.qp.gram
        lines = gram.lines
        lines[i + 1, i] = max(lines[i + 1, i], distance * (distance / 2 + 1))
        self.damp(i, 0.0)
        for k in range(self.size):
            lines[k + 1, i] = lines[i + 1, k]
        gram.extent = self.size
        gram.product[i] = dot(lines[i + 1], self.qp.weights, self.size)

    @jit
    def matrix_fits(self) -> bool:
        """Whether the QP can go on: it must have freed each weight that is off its bounds."""
        weights, caps, is_free, fits = self.weights, self.caps, self.qp.is_free, self.has_matrix
        for k in range(self.size):
            fits &= is_free[k] | (weights[k] == 0) | (weights[k] == caps[k])
        return fits
