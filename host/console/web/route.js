// All that a view shows is in its URL, as `#/VIEW?name=value`.

export function current() {
  const [view, query] = location.hash.slice(2).split("?");
  return { view: view || "graph", params: new URLSearchParams(query) };
}

/** @param {string} name */
export const param = (name) => current().params.get(name);

/**
 * The URL of a view. That of the current one keeps the parameters that are not changed.
 * @param {string} view
 * @param {Record<string, string | number | string[] | null>} changes
 */
export function to(view, changes = {}) {
  const params = current().view === view ? current().params : new URLSearchParams();
  for (const [name, values] of Object.entries(changes)) {
    params.delete(name);
    for (const value of [values ?? []].flat()) if (value !== "") params.append(name, String(value));
  }
  return `#/${view}${params.size ? `?${params}` : ""}`;
}
