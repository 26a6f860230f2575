"""Monitor 200 simulated pumps in a local Spark job, and print their incidents as they open.

python demos/spark_fleet.py      # needs the [spark] extra and Java 17
"""

import os
import sys
import tempfile

from pyspark.sql import SparkSession, functions

from onlinesvdd.spark import monitor

PUMPS, ROWS_A_BATCH, BATCHES = 200, 40_000, 5

os.environ["PYSPARK_PYTHON"] = sys.executable
spark = (
    SparkSession.builder.master("local[2]")
    .config("spark.driver.host", "127.0.0.1")
    .config("spark.sql.shuffle.partitions", "2")
    .config("spark.ui.enabled", "false")
    .config("spark.ui.showConsoleProgress", "false")
    .getOrCreate()
)
spark.sparkContext.setLogLevel("ERROR")

row = functions.col("value")
pump, second = row % PUMPS, functions.floor(row / PUMPS)
leak = ((pump == 7) & second.between(700, 799)).cast("double")
sensors = (
    spark.readStream.format("rate-micro-batch")
    .option("rowsPerBatch", ROWS_A_BATCH)
    .load()
    .select(
        pump.alias("pump"),
        second.alias("second"),
        (32 + functions.randn(1)).alias("flow"),
        (4 + 0.1 * functions.randn(2) - 0.8 * leak).alias("pressure"),
    )
)
events = monitor(sensors, key="pump", t="second", buckets=4).where("event is not null")

with tempfile.TemporaryDirectory() as checkpoint:
    query = (
        events.select("pump", "second", "event")
        .writeStream.option("checkpointLocation", checkpoint)
        .start(format="console", truncate=False)
    )
    while not query.awaitTermination(1) and len(query.recentProgress) < BATCHES:
        pass
    spark.sparkContext.setLogLevel("OFF")  # stopping interrupts a batch, loudly
    query.stop()
    for progress in query.recentProgress:
        print(
            f"batch {progress.batchId}: {progress.numInputRows:,} rows, {progress.batchDuration} ms"
        )
