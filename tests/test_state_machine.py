"""Random sequences of operations on degenerate values, checked after every step.

For a long run: ONLINESVDD_EXAMPLES=20000 pytest tests/test_state_machine.py
"""

import os

import numpy as np
import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import onlinesvdd
from tests.subjects import all_subjects

EXAMPLES = int(os.environ.get("ONLINESVDD_EXAMPLES", "15"))
SEED = int(os.environ.get("ONLINESVDD_SEED", "0"))

values = st.one_of(
    st.integers(-2, 2).map(float),
    st.floats(-3, 3),
    st.sampled_from([0.6, 0.8, 1 + 1e-9, 1e-9, 1e9, 1e9 + 1, 1e300, -1e300]),
)
rows = st.fixed_dictionaries({"a": values}, optional={"b": values | st.none(), "c": values})
weights = st.sampled_from([1.0, 1.0, 1.0, 0.0, 1e-9, 0.3, 2.0, 1e9])


class Stream(RuleBasedStateMachine):
    def __init__(self, subject):
        super().__init__()
        self.subject, self.now, self.clock = subject, 0, 0
        self.window = []  # (row, weight, time), as a plain list would keep them

    @initialize(
        size=st.sampled_from([1, 2, 3, 5, 8, 20]),
        scale=st.booleans(),
        max_age=st.sampled_from([None, 10]),
        missing=st.sampled_from(["hold", "zero"]),
    )
    def create(self, size, scale, max_age, missing):
        self.size, self.max_age = size, max_age
        self.model = self.subject.make(
            window_size=size, scale=scale, max_age=max_age, missing=missing
        )

    @rule(
        x=rows, label=st.booleans(), w=weights, step=st.sampled_from([1, 1, 1, 0, -3, 6, 25, -25])
    )
    def learn(self, x, label, w, step):
        self.now += step
        assert np.isfinite(self.subject.probe(self.model, x))
        self.subject.learn(self.model, x, label, w, self.now)
        if self.max_age is not None:
            if not self.window or self.clock - self.now > self.max_age:
                self.window, self.clock = [], self.now
            self.clock = max(self.clock, self.now)
            self.window = [p for p in self.window if self.clock - p[2] <= self.max_age]
        self.window = [*self.window, (x, w, self.now)][-self.size :]

    @precondition(lambda self: self.window)
    @rule(data=st.data(), label=st.booleans())
    def learn_a_copy(self, data, label):
        self.learn(data.draw(st.sampled_from(self.window))[0], label, 1.0, 0)

    @precondition(lambda self: self.window and self.subject.first_in_first_out)
    @rule(data=st.data())
    def forget(self, data):
        x = data.draw(st.sampled_from(self.window))[0]
        solution = self.model.solution()
        points = [dict(zip(solution.features, point, strict=True)) for point in solution.points]
        equal = [i for i, (row, _, _) in enumerate(self.window) if self.equals(x, row, points[i])]
        self.model.forget_one(x)
        del self.window[equal[-1]]

    def equals(self, x, row, filled_row):
        """A value matches what the row was filled in with. Under "hold", a gap matches a gap."""
        if self.model.missing == "zero":
            return all((x.get(key) or 0) == value for key, value in filled_row.items())
        return all(
            row.get(key) is None if x.get(key) is None else x[key] == value
            for key, value in filled_row.items()
        )

    @rule()
    def save_and_load(self):
        kernel = getattr(self.model, "kernel", None)
        self.model = onlinesvdd.loads(onlinesvdd.dumps(self.model), kernel=kernel)

    @invariant()
    def is_optimal_for_the_right_points(self):
        self.subject.check(self.model)
        if self.window and self.subject.first_in_first_out:
            solution = self.model.solution()
            kept = solution.points[:, solution.features.index("a")]
            assert kept.tolist() == [x["a"] for x, _, _ in self.window]


@pytest.mark.parametrize("subject", all_subjects(), ids=repr)
def test_any_sequence_of_operations(subject):
    run_state_machine_as_test(
        seed(SEED)(lambda: Stream(subject)),
        settings=settings(
            max_examples=EXAMPLES,
            stateful_step_count=40,
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
