"""Does the ellipse follow two channels whose correlation turns from +0.95 to -0.95?

python demos/rotating_correlation.py [PICTURE.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from onlinesvdd import Ellipsoid

N_ROWS, WINDOW, N_PANELS = 5000, 300, 5


def make_stream() -> tuple[np.ndarray, np.ndarray]:
    """Return the rows, and the angle of their long axis in degrees."""
    degrees = np.linspace(45, 135, N_ROWS)
    noise = np.random.default_rng(0).normal(size=(N_ROWS, 2)) * np.sqrt([1.95, 0.05])
    turned = (noise @ [1, 1j]) * np.exp(1j * np.radians(degrees))
    return np.column_stack([turned.real, turned.imag]), degrees


def long_axis(shape: np.ndarray) -> float:
    x, y = np.linalg.eigh(shape)[1][:, -1]
    return np.degrees(np.arctan2(y, x)) % 180


def draw_window(ax: plt.Axes, model: Ellipsoid, row: int) -> None:
    solution, turn = model.solution(), np.linspace(0, 2 * np.pi, 200)
    outline = np.linalg.cholesky(solution.shape) @ [np.cos(turn), np.sin(turn)]
    ax.scatter(*solution.points.T, s=6, color="0.6")
    ax.plot(*(outline + solution.center[:, None]), color="C0")
    ax.set(title=f"row {row:,}", xlabel="a", xlim=(-5, 5), ylim=(-5, 5), aspect="equal")


def main() -> None:
    rows, true_angles = make_stream()
    figure, axes = plt.subplot_mosaic(
        [list(range(N_PANELS)), ["angle"] * N_PANELS], figsize=(11, 5.2), layout="constrained"
    )
    shown = np.linspace(WINDOW, N_ROWS, N_PANELS).astype(int).tolist()
    model, angles = Ellipsoid(window_size=WINDOW), []
    for row, (a, b) in enumerate(rows, start=1):
        model.learn_one({"a": a, "b": b})
        angles.append(long_axis(model.solution().shape) if model.ready else np.nan)
        if row in shown:
            draw_window(axes[shown.index(row)], model, row)

    axes[0].set_ylabel("b")
    axes["angle"].plot(true_angles, color="0.4", linestyle="--", label="the stream")
    axes["angle"].plot(angles, color="C0", label=f"the ellipse around the last {WINDOW} rows")
    axes["angle"].set(xlabel="row", ylabel="long axis, degrees")
    axes["angle"].legend(frameon=False)
    lag = np.nanmean(true_angles - angles)
    print(f"The axis turned 90 degrees. The ellipse trailed it by {lag:.1f} on average.")
    if len(sys.argv) > 1:
        figure.savefig(sys.argv[1], dpi=110)
    else:
        plt.show()


if __name__ == "__main__":
    main()
