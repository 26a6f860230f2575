"""One small table, and the ways in which people save it."""

import gzip
import io
import json

import numpy as np
import pandas as pd
import polars as pl

SENSORS = ["flow", "pressure", "rpm"]


def table(rows=300, start="2024-03-14 23:58:00", faults=()):
    """Return noisy sensors at 1 Hz. The flow drops over each (first, last) in `faults`."""
    noise = np.random.default_rng(0).normal(size=(rows, 3))
    for first, last in faults:
        noise[first:last, 0] -= 12
    frame = pd.DataFrame((noise * [0.5, 0.02, 9] + [32, 1.25, 1450]).round(3), columns=SENSORS)
    frame.insert(0, "time", pd.date_range(start, periods=rows, freq="s").as_unit("us"))
    return frame


def seconds(frame):
    return frame["time"].astype("int64").to_numpy() / 1e6


def csv(frame, **options):
    return frame.to_csv(index=False, **{"lineterminator": "\n"} | options)


def dated(layout):
    return lambda frame: csv(frame, date_format=layout)


def below_header(text, extra):
    return text.replace("\n", "\n" + extra, 1)


def grouped(frame, separator, decimal, thousands):
    marks = str.maketrans({".": decimal, ",": thousands})
    cells = {name: frame[name].map(lambda v: f"{v:,}".translate(marks)) for name in SENSORS}
    return csv(frame.assign(**cells), sep=separator)


def json_lines(frame, shape=lambda row: row):
    rows = frame.assign(time=frame["time"].dt.strftime("%Y-%m-%dT%H:%M:%S")).to_dict("records")
    return "".join(json.dumps(shape(row)) + "\n" for row in rows)


def parquet(frame):
    pl.DataFrame({name: frame[name].to_numpy() for name in frame}).write_parquet(
        out := io.BytesIO()
    )
    return out.getvalue()


SPELLINGS = {
    "plain.csv": csv,
    "tabs.tsv": lambda f: csv(f, sep="\t"),
    "bars.txt": lambda f: csv(f, sep="|"),
    "semicolons.csv": lambda f: csv(f, sep=";"),
    "decimal commas.csv": lambda f: csv(f, sep=";", decimal=","),
    "quoted decimal commas.csv": lambda f: csv(f, decimal=","),
    "thousands commas.csv": lambda f: grouped(f, ",", ".", ","),
    "thousands points.csv": lambda f: grouped(f, ";", ",", "."),
    "thousands spaces.csv": lambda f: grouped(f, ";", ",", "\N{NO-BREAK SPACE}"),
    "bom and crlf.CSV": lambda f: "\ufeff" + csv(f, lineterminator="\r\n"),
    "cr.csv": lambda f: csv(f, lineterminator="\r"),
    "no last line end.csv": lambda f: csv(f).rstrip(),
    "all quoted.csv": lambda f: csv(f, quoting=1),
    "spaces.csv": lambda f: csv(f).replace(",", " , "),
    "trailing separators.csv": lambda f: csv(f).replace("\n", ",\n"),
    "trailing separators in rows.csv": lambda f: (
        csv(f).replace("\n", ",\n").replace(",\n", "\n", 1)
    ),
    "title.csv": lambda f: "Pump 7, March export\n\n" + csv(f),
    "padded title.csv": lambda f: "Exported,2024-04-01,,\nInterval,1,,\n,,,\n" + csv(f),
    "sep line.csv": lambda f: "sep=;\n" + csv(f, sep=";", decimal=","),
    "units.csv": lambda f: below_header(csv(f), ",l/min,bar,1/min\n"),
    "empty rows.csv": lambda f: csv(f).replace("\n", "\n\n,,,\n  \n", 40),
    "totals.csv": lambda f: csv(f) + "Total,9600,375,435000\n",
    "text columns.csv": lambda f: csv(f.assign(site='North, "old"\nhall', state="ok")),
    "index.csv": lambda f: f.rename_axis("index").to_csv(),
    "reversed.csv": lambda f: csv(f[f.columns[::-1]]),
    "capitals.csv": lambda f: csv(f.rename(columns=str.upper)),
    "iso with zone.csv": dated("%Y-%m-%dT%H:%M:%S.000Z"),
    "iso with offset.csv": lambda f: dated("%Y-%m-%dT%H:%M:%S+02:00")(
        f.assign(time=f["time"] + pd.Timedelta(hours=2))
    ),
    "day first.csv": dated("%d/%m/%Y %H:%M:%S"),
    "month first.csv": dated("%m/%d/%y %I:%M:%S %p"),
    "dots.csv": dated("%d.%m.%Y %H:%M:%S,000"),
    "month name.csv": dated("%d-%b-%y %H:%M:%S"),
    "ctime.csv": dated("%a %b %d %H:%M:%S %Y"),
    "compact.csv": dated("%Y%m%d%H%M%S"),
    "date and time.csv": lambda f: csv(f.assign(time=f["time"].dt.time, day=f["time"].dt.date)),
    "epoch.csv": lambda f: csv(f.assign(time=seconds(f))),
    "epoch ms.csv": lambda f: csv(f.assign(time=seconds(f).astype(int) * 1000)),
    "epoch ns.csv": lambda f: csv(f.assign(time=seconds(f).astype(int) * 10**9)),
    "epoch and dates.csv": lambda f: csv(f.assign(timestamp=seconds(f))),
    "serial.csv": lambda f: csv(
        f.assign(time=seconds(f) / 86400 + 25569).rename(columns={"time": "Date"})
    ),
    "packed.csv.gz": lambda f: gzip.compress(csv(f).encode()),
    "objects.jsonl": json_lines,
    "quoted numbers.jsonl": lambda f: json_lines(f, lambda r: {k: str(v) for k, v in r.items()}),
    "table.parquet": parquet,
}


def write(folder, name, content):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def interleave(**frames):
    marked = [frame.assign(machine=key) for key, frame in frames.items()]
    return pd.concat(marked).sort_values("time", kind="stable").reset_index(drop=True)


def outline(events):
    """Return what two runs must agree on exactly: all but the last digits of the scores."""
    return [(e["event"], e["key"], e["id"], e["start"], e.get("end")) for e in events]
