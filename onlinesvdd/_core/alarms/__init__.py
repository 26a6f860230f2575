"""A monitor's compiled step, around any model."""
