"""A plugin as a Beam transform."""

import functools
import json
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import apache_beam as beam
from apache_beam.runners.pipeline_context import PipelineContext

from dofn_beam._element import Element, to_element
from dofn_beam._service import Service, dofn_binary

_IDENTIFIER = "beam:schematransform:dofn:wasm_dofn:v1"


class WasmDoFn(beam.PTransform):  # type: ignore[misc]
    """Runs a plugin, which is a `.wasm` file, a source folder or an `oci://…@sha256:…`, on each element.

    It gives a collection of `Element`, or a dict of them by tag if it has several outputs. The main one is `output`.
    The other arguments are a `DoFn` step's config. Without a `service`, which may be an address, it starts one here
    that grants its `allow`.
    """

    def __init__(
        self,
        plugin: str | os.PathLike[str],
        *,
        params: Mapping[str, Any] | None = None,
        side_inputs: Mapping[str, beam.PCollection] | None = None,
        error_handling: Mapping[str, Any] | None = None,
        allow: Mapping[str, Any] | None = None,
        limits: Mapping[str, Any] | None = None,
        concurrency: int | None = None,
        retries: int | None = None,
        rate_limit: float | None = None,
        element_ids: Literal["content", "random"] | None = None,
        service: Service | str | None = None,
    ) -> None:
        super().__init__()
        self._plugin, self._side_inputs, self._service = os.fspath(plugin), dict(side_inputs or {}), service
        mappings = {"params": params, "allow": allow, "limits": limits}
        self._config: dict[str, Any] = {
            **{key: json.dumps(dict(mapping)) for key, mapping in mappings.items() if mapping},
            "error_handling": beam.Row(**error_handling) if error_handling else None,
            "concurrency": concurrency,
            "retries": retries,
            "rate_limit": rate_limit,
            "element_ids": element_ids,
        }

    def default_label(self) -> str:
        return Path(self._plugin.partition("@sha256:")[0]).stem

    def expand(self, main: beam.PCollection) -> Any:
        if "input" in self._side_inputs:
            raise ValueError("on Beam, a side input cannot be called `input`")
        service = self._service or _shared_service(self._config.get("allow", "null"))
        own = {"name": self.label, "wasm": _read(self._plugin), "after_shuffle": _shuffle_before(main)}
        address = service if isinstance(service, str) else service.address
        token = os.environ.get("DOFN_BEAM_TOKEN") if isinstance(service, str) else service.token
        own["token"] = token if "allow" in self._config else None
        config = {key: value for key, value in (self._config | own).items() if value is not None}
        transform = beam.SchemaAwareExternalTransform(_IDENTIFIER, address, plugin=self._plugin, **config)

        inputs = {name: _portable(name, each) for name, each in {"input": main, **self._side_inputs}.items()}
        outputs = inputs | "Plugin" >> transform
        for output in outputs.values() if isinstance(outputs, dict) else [outputs]:
            output.element_type = Element
        return outputs


@functools.cache
def _shared_service(allow: str) -> Service:
    return Service(allow=json.loads(allow))


def _read(plugin: str) -> bytes | None:
    if plugin.startswith("oci://"):
        return None
    if Path(plugin).is_dir():
        plugin = subprocess.check_output([dofn_binary(), "build", plugin], text=True).rstrip("\n")
    return Path(plugin).read_bytes()


def _shuffle_before(collection: beam.PCollection) -> str | None:
    applied = collection.producer
    while applied and not isinstance(applied.transform, beam.Reshuffle):
        applied = applied.parent
    return str(applied.full_label) if applied else None


def _portable(name: str, collection: beam.PCollection) -> beam.PCollection:
    """Beam pickles a collection whose type it does not know, and no other language can read that."""
    context = PipelineContext()
    context.coder_id_from_element_type(collection.element_type or Any)
    if any("pickled" in coder.spec.urn for coder in context.to_runner_api().coders.values()):
        return collection | f"Encode {name}" >> beam.Map(to_element).with_output_types(Element)
    return collection
