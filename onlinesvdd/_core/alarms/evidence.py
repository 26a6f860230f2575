"""The views of a row, gathered by channel into one score and one urgency."""

import math

from onlinesvdd._core.alarms.channel_views import (
    MotionViews,
    RecordView,
    ShiftView,
    SwingView,
    ValueView,
)
from onlinesvdd._core.alarms.history import History
from onlinesvdd._core.alarms.relations import RelationViews
from onlinesvdd._core.alarms.row_view import RowView
from onlinesvdd._core.alarms.scale import Scale
from onlinesvdd._core.alarms.shapes import ShapeView
from onlinesvdd._core.channels.baseline import Baseline
from onlinesvdd._core.channels.gauges import Gauges
from onlinesvdd._core.channels.part import Part
from onlinesvdd._core.channels.robust import clip
from onlinesvdd._core.channels.tuning import (
    BEAT_SHARE,
    CALM,
    CROWD,
    DEPENDENT,
    ECHO,
    ECHO_BOUND,
    FAINT_ECHO,
    FAINT_ECHO_BOUND,
    KNEE,
    ROW_SHARE,
    ROW_SPREADS,
    SCORE_UNIT,
    SERIOUS,
    SPIKE,
    STUCK_SURPRISE,
)
from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.packs import across, packs
from onlinesvdd._core.compiler.simd import Lanes, lane_bits, lane_max, lane_sum, where
from onlinesvdd._core.compiler.struct import Flags, Matrix, Vector, struct, zeros
from onlinesvdd._core.sliding.model import Model

HOWS = ("low", "high", "quiet", "noisy", "shape")
LOW, HIGH, QUIET, NOISY, SHAPE = range(N_HOWS := len(HOWS))
LONGEST_HOLD = 60.0  # rows for which a channel's evidence stands while it does not report
SETTLING_ROWS = 60  # for running means to forget a harmless move
ORDINARY_POWER = 10.0  # about what one channel's views add up to in an ordinary row
MOST_CHOICE = math.log(8)  # further channels mostly wander along with the first

_CURRENT = ("power", "urgency", "shown_urgency", "is_excused", "is_stuck", "is_young")
_TOTALS = ("row_power", "joint_power", "total_power", "joint_urgency", "top_urgency")
_SCORES = ("dependence", "echoed", "faintly_echoed", "score")


@jit
def power_of(urgency: Lanes) -> Lanes:
    """Past the knee a view counts for ever less, so that several outweigh one that is far out."""
    if lane_bits(urgency > KNEE):
        urgency = min(urgency, KNEE * (1 + math.log(max(urgency / KNEE, 1.0))))
    square = urgency * urgency
    return square * square


@struct
class Evidence(Part):
    """`weigh` changes nothing that lasts. `keep` then makes the row part of the past.

    The highest urgency decides on incidents. For the score, the views' fourth powers add up. That
    lies between the strongest view alone and a sum of squares, in which many calm ones drown it.
    """

    BY_FEATURE = dict.fromkeys((*_CURRENT, "direction", "tolerance", "held", "held_urgency"), 0)
    BY_COLUMN = {"powers": 0}
    TRANSIENT = (*_CURRENT, *_TOTALS, *_SCORES, "powers", "direction", "tolerance", "is_disturbed")

    value: ValueView
    swing: SwingView
    shift: ShiftView
    record: RecordView
    motion: MotionViews
    relations: RelationViews
    shape: ShapeView
    row: RowView

    direction: Vector  # the sign of a fault, or 0 for either
    tolerance: Vector
    held: Vector  # each channel's power and urgency when it last reported
    held_urgency: Vector
    echo: float  # `echoed` and `faintly_echoed` of the last row
    faint_echo: float
    settling: int  # rows until a harmless move is forgotten

    powers: Matrix  # by how and feature
    power: Vector
    urgency: Vector  # by feature, before direction and tolerance
    shown_urgency: Vector  # and after
    is_excused: Flags
    is_stuck: Flags
    is_young: Flags  # It is in a warm-up of its own, and so gives no evidence.
    is_disturbed: bool  # by a harmless move
    dependence: float  # of the channels on their own past, from 0 to 1
    row_power: float
    joint_power: float
    total_power: float
    joint_urgency: float
    top_urgency: float
    echoed: float
    faintly_echoed: float
    score: float

    def __init__(self) -> None:
        super().__init__()
        self.value = ValueView()
        self.swing = SwingView()
        self.shift = ShiftView()
        self.record = RecordView()
        self.motion = MotionViews()
        self.relations = RelationViews()
        self.shape = ShapeView()
        self.row = RowView()
        self.powers = zeros(N_HOWS, 0)

    def scales(self) -> dict[str, Scale]:
        """Return each view's scale, under its name in `VIEWS`."""
        named = ("value", "swing", "shift", "record", "shape", "row")
        return {name: getattr(self, name).scale for name in named} | {
            "jump": self.motion.jump,
            "activity": self.motion.activity,
            "relation": self.relations.scale,
            "joint": self.relations.joint,
        }

    @jit
    def channel_scales(self) -> tuple[Scale, ...]:
        """Return the scales that have a line for each channel, those of its level first."""
        return (
            self.value.scale,
            self.swing.scale,
            self.shift.scale,
            self.relations.scale,
            self.record.scale,
            self.motion.jump,
            self.motion.activity,
            self.shape.scale,
        )

    @jit
    def weigh(
        self,
        model: Model,
        baseline: Baseline,
        gauges: Gauges,
        history: History,
        row: int,
        suspect_rows: Vector,
    ) -> None:
        self.observe_channels(baseline, gauges, history, row, suspect_rows)
        self.row.observe(model, baseline, self.shift.scale.doubt, self.is_young)
        self.gather(baseline, gauges)

    @entry
    def observe_channels(
        self, baseline: Baseline, gauges: Gauges, history: History, row: int, suspect_rows: Vector
    ) -> None:
        self.value.observe(baseline)
        self.shift.observe(baseline.residual, baseline, gauges)
        self.record.observe(baseline.sure_net, baseline, gauges)
        self.swing.observe(baseline)
        self.motion.observe(baseline, gauges, suspect_rows, self.value.scale.last)
        self.shape.observe(history, baseline.value, row)
        # A cycle that keeps no steady pace has no forecast, so its shape is the better guide.
        for j in self.shape.channels:
            is_unexplained = baseline.is_plain[j] and not baseline.is_cyclic(j)
            if is_unexplained and self.shape.scale.surprise[j] > 0:
                for scale in (self.value.scale, self.swing.scale, self.motion.jump):
                    scale.surprise[j] *= BEAT_SHARE

    @entry
    def gather(self, baseline: Baseline, gauges: Gauges) -> None:
        self.relations.observe(baseline, self.row.tempered)
        self.measure_dependence(baseline)
        furthest, is_led_astray = self.excuse(baseline)
        for scale in (
            self.value.scale,
            self.swing.scale,
            self.shift.scale,
            self.record.scale,
            self.motion.jump,
        ):
            self.add_view(scale, LOW, HIGH, scale.urgency)
        if len(self.shape.channels) > 0:
            self.add_view(self.shape.scale, SHAPE, SHAPE, self.direction)
        self.is_disturbed = False
        for j in packs(self.n_features):
            urgency = max(self.urgency[j], self.relations.scale.urgency[j])
            self.is_disturbed |= len(j[self.is_excused[j] & (urgency > CALM)]) > 0
        self.row_power = self.joint_power = self.joint_urgency = 0.0
        if not self.is_disturbed and self.settling == 0:
            self.add_view(self.motion.activity, QUIET, NOISY, self.motion.activity.urgency)
            self.add_views_across(furthest, is_led_astray)
        self.combine(baseline, gauges)

    @jit
    def measure_dependence(self, baseline: Baseline) -> None:
        slowness = across(0.0)
        n_measured = 0
        for j in packs(self.n_features):
            n_measured += len(j[baseline.value[j] == baseline.value[j]])
            own = clip(self.value.scale.slowness[j] - 1, 0.0, 1.0)
            slowness += where(baseline.is_plain[j], own, 0.0)  # changes of level are no wandering
        self.dependence = min(lane_sum(slowness) / max(n_measured, 1) / DEPENDENT, 1.0)

    @jit
    def excuse(self, baseline: Baseline) -> tuple[float, bool]:
        """Begin the row's sums, and apply direction and tolerance. Return how many spreads out the
        furthest channel is, and whether it has been excused.
        """
        counted = excused = across(0.0)
        for j in packs(self.n_features):
            self.urgency[j] = self.shown_urgency[j] = self.power[j] = 0.0
            for how in range(N_HOWS):
                self.powers[how, j] = 0.0
            distance = where(self.is_young[j], math.nan, baseline.residual[j] / baseline.spread[j])
            is_wrong_way = (self.direction[j] != 0) & (self.direction[j] * distance < 1)
            is_small = abs(baseline.value[j] - baseline.expected[j]) < self.tolerance[j]
            self.is_excused[j] = is_excused = is_wrong_way | is_small
            counted = max(counted, where(is_excused, 0.0, abs(distance)))
            excused = max(excused, where(is_excused, abs(distance), 0.0))
        return lane_max(max(counted, excused)), lane_max(excused) > lane_max(counted)

    @jit
    def add_view(self, scale: Scale, down: int, up: int, signs: Vector) -> None:
        """Add a view's evidence to each channel, as the how `up` if its sign is, or else `down`."""
        for j in packs(self.n_features):
            urgency = where(self.is_young[j], 0.0, abs(scale.urgency[j]))
            self.urgency[j] = max(self.urgency[j], urgency)
            is_harmless = self.is_excused[j] | (signs[j] * self.direction[j] < 0)
            self.shown_urgency[j] = max(self.shown_urgency[j], where(is_harmless, 0.0, urgency))
            power = where(is_harmless | self.is_young[j], 0.0, power_of(scale.surprise[j]))
            self.power[j] += power
            is_up = signs[j] > 0
            self.powers[up, j] += where(is_up, power, 0.0)
            self.powers[down, j] += where(is_up, 0.0, power)

    @jit
    def add_views_across(self, furthest: float, is_led_astray: bool) -> None:
        relations = self.relations
        if len(relations.precision) > 0:
            self.add_view(relations.scale, LOW, HIGH, relations.misfit)
        if not is_led_astray:
            self.joint_power = power_of(relations.joint.surprise[0])
            self.joint_urgency = relations.joint.urgency[0]
            row = self.row.scale
            # A wandering channel takes rows out of the detector's window all the time.
            share = 1 - (1 - ROW_SHARE) * self.dependence
            share /= 1 + furthest**2 / (ROW_SPREADS**2 * self.n_features)
            self.row_power = power_of(share * row.surprise[0])
            # Where one channel is far out by itself, its own views know better whether to page.
            if furthest <= CALM:
                self.joint_urgency = max(self.joint_urgency, min(row.urgency[0], SPIKE))

    @jit
    def combine(self, baseline: Baseline, gauges: Gauges) -> None:
        powers = urgencies = across(0.0)
        n_live = 0
        for j in packs(self.n_features):
            is_measured = baseline.value[j] == baseline.value[j]
            live = j[is_measured | (gauges.age[j] < min(gauges.interval[j] + 1, LONGEST_HOLD))]
            held = where(self.is_stuck[j], power_of(STUCK_SURPRISE), self.held[j])
            powers += where(live.mask, where(is_measured, self.power[j], held), 0.0)
            urgency = where(is_measured, self.shown_urgency[j], self.held_urgency[j])
            urgencies = max(urgencies, where(live.mask, urgency, 0.0))
            n_live += len(live)
        total = self.row_power + self.joint_power + 1e-3 + lane_sum(powers)
        dependence = self.dependence
        # The more channels, the further the furthest strays by chance; the more so if they wander.
        choice = math.log(max(n_live, 1.0))
        chance = math.sqrt(1 + 2 * choice / SERIOUS**2)
        n_wandering = max(n_live - len(self.shape.channels), 1.0)  # a cycle keeps to its range
        crowd = CROWD * dependence * min(math.log(n_wandering), MOST_CHOICE)
        for j in packs(self.n_features):
            self.urgency[j] /= chance + crowd / 2  # a row is kept from learning sooner than paged
        self.top_urgency = max(lane_max(urgencies) / (chance + crowd), self.joint_urgency)
        self.total_power = total
        # The fourth root, but less most of what so many views add up to in an ordinary row.
        root = math.sqrt(total + ORDINARY_POWER * n_live)
        score = SCORE_UNIT * total / (root * math.sqrt(root))
        # Where rows follow one another, so do faults, and a high score casts a shadow.
        self.echoed = clip(ECHO * dependence * self.echo, score, ECHO_BOUND * score)
        faint_echo = FAINT_ECHO * dependence * self.faint_echo
        self.faintly_echoed = clip(faint_echo, score, FAINT_ECHO_BOUND * score)
        self.score = max(self.echoed, self.faintly_echoed)

    @entry
    def keep(self, baseline: Baseline, row: int) -> None:
        for scale in self.channel_scales():
            scale.keep(row)
        self.swing.keep(baseline)
        self.shift.keep(baseline.residual)
        self.record.keep(baseline.sure_net)
        self.motion.keep(baseline)
        self.relations.keep(row)
        self.row.scale.keep(row)
        self.echo = self.echoed
        self.faint_echo = self.faintly_echoed
        self.settling = SETTLING_ROWS if self.is_disturbed else max(self.settling - 1, 0)
        for j in packs(self.n_features):
            measured = j[baseline.value[j] == baseline.value[j]]
            self.held[measured] = self.power[j]
            self.held_urgency[measured] = self.shown_urgency[j]

    @entry
    def learn(self, row: int, is_normal: Flags, is_whole: Flags, is_history: bool) -> None:
        """Take in an earlier row: by channel, and as a whole, which is a vector of one."""
        for scale in self.channel_scales():
            scale.learn(row, is_normal, is_history)
        for scale in (self.row.scale, self.relations.joint):
            scale.learn(row, is_whole, is_history)

    @entry
    def restart(self, j: int, only_level: bool) -> None:
        """Forget what is known of a channel's residual, or of the whole channel."""
        scales = self.channel_scales()
        for k in range(4 if only_level else len(scales)):
            scales[k].restart(j)
        self.swing.restart(j)
        if not only_level:
            self.motion.restart(j)
            self.relations.restart_curve(j)

    @jit
    def break_off(self, row: int) -> None:
        """Take `row` as not following on from the one before."""
        self.shape.seam = row
        for j in range(self.n_features):
            self.motion.level[j] = -1
