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
from onlinesvdd._core.compiler.struct import Flags, Matrix, Vector, struct, zeros
from onlinesvdd._core.sliding.model import Model

HOWS = ("low", "high", "quiet", "noisy", "shape")
LOW, HIGH, QUIET, NOISY, SHAPE = range(len(HOWS))
LONGEST_HOLD = 60.0  # rows for which a channel's evidence stands while it does not report
SETTLING_ROWS = 60  # for running means to forget a harmless move
ORDINARY_POWER = 10.0  # about what one channel's views add up to in an ordinary row
MOST_CHOICE = math.log(8)  # further channels mostly wander along with the first

_CURRENT = ("powers", "power", "urgency", "shown_urgency", "is_excused", "is_stuck")
_TOTALS = ("row_power", "joint_power", "total_power", "joint_urgency", "top_urgency")
_SCORES = ("dependence", "echoed", "faintly_echoed", "score")


@jit
def power_of(urgency: float) -> float:
    """Past the knee a view counts for ever less, so that several outweigh one that is far out."""
    if urgency > KNEE:
        urgency = KNEE * (1 + math.log(urgency / KNEE))
    return (urgency * urgency) ** 2


@struct
class Evidence(Part):
    """`weigh` changes nothing that lasts. `keep` then makes the row part of the past.

    The highest urgency decides on incidents. For the score, the views' fourth powers add up. That
    lies between the strongest view alone and a sum of squares, in which many calm ones drown it.
    """

    BY_FEATURE = dict.fromkeys((*_CURRENT, "direction", "tolerance", "held", "held_urgency"), 0)
    TRANSIENT = (*_CURRENT, *_TOTALS, *_SCORES, "direction", "tolerance", "is_disturbed")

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

    powers: Matrix  # by feature and how
    power: Vector
    urgency: Vector  # by feature, before direction and tolerance
    shown_urgency: Vector  # and after
    is_excused: Flags
    is_stuck: Flags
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
        self.powers = zeros(0, len(HOWS))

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
        self.row.observe(model, baseline, self.shift.scale.doubt)
        self.gather(baseline, gauges)

    @entry
    def observe_channels(
        self, baseline: Baseline, gauges: Gauges, history: History, row: int, suspect_rows: Vector
    ) -> None:
        self.value.observe(baseline)
        self.shift.observe(baseline.residual, baseline, gauges)
        self.record.observe(baseline.sure_net, baseline, gauges)
        self.swing.observe(baseline)
        self.motion.observe(baseline, suspect_rows, self.value.scale.last)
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
            self.add_view(scale, LOW, scale.urgency)
        if len(self.shape.channels) > 0:
            self.add_view(self.shape.scale, SHAPE, self.direction)
        self.is_disturbed = False
        for j in range(self.n_features):
            urgency = max(self.urgency[j], self.relations.scale.urgency[j])
            self.is_disturbed |= self.is_excused[j] and urgency > CALM
        self.row_power = self.joint_power = self.joint_urgency = 0.0
        if not self.is_disturbed and self.settling == 0:
            self.add_view(self.motion.activity, QUIET, self.motion.activity.urgency)
            self.add_views_across(furthest, is_led_astray)
        self.combine(baseline, gauges)

    @jit
    def measure_dependence(self, baseline: Baseline) -> None:
        slowness = n_measured = 0.0
        for j in range(self.n_features):
            n_measured += baseline.value[j] == baseline.value[j]
            if baseline.is_plain[j]:  # changes of level are no wandering
                slowness += clip(self.value.scale.slowness[j] - 1, 0.0, 1.0)
        self.dependence = min(slowness / max(n_measured, 1.0) / DEPENDENT, 1.0)

    @jit
    def excuse(self, baseline: Baseline) -> tuple[float, bool]:
        """Begin the row's sums, and apply direction and tolerance. Return how many spreads out the
        furthest channel is, and whether it has been excused.
        """
        furthest = 0.0
        is_led_astray = False
        for j in range(self.n_features):
            self.urgency[j] = self.shown_urgency[j] = self.power[j] = 0.0
            for how in range(len(HOWS)):
                self.powers[j, how] = 0.0
            distance = baseline.residual[j] / baseline.spread[j]
            is_wrong_way = self.direction[j] != 0 and self.direction[j] * distance < 1
            is_small = abs(baseline.value[j] - baseline.expected[j]) < self.tolerance[j]
            self.is_excused[j] = is_wrong_way or is_small
            if abs(distance) > furthest:
                furthest = abs(distance)
                is_led_astray = self.is_excused[j]
        return furthest, is_led_astray

    @jit
    def add_view(self, scale: Scale, how: int, signs: Vector) -> None:
        """Add a view's evidence to each channel: as `how`, or the next one if its sign is up."""
        for j in range(self.n_features):
            value = abs(scale.urgency[j])
            self.urgency[j] = max(self.urgency[j], value)
            if not self.is_excused[j] and not signs[j] * self.direction[j] < 0:
                self.shown_urgency[j] = max(self.shown_urgency[j], value)
                power = power_of(scale.surprise[j])
                self.powers[j, how + ((how != SHAPE) & (signs[j] > 0))] += power
                self.power[j] += power

    @jit
    def add_views_across(self, furthest: float, is_led_astray: bool) -> None:
        relations = self.relations
        if len(relations.precision) > 0:
            self.add_view(relations.scale, LOW, relations.misfit)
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
        total = self.row_power + self.joint_power + 1e-3
        n_live = urgency = 0.0
        for j in range(self.n_features):
            if baseline.value[j] == baseline.value[j]:
                total += self.power[j]
                urgency = max(urgency, self.shown_urgency[j])
                n_live += 1
            elif gauges.age[j] < min(gauges.interval[j] + 1, LONGEST_HOLD):
                total += power_of(STUCK_SURPRISE) if self.is_stuck[j] else self.held[j]
                urgency = max(urgency, self.held_urgency[j])
                n_live += 1
        dependence = self.dependence
        # The more channels, the further the furthest strays by chance; the more so if they wander.
        choice = math.log(max(n_live, 1.0))
        chance = math.sqrt(1 + 2 * choice / SERIOUS**2)
        n_wandering = max(n_live - len(self.shape.channels), 1.0)  # a cycle keeps to its range
        crowd = CROWD * dependence * min(math.log(n_wandering), MOST_CHOICE)
        for j in range(self.n_features):
            self.urgency[j] /= chance + crowd / 2  # a row is kept from learning sooner than paged
        self.top_urgency = max(urgency / (chance + crowd), self.joint_urgency)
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
        for j in range(self.n_features):
            if baseline.value[j] == baseline.value[j]:
                self.held[j] = self.power[j]
                self.held_urgency[j] = self.shown_urgency[j]

    @entry
    def learn(self, row: int, is_normal: Vector, is_whole: Vector, is_history: bool) -> None:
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
