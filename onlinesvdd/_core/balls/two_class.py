"""The ball that holds the normal points and keeps known anomalies out."""

import math

from onlinesvdd._core.balls.ball import UNDERFLOW
from onlinesvdd._core.balls.search import TOLERANCE_ROUNDS, RootSearch, SearchedBall
from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.simd import (
    LANES,
    lane_max,
    lane_min,
    lane_sum,
    load,
    splat,
    store,
    where,
)
from onlinesvdd._core.compiler.struct import Vector, struct
from onlinesvdd._core.sliding.window import NONE, WARM_UP

NORMAL = 0.0
WEIGHTLESS_ANOMALY = -1.0
SOFTEST = 1e-6  # the least nu: where the classes overlap, the hard problem has no solution
FAR = 1e3  # an anomaly with k(x, x) this many times the ball's would blunt the solver's tolerance
KNEE = 1 / 32  # low, so that rows among known anomalies score above mere outliers


@jit
def midpoint(low: float, high: float) -> float:
    if low == -math.inf:
        return high
    return low if high == math.inf else (low + high) / 2


@struct
class TwoClassBall(SearchedBall):
    """An anomaly has no weight in the window, so it moves neither the scale, gamma nor nu's count.
    Its tag is its weight, and its weight in the QP is negative.

    Only the anomalies' linear terms carry the margin, twice, so the solver's multiplier gives the
    inner radius.
    """

    anomaly_cost: float
    fixed_margin: float
    margin_weight: float  # 0 unless the margin is learned
    n_kept: int  # the newest anomalies, which do not expire

    n_anomalies: int
    n_weighted_anomalies: int
    push: float  # the margin that the linear terms state, before the lift takes its share
    margin: float
    classes_touch: bool  # a learned margin is held at 0
    anomaly_share: float  # -sum(alpha) over the anomalies

    def separate_by(self, cost: float, margin: float, margin_weight: float, n_kept: int) -> None:
        self.anomaly_cost = cost
        self.margin_weight = margin_weight
        self.n_kept = n_kept
        self.fixed_margin = self.push = margin
        self.search = RootSearch()
        self.qp.gram.adapted = margin_weight > 0

    @jit
    def bounds(self, slot: int) -> tuple[float, float]:
        return -self.anomaly_cost * max(self.window.tags[slot], 0.0), self.window.weights[slot]

    @jit
    def linear_term(self, slot: int) -> float:
        return self.qp.gram.diagonal[slot] - (2 * self.push if self.window.tags[slot] > 0 else 0.0)

    @jit
    def adapt(self, slot: int) -> None:
        gram = self.qp.gram
        if gram.adapted:
            gram.multiplier[slot] = 1.0
            gram.lift[slot] = math.sqrt(self.stiffness) if self.window.tags[slot] > 0 else 0.0

    @jit
    def weight_to_share(self) -> float:
        total = self.window.total_weight
        wanted = min(1 / self.cost, total) if self.cost > 0 else self.nu * total
        return max(wanted, SOFTEST * total)

    @jit
    def count_anomaly(self, slot: int, change: int) -> None:
        self.n_anomalies += change * (self.window.tags[slot] != NORMAL)
        self.n_weighted_anomalies += change * (self.window.tags[slot] > 0)

    @jit
    def enter(self, slot: int) -> None:
        window = self.window
        if window.count == self.n_anomalies + 1:
            window.started = window.times[slot]
        self.count_anomaly(slot, 1)
        self.add_to_problem(slot)

    @jit
    def leave(self, slot: int) -> None:
        self.qp.remove(slot)
        if self.n_weighted_anomalies == 1 and self.window.tags[slot] > 0:
            self.qp.settled = False  # the margin goes too, and with it the scale of the tolerance
        self.count_anomaly(slot, -1)
        self.window.tags[slot] = NORMAL

    @jit
    def rebuild(self) -> None:
        self.n_anomalies = self.n_weighted_anomalies = 0
        for slot in range(self.window.extent):
            self.count_anomaly(slot, 1)
        self.restate_problem()

    @jit
    def is_kept(self, slot: int) -> bool:
        """Whether a point stays, given that every older anomaly has had its turn to leave."""
        return self.window.tags[slot] != NORMAL and self.n_anomalies <= self.n_kept

    @jit
    def next_to_leave(self) -> int:
        slot = self.window.oldest
        while self.is_kept(slot) and self.window.newer[slot] != NONE:
            slot = self.window.newer[slot]
        return slot

    @jit
    def age_out(self, slot: int, time: float) -> None:
        if self.is_kept(slot):
            self.window.times[slot] = min(self.window.times[slot], time)  # the clock may restart
        else:
            self.discard(slot)

    @entry
    def is_ready(self) -> bool:
        window = self.window
        n_normal = window.count - self.n_anomalies
        full_in_time = n_normal > 1 and window.clock - window.started >= window.max_age
        enough = n_normal >= min(WARM_UP, window.size - self.n_anomalies) or full_in_time
        return enough and window.total_weight > 0

    @jit
    def settle(self) -> None:
        qp = self.qp
        if self.n_weighted_anomalies == 0 or self.window.total_weight == 0:
            self.margin = self.anomaly_share = 0.0
            self.solve_ball()
        elif self.margin_weight > 0:
            self.learn_margin()
        else:
            self.margin = self.fixed_margin
            self.solve_ball()
            for _ in range(0 if self.kernel.is_radial() else self.n_anomalies + 2):
                if not self.set_far_anomalies_aside():
                    break
                self.solve_ball()
            self.anomaly_share = max(qp.mass / qp.total - 1, 0.0) / 2

    @jit
    def solve_ball(self) -> None:
        self.solve_plain()
        if self.total > 0:  # the margin may have come or gone while the weights stayed
            self.place_boundary(self.qp.mu / self.total + self.margin)

    @jit
    def set_far_anomalies_aside(self) -> bool:
        """Take anomalies that only add rounding out of the QP, and put back those that matter
        after all. Return whether any moved.
        """
        qp = self.qp
        tags = self.window.tags
        far = FAR * (self.radius2 + self.center_norm2)
        for slot in range(self.window.extent):
            if tags[slot] <= 0 or qp.weights[slot] != 0:
                continue
            if qp.lower[slot] == 0 and qp.gradient(slot) < qp.mu_high:
                qp.lower[slot] = self.bounds(slot)[0]
                qp.settled = False
                qp.gram.diagonal[slot] = max(qp.linear[slot] + 2 * self.push, 0.0)
            elif qp.gram.diagonal[slot] > far and qp.gradient(slot) > qp.mu_high:
                qp.lower[slot] = 0.0
                qp.gram.diagonal[slot] = 0.0
                qp.settled = False
            qp.note_way(slot)
        return not qp.settled

    @jit
    def learn_margin(self) -> None:
        """Find the margin at which the anomalies' weights sum to -v, or 0 if that is negative."""
        self.fit_stiffness()
        qp = self.qp
        self.total = total = self.weight_to_share()
        qp.pose(total, total)
        room = min(-self.sum_of_negatives(qp.lower), self.window.total_weight - total)
        wanted = self.margin_weight * room / total
        for _ in range(TOLERANCE_ROUNDS):
            margin = self.search_margin(wanted)
            if self.search.steps > 0 and not self.classes_touch and self.stiffness > 0:
                # The search stops at the edge of a flat stretch, with a crumb of weight off its
                # bound, which would pin the margin there. Start again from the middle.
                self.split_classes(margin, 4 * qp.allowed_residual() / self.stiffness)
                margin = self.search_margin(wanted)
            if self.describe_finally(self.split_classes(margin, 0.0)):
                break

    @jit
    def search_margin(self, wanted: float) -> float:
        qp = self.qp
        search = self.search
        stiffness = self.stiffness
        share = wanted if self.margin > 0 else max(self.anomaly_share, wanted)
        guess = min(self.margin, 64 * stiffness) + stiffness * share
        unmoved = abs(guess - self.push) <= qp.allowed_residual() / self.total
        search.start(self.push if unmoved else guess, -math.inf, math.inf)
        search.slope = 1.0  # its largest value, so the first step never overshoots
        while True:
            margin = self.solve_with_push(search.x)
            tolerance = 2 * qp.allowed_residual() / self.total
            excess = stiffness * (self.anomaly_share - wanted)
            if not search.moves(min(margin, excess), tolerance):
                self.classes_touch = excess > max(tolerance, margin)
                return margin

    @jit
    def sum_of_negatives(self, values: Vector) -> float:
        total = splat(0.0)
        for i in range(0, self.window.extent, LANES):
            total += min(0.0, load(values, i))
        return lane_sum(total)

    @jit
    def solve_with_push(self, push: float) -> float:
        """Solve the QP, and return the margin for which the solution is optimal."""
        qp = self.qp
        if push != self.push:
            linear = qp.linear
            lower = qp.lower
            diagonal = qp.gram.diagonal
            for i in range(0, self.window.extent, LANES):
                store(linear, i, load(diagonal, i) - where(load(lower, i) < 0.0, 2 * push, 0.0))
            self.push = push
            qp.settled = False
        qp.solve()
        self.anomaly_share = -self.sum_of_negatives(qp.weights) / qp.total
        return push - self.stiffness * self.anomaly_share

    @jit
    def split_classes(self, margin: float, crumb: float) -> float:
        """Set the margin from the middle of each class's interval. Return the boundary's mu."""
        inner_low, inner_high = self.interval(self.qp.upper, crumb, 0.0)
        outer_low, outer_high = self.interval(self.qp.lower, crumb, 2 * margin)
        inner = midpoint(inner_low, inner_high)
        outer = midpoint(outer_low, outer_high)
        if self.classes_touch or outer <= inner:
            self.margin = 0.0
            return midpoint(max(inner_low, outer_low), min(inner_high, outer_high))
        self.margin = (outer - inner) / 2
        return inner + self.margin

    @jit
    def interval(self, caps: Vector, crumb: float, shift: float) -> tuple[float, float]:
        """Return the bounds on the multiplier of the class whose `caps` are not 0."""
        qp = self.qp
        weights = qp.weights
        scale = qp.total
        low = splat(-math.inf)
        high = splat(math.inf)
        for i in range(0, self.window.extent, LANES):
            cap = load(caps, i)
            weight = load(weights, i)
            gradient = qp.half_gradients(i) * 2.0
            slack = min(crumb, abs(cap) * 0.25)
            member = abs(cap) > 0.0
            can_rise = member & (max(0.0, cap) - weight > slack)
            can_fall = member & (weight - min(0.0, cap) > slack)
            low = max(where(can_rise, gradient, -math.inf), low)
            high = min(where(can_fall, gradient, math.inf), high)
        return lane_max(low) / scale + shift, lane_min(high) / scale + shift

    @jit
    def radial_terms(self) -> tuple[float, float]:
        """Near an anomaly f falls through 0, so below a knee its logarithm goes on as a line."""
        gram = self.qp.gram
        rho = (1 - self.mu) / 2
        if self.anomaly_share == 0 and self.margin == 0:
            return self.log_radius, -self.log_closeness()
        closeness = gram.probe_sum / self.total
        against = splat(0.0)
        if not 0 < rho < 1:
            return self.radius2, 1 - 2 * closeness + self.center_norm2
        for i in range(0, gram.n_support, LANES):
            against -= min(0.0, load(gram.support_weights, i)) * load(gram.probe_row, i)
        knee = min(lane_sum(against) / self.total, rho) * KNEE
        if closeness >= knee or knee < UNDERFLOW:
            return self.log_radius, -self.log_closeness()
        return self.log_radius, 1 - closeness / knee - math.log(knee)
