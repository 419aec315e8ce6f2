"""`portable.py STEP ADDRESS INPUT OUTPUT_FOLDER`: the score workload with its one step on another worker.

STEP is `python`, `java` or a plugin's file, and ADDRESS is that worker's expansion service.
"""

import sys

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

if __name__ == "__main__":
    step, address, source, folder = sys.argv[1:]
    with beam.Pipeline(FnApiRunner(), PipelineOptions([])) as pipeline:
        lines = pipeline | beam.io.ReadFromText(source)
        if step == "python":
            scores = lines | beam.ExternalTransform("score", b"", address)
        elif step == "java":
            # Its scorer takes bytes, which spares it two conversions.
            scores = (
                lines | beam.Map(str.encode).with_output_types(bytes) | beam.JavaExternalTransform("Worker", address)()
            )
        else:
            plugin = beam.SchemaAwareExternalTransform("beam:schematransform:dofn:wasm_dofn:v1", address, plugin=step)
            scores = lines | plugin | beam.Map(lambda element: element.value)
        scores | beam.io.WriteToText(f"{folder}/scores")
