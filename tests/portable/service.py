"""What does not depend on the runner: refusals, grants, registries and logs."""

import json
import logging
import os
import threading
import unittest
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from unittest import mock

import apache_beam as beam
from apache_beam.transforms import window

from dofn_beam import Service, WasmDoFn
from support import PLUGINS, Capture, Job

IDENTIFIER = "beam:schematransform:dofn:wasm_dofn:v1"


class Echo(BaseHTTPRequestHandler):
    """Answers with the key that it was sent, once four requests are waiting."""

    together = threading.Barrier(4, timeout=20)

    def do_POST(self) -> None:
        reply = self.rfile.read(int(self.headers["content-length"])) + b" " + self.headers["x-key"].encode()
        self.together.wait()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(reply)


class Refusals(unittest.TestCase):
    def test_what_cannot_run_is_refused_while_the_pipeline_is_built(self) -> None:
        Path("text.wasm").write_text("hello")
        stateful = {"plugin": PLUGINS["stateful"], "element_ids": "random"}
        cases: list[tuple[dict[str, Any], str]] = [
            ({"plugin": "text.wasm"}, "cannot use text.wasm as a plugin: it is not WebAssembly"),
            ({"plugin": "oci://127.0.0.1:1/score:latest"}, "by its digest"),
            ({"plugin": PLUGINS["stateful"]}, "set `element_ids`"),
            ({"plugin": PLUGINS["groups"]}, "iterates groups"),
            ({"plugin": PLUGINS["top"]}, "is a combiner"),
            ({"plugin": PLUGINS["views"], "element_ids": "random"}, "needs the side input `one`"),
            ({"limits": {"memroy": "1MiB"}}, "did you mean `memory`"),
            ({"concurrency": 0}, "`concurrency` is from 1"),
            ({"error_handling": {"output": "errors", "threshold": 0.1}}, "threshold"),
            ({"error_handling": {"output": "output"}}, "two of its outputs"),
            (stateful | {"windows": window.Sessions(5)}, "sessions, which merge"),
            (stateful | {"option": "--direct_num_workers=2"}, "mixes up a key's state"),
        ]
        for config, refusal in cases:
            source = Job(config.pop("option", "--job_name=it")).events([])
            source |= beam.WindowInto(config.pop("windows", window.GlobalWindows()))
            with self.subTest(refusal), self.assertRaisesRegex(RuntimeError, f"in .*Step.*{refusal}"):
                source | "Step" >> WasmDoFn(config.pop("plugin", PLUGINS["passthrough"]), **config)

    def test_the_service_builds_no_folder_and_reads_no_pickles(self) -> None:
        with Service() as service:
            for plugin, kind, refusal in [(".", str, "is a folder"), (PLUGINS["passthrough"], Any, "give it a type")]:
                with self.assertRaisesRegex(RuntimeError, refusal):
                    Job().source([], kind) | beam.SchemaAwareExternalTransform(
                        IDENTIFIER, service.address, plugin=plugin
                    )


class Grants(unittest.TestCase):
    def test_a_step_gets_only_the_workers_grants_with_their_secrets_and_calls_at_once(self) -> None:
        server = ThreadingHTTPServer(("127.0.0.1", 0), Echo)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.server_close)
        origin = f"http://127.0.0.1:{server.server_port}"
        config: dict[str, Any] = {"params": {"url": origin}, "allow": {"http": [origin]}}
        grant = {"origin": origin, "headers": {"x-key": {"env": "KEY"}}}
        with mock.patch.dict("os.environ", KEY="k3y"), Service(allow={"http": [grant]}) as service, Service() as strict:
            job = Job()
            replies = Capture(
                job.source(list("abcdefgh"), str) | WasmDoFn(PLUGINS["enrich"], service=service, **config)
            )
            job.run()
            self.assertEqual(replies.texts(), [f"{letter} k3y" for letter in "abcdefgh"])
            with self.assertRaisesRegex(RuntimeError, "not in the file that the worker's --allow names"):
                Job().source([], str) | WasmDoFn(PLUGINS["enrich"], service=strict, **config)

            with self.assertRaisesRegex(RuntimeError, "only for a step whose `token`"):
                Job().source([], str) | WasmDoFn(PLUGINS["enrich"], service=service.address, **config)

            # A pipeline need not come from the worker's own expansion service.
            with Service(f"--environment=external={strict.address}") as lenient:
                job = Job()
                job.source(["a"], str) | WasmDoFn(PLUGINS["enrich"], service=lenient, **config)
                with self.assertRaisesRegex(RuntimeError, "not in the file that the worker's --allow names"):
                    job.run()


class Registry(unittest.TestCase):
    def test_workers_pull_a_plugin_by_its_digest(self) -> None:
        job = Job()
        output = Capture(job.source(["a"], str) | WasmDoFn(os.environ["PUSHED"]))
        job.run()
        self.assertEqual(output.texts(), ["a"])


class Logs(unittest.TestCase):
    def test_the_runner_gets_a_plugins_lines_at_their_levels(self) -> None:
        job = Job()
        job.source(["log"], str) | "Talk" >> WasmDoFn(PLUGINS["elements"])
        with self.assertLogs(level=logging.DEBUG) as logs:
            job.run()
        own = [(record.levelname, str(record.msg)) for record in logs.records if "[Talk]" in str(record.msg)]
        self.assertEqual([level for level, _ in own], ["WARNING", "INFO"])
        self.assertRegex(json.dumps(own), r"plugin=elements@.* a worry.* teardown")
