"""`SVDD` against the streaming heuristic and against a refit."""

from collections.abc import Iterator

from river import anomaly, datasets

from bench import peers, streams, timing
from onlinesvdd import SVDD

WINDOW = 1000


def races() -> Iterator[timing.Race]:
    array = streams.make("gaussian", 71_000, 8)
    rows = streams.as_dicts(array)

    def linear_svm() -> timing.Contender:
        return timing.detector("river OneClassSVM", anomaly.OneClassSVM(), rows, WINDOW)

    for case, stream in (("N(0, I), d = 8", rows), ("Shuttle", [x for x, _ in datasets.Shuttle()])):
        trees = timing.detector("HalfSpaceTrees pipeline", peers.half_space_trees(), stream, WINDOW)
        yield timing.Race(
            case, timing.detector("SVDD(), dicts", SVDD(), stream, WINDOW), [(trees, 5)]
        )

    for case, gamma, n_rows, target in (
        ("textbook", 1 / 8, len(rows), 500),
        ("narrow", 0.5, 8000, 75),
    ):
        model = SVDD(nu=0.05, gamma=gamma, scale=False)
        yield timing.Race(
            f"{case}: nu = 0.05, gamma = {gamma}",
            timing.detector("SVDD, dicts", model, rows[:n_rows], WINDOW),
            [(peers.one_class_refit(array, WINDOW, nu=0.05, gamma=gamma), target)],
        )

    model = SVDD(nu=0.05, gamma=1 / 8, scale=False)
    yield timing.Race(
        "textbook: nu = 0.05, gamma = 0.125",
        timing.blockwise("SVDD.score_learn_many", model.score_learn_many, array, WINDOW),
        [(peers.one_class_refit(array, WINDOW, nu=0.05, gamma=1 / 8), 1000), (linear_svm(), 1)],
    )
