"""From what users pass (dicts, frames, times, parameters) to checked numbers."""
