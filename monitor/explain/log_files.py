"""A log as users download it: text, gzip, or a zip of a whole run."""

import contextlib
import gzip
import io
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from civitals.monitor.errors import UserError

MAX_JOBS = 1000
DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile)
_CHUNK_BYTES = 1 << 18
_NOT_TEXT = bytes([*range(7), *range(14, 27), *range(28, 32)])


class Log(NamedTuple):
    name: str
    chunks: Iterator[bytes]  # may raise any of DAMAGE


@contextlib.contextmanager
def logs_in(name: str) -> Iterator[list[Log]]:
    """One for each job."""
    shown = "stdin" if name == "-" else name
    try:
        with contextlib.ExitStack() as stack:
            file = stack.enter_context(open(sys.stdin.fileno() if name == "-" else name, "rb", closefd=name != "-"))
            magic = file.peek(4)[:4]
            if magic in (b"PK\x03\x04", b"PK\x05\x06"):
                yield _jobs_of(stack.enter_context(zipfile.ZipFile(stack.enter_context(_seekable(file)))), shown)
            else:
                text = gzip.GzipFile(fileobj=file) if magic[:2] == b"\x1f\x8b" else file
                yield [Log(Path(shown).name, _checked(iter(lambda: text.read1(_CHUNK_BYTES), b""), shown))]
    except DAMAGE as error:
        raise UserError(f"can't read {shown}: the archive is damaged ({error})") from error
    except BrokenPipeError:
        raise
    except (OSError, NotImplementedError, RuntimeError) as error:  # the last two: a zip's method, or its password
        raise UserError(f"can't read {shown}: {getattr(error, 'strerror', None) or error}") from error


@contextlib.contextmanager
def _seekable(file: io.BufferedReader) -> Iterator[IO[bytes]]:
    if file.seekable():
        yield file
        return
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(file, copy)
        yield copy


def _checked(chunks: Iterator[bytes], name: str) -> Iterator[bytes]:
    first = next(chunks, b"")
    if not first.removeprefix(b"\xef\xbb\xbf").strip() and not (first := next(chunks, b"")):
        raise UserError(f"{name} is empty")
    if len(first.translate(None, _NOT_TEXT)) < 0.95 * len(first):
        raise UserError(f"{name} is not a log: it is binary, or UTF-16, which has to be saved as UTF-8")
    yield first
    yield from chunks


def _jobs_of(archive: zipfile.ZipFile, name: str) -> list[Log]:
    """GitHub's and Azure's have a file for each job, a folder with the same by step, or both."""
    sizes = {each.filename: each.file_size for each in archive.infolist() if each.file_size}
    files = [each for each in sizes if re.search(r"\.(txt|log)$", each) and "__MACOSX" not in each]
    files = [each for each in files if not each.endswith("/system.txt")]
    if not files:
        raise UserError(f"{name} has no .txt or .log file with anything in it")
    folders = defaultdict(list)
    jobs: dict[PurePosixPath, list[str]] = {}
    for file in sorted(files, key=_in_order):
        folders[PurePosixPath(file).parent].append(file)
    outer = {each.parent for each in folders}
    for folder, members in sorted(folders.items()):  # an outer one comes first
        is_by_step = all(re.match(r"\d+_", Path(each).name) for each in members)
        if is_by_step and folder.name and folder not in outer:
            whole = jobs.get(folder, [])
            if sum(map(sizes.__getitem__, members)) > 2 * sum(map(sizes.__getitem__, whole)):
                jobs[folder] = members
            continue
        for file in members:
            job = folder / re.sub(r"^-?\d+_(?=.)", "", Path(file).stem)
            jobs[folder / Path(file).name if job in jobs else job] = [file]
    if len(jobs) > MAX_JOBS:
        raise UserError(f"{name} has more than {MAX_JOBS:,} logs in it")

    def chunks(members: list[str]) -> Iterator[bytes]:
        for member in members:
            with archive.open(member) as file:
                yield from iter(lambda: file.read(_CHUNK_BYTES), b"")
            yield b"\n"

    logs = [Log(job.name, chunks(members)) for job, members in jobs.items()]
    return logs if logs[1:] else [Log(logs[0].name, _checked(logs[0].chunks, name))]


def _in_order(file: str) -> tuple[str, int, str]:
    number = re.match(r"\d{1,9}", Path(file).name)
    return str(Path(file).parent), int(number[0]) if number else 0, file
