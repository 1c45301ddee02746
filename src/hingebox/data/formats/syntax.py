"""Label files to text, numbers, XML and JSON, within the stated limits."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import msgspec

from hingebox.errors import HingeboxError

MAX_BYTES = 2**31
MAX_XML_DEPTH = 100
MAX_COORDINATE = 1e9
_XML_CHUNK = 2**16


@contextmanager
def at(place: object) -> Iterator[None]:
    """Put the file or line in front of any error about its content."""
    try:
        yield
    except HingeboxError as error:
        raise HingeboxError(f"{place}: {error}") from error
    except OSError as error:
        raise HingeboxError(f"{place}: {error.strerror or error}") from error


def read_bytes(path: str, limit: int = MAX_BYTES) -> bytes:
    with open(path, "rb", buffering=0) as stream:
        if os.fstat(stream.fileno()).st_size > limit:
            raise HingeboxError(
                f"it is past the limit of {limit // 2**20:,} MiB; split it into several files"
            )
        return stream.readall()


def to_text(content: bytes) -> str:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise HingeboxError(f"line {line} is not UTF-8 text; save the file as UTF-8") from error
    if "\0" in text:
        raise HingeboxError("it holds zero bytes, so it is not UTF-8 text; save the file as UTF-8")
    return text


def to_lines(content: bytes) -> list[str]:
    return [line.strip() for line in to_text(content).splitlines()]


def to_json(content: bytes, shape: Any = Any, title: str = "") -> Any:
    """``shape`` is the type that a file of the format ``title`` has."""
    try:
        return msgspec.json.decode(to_text(content), type=shape, strict=False)
    except RecursionError as error:
        raise HingeboxError("it is nested more deeply than any label file is") from error
    except msgspec.ValidationError as error:
        raise HingeboxError(f"it is not {title or 'a label file'}: {error}") from error
    except msgspec.DecodeError as error:
        where = ""
        if byte := re.search(r"byte (\d+)", str(error)):
            line, start = content.count(b"\n", 0, int(byte[1])) + 1, max(int(byte[1]) - 20, 0)
            where = f" on line {line}, near {content[start : start + 40].decode(errors='ignore')!r}"
        raise HingeboxError(f"it is not valid JSON{where} ({error}); mend it or export it again") from error


def to_xml(content: bytes, root: str) -> Element:
    if b"<!ENTITY" in content.replace(b"\0", b""):  # zero bytes, for UTF-16
        raise HingeboxError("it declares XML entities, which are not expanded; write their text in place")
    builder = ElementTree.TreeBuilder()
    document = builder.start("document", {})  # a handle on the tree while it grows
    parser = ElementTree.XMLParser(target=builder)
    content = content.removeprefix(b"\xef\xbb\xbf").lstrip()
    try:
        for start in range(0, len(content), _XML_CHUNK):
            parser.feed(content[start : start + _XML_CHUNK])
            _check_depth(document)
        parser.close()
    except HingeboxError:
        raise
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise HingeboxError(f"it is not valid XML in UTF-8 ({error}); mend it or export it again") from error
    if document[0].tag.startswith("{"):
        for element in document.iter():
            element.tag = element.tag.rpartition("}")[2]
    if document[0].tag != root:
        raise HingeboxError(f"its root is <{document[0].tag}>, where <{root}> should be")
    return document[0]


def _check_depth(element: Element) -> None:
    for _ in range(MAX_XML_DEPTH + 1):
        if not len(element):
            return
        element = element[-1]
    raise HingeboxError(f"it is nested more than {MAX_XML_DEPTH} deep, which no label file is")


def from_xml(root: Element) -> str:
    ElementTree.indent(root)
    text = ElementTree.tostring(root, encoding="unicode")
    if control := re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", text):
        raise HingeboxError(f"XML cannot hold the character {control[0]!r} that a name has; rename it")
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'


def add_children(parent: Element, **texts: object) -> Element:
    for tag, text in texts.items():
        ElementTree.SubElement(parent, tag).text = str(text)
    return parent


def number(value: Any, what: str) -> float:
    """A coordinate or score. Tools on some systems write a decimal comma."""
    try:
        result = float(value.replace(",", ".") if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        result = math.nan
    if not abs(result) <= MAX_COORDINATE:
        shown = "missing" if value in (None, "") else f"{str(value)[:40]!r}"
        raise HingeboxError(f"{what} is {shown}, where a number should be")
    return result


def flag(value: Any, what: str) -> bool:
    word = str(value or "").strip().lower()
    if word in ("", "0", "0.0", "0,0", "false", "no", "unspecified"):
        return False
    if word in ("1", "1.0", "1,0", "true", "yes"):
        return True
    raise HingeboxError(f"{what} is {word[:40]!r}, where 0 or 1 should be")


def stated_size(width: Any, height: Any) -> tuple[int, int] | None:
    """None where a tool left the size out, or wrote 0x0."""
    try:
        size = round(float(width)), round(float(height))
    except (TypeError, ValueError, OverflowError):
        return None
    return size if 0 < min(size) <= max(size) <= MAX_COORDINATE else None
