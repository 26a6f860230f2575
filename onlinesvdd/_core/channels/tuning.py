"""Every constant of the monitor that was fitted to data, with its reason.

They were chosen on made-up streams and on the benchmark's files, as docs/quality.md tells.
"""

from typing import NamedTuple

# What is expected of a channel.

HUBER = 3.0  # spreads; a value further out moves a running mean no more than this one would
CONSTANT_STEP = 0.01  # of its value: the step assumed for a channel that has hardly ever moved
STEP_SPREAD = 0.5  # no spread is finer than this share of a step, since ties hide the tails
AFTERMATH = 0.2  # of a fault's size: a channel that comes this near its old level is back
MOST_AFTERMATH = 8.0  # in spreads, so that a huge fault does not hide the next
AFTERMATH_ROWS = 100.0  # over which that allowance builds up, and fades
LEVEL_ROWS = 1000.0  # the memory of a level; a shorter one learns mild faults as they last
TRACKING = 2.0  # a level that lags by half a spread is followed twice as fast, so drift is learned
LEVEL_GAP = 3.5  # spreads between two levels of one channel, such as on and off
SPREAD_ROWS = 2000.0  # the memory of spreads and correlations
SPREAD_PRIOR = 1.0  # the weight of a channel's usual spread against that in some conditions
PHASE_PRIOR = 2.0  # and against that at one time of day, which a few days show only roughly
QUIET_PRIOR = 0.03  # and against the stillness of hours on end, as at night
MOVE_FADE = 0.95  # from row to row, of the doubt that a change of conditions brings
OFFSET_ROWS = 600.0  # the memory of the shift from a past cycle's level to today's
ROUGHNESS_SHARE = 0.5  # of the largest step at a phase: how far off a forecast is at an edge
SKILL_CYCLES = 8.0  # over which a cycle's forecast is compared with the plain level
SKILL_ON = 0.5  # the slope of what came on what was forecast, above which the forecast is better
SKILL_DOUBT = 0.3  # added to that after one cycle, since a few swings can agree by chance
SKILL_OFF = 0.35  # lower than SKILL_ON, since each switch restarts the channel's views
YOUNG_CYCLE = 0.3  # of its amplitude: the least spread around a cycle that has been seen once
WEEK_MARGIN = 1.0  # spreads by which last week must differ from the last days to be a choice


# The views.


class View(NamedTuple):
    rows: float  # the memory of its running mean
    weight: float  # on its urgency, which pages; lower where its tails are heavy
    emphasis: float  # on its part in the score, which ranks rows
    habit: float  # the share of a fault's peak that later peaks are measured against
    margin: float  # the factor by which a peak must pass the habitual ones


VIEWS = {
    "value": View(1, 0.85, 2.6, 1.0, 1.1),
    "jump": View(1, 0.5, 1.5, 1.0, 1.4),
    "swing": View(2.5, 0.5, 1.8, 1.0, 1.3),
    # With no habit, a lasting fault pages however often it has come before.
    "shift": View(15, 1.0, 1.5, 0.0, 1.24),
    "record": View(8, 1.3, 1.0, 1.0, 1.6),
    "activity": View(15, 0.7, 2.6, 1.0, 1.3),
    "relation": View(10, 0.7, 1.6, 0.0, 1.24),
    "joint": View(5, 0.8, 0.8, 0.0, 1.24),
    "row": View(1, 0.3, 2.4, 0.0, 1.24),
    "shape": View(16, 0.8, 3.0, 0.0, 1.3),
}
COURSE_GAIN = 0.04  # of the residual's recent course, from which a swing departs
SWING_TRAIL = 1.5  # as TRAIL, and shorter, since a swing takes in lone spikes too
SWING_FLOOR = 0.6  # the least spread of a swing; Gaussian noise has 0.5
SPIKE_SPREADS = 4.0  # a longer step is left out of running means until the next row confirms it
SPARSE = 0.25  # each row that a slow sensor skips adds this to its weight in a running mean
WHITE_FLOOR = 0.6  # a running mean has at least this share of the spread that white noise leaves
TRAIL = 2.0  # spreads that a running mean may stay behind once the rows are back
SHIFT_BOUND = 9.0  # spreads; so that a few huge rows do not look like a lasting shift
MISFIT_BOUND = 5.0  # the same in relations, where one far channel casts blame on all the others
STEP_BOUND = 5.0  # usual steps; so that one jump is not activity
RISE_BOUND = 3.0  # the same for misfits
RIDGE = 0.05  # keeps a regression from trusting a relation that is nearly exact
RELATION_FLOOR = 0.3  # of a channel's spread: a smaller misfit is no news, however tight the fit
ROW_FLOOR = 0.02  # the least spread of the detector's log score, which is flat inside the ball
ROW_SHARE = 0.15  # of the detector's part in the score, where channels wander
ROW_SPREADS = 1.8  # a lone channel this far out halves that part, since its own views say as much

SHAPE_STRENGTH = 0.4  # the rise in autocorrelation below which a waveform is mostly noise
SHAPE_SPAN = 0.5  # of a cycle, in one waveform
SHAPE_NORM = 0.1  # the lower, the more nearly every waveform is scaled to one size
SHAPE_ROUGHNESS = 4.0  # the weight of its fine detail, which the means of its stretches hide
SHAPE_GAMMA = 4.0  # the kernel falls to e^-4 at the distance of a waveform's neighbours
SHAPE_NU = 0.99  # most weights then sit at their cap, which keeps so narrow a kernel fast
BEAT_SHARE = 0.3  # of their part in the score, for the views to which every beat is a spike
SHAPE_YOUTH = 2.0  # early peaks came from a ball of few points, and fade this fast

DRIFT_ROWS = 10.0  # the smoothing of a channel before it is compared with the history
DRIFT_SPREADS = 4.5  # of the smoothed history, that make a drift,
DRIFT_SIZE = 3.0  # if they are also this many spreads of the channel's noise

# The scale that all views share.

MEMORY_ROWS = 6000.0  # of a signal's centre and spread
UNIT_CLIP = 4.0  # as HUBER, and wider, since signals have heavier tails than channels
SKEW = 0.7  # one side's spread is at least this share of the other's
DOUBT = 10.0  # crossings of the centre at which a signal is allowed twice its spread
SLOW_POWER = 0.2  # widens a signal by its slowness, for its long excursions
PEAK_RANK = 3.0  # a peak is habitual from between the third and the fourth time
PEAK_ROWS = 15_000.0  # ten days of minutes, over which peaks fade; longer hides repeated faults
TAIL_MARGIN = 1.0  # more margin for white noise, on what its peaks have beyond a Gaussian's

# The score.

KNEE = 5.5  # past this a view's part grows as a logarithm
SCORE_UNIT = 0.4  # makes an ordinary row of one channel score about 1
STUCK_SURPRISE = 8.0  # ranks a stuck sensor's rows above ordinary ones, but seldom makes them alarm
ECHO = 0.92  # of the last score, which stands on dependent channels
ECHO_BOUND = 7.0  # but never more than this many times the row's own
FAINT_ECHO = 0.99  # the same again, to span the calmer stretches of a long fault
FAINT_ECHO_BOUND = 1.5
DEPENDENT = 0.2  # channels this much slower than white noise count as wholly dependent
PRIOR_AT_ONE_PERCENT = 7.0  # the first threshold: high, since a warm-up is calmer than what follows
PRIOR_ROWS = 500.0  # for which it leads
RESET_SHARE = 0.65  # of an anomaly's height: its rows alarm above that while the prior counts
HEIGHT_ROWS = 10.0  # over which scores are averaged for that height

# Incidents, and what is learned.

SERIOUS = 5.0  # the urgency at which a row begins to count; Gaussian noise all but never gets there
CALM = 3.3  # and below which it counts as back to normal
STEEPNESS = 4.0  # a row counts once at 28% above SERIOUS, and twice at 65%
OPEN_ROWS = 4.5  # so many rows open an incident,
SPIKE = 5.6  # or one row above this,
SPIKE_POWER = 0.25  # which rises with the number of channels, since some one always has a spike
CROWD = 0.3  # the same for lasting moves of wandering channels, by the log of their number
END_ROWS = 25.0  # calm rows that end an incident, so that a flickering fault pages once
GUARD_ROWS = 6.0  # so many serious rows are not learned; fewer are a channel's own tail
FREEZE = 2.5  # during a fault, a channel above this urgency is not learned either
MODE_SHARE = 0.25  # a state that fills this share of the time is an operating mode
