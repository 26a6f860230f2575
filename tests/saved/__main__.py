"""Save each subject that has no file for the current format. Never rewrite an existing file."""

import onlinesvdd
from bench import streams
from onlinesvdd.storage import FORMAT_VERSION
from tests.saved import FOLDER, PROBES
from tests.subjects import all_subjects

for subject in all_subjects():
    path = FOLDER / f"{subject.name}.v{FORMAT_VERSION}.svdd"
    if not path.exists():
        model = subject.make(window_size=36)
        for i, x in enumerate(streams.as_dicts(streams.make("gaussian", 50, 2))):
            subject.learn(model, x, i % 4 == 0, 1.0, None)
        onlinesvdd.save(
            {"model": model, "answers": [subject.probe(model, x) for x in PROBES]}, path
        )
