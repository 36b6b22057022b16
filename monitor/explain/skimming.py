"""Blanks the lines of a huge log that can't change its verdict: the readers take too long for millions."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator

from civitals.monitor.readers import messages
from civitals.monitor.readers.scanner import LONGEST_LINE, PREFIXES, Matcher, without_escapes

_ID = rb"[^\s:]{1,500}\.py::"
_JSON = rb'\{"Time":"[^"\n]{1,40}","Action":"'
# A line in which a test begins (1), or that adds nothing (2), or in which one passes (3) or is skipped (4). Those that
# took a second or more are left for the list of the slowest.
_FORMS = {
    b"[gw": rb"(%b[^\n]{1,1000}) $|()(?!)|\[gw\d+\] \[[ \d/%%]+\] (?:PASSED ([^\n]+) |SKIPPED ([^\n]+) )$" % _ID,
    b"[ RUN      ]": rb"\[ RUN      \] (\S+)$|()(?!)|\[(?:       OK \] (\S+)|  SKIPPED \] (\S+)) \(\d{1,3} ms\)$",
    b'"Action":"': _JSON + rb'(?:run",("Package":"[^"\n]+","Test":"\w+")\}$'
    rb'|(output"(?=,[^\n]{1,1000}"Output":" *(?:=== RUN|--- PASS|--- SKIP))|(?:run|pass|skip)","[^\n]+"Test":"\w+/)'
    rb'|(?:pass",("Package":"[^"\n]+","Test":"\w+")|skip",("Package":"[^"\n]+","Test":"\w+")),"Elapsed":0)',
    b"=== RUN": rb"=== RUN +(\w+)$|((?:=== RUN +| +--- (?:PASS|SKIP): )\w+/)|--- (?:PASS: (\w+)|SKIP: (\w+)) \(0\.\d+s\)$",
    b".py::": rb"()(?!)|()(?!)|%b\S+ (?:(PASSED|XPASS)|(SKIPPED|XFAIL))\b(?! \[[1-9][\d.]*s)" % _ID,
    b" ... ": rb"()(?!)|()(?!)|test\S* \S+ \.\.\. (?:(ok)$|(skipped|ignored))",
}
_OF_ONE_LINE = (b".py::", b" ... ")
_FLOOD_LINES, _KEPT_OF_A_FLOOD = 256, 8


class Skimmer:
    def __init__(self) -> None:
        self._of_messages = Matcher(messages.KEYWORDS)
        self._floods: set[bytes] = set()

    def pieces(self, chunk: bytes) -> Iterator[tuple[bytes, int, int]]:
        """The chunk, with the numbers of passed and skipped tests that were taken out of each piece of it."""
        start, end = chunk.find(b"\n") + 1, chunk.rfind(b"\n") + 1
        yield chunk[:start], 0, 0
        data, done = without_escapes(chunk[start:end]).replace(b"\r\n", b"\n"), 0
        # No piece spans a message, so each message still meets the tests that were running.
        for position in [*self._of_messages.positions_in(data), len(data)]:
            if (before := data.rfind(b"\n", done, position) + 1) - done > LONGEST_LINE:
                yield _without_passes(data[done:before])
                done = before
            if position >= done:
                after = data.find(b"\n", position) + 1 or len(data)
                yield data[done:after], 0, 0
                done = after
        yield chunk[end:], 0, 0

    def without_floods(self, chunk: bytes, were_tests_ending: bool) -> bytes:
        """A flood is a line that filled the last chunk too, but for its numbers, and ended no test there."""
        shapes = chunk.translate(None, b"0123456789").split(b"\n")
        floods = set() if were_tests_ending else self._floods
        self._floods = {shape for shape, count in Counter(shapes).items() if count >= _FLOOD_LINES}
        if not floods:
            return chunk
        lines, start = chunk.split(b"\n"), 0
        for is_flood, run in itertools.groupby(shapes, floods.__contains__):
            end = start + len(list(run))
            if is_flood and (inner := end - start - 2 * _KEPT_OF_A_FLOOD) > 0:
                lines[start + _KEPT_OF_A_FLOOD : end - _KEPT_OF_A_FLOOD] = [b""] * inner
            start = end
        return b"\n".join(lines)


def _without_passes(data: bytes) -> tuple[bytes, int, int]:
    sign = next((each for each in _FORMS if each in data), None)
    if sign is None:
        return data, 0, 0
    lines = data.split(b"\n")
    prefix = PREFIXES.match(lines[0].decode(errors="replace"))
    width = len(prefix[0].encode()) if prefix else 0
    rows = re.findall(rb"(?m)^(?:.{%d}(?:%b))?.*\n" % (width, _FORMS[sign]), data)
    begun: dict[bytes, int] = {}
    passed = skipped = 0
    is_of_one_line, is_first = sign in _OF_ONE_LINE, True
    for index, (begins, is_idle, passes, is_skipped) in enumerate(rows):
        if begins:
            begun[begins] = index
        elif is_idle:
            lines[index] = b""
        elif passes or is_skipped:
            first = index if is_of_one_line else begun.pop(passes or is_skipped, None)
            if first is not None and not is_first:
                lines[first] = lines[index] = b""
                passed, skipped = (passed + 1, skipped) if passes else (passed, skipped + 1)
            is_first = False
        elif lines[index]:
            is_first = True  # the readers have to see that tests went on after this line
    return b"\n".join(lines), passed, skipped
