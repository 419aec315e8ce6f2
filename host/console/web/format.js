// Figures as people read them.

const EXACT = new Intl.NumberFormat("en");
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const THREE = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

export const NONE = "–";

/** @param {number | null | undefined} amount */
export const count = (amount) => (amount == null ? NONE : EXACT.format(amount));

/** @param {number} amount */
export const short = (amount) => SHORT.format(amount);

/** @param {number} share */
export const percent = (share) => `${share > 0 && share < 0.005 ? "<1" : Math.round(100 * share)}%`;

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${THREE.format(bytes / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number | null | undefined} seconds */
export function time(seconds) {
  if (seconds == null) return NONE;
  if (seconds >= 60) {
    const all = Math.round(seconds);
    const amounts = [all / 86_400, (all / 3_600) % 24, (all / 60) % 60, all % 60].map(Math.floor);
    const parts = amounts.map((amount, at) => (amount ? `${amount} ${["d", "h", "min", "s"][at]}` : ""));
    return parts.slice(parts.findIndex(Boolean)).slice(0, 2).join(" ").trim();
  }
  const power = seconds > 0 ? Math.min(3, Math.max(0, -Math.floor(Math.log10(seconds) / 3))) : 0;
  return `${THREE.format(seconds * 1000 ** power)} ${["s", "ms", "µs", "ns"][power]}`;
}

/** @param {string | null} at In RFC 3339, or `end`. */
export function instant(at) {
  return at === "end" ? "End of input" : (at?.replace("T", " ").replace(/(?:(\.\d{1,3})\d*)?Z$/, "$1 UTC") ?? NONE);
}

/** @param {string} at In RFC 3339. */
export const clock = (at) => at.slice(11, 19);

/** @param {string} name Such as `steady_backlog`. */
export const words = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");

/** @param {number[]} amounts */
export const sum = (amounts) => amounts.reduce((a, b) => a + b, 0);

/** @param {string} name Long names often differ only at their ends. */
export const abridge = (name) => name.replace(/^(.{11}).{4,}(.{11})$/u, "$1…$2");
