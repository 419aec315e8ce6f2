"""The element row, which every plugin gives and can take."""

# ruff: noqa: UP045
# Beam's schemas are made from these annotations, and know `Optional` best.

import json
from collections.abc import Sequence
from typing import Any, NamedTuple, Optional

import apache_beam as beam


class Header(NamedTuple):
    name: str
    value: Optional[bytes]


class Failure(NamedTuple):
    """Why a step gave up on an element."""

    step: str
    message: str
    trace_id: str


class Element(NamedTuple):
    """An element without its time, window and pane, which are Beam's own. None is not the same as empty."""

    value: Optional[bytes] = None
    key: Optional[bytes] = None
    headers: Optional[Sequence[Header]] = None
    traceparent: Optional[str] = None
    """The W3C context of the span that it was emitted in, or of its parent from outside."""
    tracestate: Optional[str] = None
    sampled: Optional[bool] = None
    """Whether it is traced. While it is None, the next plugin's sampler decides."""
    error: Optional[Failure] = None
    """Set on a dead letter."""


beam.coders.registry.register_coder(Element, beam.coders.RowCoder)


def _content(value: Any) -> bytes | None:
    if value is None or isinstance(value, bytes):
        return value
    return (value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)).encode()


def _is_row(value: Any) -> bool:
    # Beam may decode a row as another class with the same fields.
    return getattr(value, "_fields", None) == Element._fields


def to_element(value: Any) -> Element:
    """What a worker would make of the value, had its collection had a type."""
    if _is_row(value):
        return Element(*value)
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return Element(_content(value._asdict()))
    if isinstance(value, tuple) and len(value) == 2:
        element = Element(*value[1]) if _is_row(value[1]) else Element(_content(value[1]))
        return element._replace(key=_content(value[0]))
    return Element(_content(value))
