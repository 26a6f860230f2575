"""What every model of a window promises."""

import copy
import itertools
import pickle

import pytest
from river import checks, datasets

import onlinesvdd
from bench import streams
from tests.saved import FOLDER, PROBES
from tests.subjects import all_subjects

SUBJECTS = all_subjects()
ROWS = streams.as_dicts(streams.make("drifting", 240, 2))
each_subject = pytest.mark.parametrize("subject", SUBJECTS, ids=repr)


def run(subject, model, rows):
    answers = []
    for i, x in enumerate(rows):
        answers.append(subject.probe(model, x))
        subject.learn(model, x, i % 4 == 0, 1.0, None)
    return answers


def kernel_of(subject):
    return getattr(subject.make(), "kernel", None)


@pytest.mark.parametrize(
    "cls", {type(s.make()): None for s in SUBJECTS}, ids=lambda cls: cls.__name__
)
def test_rivers_checks(cls, monkeypatch):
    monkeypatch.setattr(datasets, "CreditCard", datasets.Shuttle)  # the former is a download
    checks.check_estimator(cls(**next(cls._unit_test_params())))


@each_subject
def test_every_kind_of_copy_carries_on_alike(subject):
    model = subject.make(window_size=50)
    run(subject, model, ROWS[:120])
    copies = [
        onlinesvdd.loads(onlinesvdd.dumps(model), kernel=kernel_of(subject)),
        pickle.loads(pickle.dumps(model)),
        copy.deepcopy(model),
        model.clone(include_attributes=True),
    ]
    expected = run(subject, model, ROWS[120:])
    for other in copies:
        assert run(subject, other, ROWS[120:]) == pytest.approx(expected, rel=1e-6, abs=1e-6)


@each_subject
def test_an_empty_model_saves_and_loads(subject):
    model = subject.make()
    loaded = onlinesvdd.loads(onlinesvdd.dumps(model), kernel=kernel_of(subject))
    assert run(subject, loaded, ROWS[:40]) == run(subject, model, ROWS[:40])


@each_subject
def test_river_measures_the_models_own_memory(subject):
    model = subject.make()
    run(subject, model, ROWS[:10])
    assert model._raw_memory_usage < 150_000


@each_subject
def test_asking_changes_nothing(subject):
    model = subject.make(window_size=50)
    run(subject, model, ROWS[:60])
    subject.probe(model, ROWS[0])  # a clusterer works out its labels on demand
    before = onlinesvdd.dumps(model)
    for x in itertools.chain(ROWS[:99], [{"x0": 1, "new": 2}]):
        subject.probe(model, x)
    assert onlinesvdd.dumps(model) == before


@each_subject
def test_files_from_every_release_still_open(subject):
    paths = list(FOLDER.glob(f"{subject.name}.v*.svdd"))
    assert paths, "run `python -m tests.saved`"
    for path in paths:
        saved = onlinesvdd.load(path, kernel=kernel_of(subject))
        answers = [subject.probe(saved["model"], x) for x in PROBES]
        assert answers == pytest.approx(saved["answers"], rel=1e-6, abs=1e-6)
        subject.check(saved["model"])
