"""Compare two adjacent windows on every pair of features, for a correlation that comes or goes."""

from onlinesvdd._core.changes.ball_pair import BallPair
from onlinesvdd._core.changes.contrasts import KINDS, LEVEL, SPREAD, explained_share
from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.simd import LANES, Lanes, lane_max, load, padded, splat, store
from onlinesvdd._core.compiler.struct import Matrix, Struct, Vector, grown, struct

MOST_FEATURES = 128  # the work is quadratic; with more, only the kernel sees such a change
# Under a variance of about 1.5. Between rare events it is next to 0, and would magnify ripples.
AGREEMENT_FLOOR = 0.05
OLDEST, MIDDLE, NEWEST = range(3)


@jit
def agreement(a: float, b: Lanes) -> Lanes:
    """Twice the smaller size, with the product's sign: like the product, with lighter tails."""
    return abs(b + a) - abs(b - a)


@struct
class Agreements(Struct):
    """Running sums as in `Contrasts`, for the features j and k < j in row j and column k."""

    n_features: int  # 0 if there are too many
    n_tested: int
    efficiency: Matrix
    difference: Matrix
    total: Matrix
    squares: Matrix
    points: Matrix  # scratch

    def reserve(self, n_features: int) -> None:
        rows = min(n_features, MOST_FEATURES)
        self.points = grown(self.points, 3, padded(rows))
        for name in ("efficiency", "difference", "total", "squares"):
            setattr(self, name, grown(getattr(self, name), rows, padded(rows)))

    @jit
    def fetch(self, row: int, pair: BallPair, rank: int) -> None:
        points = self.points
        ring = pair.points
        slot = pair.slot(rank)
        for j in range(self.n_features):
            points[row, j] = ring[j, slot]

    @jit
    def slide(self, pair: BallPair, point: Vector) -> None:
        """Follow the slide that `pair` is about to make."""
        points = self.points
        difference = self.difference
        total = self.total
        squares = self.squares
        self.fetch(OLDEST, pair, 0)
        self.fetch(MIDDLE, pair, pair.size)
        for j in range(self.n_features):
            points[NEWEST, j] = point[j]
        for j in range(self.n_features):
            for k in range(0, j, LANES):
                old = agreement(points[OLDEST, j], load(points, (OLDEST, k)))
                middle = agreement(points[MIDDLE, j], load(points, (MIDDLE, k)))
                new = agreement(points[NEWEST, j], load(points, (NEWEST, k)))
                store(difference, (j, k), load(difference, (j, k)) + new + old - middle * 2.0)
                store(total, (j, k), load(total, (j, k)) + new - old)
                store(squares, (j, k), load(squares, (j, k)) + (new - old) * (new + old))

    @jit
    def recount(self, pair: BallPair, efficiency: Vector) -> None:
        """Sum afresh. A pair has the lowest efficiency of its features' contrasts."""
        points = self.points
        difference = self.difference
        total = self.total
        squares = self.squares
        d = pair.kernel.n_features
        self.n_features = d if d <= MOST_FEATURES else 0
        self.n_tested = 0
        for j in range(self.n_features):
            own = min(efficiency[KINDS * j + LEVEL], efficiency[KINDS * j + SPREAD])
            for k in range(difference.shape[1]):
                difference[j, k] = total[j, k] = squares[j, k] = self.efficiency[j, k] = 0.0
                if k < j:
                    self.efficiency[j, k] = min(
                        own, efficiency[KINDS * k + LEVEL], efficiency[KINDS * k + SPREAD]
                    )
                    self.n_tested += self.efficiency[j, k] > 0
        for rank in range(2 * pair.size):
            self.fetch(NEWEST, pair, rank)
            side = 1.0 if rank >= pair.size else -1.0
            for j in range(self.n_features):
                for k in range(0, j, LANES):
                    value = agreement(points[NEWEST, j], load(points, (NEWEST, k)))
                    store(difference, (j, k), load(difference, (j, k)) + value * side)
                    store(total, (j, k), load(total, (j, k)) + value)
                    store(squares, (j, k), load(squares, (j, k)) + value * value)

    @jit
    def strongest(self, size: int) -> float:
        """Return the largest share of an agreement's variance that the split explains."""
        largest = splat(0.0)
        for j in range(self.n_features):
            for k in range(0, j, LANES):
                total = load(self.total, (j, k))
                squares = load(self.squares, (j, k))
                share = explained_share(
                    load(self.difference, (j, k)), total, squares, size, AGREEMENT_FLOOR
                )
                largest = max(share * load(self.efficiency, (j, k)), largest)
        return lane_max(largest)
