"""Times that take several columns, and lines that only look like rows or headers."""

from datetime import UTC, datetime, timedelta

import pytest

from onlinesvdd.cli.console import InputError

MOMENTS = [datetime(2024, 3, 14, 21, tzinfo=UTC) + timedelta(minutes=n) for n in range(400)]
ISO = "%Y-%m-%d %H:%M:%S"


def export(header, spell):
    cells = map(spell, MOMENTS) if callable(spell) else (f"{it:{spell}}" for it in MOMENTS)
    return header + "\n" + "".join(f"{cell},{n % 7}.5\n" for n, cell in enumerate(cells))


def assert_read(got, sensors=("flow",)):
    assert got.times.tolist() == [it.timestamp() for it in MOMENTS]
    assert tuple(got.values) == sensors
    assert got.values["flow"].tolist() == [n % 7 + 0.5 for n in range(400)]


def date_once(it):
    return f"{it:%F,%T}" if it == MOMENTS[0] or it.hour == it.minute == 0 else f",{it:%T}"


@pytest.mark.parametrize(
    ("header", "spell"),
    [
        ("Date,Time", "%Y-%m-%d,1899-12-30 %H:%M:%S"),
        ("Tag,Uhr", "%d.%m.%Y 00:00:00,30.12.1899 %H:%M"),
        ("Date,Time", date_once),
        ("Year,Month,Day,Hour,Minute", "%Y,%m,%d,%H,%M"),
        ("day,month,year,hour,min,sec", lambda it: f"{it.day},3,24,{it.hour},{it.minute},0"),
        ("time,ms,sec,Hour", ISO + ",0,%S,%H"),
    ],
)
def test_a_time_in_several_columns(read, any_blocks, header, spell):
    assert_read(read(export(header + ",flow", spell)))


@pytest.mark.parametrize("spell", ["%Y-%m-%d,%H%M", lambda it: f"{it:%F},{int(f'{it:%H%M}')}"])
def test_hours_and_minutes_as_one_number_need_a_pattern(read, spell):
    text = export("Date,Time,flow", spell)
    with pytest.raises(InputError, match="--time-format"):
        read(text)
    assert_read(read(text, time_format="%Y-%m-%d %H%M"))


@pytest.mark.parametrize("header", ["Time,heat,Time,flow", "heat,,flow,"])
def test_pairs_of_time_and_value_must_agree(read, any_blocks, header):
    text = export(header, f"{ISO},1.5,{ISO}")
    assert_read(read(text), ("heat", "flow"))
    text = text.replace("1.5,2024-03-15 03:00:00", "1.5,2024-03-15 03:00:30")
    with pytest.raises(InputError, match=r"Line 362: the times in .* differ.*--time"):
        read(text)
    assert_read(read(text, time="Time" if "Time" in header else "heat time"), ("heat", "flow"))


def test_the_marks_of_wincc_are_no_tags(read):
    text = export("VarName,TimeString,VarValue", "flow," + ISO)
    assert_read(read(text + "$RT_OFF$,2024-03-15 04:00:00,0\n", tag="VarName"))


def test_a_log_of_alarms_adds_no_rows(read):
    got = read(export("time,flow", ISO) + "\nAlarms\ntime,message\n2024-03-15 01:00:00,flow low\n")
    assert_read(got)
    assert 405 in got.skipped


def test_a_remark_with_a_word_for_each_column_is_no_header(read):
    lines = export("time,flow", ISO).splitlines(keepends=True)
    got = read("".join([*lines[:100], "Power,failure\n", *lines[100:]]))
    assert_read(got)
    assert got.skipped == [101]
