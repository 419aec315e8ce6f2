"""Elements in and out of plugins with no state."""

import json
import unittest
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.metrics import MetricsFilter
from apache_beam.transforms import window

from dofn_beam import Element, Header, WasmDoFn
from support import CATCHING, PLUGINS, Capture, Job

ELEMENTS, PASSTHROUGH = PLUGINS["elements"], PLUGINS["passthrough"]


class Sale(NamedTuple):
    id: str
    amount: float
    tags: list[str]


class Elements(unittest.TestCase):
    def test_every_kind_of_input_arrives_as_an_element(self) -> None:
        headers = [Header("a", b"1"), Header("b", None), Header("a", b"")]
        rows = [Element(b"v", b"k", headers), Element(None, b""), Element(b"")]
        sale = b'{"id":"s","amount":0.5,"tags":["x"]}'
        cases: list[tuple[Any, list[Any], list[Element]]] = [
            (bytes, [b"\xff\0", b""], [Element(b"\xff\0"), Element(b"")]),
            (str, ["é🙂"], [Element("é🙂".encode())]),
            (tuple[str, bytes], [("k", b"v"), ("", b"")], [Element(b"v", b"k"), Element(b"", b"")]),
            (tuple[int, str | None], [(-7, None)], [Element(None, b"-7")]),
            (tuple[str, Element], [("new", rows[0])], [rows[0]._replace(key=b"new")]),
            (Element, rows, rows),
            (Sale, [Sale("s", 0.5, ["x"])], [Element(sale)]),
            (
                Any,
                [Sale("s", 0.5, ["x"]), ("k", {"a": 1}), "x"],
                [Element(sale), Element(b'{"a":1}', b"k"), Element(b"x")],
            ),
        ]
        job = Job()
        outputs = [
            Capture(job.source(values, kind) | f"Copy {at}" >> WasmDoFn(PASSTHROUGH))
            for at, (kind, values, _) in enumerate(cases)
        ]
        job.run()
        for output, (_, _, expected) in zip(outputs, cases, strict=True):
            self.assertCountEqual([Element(*seen.element[:3]) for seen in output], expected)

    def test_outputs_and_dead_letters_go_on_to_other_plugins_and_through_a_flatten(self) -> None:
        job = Job()
        source = job.source(["route", "regret", "words a b", "crash"], str)
        outputs = source | "First" >> WasmDoFn(ELEMENTS, **CATCHING)
        both = (outputs["output"] | "Second" >> WasmDoFn(PASSTHROUGH), outputs["side"]) | beam.Flatten()
        main, errors = Capture(both | "Third" >> WasmDoFn(PASSTHROUGH)), Capture(outputs["errors"])
        job.run()
        self.assertEqual(main.texts(), ["a", "b", "bare", "more", "plain", "tagged"])
        failures = {seen.text: seen.element.error for seen in errors}
        self.assertCountEqual(failures, ["regret", "crash"])
        regret = failures["regret"]
        assert regret
        self.assertEqual((regret.step, regret.message, len(regret.trace_id)), ("First", "changed my mind", 32))

    def test_with_no_error_output_a_failure_fails_the_job_and_says_why(self) -> None:
        job = Job()
        job.source(["copy", "regret"], str) | "Doomed" >> WasmDoFn(ELEMENTS)
        with self.assertRaisesRegex(Exception, r"step `Doomed` \(elements .* failed on an element: changed my mind"):
            job.run()

    def test_an_element_is_processed_in_each_of_its_windows_and_a_group_is_a_list(self) -> None:
        job = Job()
        events = job.events([("k", 1.5, "parts"), ("k", 12, "parts")]) | beam.WindowInto(window.SlidingWindows(20, 10))
        parts = Capture((events | WasmDoFn(ELEMENTS))["output"])
        groups = Capture(events | beam.GroupByKey() | WasmDoFn(PASSTHROUGH))
        job.run()
        expected = [(1_500, -10_000), (1_500, 0), (12_000, 0), (12_000, 10_000)]
        text = "key=k time={}000 window={}..{}000 pane=0/0/0 headers="
        self.assertCountEqual(
            [(seen.time, seen.window, seen.text) for seen in parts],
            [(time, (at, at + 20_000), text.format(time, at * 1000, at + 20_000)) for time, at in expected],
        )
        self.assertCountEqual(
            [(seen.element.key, seen.window, seen.time, len(json.loads(seen.text))) for seen in groups],
            [(b"k", (at, at + 20_000), at + 19_999, count) for at, count in [(-10_000, 1), (0, 2), (10_000, 1)]],
        )

    def test_many_elements_and_a_large_one_all_come_out(self) -> None:
        job, values = Job(), [*(f"{number:0100}" for number in range(30_000)), "x" * 5_000_000]
        output = Capture(job.source(values, str) | WasmDoFn(PASSTHROUGH))
        job.run()
        self.assertTrue(output.texts() == values)

    def test_metrics_are_in_the_runners_results(self) -> None:
        job = Job()
        job.source(["measure 1", "measure 4", "regret"], str) | "Measure" >> WasmDoFn(ELEMENTS, **CATCHING)
        metrics = job.run().metrics()

        def only(kind: str, namespace: str, name: str) -> Any:
            (found,) = metrics.query(MetricsFilter().with_namespace(namespace).with_name(name))[kind]
            return found.result

        self.assertEqual((only("counters", "elements", "seen"), only("counters", "dofn", "failures")), (4, 1))
        self.assertEqual(only("gauges", "elements", "latest").value, 4)
        sizes = only("distributions", "elements", "sizes")
        self.assertEqual((sizes.count, sizes.sum, sizes.min, sizes.max), (2, 5, 1, 4))
