"""Pictures of models and their scores. Each function takes `ax=` and returns it."""

from onlinesvdd._extras import needs_extra

with needs_extra("plot"):
    from onlinesvdd.plot._boundary import boundary
    from onlinesvdd.plot._scores import scores

__all__ = ["boundary", "scores"]
