"""State, timers and side inputs, beside the embedded engine."""

import json
import random
import subprocess
import unittest
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.transforms import window

from dofn_beam import Element, WasmDoFn
from support import CATCHING, DOFN, PLUGINS, Capture, Job

STATEFUL = PLUGINS["stateful"]
Events = list[tuple[str, float, str]]


def embedded(events: Events, windowing: dict[str, str]) -> list[list[str]]:
    """The sorted outputs and dead letters of `dofn run`."""
    lines = [json.dumps({"key": key, "timestamp": time * 1000, "value": value}) + "\n" for key, time, value in events]
    Path("events.jsonl").write_text("".join(lines))
    config = {"plugin": STATEFUL, "drop_late": True, "error_handling": {"output": "errors", "threshold": 1}}
    steps = [
        {"type": "ReadFromJson", "name": "In", "config": {"path": "events.jsonl", "envelope": True}},
        {"type": "WindowInto", "name": "Windows", "input": "In", "config": {"windowing": windowing}},
        {"type": "DoFn", "name": "Step", "input": "Windows", "config": config},
        *(
            {"type": "WriteToText", "name": f"To{at}", "input": name, "config": {"path": name}}
            for at, name in enumerate(["Step", "Step.errors"])
        ),
    ]
    Path("pipeline.yaml").write_text(json.dumps({"pipeline": {"transforms": steps}}))
    subprocess.run([DOFN, "run", "--quiet", "pipeline.yaml"], check=True)
    return [sorted(Path(name).read_text().splitlines()) for name in ["Step", "Step.errors"]]


def on_beam(events: Events, windows: Any, **config: Any) -> list[list[str]]:
    job = Job()
    step = WasmDoFn(STATEFUL, element_ids="random", **CATCHING, **config)
    outputs = job.events(events) | beam.WindowInto(windows) | step
    captures = [Capture(outputs["output"]), Capture(outputs["errors"])]
    job.run()
    return [capture.texts() for capture in captures]


def random_events(seed: int) -> Events:
    """A runner may reorder elements, so these commute. Their timers read the state, and change it in turn."""
    chance = random.Random(seed)
    reads = ["count", "sum", "entries", "get 1", "sum-map"]
    writes = [
        "push 5",
        "empty",
        "reset",
        "put 1 9",
        "remove 2",
        "wipe",
        "drain-map",
        "put-many 40 3",
        "timer second off",
    ]
    events: Events = []
    for key in range(60):
        for start in (0, 100):
            script = ";".join(chance.choices(reads + writes, k=6) + reads)
            alarm, second = (start + time for time in chance.sample(range(50, 99), 2))
            commands = [f"timer alarm {alarm}; then {script}", f"timer second {second}"]
            for entry in range(chance.randrange(8)):
                failure = chance.choice(["", "", "", ";wipe;empty;fail", ";timer alarm off;panic"])
                commands.append(f"count;push {chance.randrange(100)};put {entry} {chance.randrange(100)}{failure}")
            events += [(f"k{key}", start + chance.randrange(50), command) for command in commands]
    chance.shuffle(events)
    return events


class State(unittest.TestCase):
    def test_random_state_and_timers_give_what_the_embedded_engine_gives(self) -> None:
        for seed, config in enumerate([{}, {"concurrency": 4}]):
            events = random_events(seed)
            expected = embedded(events, {"type": "fixed", "size": "100s"})
            self.assertTrue(len(expected[0]) > 1000 and len(expected[1]) > 50)
            self.assertEqual(on_beam(events, window.FixedWindows(100), **config), expected)

    def test_timers_end_with_their_window_or_the_input_and_one_that_never_would_fails(self) -> None:
        events: Events = [
            ("repeats", 1, "timer alarm +30; then timer alarm +30"),
            ("clock", 1, "timer clock +3600; then timer clock +3600"),
            ("stuck", 1, "timer alarm 5; then timer alarm 5"),
            ("fails", 1, "timer alarm 5; then fail"),
            ("large", 1, "push-many 3000 100; put-many 3000 100; timer alarm 5; then sum; sum-map"),
        ]
        expected = embedded(events, {"type": "fixed", "size": "100s"})
        self.assertEqual((expected[0].count("clock clock"), expected[1]), (1, ["alarm", "alarm"]))
        self.assertEqual(on_beam(events, window.FixedWindows(100)), expected)

    def test_state_that_outgrows_a_workers_memory_goes_to_the_runner_and_comes_back(self) -> None:
        commands = ["count", "hold 1000000; timer alarm 5", "count"]
        events: Events = [(f"k{key}", 1, command) for command in commands for key in range(80)]
        for config in [{}, {"concurrency": 4}]:
            expected = [f"k{key} {text}" for key in range(80) for text in ("1", "2", "alarm 5")]
            self.assertEqual(on_beam(events, window.GlobalWindows(), **config), [sorted(expected), []])

    def test_an_element_needs_a_key_and_its_id_is_of_the_kind_that_the_step_names(self) -> None:
        job = Job()
        source = job.source([Element(b"id", b"k"), Element(b"id", b"k"), Element(b"id", b""), Element(b"id")], Element)
        content = source | "Content" >> WasmDoFn(STATEFUL, element_ids="content", **CATCHING)
        chance = source | "Random" >> WasmDoFn(STATEFUL, element_ids="random", **CATCHING)
        ids, errors = [Capture(content["output"]), Capture(chance["output"])], Capture(content["errors"])
        job.run()
        self.assertEqual([(len(each.texts()), len(set(each.texts()))) for each in ids], [(3, 2), (3, 3)])
        failures = [(seen.element.key, seen.element.error and seen.element.error.message) for seen in errors]
        self.assertEqual(failures, [(None, "the element has no key, which state needs")])


class SideInputs(unittest.TestCase):
    def test_each_window_sees_its_own_views_and_the_global_ones(self) -> None:
        job, fixed = Job(), beam.WindowInto(window.FixedWindows(10))
        sides = {
            "one": job.events([("", 1, "first"), ("", 11, "second")]) | "One" >> fixed,
            "list": job.source([f"{number:0100}" for number in range(2_000)], str),
            "map": job.events([("a", 1, "1"), ("b", 2, "2"), ("a", 12, "3")]) | "Map" >> fixed,
        }
        questions = [("", time, f"{ask} at {time}") for time in (5, 15, 25) for ask in ("one", "get a", "sizes")]
        step = WasmDoFn(PLUGINS["views"], side_inputs=sides, element_ids="random")
        answers = Capture(job.events(questions) | "Main" >> beam.WindowInto(window.FixedWindows(5)) | step)
        job.run()
        expected = ["first", "1", "2000 2", "second", "3", "2000 1", "none", "none", "2000 0"]
        self.assertCountEqual(
            answers.texts(), [f"{ask}: {answer}" for (_, _, ask), answer in zip(questions, expected, strict=True)]
        )
