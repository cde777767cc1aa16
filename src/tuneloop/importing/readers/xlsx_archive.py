"""The XML inside a workbook, read so that no part of it can take more than a bounded amount of memory."""

from collections.abc import Iterator
from typing import IO, Any, NoReturn
from xml.etree.ElementTree import Element, iterparse
from xml.parsers import expat
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from tuneloop.base.errors import Invalid

# Of what is held at once: a row, a text, or a whole part such as the styles.
MAX_XML_BYTES = 32 * 2**20
MAX_XML_MARKS = 1_000_000  # Tags and attributes.
_CHUNK = 2**16


class Archive(ZipFile):
    """A workbook's zip file, which refuses a part that is too large to read whole."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        # `zipfile` expands the other kinds without limit, and no workbook has them.
        if any(part.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for part in self.infolist()):
            raise BadZipFile

    def read(self, name: Any, pwd: bytes | None = None) -> bytes:
        """openpyxl reads every part but the sheets and the texts through this."""
        with self.open(name) as source:
            return b"".join(iter(_Metered(source).read, b""))


def children(source: IO[bytes], parent_tag: str) -> Iterator[Element]:
    """The children of one element, each forgotten once it has been used."""
    metered = _Metered(source)
    open_elements: list[Element] = []
    for event, element in iterparse(metered, events=("start", "end")):
        if event == "start":
            open_elements.append(element)
            continue
        open_elements.pop()
        if element.tag == parent_tag:
            return
        if open_elements and open_elements[-1].tag == parent_tag:
            yield element
            open_elements[-1].remove(element)
            metered.start_over()


class _Metered:
    """An XML stream that raises once too much has been read since `start_over`."""

    def __init__(self, source: IO[bytes]) -> None:
        self._source = source
        self._in_prolog = True
        # A document type can define a short name for a long text, and no workbook has one.
        self._prolog = expat.ParserCreate()
        self._prolog.StartDoctypeDeclHandler = _refuse_document_type
        self._prolog.StartElementHandler = lambda *_: setattr(self, "_in_prolog", False)
        self.start_over()

    def start_over(self) -> None:
        self._bytes = self._marks = 0

    def read(self, _size: int = -1, /) -> bytes:
        # The parser reads an unfinished tag again with each chunk, so they grow.
        chunk = self._source.read(max(_CHUNK, self._bytes // 4))
        self._bytes += len(chunk)
        self._marks += chunk.count(b"<") + chunk.count(b"=")
        if self._bytes > MAX_XML_BYTES or self._marks > MAX_XML_MARKS:
            raise Invalid("A row, a text or the styles of the workbook are too large. Save it as CSV.", "TOO_LARGE")
        if self._in_prolog:
            self._prolog.Parse(chunk)
        return chunk


def _refuse_document_type(*_: object) -> NoReturn:
    raise BadZipFile
