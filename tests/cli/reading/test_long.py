"""Long tables: with --tag they read as their wide form does, and without it they are refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from onlinesvdd.cli.console import InputError
from onlinesvdd.cli.reading import long
from tests.cli import tables
from tests.cli.process import events, invoke
from tests.cli.tables import SENSORS, csv, narrow, table

FRAME = table()
FLEET = tables.interleave(a=FRAME, b=FRAME.assign(flow=FRAME["flow"] + 1))
orders = pytest.mark.parametrize("by", ["time", "tag"])


def sparse(frame):
    """Let one sensor report every fourth row, and one at random."""
    at_random = np.random.default_rng(1).random(len(frame)) < 0.1
    return frame.assign(
        pressure=frame["pressure"].where(frame.index % 4 == 1), rpm=frame["rpm"].where(at_random)
    )


def jittered(lines):
    late = np.random.default_rng(2).integers(0, 400, len(lines))
    return lines.assign(time=lines["time"] + pd.to_timedelta(late, "ms"))


def assert_same(got, expected):
    np.testing.assert_equal(got.values, expected.values)
    assert_array_equal(got.times, expected.times)
    assert got.keys == expected.keys


@orders
@pytest.mark.parametrize("save", [csv, tables.json_lines, pd.DataFrame.to_parquet])
@pytest.mark.parametrize("frame", [FRAME, sparse(FRAME)], ids=["full", "sparse"])
def test_a_long_table_reads_as_the_wide_one(read, any_blocks, by, save, frame):
    assert_same(read(save(narrow(frame, by)), tag="TAG"), read(csv(frame)))


@pytest.mark.parametrize("by", ["time", ["machine", "tag"], ["tag", "machine"]])
def test_tags_and_keys_combine(read, any_blocks, by):
    got = read(csv(narrow(FLEET, by)), tag="tag", key="machine")
    expected = read(csv(FLEET), key="machine")
    for key in "ab":
        rows, expected_rows = (np.array(one.keys) == key for one in (got, expected))
        assert_array_equal(got.times[rows], expected.times[expected_rows])
        assert_array_equal(got.values["flow"][rows], expected.values["flow"][expected_rows])


def test_the_lines_may_come_in_any_order_and_from_files_that_overlap(read, any_blocks):
    lines = narrow(FRAME).sample(frac=1, random_state=0)
    assert_same(read([csv(lines[:600]), csv(lines[400:])], tag="tag"), read(csv(FRAME)))


@orders
def test_tags_that_are_stamped_one_after_another_share_a_row(read, any_blocks, by):
    got = read(csv(jittered(narrow(FRAME)).sort_values([by, "time"])), tag="tag")
    np.testing.assert_equal(got.values, read(csv(FRAME)).values)
    assert_allclose(got.times, tables.seconds(FRAME), rtol=0, atol=0.4)


@orders
@pytest.mark.parametrize(
    "times", [np.arange(300) / 100, np.arange(300) // 3], ids=["fast", "coarse"]
)
def test_rows_within_one_second_stay_apart(read, any_blocks, by, times):
    frame = FRAME.assign(time=times)
    frame = sparse(frame) if times[1] else frame
    assert_same(read(csv(narrow(frame, by)), tag="tag"), read(csv(frame)))


def influx(frame):
    """Write a table for each field, each below its own annotations."""
    text = ""
    for number, name in enumerate(SENSORS):
        text += "#group,false,false,true,false,false,true\n#default,_result,,,,,\n"
        columns = {"": "", "result": "", "table": number, "_start": "2024-03-14T00:00:00Z"}
        columns |= {"_time": frame["time"], "_value": frame[name], "_field": name}
        text += csv(pd.DataFrame(columns), date_format="%FT%TZ") + "\n"
    return text


def test_an_influx_export(read, any_blocks):
    got = read(influx(FRAME), tag="_field")
    assert_same(got, read(csv(FRAME)))
    assert not got.skipped
    assert read(influx(FRAME), key="_field").table.sensors == ["_value"]


def test_each_tag_has_its_own_unit_words_and_role(read, any_blocks):
    modes = ["RUNNING"] * 200 + ["STOPPED"] * 100
    frame = FRAME.assign(flow=FRAME["flow"].astype(str) + " l/s", mode=modes, state="on", t=20)
    lines = narrow(frame).assign(label=1, quality=192)
    got = read(csv(lines), tag="tag", ignore="RPM", keep=("Mode", "label"))
    assert list(got.values) == ["flow", "pressure", "t"]
    assert_array_equal(got.values["flow"], FRAME["flow"])
    assert got.kept == {"Mode": modes, "label": [1] * 300}
    assert list(read(csv(lines), tag="tag", columns="rpm").values) == ["rpm"]


def test_a_tag_may_be_spelled_in_several_ways_unless_they_report_side_by_side(read, any_blocks):
    lines = narrow(FRAME).reset_index(drop=True)
    lines.loc[[0, 30, 600], "tag"] = ["Flow.", " FLOW ", "\uff46low"]
    got = read(csv(lines), tag="tag")
    assert_same(got, read(csv(FRAME)))
    assert got.table.sensors == SENSORS
    both = narrow(FRAME.rename(columns={"flow": "P", "pressure": "p"}))
    assert read(csv(both), tag="tag").table.sensors == ["P", "p", "rpm"]


def test_the_readings_are_found_or_asked_for(read):
    lines = narrow(FRAME).rename(columns={"value": "Wert"}).assign(unit="bar")
    assert_same(read(csv(lines), tag="tag"), read(csv(FRAME)))
    with pytest.raises(InputError, match=r"--value.*Wert, unit, quality"):
        read(csv(lines.assign(quality=192)), tag="tag")
    assert_same(read(csv(lines.assign(quality=192)), tag="tag", value="wert"), read(csv(FRAME)))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (csv(narrow(FRAME)), {}, "--tag tag.*--key tag"),
        (csv(narrow(FRAME, "tag")), {}, "--tag tag.*--key tag"),
        (csv(narrow(FRAME[["time", "flow", "rpm"]], "tag")), {}, "--tag tag"),
        (csv(narrow(sparse(FRAME))), {}, "--tag tag"),
        (csv(narrow(FRAME).replace({"tag": {"flow": 1, "pressure": 2, "rpm": 3}})), {}, "--tag"),
        (influx(FRAME), {}, "--tag _field.*--key _field"),
        (csv(FLEET), {}, "--key machine"),
        (csv(narrow(FLEET)), {}, "--tag"),
        (csv(narrow(FLEET, ["time", "machine"])), {"key": "machine"}, "--tag tag"),
        (csv(narrow(FLEET, "machine")), {"tag": "tag"}, "--key.*machine"),
        (csv(FRAME) + csv(FRAME), {}, "start over at line 303"),
        (csv(narrow(FRAME)), {"value": "value"}, "--tag"),
        (csv(narrow(FRAME).drop(columns="time")), {"tag": "tag"}, "--time"),
    ],
    ids=range(13),
)
def test_several_series_are_never_judged_as_one(read, any_blocks, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)


@pytest.mark.parametrize("numbers", [{}, {"flow": 1, "pressure": 2, "rpm": 3}])
def test_lines_that_take_turns_are_refused_even_if_no_time_repeats(read, numbers):
    lines = narrow(FRAME).assign(time=np.arange(900), quality=192).replace({"tag": numbers})
    with pytest.raises(InputError, match="--tag tag"):
        read(csv(lines))


@pytest.mark.parametrize(
    "times",
    [
        np.arange(300) // 10,
        np.zeros(300),
        np.r_[:200, 140:240],
        np.r_[:100, -1e6, 101:200, 1e6, 201:300],
    ],
    ids=["coarse", "stopped", "daylight saving", "wild"],
)
def test_one_series_with_a_poor_clock_is_read(read, any_blocks, times):
    counts = np.random.default_rng(0).integers(0, 10, 300)
    frame = FRAME.assign(time=times, count=counts, shift=["day"] * 200 + ["night"] * 100)
    assert_array_equal(read(csv(frame), time="time").times, times)


def test_too_many_tags_are_refused(read, monkeypatch):
    monkeypatch.setattr(long, "MOST_SENSORS", 2)
    with pytest.raises(InputError, match="over 2 tags"):
        read(csv(narrow(FRAME)), tag="tag")


def test_a_feed_gives_a_row_when_the_next_begins_or_after_a_wait(feed, monkeypatch):
    monkeypatch.setattr(long, "WAIT_SECONDS", 0.5)
    lines = tables.json_lines(narrow(FRAME[:3])).splitlines(keepends=True)
    got = feed([*lines, *[""] * 50], pause=0.03, tag="tag")
    np.testing.assert_equal(got.values, {name: FRAME[name][:3].to_numpy() for name in SENSORS})
    sizes = [len(block) for block in got.blocks]
    assert sizes[-2:] == [0, 0]  # the last row did not wait for the feed to end


@orders
def test_a_whole_table_may_be_poured_through_a_pipe(feed, read, by):
    text = csv(narrow(FRAME, by))
    pieces = [text[start : start + 4096] for start in range(0, len(text), 4096)]
    assert_same(feed(pieces, tag="tag"), read(csv(FRAME)))


@pytest.mark.parametrize(
    ("by", "options", "message"),
    [("time", {}, "--tag tag"), ("tag", {"tag": "tag"}, "file's name")],
)
def test_a_feed_that_cannot_be_judged_as_it_comes_is_refused(feed, by, options, message):
    lines = csv(narrow(FRAME[:25], by)).splitlines(keepends=True)
    with pytest.raises(InputError, match=message):
        feed(["".join(lines[:3]), *[""] * 50, *lines[3:]], **options)


@orders
def test_the_command_finds_the_same_incidents_wide_or_long(tmp_path, by):
    frame = sparse(table(1200, faults=[(700, 760)]))
    wide = invoke("monitor", tables.write(tmp_path, "wide.csv", csv(frame)), "--json")
    path = tables.write(tmp_path, "long.csv", csv(narrow(frame, by)))
    got = events(invoke("monitor", path, "--tag", "tag", "--json").stdout)
    assert "flow" in [next(iter(event["causes"])) for event in got]
    assert tables.outline(got) == tables.outline(events(wide.stdout))
