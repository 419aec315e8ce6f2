// The views' data: from inside the page if it is a report, and else from the job.

/** @type {{job: Job, graph: Graph, steps: Record<string, Details>, execution: Rates[], traces: Trace[]} | null} */
const saved = JSON.parse(document.getElementById("saved")?.textContent ?? "null");
/** The latest reply for some paths, which stands in once the job has gone. */
const replies = new Map();
const MAX_REPLIES = 50;

export const isSaved = saved !== null;
export const connection = { isLost: false, needsToken: false };

/**
 * @param {string} path
 * @param {boolean} mayBeOld
 */
async function get(path, mayBeOld = false) {
  if (mayBeOld && replies.has(path)) return replies.get(path);
  const token = sessionStorage.getItem("token");
  try {
    const reply = await fetch(`api/${path}`, {
      headers: token ? { authorization: `Bearer ${token}` } : {},
      signal: AbortSignal.timeout(30_000),
    });
    const data = reply.ok ? await reply.json() : null;
    Object.assign(connection, { isLost: false, needsToken: reply.status === 401 });
    if (replies.size > MAX_REPLIES)
      [...replies.keys()].filter((it) => it.includes("/")).forEach((it) => replies.delete(it));
    if (data) replies.set(path, data);
  } catch {
    connection.isLost = true;
  }
  return replies.get(path) ?? null;
}

/** @type {() => Promise<Job | null>} */
export const job = async () => saved?.job ?? get("job?page");

/** @type {() => Promise<Graph | null>} */
export const graph = async () => saved?.graph ?? get("graph", true);

/** @type {(name: string) => Promise<Details | null>} */
export const details = async (name) => (saved ? saved.steps[name] : get(`steps/${encodeURIComponent(name)}`));

/** @type {() => Promise<Rates[] | null>} */
export const execution = async () => saved?.execution ?? get("execution");

/** @type {(mayBeOld: boolean) => Promise<TraceSummary[] | null>} */
export const traces = async (mayBeOld) => saved?.traces ?? get("traces", mayBeOld);

/** @type {(id: string) => Promise<Trace | null | undefined>} */
export const trace = async (id) =>
  saved ? saved.traces.find((it) => it.id === id) : get(`traces/${encodeURIComponent(id)}`);
