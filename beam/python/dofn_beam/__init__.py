"""Runs dofn's WebAssembly plugins in Apache Beam pipelines: `pcoll | WasmDoFn("score.wasm")`."""

from dofn_beam._element import Element, Failure, Header
from dofn_beam._service import Service
from dofn_beam._transform import WasmDoFn

__all__ = ["Element", "Failure", "Header", "Service", "WasmDoFn"]
