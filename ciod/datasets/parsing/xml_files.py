"""Parse XML label files, with lower-case tags, line numbers and no entity expansion."""

import codecs
import re
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from ciod.datasets.files.reader import FileReader
from ciod.errors import DatasetError

_LINE_ATTRIBUTE = "#line"  # not a valid XML name, so no file has it
_DECLARED_ENCODING = re.compile(rb"""<\?xml[^>]*?encoding\s*=\s*["']([\w.:-]+)["']""")


def get_root_tag(head: str) -> str | None:
    """Return the first tag of a document that starts with `head`."""
    match = re.search(r"<(\w+)", re.sub(r"(?s)<!--.*?(-->|\Z)", "", head[:8192]))
    return match[1].lower() if match else None


def parse_xml(file: Path, reader: FileReader, max_bytes: int) -> Element:
    """Return the root element of `file`."""
    whole = reader.read_bytes(file, max_bytes)
    content = whole.lstrip()  # XML allows no blank line before its declaration
    skipped_line_count = whole.count(b"\n", 0, len(whole) - len(content))
    builder, parser = TreeBuilder(), expat.ParserCreate()

    def start_element(tag: str, attributes: dict[str, str]) -> None:
        attributes[_LINE_ATTRIBUTE] = str(parser.CurrentLineNumber + skipped_line_count)
        builder.start(tag.lower(), attributes)

    def reject_entity(*_declaration: object) -> None:
        raise DatasetError(f"{file}: declares XML entities, which are not allowed")

    parser.StartElementHandler = start_element
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = reject_entity
    parser.buffer_text = True
    try:
        parser.Parse(_decode(content), True)
    except expat.ExpatError as error:
        line, cause = error.lineno + skipped_line_count, expat.ErrorString(error.code)
        raise DatasetError(f"{file}:{line}: not valid XML in UTF-8: {cause}") from error
    except (LookupError, ValueError) as error:
        raise DatasetError(f"{file}:1: {error}. Save the file as UTF-8.") from error
    return builder.close()


def get_location(file: Path, element: Element) -> str:
    """Return `file:line` of an element from `parse_xml`."""
    return f"{file}:{element.get(_LINE_ATTRIBUTE)}"


def get_text(element: Element, path: str) -> str | None:
    """Return the stripped text of the descendant at `path`, or None if it is absent or empty."""
    for tag in path.split("/"):  # several times as fast as ElementTree's own paths
        if (child := element.find(tag)) is None:
            return None
        element = child
    return (element.text or "").strip() or None


def _decode(content: bytes) -> str | bytes:
    """Apply the declared encoding, as expat knows few. It still detects UTF-16 by itself."""
    if content.startswith(codecs.BOM_UTF8):
        return content.decode("utf-8-sig").lstrip()
    if not (match := _DECLARED_ENCODING.match(content)):
        return content
    encoding = codecs.lookup(match[1].decode()).name
    # A declaration that is readable as ASCII is not in UTF-16, although .NET writes that.
    return content.decode("utf-8" if encoding.startswith("utf-16") else encoding)
