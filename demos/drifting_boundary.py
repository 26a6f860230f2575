"""Does the boundary follow a stream that drifts round a circle?

python demos/drifting_boundary.py [OUT.gif]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.animation import FuncAnimation

from onlinesvdd import SVDD
from onlinesvdd.plot import boundary

FRAMES, ROWS_A_FRAME, WINDOW = 30, 50, 400

angle = np.arange(WINDOW + FRAMES * ROWS_A_FRAME) * 2 * np.pi / (FRAMES * ROWS_A_FRAME)
rows = 3 * np.column_stack([np.cos(angle), np.sin(angle)])
rows += 0.3 * np.random.default_rng(0).normal(size=rows.shape)
model = SVDD(window_size=WINDOW, nu=0.05, gamma=0.5, scale=False)
model.learn_many(rows[:WINDOW])
figure, ax = plt.subplots(figsize=(4.5, 4.5))


def draw(block: np.ndarray) -> None:
    model.learn_many(block)
    ax.clear()
    boundary(model, ax=ax)
    ax.set(xlim=(-5, 5), ylim=(-5, 5), title=f"The last {WINDOW} rows")


blocks = np.split(rows[WINDOW:], FRAMES)
animation = FuncAnimation(figure, draw, blocks, init_func=list, interval=120)
if len(sys.argv) > 1:
    animation.save(sys.argv[1], writer="pillow")
else:
    plt.show()
