"""Who notices when two channels' correlation flips, and neither channel changes on its own?

python demos/correlation_flip.py [PICTURE.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from river import drift

from onlinesvdd import ChangeDetector

N_ROWS, FLIP = 2000, 1200


def make_stream() -> pd.DataFrame:
    noise = np.random.default_rng(3).normal(size=(N_ROWS, 4))
    frame = pd.DataFrame(noise, columns=["pressure", "flow", "current", "voltage"])
    correlation = np.where(frame.index < FLIP, 0.9, -0.9)
    frame["flow"] = correlation * frame["pressure"] + np.sqrt(1 - 0.9**2) * frame["flow"]
    return frame


def count_adwin_drifts(frame: pd.DataFrame) -> int:
    count = 0
    for name in frame:
        detector = drift.ADWIN()
        for value in frame[name]:
            detector.update(value)
            count += detector.drift_detected
    return count


def main() -> None:
    frame = make_stream()
    scan = ChangeDetector().scan(frame)
    figure, axes = plt.subplot_mosaic(
        [["pressure", "joint"], ["flow", "joint"], ["index", "joint"]],
        figsize=(11, 4.6),
        width_ratios=[2, 1],
        layout="constrained",
    )
    for name in ("pressure", "flow"):
        axes[name].plot(frame[name], color="0.5", linewidth=0.4)
        axes[name].set_ylabel(name)
        axes[name].sharex(axes["index"])
        axes[name].tick_params(labelbottom=False)
    axes["pressure"].set_title("Neither channel changes on its own")
    axes["index"].plot(scan.index, color="C0", label="index")
    axes["index"].plot(scan.threshold, color="0.3", linestyle="--", label="threshold")
    for change in scan.changes:
        causes = ", ".join(f"{name} {share:.0%}" for name, share in change.causes.items() if share)
        print(f"Row {change.detected_at}: a change at row {change.change_point} ({causes}).")
        axes["index"].axvline(change.change_point, color="C3", label="change point")
    axes["index"].set(xlabel="row", ylabel="evidence", xlim=(0, N_ROWS))
    axes["index"].legend(frameon=False, ncols=3, loc="upper left")
    for label, part in (("before", frame[FLIP - 300 : FLIP]), ("after", frame[FLIP : FLIP + 300])):
        axes["joint"].scatter(part["pressure"], part["flow"], s=7, label=f"300 rows {label}")
    axes["joint"].set(xlabel="pressure", ylabel="flow", title="Together they do", aspect="equal")
    axes["joint"].set(xlim=(-3.6, 3.6), ylim=(-3.6, 4.6))
    axes["joint"].legend(frameon=False, loc="upper center")
    print(
        f"The flip was at row {FLIP}. ADWIN on each channel reported {count_adwin_drifts(frame)}."
    )
    if len(sys.argv) > 1:
        figure.savefig(sys.argv[1], dpi=110)
    else:
        plt.show()


if __name__ == "__main__":
    main()
