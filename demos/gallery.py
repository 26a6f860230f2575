"""What boundary does each model draw on the same points?

python demos/gallery.py [OUT.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import onlinesvdd as svdd
from onlinesvdd.plot import boundary


def main(path: str = "gallery.png") -> None:
    rng = np.random.default_rng(0)
    angle = rng.uniform(0, np.pi, 260)
    arch = 3 * np.column_stack([np.cos(angle), np.sin(angle)]) + rng.normal(0, 0.22, (260, 2))
    blob, faults = rng.normal([0, -1.6], 0.4, (130, 2)), rng.normal([0.8, 1.9], 0.2, (10, 2))
    order = rng.permutation(400)
    X = pd.DataFrame(np.vstack([arch, blob, faults])[order] + 7, columns=["flow", "pressure"])
    kind = np.repeat(["arch", "blob", "arch"], [260, 130, 10])[order]
    is_fault = order >= 390

    tight = {"nu": 0.05, "gamma": 1.0}
    panels = [
        (svdd.SVDD, {}, None),
        (svdd.SVDD, tight, None),
        (svdd.SVDD, {"nu": 0, "kernel": "linear"}, None),
        (svdd.SVDD, {"loss": "l2", "gamma": 1.0}, None),
        (svdd.OneClassSVM, {"nu": 0.05, "kernel": "linear"}, None),
        (svdd.DensitySVDD, tight, None),
        (svdd.TwoClassSVDD, {"margin": "learn", **tight}, is_fault),
        (svdd.Ellipsoid, {}, None),
        (svdd.KernelEllipsoid, {"gamma": 1.0}, None),
        (svdd.SVMClassifier, {}, kind),
        (svdd.SVDDClassifier, {"unknown": "?"}, kind),
        (svdd.SVDDClusterer, {}, None),
    ]
    figure, axes = plt.subplots(3, 4, figsize=(13, 9), layout="constrained")
    for ax, (cls, options, labels) in zip(axes.flat, panels, strict=True):
        model = cls(**options)
        model.learn_many(X, *(() if labels is None else (labels,)))
        arguments = ", ".join(f"{name}={value!r}" for name, value in options.items())
        boundary(model, ax).set(xticks=[], yticks=[], xlabel="", ylabel="")
        ax.set_title(f"{cls.__name__}\n{arguments or 'defaults'}", fontsize=11)
    figure.savefig(path, dpi=80)
    print(f"wrote {path}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
