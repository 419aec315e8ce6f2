"""An expansion service and workers of Beam's Python SDK for the step `score`, until standard input ends."""

import os
import sys

import apache_beam as beam
import grpc  # type: ignore[import-untyped]
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability.api import beam_expansion_api_pb2_grpc, beam_fn_api_pb2_grpc
from apache_beam.runners.portability.expansion_service import ExpansionServiceServicer
from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer
from apache_beam.utils.thread_pool_executor import shared_unbounded_instance

from score import assess

if __name__ == "__main__":
    beam.PTransform.register_urn("score", None, lambda *_: beam.Map(assess))
    server = grpc.server(shared_unbounded_instance())
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    expansion = ExpansionServiceServicer(PipelineOptions(["--experiments=beam_fn_api"]), loopback_address=address)
    beam_expansion_api_pb2_grpc.add_ExpansionServiceServicer_to_server(expansion, server)
    beam_fn_api_pb2_grpc.add_BeamFnExternalWorkerPoolServicer_to_server(BeamFnExternalWorkerPoolServicer(), server)
    server.start()
    print("ready", address, flush=True)
    sys.stdin.read()
    os._exit(0)
