"""Times that take several columns, and lines that only look like rows or headers."""

from datetime import UTC, datetime, timedelta

import pytest

from onlinesvdd.cli.console import InputError
from onlinesvdd.cli.reading import source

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
        ("Year,DOY,Time", "%Y,%j,%H:%M"),
        ("Year,Day,Hour,Minute", "%Y,%j,%H,%M"),
        ("Year_RTM,Day_RTM,Hour_Minute_RTM", lambda it: f"2024,{it:%j},{int(f'{it:%H%M}')}"),
        ("year,doy,timestamp", lambda it: f"{it:%Y,%j},{it.timestamp():.0f}"),
        ("Date,Hour,Minute", "%F,%H,%M"),
        ("Date,hhmmss", lambda it: f"{it:%F},{int(f'{it:%H%M%S}')}"),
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


def test_a_day_of_the_year_beside_a_bare_number_needs_a_pattern(read):
    text = export("Year,Day,Time,flow", lambda it: f"{it:%Y,%j},{int(f'{it:%H%M}')}")
    with pytest.raises(InputError, match=r"'2024 074 2100'.*--time-format"):
        read(text)
    assert_read(read(text, time_format="%Y %j %H%M"))


def test_any_columns_may_be_named_as_the_time(read):
    text = export("Jahr,Tag,Std,Min,flow", "%Y,%j,%H,%M")
    assert_read(read(text, time="Jahr,Tag,Std,Min", time_format="%Y %j %H %M"))


def test_a_minimum_is_no_minute(read):
    got = read("Date,Hour,Min,Max\n1970-01-01,1,5,9\n1970-01-01,2,6,8\n")
    assert (got.times.tolist(), list(got.values)) == ([3600, 7200], ["min", "max"])


@pytest.mark.parametrize("start", [0, 1_710_460_680])
@pytest.mark.parametrize("times", ["Time,Time", "heat time,flow time", "t1,t2"])
def test_pairs_with_numbers_for_times_must_agree_too(read, any_blocks, times, start):
    def pairs(late):
        rows = (f"{start + n},1.5,{start + n + (n == late) / 2},{n % 7}\n" for n in range(400))
        return "{},heat,{},flow\n".format(*times.split(",")) + "".join(rows)

    got = read(pairs(late=None))
    assert (got.times.tolist(), list(got.values)) == (
        [*range(start, start + 400)],
        ["heat", "flow"],
    )
    with pytest.raises(InputError, match=r"Line 362: the times in .* differ.*--time"):
        read(pairs(late=360))
    assert list(read(pairs(late=360), time=times.split(",")[0]).values) == ["heat", "flow"]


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


@pytest.mark.parametrize("spell", [ISO, lambda it: f"{it.timestamp():.0f}"])
def test_a_remark_with_a_word_for_each_column_is_no_header(read, feed, monkeypatch, spell):
    lines = export("time,flow", spell).splitlines(keepends=True)
    pieces = ["".join(lines[:100]), "Power,failure\n", "".join(lines[100:])]
    whole = read("".join(pieces))
    monkeypatch.setattr(source, "BLOCK_BYTES", len(pieces[0] + pieces[1]))
    for got in (whole, read("".join(pieces)), feed(pieces, pause=0.3)):
        assert_read(got)
        assert got.skipped == [101]


def test_a_line_that_may_be_a_header_or_a_remark_ends_a_file_but_not_a_feed(read, feed):
    lines = export(",flow", ISO).splitlines(keepends=True)
    pieces = ["".join(lines[:100]), "Power,failure\n", "".join(lines[100:])]
    with pytest.raises(InputError, match=r"Line 101 .* a new header or a remark"):
        read("".join(pieces))
    later = read([pieces[0], pieces[1] + pieces[2]])
    assert list(later.values) == ["flow", "failure"]
    assert_read(feed(pieces, pause=0.3))


@pytest.mark.parametrize(
    "title", ["Model,GX20\nInterval,60\n", "2024-03-14\n", "TOA5,7\n", "Ch,Top\nflow,9\nheat,9\n"]
)
def test_a_feed_may_send_its_title_a_line_at_a_time(feed, title):
    lines = (title + export("time,flow", ISO)).splitlines(keepends=True)
    assert_read(feed([*lines[:10], "".join(lines[10:])], pause=0.05))
