"""Does the boundary approach a level set of the density?

As the window grows, and gamma slowly with it, f(x) / rho tends to min(1, pdf(x) / t), where t is
the height at which the density, cut off there, has mass nu.

python demos/level_set.py [OUT.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.lines import Line2D

from onlinesvdd import OneClassSVM

NU, LEVEL = 0.5, 0.5
MEANS, SPREADS = np.array([[-1.4, -0.4], [1.5, 0.6]]), np.array([[1.0, 0.6], [0.6, 1.0]])


def draw(rng: np.random.Generator, count: int) -> np.ndarray:
    mode = rng.integers(2, size=count)
    return rng.normal(MEANS[mode], SPREADS[mode])


def pdf(points: np.ndarray) -> np.ndarray:
    z = (points[:, None] - MEANS) / SPREADS
    return (np.exp(-(z**2).sum(axis=2) / 2) / (2 * np.pi * SPREADS.prod(axis=1))).mean(axis=1)


def main(path: str = "level-set.png") -> None:
    rng = np.random.default_rng(0)
    xs, ys = np.meshgrid(np.linspace(-5, 4, 200), np.linspace(-3, 4, 200))
    grid, fresh = np.column_stack([xs.ravel(), ys.ravel()]), draw(rng, 20_000)
    heights = np.linspace(0, pdf(fresh).max(), 500)
    masses = np.minimum(1, heights[:, None] / pdf(fresh)).mean(axis=1)
    height = np.interp(NU, masses, heights)

    figure, axes = plt.subplots(1, 3, figsize=(12, 3.7), layout="constrained")
    for ax, (count, gamma) in zip(axes, ((250, 1.0), (1000, 2.0), (4000, 4.0)), strict=True):
        model = OneClassSVM(window_size=count, nu=NU, gamma=gamma, scale=False)
        model.learn_many(points := draw(rng, count))
        on_grid, on_fresh = (
            1 - model.decision_many(x) / model.solution().rho for x in (grid, fresh)
        )
        error = np.abs(on_fresh - np.minimum(1, pdf(fresh) / height)).mean()
        ax.scatter(*points.T, s=3, c="C0", alpha=0.4, linewidths=0)
        ax.contour(xs, ys, on_grid.reshape(xs.shape), [LEVEL], colors="black")
        ax.contour(
            xs, ys, pdf(grid).reshape(xs.shape), [LEVEL * height], colors="C3", linestyles="--"
        )
        ax.set(xticks=[], yticks=[], xlim=(-5, 4), ylim=(-3, 4))
        ax.set_title(f"{count} points, gamma {gamma:g}: mean error {error:.3f}")
        print(ax.get_title())
    lines = [Line2D([], [], color="black"), Line2D([], [], color="C3", linestyle="--")]
    axes[0].legend(lines, [f"f / rho = {LEVEL}", f"pdf / t = {LEVEL}"], loc="upper left")
    figure.savefig(path, dpi=80)
    print(f"wrote {path}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
