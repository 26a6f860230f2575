"""Several files, headers that change, workbooks, Parquet's types, and what else a block holds."""

import datetime as dt
import decimal
import io
import json
import re
import subprocess
import time
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyarrow import parquet

from onlinesvdd.cli.console import InputError
from onlinesvdd.cli.reading import formats
from onlinesvdd.cli.reading.periods import read_periods
from tests.cli import tables
from tests.cli.process import PATIENCE, started, wait_until
from tests.cli.servers import mosquitto
from tests.cli.tables import SENSORS, csv, table
from tests.tools import require_tool

FRAME = table()
MANUAL = Path(__file__).parents[3] / "docs" / "reading.md"


def assert_holds(got, frame=FRAME):
    assert sorted(got.values) == sorted(frame.columns.drop("time"))
    for name in got.values:
        assert_array_equal(got.values[name], frame[name])
    assert_allclose(got.times, tables.seconds(frame), rtol=0, atol=1e-6)
    assert not got.skipped


def test_a_new_header_may_add_and_drop_sensors(read, any_blocks):
    later = FRAME[100:].drop(columns="rpm").assign(heat=20.5, level=3)
    got = read(csv(FRAME[:100]) + csv(later))
    assert_holds(got, pd.concat([FRAME[:100], later]))
    assert "New sensors from line 103 on: heat, level" in got.said


@pytest.mark.parametrize("at", [2, 20, 250])
@pytest.mark.parametrize("names", [["time", "x"], ["Zeit", "x", "y", "z"], [*FRAME, "x"]])
def test_no_row_is_lost_wherever_the_header_changes(read, at, names):
    later = FRAME[at:].assign(more=1.5).iloc[:, : len(names)].set_axis(names, axis=1)
    got = read(csv(FRAME[:at]) + csv(later))
    assert_holds(got, pd.concat([FRAME[:at], later.rename(columns={"Zeit": "time"})]))


def test_a_line_of_units_does_not_name_the_sensors(read):
    assert list(read("flow,head\nlpm,bar\n1,2\n").values) == ["flow", "head"]
    assert list(read("Site,North\nflow,head\n1,2\n").values) == ["flow", "head"]


@pytest.mark.parametrize("unit", ["V", " m/s2", " \u00b5g/m\u00b3", " deg C", "%RH", " mm/s RMS"])
def test_units_of_many_shapes(read, unit):
    assert read(f"a,b\n1.5{unit},1e3\n-2.5e-1{unit},2e3\n").values["a"].tolist() == [1.5, -0.25]


@pytest.mark.parametrize("end", ["\n", ""])
@pytest.mark.parametrize(
    ("footer", "skipped"),
    [
        ("Total,1,2", [302]),
        ("Channel,Min,Mean,Max\nflow,1,2,3\nrpm,4,5,6", [303, 304]),
        (f"Statistic,{','.join(SENSORS)}\nCount,300,300,300\nSum,9600,375,435000", [303, 304]),
    ],
)
def test_totals_are_skipped_in_a_table_with_no_time(read, any_blocks, footer, skipped, end):
    got = read(csv(FRAME[SENSORS]) + footer + end)
    assert got.skipped == skipped
    assert_array_equal(list(got.values.values()), FRAME[SENSORS].T)


@pytest.mark.parametrize("end", ["\n", ""])
@pytest.mark.parametrize("above", [[], ["Totals"], ["Totals,,,"], [",32,1.25,1450"]])
def test_totals_with_no_label_are_skipped_below_the_last_time(read, any_blocks, above, end):
    got = read(csv(FRAME) + "\n".join([*above, ",9600,375,435000"]) + end)
    assert got.skipped == list(range(302, 303 + len(above)))
    assert_array_equal(list(got.values.values()), FRAME[SENSORS].T)


@pytest.mark.parametrize("every", [5, 300])
def test_a_logger_that_stamps_some_rows_loses_none_at_the_end(read, any_blocks, every):
    got = read(csv(FRAME.assign(time=FRAME["time"][::every])))
    assert not got.skipped
    assert_array_equal(list(got.values.values()), FRAME[SENSORS].T)


def test_sensors_named_by_number_follow_their_header(read):
    got = read("time,101,102\n2024-01-01,1,2\ntime,102,101\n" + "2024-01-02,4,3\n" * 3)
    np.testing.assert_equal(got.values, {"101": [1, 3, 3, 3], "102": [2, 4, 4, 4]})


@pytest.mark.parametrize(
    "line", ["Logger restarted", "flow,replaced", "#it,was,off,today", "TS,l/s,kPa,1/min"]
)
def test_a_remark_is_no_header(read, line):
    got = read(csv(FRAME[:100]) + line + "\n" + csv(FRAME[100:], header=False))
    assert got.skipped == [102]
    assert_array_equal(got.values["flow"], FRAME["flow"])


STRAYED = {
    "dates": FRAME,
    "seconds": FRAME.assign(time=np.arange(300) + 1_710_460_680),
    "no time": FRAME[SENSORS].assign(heat=20.5),
    "empty last column": FRAME.assign(spare=None),
}


@pytest.mark.parametrize("lost", [0, 1, 3])
@pytest.mark.parametrize("padding", ["", ","])
@pytest.mark.parametrize("kind", STRAYED)
def test_a_stray_line_of_too_few_names_renames_no_column(read, kind, lost, padding):
    frame = STRAYED[kind]
    names = list(frame.columns.delete(lost))

    def with_line(names):
        return f"{csv(frame[:100])}{','.join(names)}{padding}\n{csv(frame[100:], header=False)}"

    got, clean = read(with_line(names)), read(csv(frame))
    np.testing.assert_equal((got.values, got.times), (clean.values, clean.times))
    with pytest.raises(InputError, match=f"Line 102 names {len(names)} columns"):
        read(with_line(names[::-1]))


def test_a_stray_line_of_names_does_not_end_a_feed(feed):
    got = feed(["time,a,b\n", "1,5,6\n", "a,b\n", "2,7,8\n", "3,9,10\n", "a,b\n", "4,1,2\n"])
    np.testing.assert_equal(got.values, {"a": [5, 7, 9, 1], "b": [6, 8, 10, 2]})


def test_a_sheet_pads_a_header_that_drops_a_sensor(read):
    later = FRAME[100:].drop(columns="flow")
    got = read(tables.workbook(Log=tables.rows_of(FRAME[:100]) + tables.rows_of(later)))
    assert_holds(got, pd.concat([FRAME[:100], later]))


@pytest.mark.parametrize("sensors", [SENSORS, SENSORS[:1]])
def test_labview_leaves_out_the_cell_of_an_empty_comment(read, any_blocks, sensors):
    def setting(name, value):
        return "\t".join([name, *[value] * len(sensors), ""])

    frame = FRAME[sensors].set_axis(np.arange(300) / 10)
    rows = frame.to_csv(sep="\t", header=False).splitlines()
    rows[0] += "\tcold start"
    title = ["LabVIEW Measurement\t", "Writer_Version\t2", "Time_Pref\tAbsolute", "\t"]
    title += [setting("Samples", "300"), setting("X_Dimension", "Time"), setting("X0", "0.0E+0")]
    header = "\t".join(["X_Value", *sensors, "Comment"])
    got = read("\n".join([*title, "***End_of_Header***\t\t", header, *rows]))
    np.testing.assert_equal(got.values, {name: frame[name].to_numpy() for name in sensors})
    assert_allclose(got.times, frame.index)


@pytest.mark.parametrize("has_x", [True, False])
@pytest.mark.parametrize("sensors", [SENSORS, SENSORS[:2], SENSORS[:1]])
def test_the_settings_of_a_labview_segment_are_no_rows(read, any_blocks, sensors, has_x):
    lines = ["LabVIEW Measurement\t", "Writer_Version\t2", "***End_of_Header***\t"]
    for start, stop in ((0, 100), (100, 120), (120, 300)):
        settings = {"Samples": stop - start, "Time": f"10:00:{start // 10:02}.5", "X0": start / 10}
        lines += ["", f"Channels\t{len(sensors)}" + "\t" * (len(sensors) - 1)]
        lines += [name + f"\t{value}" * len(sensors) for name, value in settings.items()]
        lines += ["***End_of_Header***\t", "\t".join(["X_Value", *sensors, "Comment"])]
        part = FRAME[sensors][start:stop]
        part.index = part.index / 10 if has_x else [""] * len(part)
        lines += part.to_csv(sep="\t", header=False).splitlines()
    got = read("\n".join(lines))
    np.testing.assert_equal(got.values, {name: FRAME[name].to_numpy() for name in sensors})
    assert not got.skipped


def test_a_logger_writes_the_cells_of_its_events_only_when_they_happen(read, any_blocks):
    lines = csv(FRAME).splitlines()
    lines[0] += ',"Coupler Detached (LGR S/N: 7)","Stopped (LGR S/N: 7)"'
    lines[1] += ",Logged"
    lines[-1] += ",,Logged"
    assert_holds(read("\n".join(['"Plot Title: 7"', *lines])))
    lines[50] = lines[50].rpartition(",")[0]
    lines[100] += ",,Logged"
    lines.insert(100, lines[0].partition(",")[2])
    got = read("\n".join(lines))
    assert got.skipped == [51]
    assert_array_equal(got.values["rpm"], FRAME["rpm"].drop(49))


@pytest.mark.parametrize("separator", ["\t", ", ", " "])
def test_a_date_and_its_time_do_not_make_up_for_a_missing_comment(read, separator):
    assert_holds(read(csv(FRAME).replace("\n", ",Comment\n", 1).replace(",", separator)))


def test_a_feed_may_have_a_comment_in_its_first_row_only(feed):
    got = feed(["time,a,Comment\n", "1,5,start\n", "2,6\n", "3,7\n"], pause=0.1)
    assert got.values["a"].tolist() == [5, 6, 7]


@pytest.mark.parametrize("header", ["time,a,b,c", "time,a,b,c,Comment", "time,Temp, C,RH, %"])
def test_rows_that_may_lack_any_sensor_are_refused(read, header):
    with pytest.raises(InputError, match=r"Line 1 names \d columns, but the rows below have 3"):
        read(f"{header}\n1,5,6\n2,7,8\n")


def test_a_feed_may_change_its_header_and_break_off_inside_a_cell(feed):
    pieces = ["time,a,note\n", "1,5,x\n", '2,6,"one\n', 'two"\n', "note,a,time\n", "y,7,3\n"]
    got = feed(pieces)
    assert got.values["a"].tolist() == [5, 6, 7]
    assert got.times.tolist() == [1, 2, 3]


@pytest.mark.parametrize("groups", ["time,Pump,,Fan,", ",Pump,Pump,Fan,Fan"])
def test_names_that_repeat_take_those_of_their_groups(read, groups):
    got = read(f"{groups}\n,flow,heat,flow,heat\n2024-01-01,1,2,3,4\n")
    assert list(got.values) == ["pump flow", "pump heat", "fan flow", "fan heat"]


def test_spaces_may_part_a_table_with_no_header(read):
    got = read("1 1 -0.07 100.0  \n1 2  0.19 100.5  \n", key="column 1")
    np.testing.assert_equal(list(got.values.values()), [[1, 2], [-0.07, 0.19], [100, 100.5]])


def test_a_unit_that_changes_late_is_refused_too(read, any_blocks):
    text = tables.with_units(FRAME[:200]) + tables.with_units(FRAME[200:]).replace("m3/h", "l/s")
    with pytest.raises(InputError, match="Line 203: the unit of flow"):
        read(text)
    assert list(read(text, ignore="flow").values) == ["pressure", "rpm"]


def test_codes_and_second_dates_are_no_numbers_with_units(read):
    got = read("time,a,bay,due\n1,5,1A,14 Mar 2030\n2,6,2B,15 Apr 2030\n", time="time")
    assert list(got.values) == ["a"]


@pytest.mark.parametrize(
    "pattern", ["%d %m %Y %H:%M:%S", "%Y_%j_%H%M%S", "%d|%m|%y %H:%M:%S,%f", "%H.%M.%S %d %m %Y"]
)
def test_a_pattern_reads_any_spelling(read, any_blocks, pattern):
    text = csv(FRAME.rename(columns={"time": "when"}), date_format=pattern)
    assert_holds(read(text, time_format=pattern))


@pytest.mark.parametrize("pattern", ["%Y-%m-%dT%H:%M:%S%z", "%d %b %Y %H:%M %z", None])
def test_offsets_follow_daylight_saving(read, pattern):
    times = pd.date_range("2024-03-10 05:00", periods=4, freq="h", tz="UTC")
    frame = pd.DataFrame({"time": times.tz_convert("America/New_York"), "a": 1.0})
    got = read(csv(frame, date_format=pattern) if pattern else frame.to_parquet())
    assert got.offsets.tolist() == [-18_000, -18_000, -14_400, -14_400]
    assert got.times.tolist() == [time.timestamp() for time in times]
    assert read(csv(FRAME)).offsets is None


def test_files_of_any_format_are_one_stream(read, any_blocks):
    parts = [
        csv(FRAME[:50]),
        csv(FRAME[:0]),
        csv(FRAME[50:100][FRAME.columns[::-1]], sep=";", decimal=",", date_format="%d.%m.%Y %T"),
        tables.parquet(FRAME[100:150].rename(columns=str.title)),
        tables.json_lines(FRAME[150:200]),
        tables.workbook(Log=tables.rows_of(FRAME[200:])),
    ]
    got = read(parts)
    assert_holds(got)
    assert (np.diff([block.done for block in got.blocks]) >= 0).all()


def test_a_later_file_settles_the_dates_of_an_earlier_one(read):
    got = read(["time,a\n01/02/1970,1\n", "time,a\n13/02/1970,1\n"])
    assert got.times.tolist() == [31 * 86400, 43 * 86400]


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ([csv(FRAME[150:]), csv(FRAME[:150])], "1.csv: it starts no later.*oldest first"),
        ([csv(FRAME), csv(FRAME.assign(flow=1.0))], "1.csv.*other machines"),
        ([csv(FRAME[:9]), csv(FRAME[9:], date_format="%FT%TZ")], "1.csv.*without a zone to"),
        ([csv(FRAME[:9]), csv(FRAME[9:][SENSORS])], "1.csv: Line 2: no time"),
    ],
    ids=["out of order", "two machines", "zones", "no time"],
)
def test_files_that_are_no_one_stream_are_refused(read, parts, message):
    with pytest.raises(InputError, match=message):
        read(parts)


def test_each_machine_may_have_its_own_file(read):
    got = read([csv(FRAME.assign(machine=name)) + "x\n" for name in "ab"], key="machine")
    assert got.keys == ["a"] * 300 + ["b"] * 300
    assert "1.csv" in [reason for block in got.blocks for _, reason in block.skipped][-1]


def test_a_sheet_is_chosen_by_name_and_its_rows_keep_their_numbers(read):
    rows = [[], ["Pump\n7"], ["time", "m", "a"], [1, 7, 0.5], ["soon", 7, 1], [3, 7, "=1/0"]]
    got = read(tables.workbook(Other=[["a"], [1]], Log=[*rows, [4, 8, 2]]), sheet="log", key="m")
    assert got.skipped == [5]
    assert got.keys == ["7", "7", "8"]


def arrow_file(**columns):
    arrays = {name: pa.array(FRAME[name]) for name in FRAME} | columns
    parquet.write_table(pa.table(arrays), out := io.BytesIO())
    return out.getvalue()


def repeated(value, kind=None):
    return pa.array([value] * len(FRAME), kind)


def test_parquet_columns_of_every_type_are_read_or_left_out(read):
    content = arrow_file(
        flow=pa.array([decimal.Decimal(str(value)) for value in FRAME["flow"]]),
        uptime=pa.array(FRAME["time"] - FRAME["time"][0]),
        settings=repeated('{"mode": 1}', pa.json_()),
        month=pa.array(FRAME["time"].dt.to_period("M")),
        minute=pa.array(FRAME["time"].dt.to_period("min")),
        blob=repeated(b"\xff\x00"),
        huge=repeated(decimal.Decimal(1), pa.decimal256(50, 2)),
        clock=repeated(dt.time(1, 2)),
        day=repeated(dt.date(2024, 1, 1)),
        spectrum=repeated([1.0, 2.0]),
        labels=repeated([("a", 1)], pa.map_(pa.string(), pa.int8())),
        nothing=pa.nulls(len(FRAME)),
        site=repeated("north").dictionary_encode(),
    )
    assert_holds(read(content))


def test_parquet_keys_and_times_of_rare_types(read):
    key = uuid.UUID(int=7 << 100 | 255)
    assert set(read(arrow_file(m=repeated(key.bytes, pa.uuid())), key="m").keys) == {str(key)}
    assert set(read(arrow_file(m=repeated(b"pump")), key="m").keys) == {"pump"}
    assert_holds(read(arrow_file(time=pa.array(FRAME["time"].dt.to_period("s")))))
    elapsed = read(arrow_file(time=pa.array(FRAME["time"] - FRAME["time"][0])))
    assert_array_equal(elapsed.times, np.arange(300))
    latency = pa.array(pd.to_timedelta(FRAME["flow"], "ms"))
    epoch = arrow_file(time=pa.array(tables.seconds(FRAME)), latency=latency)
    assert_holds(read(epoch))
    assert_holds(read(epoch, columns="flow"), FRAME[["time", "flow"]])
    assert not read(epoch, ignore="time,flow,pressure,rpm,latency").values
    for zone, east in (("+05:30", 19_800), ("-03:00", -10_800)):
        got = read(arrow_file(time=pa.array(FRAME["time"]).cast(pa.timestamp("us", zone))))
        assert_holds(got)
        assert set(got.offsets) == {east}


@pytest.mark.parametrize(
    ("value", "options"),
    [(b"blob", {}), ([1.0], {}), (1.5, {"ignore": "x"}), (1.5, {"columns": "flow,pressure,rpm"})],
)
def test_an_unused_parquet_column_is_never_decoded(read, value, options):
    content = bytearray(arrow_file(x=repeated(value)))
    chunk = parquet.read_metadata(io.BytesIO(content)).row_group(0).column(4)
    start = chunk.dictionary_page_offset
    content[start : start + chunk.total_compressed_size] = b"\xff" * chunk.total_compressed_size
    assert_holds(read(bytes(content), **options))


def test_parquet_text_is_decoded_only_until_it_is_known_as_text(read, monkeypatch):
    monkeypatch.setattr(formats, "BLOCK_CELLS", 50)
    got = read(arrow_file(note=pa.array(["fine"] * 10 + ["1"] * 290)))
    assert_holds(got)


def test_prometheus_is_refused_with_a_command_that_converts_it(read, tmp_path):
    result = [
        {
            "metric": {"__name__": name},
            "values": list(zip(tables.seconds(FRAME), map(str, FRAME[name]), strict=True)),
        }
        for name in SENSORS
    ]
    answer = {"status": "success", "data": {"resultType": "matrix", "result": result}}
    with pytest.raises(InputError, match="--tag tag") as refusal:
        read(json.dumps(answer), "an answer.json")
    require_tool("jq")
    subprocess.run(re.search("`(.*)`", refusal.value.message)[1], shell=True, cwd=tmp_path)
    assert_holds(read((tmp_path / "rows.jsonl").read_text(), tag="tag"))


def test_the_manuals_mqtt_example_delivers_pretty_printed_payloads(read, tmp_path):
    example = re.search(r"-F (\S+) .*\n.*--key (\S+) --ignore (\S+)", MANUAL.read_text())
    subscribe, publish = require_tool("mosquitto_sub"), require_tool("mosquitto_pub")
    payload = json.dumps({"flow": 32.1, "pressure": 1.25}, indent=2)
    with mosquitto(tmp_path) as (address, subscriptions):
        command = [subscribe, *address, "-F", example[1], "-C", 1]
        with started(command, stdout=subprocess.PIPE) as feed:
            wait_until(subscriptions)
            subprocess.run([publish, *address, "-m", payload], check=True)
            got = read(feed.communicate(timeout=PATIENCE)[0], key=example[2], ignore=example[3])
    np.testing.assert_equal(got.values, {"payload.flow": [32.1], "payload.pressure": [1.25]})
    assert got.times[0] == pytest.approx(time.time(), abs=PATIENCE)


def test_kept_columns_are_handed_on_and_not_watched(read, any_blocks):
    modes = ["RUNNING"] * 200 + ["STOPPED"] * 100
    got = read(csv(FRAME.assign(Mode=modes)), keep=("mode", "rpm"))
    assert list(got.values) == ["flow", "pressure"]
    assert got.kept == {"mode": modes, "rpm": FRAME["rpm"].tolist()}


@pytest.mark.parametrize(
    ("text", "caveat"),
    [
        (csv(FRAME) + "x\n" * 5, None),
        (csv(FRAME.assign(site="north", due="2024-05-01")), None),
        (csv(FRAME) + "x\n" * 100, "100 of 400 lines were skipped"),
        (csv(FRAME.assign(rpm="Bad")), "300 cells of rpm could not be read"),
        (csv(FRAME.assign(rpm="1450 (approx)")), "300 cells of rpm could not be read"),
        (csv(FRAME.assign(rpm=["1"] * 200 + ["off"] * 100)), "100 cells of rpm could not be read"),
    ],
    ids=range(6),
)
def test_a_run_that_lost_much_has_a_caveat(read, text, caveat):
    assert read(text).table.caveat() == caveat


def test_periods_are_read_in_the_times_of_the_log(read, tmp_path):
    def periods(text, log="time,a\n13/01/1970,1\n", **options):
        return read_periods(tables.write(tmp_path, "periods.csv", text), read(log, **options).table)

    text = "Key;End;Start\nnorth;03/01/1970;02/01/1970\n;1970-01-03 00:01;1970-01-03\n"
    assert periods(text) == [(86_400, 172_800, "north"), (172_800, 172_860, None)]
    assert periods("start,end\n") == []
    assert periods("start,end\n5,9\n", "a\n1\n") == [(5, 9, None)]
    spaced = {"log": "time,a\n13 01 1970 00:00,1\n", "time_format": "%d %m %Y %H:%M"}
    assert periods("start,end\n01 01 1970 00:01,01 01 1970 00:02\n", **spaced) == [(60, 120, None)]
    assert periods("start,end\n1970-01-01,1970-01-02\n", **spaced) == [(0, 86_400, None)]
    for text, message in {
        "start,end\nyesterday,today\n": "periods.csv",
        "start,end\n5,9\n": "periods.csv: it has elapsed time",
        "from,to\n1970-01-01,1970-01-02\n": "no column 'start'",
        "start,end\n1970-01-02,1970-01-01\n": "Line 2",
        "start,end\n1970-01-01,1970-01-02\n1970-01-03,\n": "Line 3",
    }.items():
        with pytest.raises(InputError, match=message):
            periods(text)


@pytest.mark.parametrize(
    ("heading", "pattern"),
    [
        ("Ch,001,002,003\nTag,flow,pressure,rpm\nUnit,L,kgf,Nm", "%Y/%m/%d %T"),
        ("CH/TAG,flow,pressure,rpm\nUNIT,L,kgf,Nm", "%Y/%m/%d %T"),
        ("Tag,flow,pressure,rpm\nTime,m3/h,kPa,1/min", "%Y/%m/%d %T"),
        (",Tag,flow,pressure,rpm\nDate,Time,m3/h,kPa,1/min", "%Y/%m/%d,%T"),
        (",Tag,flow,pressure,rpm\n,Unit,m3/h,kPa,1/min\nDate,Time,,,", "%Y/%m/%d,%T"),
    ],
)
def test_a_recorders_tags_name_the_sensors_and_not_their_units(read, heading, pattern):
    rows = csv(FRAME, header=False, date_format=pattern).replace('"', "")
    assert_holds(read(f"Model,GX20\n{heading}\n{rows}"))


@pytest.mark.parametrize("names", ["a,b,c", "t °c,rh %,v", "pump/flow,pump/heat,fan/flow"])
def test_names_below_a_title_are_not_taken_for_units(read, names):
    assert ",".join(read(f"Site,North,Hall,Bay\ntime,{names}\n1,2,3,4\n").values) == names


@pytest.mark.parametrize(
    ("before", "end", "options"),
    [
        ("1970-01-31T23:59:00Z", "1970-01-31T24:00:00Z", {}),
        ("31.01.1970 23:59", "31.01.1970 24:00", {}),
        ("1970-01-31 24:00:00.000", "1970-01-31 24:00:00.000", {}),
        ("31 01 1970 23:59", "31 01 1970 24:00", {"time_format": "%d %m %Y %H:%M"}),
    ],
)
def test_the_end_of_a_day_is_the_next_midnight(read, before, end, options):
    got = read(f"time,a\n{before},1\n{end},2\n{end.replace('24:00', '24:30')},3\n", **options)
    assert got.times[1:].tolist() == [31 * 86_400]
    assert got.skipped == [4]


@pytest.mark.parametrize(
    "pattern",
    [
        *("%d.%m.%Y %H.%M.%S", "%F %H-%M-%S", "%F_%T", "%F-%H.%M.%S.000000", "%d/%b/%Y:%T +0000"),
        *("%d-%b-%y %I.%M.%S.000 %p", "%m/%d/%Y %T:000", "DT#%F-%T", "%b %d %Y @ %T"),
        *("%Y%m%d,%H%M%S", "%d/%m/%Y,%H.%M.%S", "%F,%T:000", "%F,%TZ", "%F 00:00:00,%T"),
    ],
)
def test_a_time_of_day_is_read_whatever_parts_it(read, any_blocks, pattern):
    rows = csv(FRAME, header=False, date_format=pattern).replace('"', "")
    assert_holds(read("Date," * ("," in pattern) + "Time,flow,pressure,rpm\n" + rows))


def test_a_sign_may_stand_apart_from_its_number(read):
    assert read("a,b\n+ 1.5,1\n-  2.5,2\n+10.5,3\n").values["a"].tolist() == [1.5, -2.5, 10.5]


@pytest.mark.parametrize("name", ["SeqNo", "entry_id", "Scan Number", "Number"])
def test_the_numbers_of_records_are_no_sensor(read, name):
    assert_holds(read(csv(FRAME.reset_index(names=name))))


def test_a_time_of_day_needs_no_leading_zeros(read):
    got = read("Date,Time,a\n1970-01-01,0:0:5,1\n1970-01-01,0:10:5,2\n1970-01-01,1:2:30,3\n")
    assert got.times.tolist() == [5, 605, 3750]


@pytest.mark.parametrize("count", [1, 8])
@pytest.mark.parametrize(
    ("names", "cells"), [("Ch,Name,Unit", "x,V"), ("Ch,Low,Top,Gain", "0,5,1")]
)
def test_a_list_of_channels_above_the_table_is_a_title(read, names, cells, count):
    channels = "".join(f"{n},{cells}\n" for n in range(count))
    assert_holds(read(f"{names}\n{channels}\n{csv(FRAME)}"))


@pytest.mark.parametrize("options", [{}, {"time": "time"}])
def test_a_summary_below_the_table_is_skipped(read, options):
    got = read(csv(FRAME) + "Channel,Min,Max,Mean\nflow,1,3,2\nrpm,4,6,5\n", **options)
    assert got.skipped == [302, 303, 304]
    np.testing.assert_equal(got.values, {name: FRAME[name].to_numpy() for name in SENSORS})


def test_a_header_below_a_dated_title_is_no_line_of_units(read):
    title = "Start time,Site,Logger,Operator\n2024-03-14 00:00:00,North,7,Jo\n"
    assert_holds(read(title + csv(FRAME)))
