"""What the tests of `dofn beam` share. `tests/full/portable.rs` runs them, each module in a folder of its own.

`$BEAM_OPTIONS` chooses the runner, and is empty for Python's own. `$PLUGINS` is a JSON object of built plugins.
"""

import json
import os
import pickle
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import apache_beam as beam
import grpc  # type: ignore[import-untyped]
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability.api import beam_fn_api_pb2, beam_fn_api_pb2_grpc
from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer
from apache_beam.transforms.window import GlobalWindow, TimestampedValue
from apache_beam.utils.thread_pool_executor import shared_unbounded_instance
from apache_beam.utils.timestamp import MIN_TIMESTAMP

from dofn_beam import Element
from dofn_beam._service import dofn_binary

OPTIONS = shlex.split(os.environ.get("BEAM_OPTIONS", ""))
PLUGINS: dict[str, str] = json.loads(os.environ["PLUGINS"])
DOFN = dofn_binary()
CATCHING: dict[str, Any] = {"error_handling": {"output": "errors"}}


class Pool(BeamFnExternalWorkerPoolServicer):  # type: ignore[misc]
    """Runs the Python steps in this process, for a runner that is not."""

    def StopWorker(self, *_: Any) -> Any:
        # Flink's task managers give their workers the same ids, so Beam's own pool would stop one for another.
        return beam_fn_api_pb2.StopWorkerResponse()


if OPTIONS:
    _server = grpc.server(shared_unbounded_instance())
    beam_fn_api_pb2_grpc.add_BeamFnExternalWorkerPoolServicer_to_server(Pool(), _server)
    OPTIONS += [
        "--environment_type=EXTERNAL",
        f"--environment_config=127.0.0.1:{_server.add_insecure_port('127.0.0.1:0')}",
    ]
    _server.start()


class Seen(NamedTuple):
    """An element as Beam had it, with its times in milliseconds."""

    element: Element
    time: int | None
    window: tuple[int, int] | None
    pane: Any

    @property
    def text(self) -> str:
        return (self.element.value or b"").decode()


def _keep(
    element: Any,
    path: str,
    time: Any = beam.DoFn.TimestampParam,
    window: Any = beam.DoFn.WindowParam,
    pane: Any = beam.DoFn.PaneInfoParam,
) -> None:
    bounds = None if isinstance(window, GlobalWindow) else (window.start.micros // 1000, window.end.micros // 1000)
    millis = None if time.micros // 1000 <= MIN_TIMESTAMP.micros // 1000 + 1 else time.micros // 1000
    with open(path, "ab", buffering=0) as file:
        file.write(pickle.dumps(Seen(Element(*element), millis, bounds, pane)))


class Capture:
    """Keeps a collection in a file, since its bundles may run on any thread."""

    def __init__(self, collection: beam.PCollection) -> None:
        handle, self._path = tempfile.mkstemp(dir=Path.cwd())
        os.close(handle)
        collection | f"Keep {Path(self._path).name}" >> beam.Map(_keep, self._path)

    def __iter__(self) -> Iterator[Seen]:
        with open(self._path, "rb") as file:
            while file.peek():
                yield pickle.load(file)

    def texts(self) -> list[str]:
        return sorted(seen.text for seen in self)


class Job:
    """A pipeline on the runner under test."""

    def __init__(self, *options: str) -> None:
        self.pipeline = beam.Pipeline(options=PipelineOptions([*OPTIONS, *options]))
        self._sources = 0

    def source(self, values: Sequence[Any], element_type: Any = Any) -> beam.PCollection:
        """In one bundle and in order, unlike `beam.Create`."""
        self._sources += 1
        start = self.pipeline | f"Start {self._sources}" >> beam.Impulse()
        return start | f"Source {self._sources}" >> beam.FlatMap(lambda _: values).with_output_types(element_type)

    def events(self, events: Sequence[tuple[str, float, str]]) -> beam.PCollection:
        """From each one's key, time in seconds and value."""
        return self.source([TimestampedValue((key, value), time) for key, time, value in events], tuple[str, str])

    def run(self) -> Any:
        result = self.pipeline.run()
        result.wait_until_finish()
        return result
