import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from onlinesvdd.cli.clock import Clock
from onlinesvdd.cli.console import InputError
from onlinesvdd.cli.state.consumed import Mark, find_seen, fingerprints
from tests.cli import tables
from tests.cli.tables import SENSORS, SPELLINGS, csv, table


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_same_table(read, any_blocks, name):
    frame = table()
    got = read(SPELLINGS[name](frame), name)
    assert sorted(got.values) == SENSORS
    for sensor in SENSORS:
        assert_array_equal(got.values[sensor], frame[sensor])
    assert_allclose(got.times, tables.seconds(frame), rtol=0, atol=1e-6)
    assert got.skipped == {"totals.csv": [302], "signed below.csv": [302, 307]}.get(name, [])


def test_stray_words_are_counted_and_the_column_keeps_working(read, any_blocks):
    frame = table().astype({"flow": object})
    frame.loc[[0, 7, 200, 201, 250], "flow"] = ["Bad", "#N/A", "inf", None, "approx 3"]
    got = read(csv(frame))
    assert np.flatnonzero(np.isnan(got.values["flow"])).tolist() == [0, 7, 200, 201, 250]
    assert got.table.flaws() == [
        "Cells that are no number, taken as not measured: 4 in flow ('Bad')."
    ]
    assert got.table.caveat() is None


@pytest.mark.parametrize("save", [tables.parquet, tables.json_lines])
def test_a_typed_nan_is_an_empty_cell(read, save):
    got = read(save(table().assign(flow=[1.5, np.nan] * 150)))
    assert np.isnan(got.values["flow"]).sum() == 150
    assert not got.table.flaws()


def test_blanks_in_aligned_columns_lose_only_their_own_rows(read):
    frame = table().assign(pressure=lambda it: it["pressure"].mask(it.index % 100 == 7))
    got = read(frame.to_string(index=False, na_rep=""))
    assert got.skipped == [9, 109, 209]
    assert_array_equal(got.values["rpm"], frame.dropna()["rpm"])


def test_a_sensor_that_starts_late_joins_in(read, any_blocks):
    frame = table().astype({"flow": object, "rpm": object})
    frame.loc[:199, "flow"], frame.loc[:199, "rpm"] = "Bad", None
    got = read(csv(frame))
    for name in ("flow", "rpm"):
        assert_array_equal(got.values[name][200:], table()[name][200:])


def test_it_says_what_it_uses_and_leaves_out(read):
    notes = ["fine", "12", "noisy"] * 100
    got = read(csv(table().assign(note=notes, label=0, id=range(300))), ignore="LABEL")
    assert got.said.splitlines() == [
        "Time: time (dates)",
        "Sensors: flow, pressure, rpm",
        "Left out: note (text), label (ignored), id (a counter)",
        "The rows take turns by note. To watch each apart, give --key note.",
    ]


def test_names_may_hold_commas_and_repeat(read):
    text = "T, C;P, bar;x;x\n1,5;2,5;1;2\n1,7;2,8;3;4\n"
    assert list(read(text).values) == ["t, c", "p, bar", "x", "x (4)"]
    assert list(read(text, columns="T, C,x").values) == ["t, c", "x"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1.5,2\n2.5,3\n", {"column 1": [1.5, 2.5], "column 2": [2, 3]}),
        ("21.5\n\n22\n", {"column 1": [21.5, 22]}),
        ("0,1\n1.5,2\n2.5,3\n", {"0": [1.5, 2.5], "1": [2, 3]}),
        (",a\n0,1.5\n1,2.5\n", {"a": [1.5, 2.5]}),
        ("time,101,102\n2024-01-01,1,2\n2024-01-02,3,4\n", {"101": [1, 3], "102": [2, 4]}),
        ('"a\n[m]",b\n1,2\n', {"a [m]": [1], "b": [2]}),
        ("t,v\n0,1\n0.1,2\n", {"v": [1, 2]}),
        ("a,b\n1,\n,2\n3,\n", {"a": [1, np.nan, 3], "b": [np.nan, 2, np.nan]}),
        ("a,b\nBad,Bad\n1,2\n", {"a": [np.nan, 1], "b": [np.nan, 2]}),
        ("ip,v\n10.0.0.1,4\n10.100.100.100,5\n", {"v": [4, 5]}),
        ("*,^a$\n1,2\n", {"* ": [1], "^a$ ": [2]}),
        ('{"t":21.5,"h":40}\n', {"t": [21.5], "h": [40]}),
        ('{"flow":1}\n{"Flow":2}\n{"flow":3}\n', {"flow": [1, 2, 3]}),
        ("T,on\n21,TRUE\n22,false\n", {"t": [21, 22], "on": [1, 0]}),
        ("a;b\n1,234;2\n1,235;3\n", {"a": [1.234, 1.235], "b": [2, 3]}),
        ('a,b\n"1,234",0.5\n"1,235",3\n', {"a": [1234, 1235], "b": [0.5, 3]}),
        ('{"a":{"b":1},"c":true}\n{"a":{"b":2},"d":[1]}\n', {"a.b": [1, 2], "c": [1, np.nan]}),
    ],
)
def test_small_tables(read, text, expected):
    np.testing.assert_equal(read(text).values, expected)


@pytest.mark.parametrize(
    ("late", "name", "value"),
    [('{"a":1,"b":7}', "b", 7), ('{"a":1.5}', "a", 1.5), ('{"a":"2.5"}', "a", 2.5)],
)
def test_json_may_change_its_keys_and_types_late(read, late, name, value):
    assert read('{"a":1}\n' * 500 + late + "\n").values[name][-1] == value


def test_malformed_lines_are_skipped_by_number(read, any_blocks):
    lines = csv(table()).splitlines()
    lines[100], lines[150], lines[200] = "2024-03-15,1", lines[150] + ",9", 'oops,"1,2,3'
    lines[250] = "never" + lines[250][19:]
    got = read("\n".join(lines))
    assert got.skipped == [101, 151, 201, 251]
    assert_array_equal(got.values["rpm"], table()["rpm"].drop([99, 149, 199, 249]))


def test_two_stray_quotes_far_apart_swallow_no_rows(read):
    assert len(read('a,note\n1,"\n' + "2,\n" * 1500 + '3,"\n').values["a"]) == 1502


def test_a_short_line_is_not_hidden_by_a_long_one(read):
    assert read("a,b\n" + "1,2\n" * 5 + "3\n4,5,6\n").skipped == [7, 8]


def test_malformed_json_lines_are_skipped_by_number(read):
    lines = tables.json_lines(table()).splitlines()
    lines[0], lines[99], lines[150] = "hello", lines[99][:30], "[1, 2]"
    assert read("\n".join(lines)).skipped == [1, 100, 151]


def test_an_empty_time_repeats_the_last(read):
    got = read("time,a\n5,1\n,2\n,3\n8,4\n")
    assert got.times.tolist() == [5, 5, 5, 8]
    assert got.table.clock is Clock.SECONDS


def test_a_mode_named_max_is_no_row_of_totals(read, any_blocks):
    frame = table()
    frame.insert(0, "mode", ["eco"] * 150 + ["max"] * 150)
    got = read(csv(frame) + "Min,,1,1,1\nAverage,,2,2,2\n")
    assert got.skipped == [302, 303]
    assert_array_equal(got.values["rpm"], frame["rpm"])


def test_names_that_differ_only_in_case_are_told_apart(read):
    assert read("P,p,a\n1,2,3\n", ignore="p").table.sensors == ["P", "a"]
    assert read("P,p,a\n1,2,3\n", columns="p,A").table.sensors == ["p", "a"]


@pytest.mark.parametrize("name", ["time", "Date"])
def test_a_spreadsheets_days_are_not_told_from_seconds_by_guessing(read, name):
    seconds = 1_710_460_680 + np.arange(300)
    days = (seconds / 86400 + 25569).round(10)
    text = csv(table().assign(time=days).rename(columns={"time": name}))
    with pytest.raises(InputError, match="--time-format excel or --time-format seconds"):
        read(text)
    assert_array_equal(read(text, time_format="excel").times, seconds)
    assert_array_equal(read(text, time_format="seconds").times, days)


@pytest.mark.parametrize("step", [1, 0.01])
def test_round_seconds_of_the_same_size_need_no_option(read, step):
    text = csv(table().assign(time=45_365 + step * np.arange(300)))
    assert read(text).table.clock is Clock.SECONDS


def test_keys_stay_text(read):
    assert read("m,a\n007,1\n7,2\n,3\n", key="M").keys == ["007", "7"]


def test_midnight_tells_day_from_month(read, any_blocks):
    frame = table(start="2024-03-04 23:56:00")
    for layout in ("%d/%m/%Y %H:%M:%S", "%m/%d/%Y %H:%M:%S", "%y-%m-%d %H:%M:%S"):
        assert_array_equal(read(csv(frame, date_format=layout)).times, tables.seconds(frame))


@pytest.mark.parametrize("layout", ["%y/%m/%d %H:%M", "%d/%m/%y %H:%M", "%Y%m%d%H%M"])
def test_short_dates_of_a_log_that_passes_midnight(read, layout):
    frame = table().assign(time=pd.date_range("2024-03-14 21:00", periods=300, freq="min"))
    frame["time"] = frame["time"].dt.as_unit("us")
    assert_array_equal(read(csv(frame, date_format=layout)).times, tables.seconds(frame))


def test_a_short_date_with_slashes_has_its_year_last_unless_the_log_shows_otherwise(read):
    assert read("time,a\n14/03/24,1\n").times == [pd.Timestamp("2024-03-14").timestamp()]


@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        ("3 Sept 2024 14:05", "2024-09-03 14:05"),
        ("September 3rd, 2024 at 2:05 PM", "2024-09-03 14:05"),
        ("Mar 14 24 08:05", "2024-03-14 08:05"),
        ("2024-03-14 00:05:00 AM", "2024-03-14 00:05"),
        ("23/09/2024 2:05:00 p. m.", "2024-09-23 14:05"),
        ("23/09/2024 14h05", "2024-09-23 14:05"),
        ("14:05:00 23.09.2024", "2024-09-23 14:05"),
        ("2024-267 14:05", "2024-09-23 14:05"),
        ("2024-09-23-14:05", "2024-09-23 14:05"),
        ("2024-09-23 14:05-05:30", "2024-09-23 19:35"),
        ("2024-09-23 14:05 GMT+2", "2024-09-23 12:05"),
        ("Mon Sep 23 2024 14:05:00 GMT+0200 (Central European Summer Time)", "2024-09-23 12:05"),
    ],
)
def test_a_date_shows_its_own_pattern(read, cell, moment):
    assert read(f"when;a\n{cell};1\n").times.tolist() == [pd.Timestamp(moment).timestamp()]


@pytest.mark.parametrize("cell", ["%d %p", "{0}{5}", "2024-03-14T%d", "2024-03-"])
def test_a_cell_that_looks_like_a_pattern_is_skipped(read, cell):
    assert read(f"time,a\n2024-03-14,1\n{cell},2\n2024-03-15,3\n").skipped == [3]


def test_a_column_may_change_its_spelling(read):
    cells = ["13.01.1970 00:01", "14.01.70", "1970-01-15T00:00:01", "16 Jan 1970 1:00 AM"]
    got = read("time,a\n" + "".join(f"{cell},1\n" for cell in cells))
    assert (got.times - 86_400 * np.arange(12, 16)).tolist() == [60, 0, 1, 3600]


def test_options_settle_what_is_ambiguous(read):
    assert read("time,a\n02/01/1970,1\n", dates="dmy").times == [86400]
    assert read("time,a\n01/02/1970,1\n", dates="mdy").times == [86400]
    assert read("a\tb\n1,234\t1\n", decimal=",").values["a"] == [1.234]
    assert read("a\tb\n1,234\t1\n", decimal=".").values["a"] == [1234]
    assert read("a,b\n1,2\n".encode("utf-16"), encoding="utf-16").values["b"] == [2]


@pytest.mark.parametrize(
    ("content", "wanted", "message"),
    [
        ("Title\ntime,a\n01/02/2024 10:00,1\n", {}, "Line 3.*'01/02/2024 10:00'.*--dates dmy"),
        ("a\tb\n1\t1\n1,234\t1\n", {}, "Line 3.*'1,234'.*--decimal"),
        ("time,a\n2024-01-01,1,5\n2024-01-02,2,5\n", {}, "Line 1 names 2 columns"),
        ("value\n1,5\n2,5\n", {}, "Line 1 names 1 column"),
        (csv(table()[::-1]), {}, "Time runs backwards"),
        ("a,b\n1,2\n", {"time": "when"}, "--time.*'when'.*a, b"),
        ("a,b,c,d\n1,2,3,4\n", {"time": "a,b,c"}, "'1 2 3' in a, b, c.*--time-format"),
        ("a,b\nx,2\n", {"time": "a"}, "Line 2: 'x'"),
        ("a,b\n1,2\n", {"ignore": "a,c"}, "--ignore.*'c'"),
        ("a,b\n1,2\n" + "x\n" * 20, {}, "Line 3 and most others"),
        ("m,a\nx,1\n" + ",2\n" * 20, {"key": "m"}, "Line 3 and most others.*no m"),
        (
            "time,a\n" + "".join(f"{day}/01/2024,1\n" for day in range(1, 32)),
            {"dates": "mdy"},
            "Line 14 and most others.*'13/01/2024' is not a time",
        ),
        ("a,b\n1,22\n", {"encoding": "utf-16"}, "is not utf-16 text"),
        ("a,b\n" * 9, {}, "no rows of numbers"),
        ("a,b\n1,2\n", {"keep": ("c",)}, "there is no column 'c'"),
        ("time,a\n1,950 W\n2,1.02 kW\n", {}, "Line 3: the unit of a changes from 'W' in '1.02 kW'"),
        ("time,a\n14 03 2030 00:00,1\n", {}, "Line 2: '14 03 2030 00:00'.*--time-format"),
        ("Zeit,a\n14 03 2030 00:00,1\n", {}, "--time-format"),
        ("time,a\n2030-03-14,1\n", {"time_format": "%d %m %Y"}, "Line 2.*--time-format"),
        ("time,a\n2030-03-14,1\n", {"time_format": "%Q"}, "--time-format"),
        (tables.workbook(A=[["a"], [1]], B=[["a"], [2]]), {}, "--sheet: A, B"),
        (tables.workbook(A=[["a"], [1]]), {"sheet": "C"}, "'C'.*--sheet: A"),
        ("time,a\n1,2\n".encode("utf-16"), {}, "--encoding utf-16"),
        (b"PK\x03\x04\x14\x00", {}, "workbook"),
        (b"PAR1 and no more", {}, "Cannot read"),
        ('[\n {"a": 1},\n {"a": 2}\n]\n', {}, "one JSON document"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named(read, content, wanted, message):
    with pytest.raises(InputError, match=message):
        read(content, **wanted)


def mark_of(blocks):
    mark = Mark()
    for block in blocks:
        mark.extend(fingerprints(block), block.unfinished)
    return mark


@pytest.mark.parametrize("name", ["plain.csv", "reversed.csv", "objects.jsonl", "table.parquet"])
def test_a_file_that_starts_with_the_marked_rows_is_known(read, any_blocks, name):
    mark = mark_of(read(csv(table()[:170])).blocks)
    assert find_seen(read(SPELLINGS[name](table()), name).blocks, [mark]).rows == 170


def test_other_rows_are_not_taken_for_the_marked_ones(read, any_blocks):
    frame = table()
    mark = mark_of(read(csv(frame[:170])).blocks)
    edited = frame.copy()
    edited.loc[169, "rpm"] += 0.001
    swapped = frame.rename(columns={"flow": "rpm", "rpm": "flow"})
    for other in (edited, swapped, frame[:169], frame[1:], table(start="2025-01-01")):
        assert find_seen(read(csv(other)).blocks, [mark]) is None


def test_a_last_line_that_was_half_written_does_not_hide_the_rest(read):
    mark = mark_of(read(csv(table()[:170])[:-4]).blocks)
    assert find_seen(read(csv(table())).blocks, [mark]).rows == 170


@pytest.mark.parametrize(
    ("names", "entry", "time"),
    [
        ("Name,Range,Gain", "ch{},10,1.0", False),
        ("Channel,Range,Gain", "{},10,1.0", True),
        ("Channel,Name,Range,Unit,Gain", "10{0},ch{0},10,V,1.0", True),
    ],
)
@pytest.mark.parametrize("length", [2, 8])
def test_a_list_of_channels_is_a_title_to_a_table_with_no_dates(read, names, entry, time, length):
    frame = table().assign(time=np.arange(300) / 2)
    text = csv(frame if time else frame[SENSORS])
    result = read("\n".join([names, *map(entry.format, range(length)), "", text]))
    assert list(result.values) == SENSORS
    assert result.values["flow"].tolist() == frame["flow"].tolist()
    assert not time or result.times.tolist() == frame["time"].tolist()
