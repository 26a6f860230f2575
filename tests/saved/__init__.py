"""Small saved models, with what they answered, which every later release must still open."""

from pathlib import Path

from bench import streams

FOLDER = Path(__file__).parent
PROBES = streams.as_dicts(streams.make("gaussian", 5, 2, seed=1))
