"""The spool's files."""

import errno
import os
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuneloop.store import spool as spools
from tuneloop.store.spool import Spool

RECORDS = [b"record %d %b" % (number, b"x" * number) for number in range(8)]


def opened(folder):
    spool = Spool(folder / "spool", 2**20)
    spool.adopt()
    return closing(spool)


def drain(spool):
    records = []
    for file in spool.files:
        records += spool.read(file)[0]
        spool.remove(file)
    return records


def test_records_come_back_in_order_from_bounded_files_and_leave_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(spools, "FILE_BYTES", 40)
    for some in (RECORDS[:5], RECORDS[5:]):
        with opened(tmp_path) as spool:
            for record in some:
                spool.append([record])
            later = f"{int(spool.run[4:15], 16) + 1:011x}"
            monkeypatch.setattr(spools, "new_id", lambda prefix, later=later: f"{prefix}_{later}")
    with opened(tmp_path) as spool:
        assert spool.records == len(RECORDS) and max(file.records for file in spool.files) == 2
        assert drain(spool) == RECORDS and (spool.size, spool.records) == (0, 0)
    assert list((tmp_path / "spool").iterdir()) == []


def test_files_are_adopted_once_their_server_has_ended_and_by_one_other(tmp_path):
    with opened(tmp_path) as second, opened(tmp_path) as third:
        with opened(tmp_path) as first:
            first.append(RECORDS)
            second.adopt()
            assert second.files == ()
        second.adopt()
        third.adopt()
        assert (drain(third), drain(second)) == ([], RECORDS)


@given(st.data())
def test_a_damaged_byte_costs_one_record_and_a_torn_end_only_what_it_cuts(data):
    with TemporaryDirectory() as folder:
        with opened(Path(folder)) as spool:
            spool.append(RECORDS)
            path = spool.files[0].path
        content = path.read_bytes()
        at, byte = data.draw(st.integers(0, len(content) - 1)), data.draw(st.binary(min_size=1, max_size=1))
        torn = data.draw(st.booleans())
        path.write_bytes(content[:at] if torn else content[:at] + byte + content[at + 1 :])
        with opened(Path(folder)) as spool:
            read = drain(spool)
    assert read == [record for record in RECORDS if record in read]
    if torn:
        assert read == [record for record in RECORDS if record in content[:at]]
    else:
        assert len(read) >= len(RECORDS) - 1


def test_a_write_that_fails_harms_no_earlier_or_later_record(tmp_path, monkeypatch):
    def no_space(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with opened(tmp_path) as spool:
        spool.append([b"before"])
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", no_space)
            for _ in range(3):
                with pytest.raises(OSError, match="No space"):
                    spool.append([b"in doubt"])
        spool.append([b"after"])
        assert [record for record in drain(spool) if record != b"in doubt"] == [b"before", b"after"]
    assert list((tmp_path / "spool").iterdir()) == []
