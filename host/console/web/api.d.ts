// The API's JSON, as far as the pages use it.

type Status = "failed" | "running" | "starting" | "stopping" | "stopped" | "succeeded";
type Identity = { name: string; version: string; digest: string };
type Phases = Record<"total" | "start_up" | "processing" | "shuffle" | "finish", number>;
type Point = [number, number];
type Attributes = Record<string, string>;

interface Job {
  name: string;
  status: Status;
  error: string | null;
  is_streaming: boolean;
  started: string;
  seconds: number;
  workers: number;
  progress: number | null;
  findings: Finding[];
  steps: Step[];
  composites: Step[];
  collections: Collection[];
  stages: Stage[];
  side_inputs: SideInput[];
}

interface Finding {
  step: string;
  cause: string;
  status: string | null;
  title: string;
  evidence: string;
  remedy: string;
}

interface Step {
  name: string;
  type: string;
  parent: string | null;
  status: Status;
  plugin: Identity | null;
  elements_in: number;
  failures: number;
  wall_time: Phases;
  seconds_in_calls: number;
  system_watermark: string | null;
  system_lag_seconds: number;
  data_watermark: string | null;
  data_lag_seconds: number | null;
  max_operation_latency: { elements: number; window_expiry: number | null };
  key_parallelism: number | null;
  windowing: Windowing | null;
  inputs: string[];
  outputs: string[];
  stages: number[];
  outage: string | null;
  partitions: { name: string; backlog: number | null; watermark: string | null }[];
}

interface Windowing {
  function: string;
  size_seconds: number | null;
  period_seconds: number | null;
  start_offset_seconds: number | null;
  gap_seconds: number | null;
  allowed_lateness_seconds: number;
  accumulation_mode: string;
  write_amplification: number;
}

interface Collection {
  name: string;
  kind: "main" | "tagged" | "errors" | "side_input" | "written";
  step: string;
  readers: string[];
  elements: number;
  bytes: number;
  elements_per_second: number;
}

interface Stage {
  number: number;
  status: Status;
  steps: string[];
  busy_seconds: number;
  began: number | null;
  ended: number | null;
}

interface SideInput {
  name: string;
  view: string;
  producers: string[];
  consumer: string;
  seconds_writing: number;
  bytes_written: number;
  seconds_reading: number;
  bytes_read: number;
}

interface Graph {
  box: Point;
  scopes: { composite: string | null; boxes: [string, Point][]; routes: [string, string, Point[]][] }[];
}

type Rates = Record<string, number[]>;

interface Details {
  throughput: Record<string, Rates>;
  versions: { versions: Version[]; history: Deploy[] } | null;
  failures: Failure[];
  logs: { time: string; level: string; plugin: Identity | null; trace_id: string | null; message: string }[];
  slowest_traces: { id: string; seconds: number }[];
}

interface Version {
  number: number;
  status: string;
  plugin: Identity;
  elements: number;
  failures: number;
  seconds_in_guest: number;
  calls: number;
  seconds_in_calls: number;
  latency_seconds: Quantiles | null;
  peak_memory_bytes: number;
  restarts: number;
  metrics: Record<string, { counter?: number; gauge?: number; count?: number; quantiles?: Quantiles | null }>;
}

type Quantiles = Record<"p50" | "p90" | "p99" | "max", number>;
type Deploy = { time: string; action: string; by: string; version: number; plugin: Identity; detail: string };

interface Failure {
  time: string;
  message: string;
  trace_id: string;
  plugin: Identity | null;
  origin: string | null;
  key: string | null;
  value: string | null;
  is_cut: boolean;
}

interface TraceSummary {
  id: string;
  name: string;
  start: string;
  seconds: number;
  span_count: number;
  status: "ok" | "error";
  services: string[];
  steps: string[];
  versions: string[];
  attributes: string[];
}

type Trace = TraceSummary & { spans: Span[] };

interface Span {
  id: string;
  parent: string | null;
  parent_is_remote: boolean;
  name: string;
  step: string;
  role: "runner" | "plugin" | "client";
  at: number;
  seconds: number;
  error: string | null;
  is_critical: boolean;
  attributes: Attributes;
  events: { name: string; at: number; attributes: Attributes }[];
  links: { trace_id: string; span_id: string; attributes: Attributes }[];
}
