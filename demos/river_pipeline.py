"""How many of Shuttle's anomalies does a river pipeline flag?

python demos/river_pipeline.py
"""

from river import anomaly, compose, datasets, metrics

from onlinesvdd import SVDD

model = anomaly.QuantileFilter(compose.Discard("f4") | SVDD(), 0.9, protect_anomaly_detector=False)
report = metrics.ClassificationReport()
for x, is_anomaly in datasets.Shuttle():
    report.update(bool(is_anomaly), model.classify(model.score_one(x)))
    model.learn_one(x)
print(report)
