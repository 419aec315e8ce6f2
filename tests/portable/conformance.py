"""The conformance cases on a runner, beside what `dofn test` makes of them. Their spans are compared by the caller."""

import base64
import json
import os
import subprocess
import unittest
from datetime import datetime
from pathlib import Path
from typing import Any

import apache_beam as beam
import yaml
from apache_beam.transforms import window
from apache_beam.utils.timestamp import MIN_TIMESTAMP, Timestamp
from apache_beam.utils.windowed_value import PANE_INFO_UNKNOWN, PaneInfo, WindowedValue

from dofn_beam import Element, Header, WasmDoFn
from support import CATCHING, DOFN, PLUGINS, Capture, Job, Seen

CASES = Path(__file__).parents[1] / "conformance/cases"
FILES = {"elements": "elements", "library": "elements", "keyed": "keyed"}
if "ORIGIN" in os.environ:
    FILES["calls"] = "elements"
TIMINGS = ["early", "on_time", "late"]
Json = dict[str, Any]
os.environ["SOURCE"] = "lib.rs"


def millis(time: Any) -> int:
    time = datetime.fromisoformat(time) if isinstance(time, str) else time
    return round(time.timestamp() * 1000) if isinstance(time, datetime) else int(time)


def content(envelope: Json, name: str) -> bytes | None:
    if f"{name}_base64" in envelope:
        return base64.b64decode(envelope[f"{name}_base64"])
    value = envelope.get(name)
    text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    return None if value is None else text.encode()


def parse(envelope: Json) -> Seen:
    pairs = envelope.get("headers", [])
    pairs = pairs.items() if isinstance(pairs, dict) else pairs
    headers = [Header(name, None if value is None else value.encode()) for name, value in pairs]
    element = Element(content(envelope, "value"), content(envelope, "key"), headers or None)
    bounds, pane = envelope.get("window"), envelope.get("pane")
    return Seen(
        element,
        millis(envelope["timestamp"]) if "timestamp" in envelope else None,
        (millis(bounds["start"]), millis(bounds["end"])) if bounds else None,
        PaneInfo(pane["index"] == 0, pane["last"], TIMINGS.index(pane["timing"]), pane["index"], 1)
        if pane
        else PANE_INFO_UNKNOWN,
    )


def windowed(envelope: Json) -> WindowedValue:
    element, time, bounds, pane = parse(envelope)
    own = window.IntervalWindow(*(Timestamp(micros=at * 1000) for at in bounds)) if bounds else window.GlobalWindow()
    return WindowedValue(element, MIN_TIMESTAMP if time is None else Timestamp(micros=time * 1000), [own], pane)


def sources(job: Job, case: Json) -> list[beam.PCollection]:
    """A collection is in windows of one kind, so elements that are in intervals get their own."""
    found = [job.source([windowed(each) for each in case["input"] if "window" not in each], Element)]
    if in_intervals := [each for each in case["input"] if "window" in each]:
        start = job.source([window.TimestampedValue(in_intervals, 0)]) | beam.WindowInto(window.FixedWindows(1))
        found.append(start | "Stamp" >> beam.FlatMap(lambda all: map(windowed, all)).with_output_types(Element))
    return found


def without_time(case: Json) -> Json:
    """A runner moves its watermark and the clock when it likes, so here every timer fires at the end of the input."""
    cues = case["input"]
    cues = map(json.loads, (CASES / cues).read_text().splitlines()) if isinstance(cues, str) else cues
    kept = {key: value for key, value in case.items() if key not in ("max_disorder", "expect")}
    return kept | {"input": [cue for cue in cues if "advance_clock" not in cue]}


def comparable(seen: Seen, message: str | None) -> Any:
    """`dofn test` shows neither the spaces in JSON nor the header that an element's context came in."""
    (value, key, headers, *_), time, bounds, pane = seen
    value = content({"value": json.loads(value)}, "value") if value and value.startswith(b"{") else value
    headers = [header for header in headers or [] if header.name != "traceparent"]
    return (value, key, headers, time, bounds, pane.timing, pane.index, message)


class Conformance(unittest.TestCase):
    def check(self, step: str, plugin: str, case: Json, expected: Json) -> list[list[str | None]]:
        """Gives each output's value, and the span that it should be in and is in."""
        job, captures = Job(), []
        config = {key: case[key] for key in ("params", "allow") if key in case}
        for at, source in enumerate(sources(job, case)):
            sides = {
                name: job.source([parse(it).element for it in all], Element)
                for name, all in case.get("side_inputs", {}).items()
            }
            transform = WasmDoFn(plugin, side_inputs=sides, element_ids="random", **CATCHING, **config)
            captures += [(tag, Capture(output)) for tag, output in (source | f"{step}.{at}" >> transform).items()]
        if expected["fails"]:
            with self.assertRaisesRegex(Exception, expected["fails"].rpartition(": ")[2]):
                job.run()
            return []
        job.run()

        spans: list[list[str | None]] = []
        for tag, envelopes in {
            "output": expected["output"],
            "errors": expected["errors"],
            **expected["outputs"],
        }.items():
            found = [seen for own, capture in captures if own == tag for seen in capture]
            ours = [comparable(seen, seen.element.error and seen.element.error.message) for seen in found]
            theirs = [comparable(parse(each), each.get("error", {}).get("message")) for each in envelopes]
            self.assertCountEqual(ours, theirs)
            for key, envelope in zip(theirs, envelopes, strict=True):
                seen = found.pop(ours.index(key))
                ours.remove(key)
                parent = seen.element.traceparent if seen.element.sampled else None
                spans += [] if tag == "errors" else [[envelope.get("span"), parent and parent.split("-")[2]]]
        return spans

    def test_the_cases_give_what_they_give_on_the_embedded_engine(self) -> None:
        report = []
        for file, plugin in FILES.items():
            # The one case that sets the guest's clock cannot run on a worker.
            cases = yaml.safe_load(os.path.expandvars((CASES / f"{file}.yaml").read_text()))
            cases = [without_time(case) for case in cases if "clock" not in case]
            Path("cases.yaml").write_text(json.dumps(cases, default=datetime.isoformat, ensure_ascii=False))
            # With nothing expected, those with errors do not pass, but their results are printed.
            printed = subprocess.run(
                [DOFN, "test", PLUGINS[plugin], "--print", "--cases=cases.yaml"], capture_output=True
            )
            results = [json.loads(line)["expect"] for line in printed.stdout.splitlines()]
            for at, (case, expected) in enumerate(zip(cases, results, strict=True)):
                with self.subTest(case["name"]):
                    emitted_in = self.check(f"{file}-{at}", PLUGINS[plugin], case, expected)
                    report.append({"step": f"{file}-{at}.", "spans": expected["spans"], "emitted_in": emitted_in})
        Path("conformance.json").write_text(json.dumps(report))
