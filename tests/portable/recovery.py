"""A worker that is killed in the middle of a job, on a runner that starts its workers as processes."""

import os
import signal
import threading
import time
import unittest
from collections import Counter
from pathlib import Path

import apache_beam as beam

from dofn_beam import Service, WasmDoFn
from support import DOFN, PLUGINS, Capture, Job

KEYS, TICKS, SECONDS = 10, 60, 0.4
COMMANDS = "count; timer alarm 9000000000; then count"


def tick(_: int) -> list[tuple[str, str]]:
    time.sleep(SECONDS)
    return [(f"k{key}", COMMANDS) for key in range(KEYS)]


class Recovery(unittest.TestCase):
    def test_state_and_timers_come_back_from_the_last_checkpoint(self) -> None:
        boot, started = Path("boot").absolute(), Path("workers").absolute()
        shipped = Path(__file__).parents[2] / "beam/boot"
        boot.write_text(f"#!/bin/sh\necho $$ >> '{started}'\nPATH='{Path(DOFN).parent}' exec '{shipped}' \"$@\"\n")
        boot.chmod(0o755)
        job = Job(
            "--streaming",
            "--checkpointing_interval=1000",
            # So that checkpoints overtake the ticks that are waiting.
            "--unaligned_checkpoint_enabled",
            "--max_bundle_size=1",
            "--number_of_execution_retries=10",
            "--execution_retry_delay=1000",
            "--shutdown_sources_after_idle_ms=25000",
        )
        with Service(f"--environment=process={boot}") as service:
            ticks = (
                job.source(range(TICKS), int) | beam.Reshuffle() | beam.FlatMap(tick).with_output_types(tuple[str, str])
            )
            counts = Capture(ticks | WasmDoFn(PLUGINS["stateful"], element_ids="random", service=service))

        def kill_one() -> None:
            while f"k0 {TICKS * 2 // 3}" not in counts.texts():
                time.sleep(0.1)
            os.kill(int(started.read_text().split()[0]), signal.SIGKILL)

        threading.Thread(target=kill_one, daemon=True).start()
        job.run()

        self.assertGreater(len(started.read_text().split()), 2, "each task manager starts one, and then one more")
        seen = Counter(counts.texts())
        for key in range(KEYS):
            # What came after the checkpoint is counted again from there, and the timer counts once more.
            own = {text.partition(" ")[2] for text in seen if text.startswith(f"k{key} ")}
            self.assertEqual(own, {*map(str, range(1, TICKS + 2)), "alarm 9000000000"})
            self.assertEqual((seen[f"k{key} 1"], seen[f"k{key} alarm 9000000000"]), (1, 1))
