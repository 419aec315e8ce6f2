"""A trace across the runner's shuffle, between two processes. The caller looks at the spans."""

import json
import unittest

import apache_beam as beam

from dofn_beam import Service, WasmDoFn
from support import PLUGINS, Capture, Job


class Shuffle(unittest.TestCase):
    def test_the_second_plugin_gets_all_that_the_first_gave(self) -> None:
        fields = {"account": "a", "country": "US", "ts": 0}
        transactions = [json.dumps({"id": str(at), "amount": at * 100, **fields}) for at in range(400)]
        with Service() as first, Service() as second:
            job = Job()
            scores = Capture(
                job.source(transactions, str)
                | "Score" >> WasmDoFn(PLUGINS["investigate"], service=first)
                | "Spread" >> beam.Reshuffle()
                | "Copy" >> WasmDoFn(PLUGINS["passthrough"], service=second)
            )
            job.run()
        self.assertCountEqual([json.loads(text)["score"] for text in scores.texts()], range(400))
