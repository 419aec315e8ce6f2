// Chromium, on the page that the command line names.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import process from "node:process";
import { chromium } from "playwright-core";

export const url = process.argv[2];

/** Runs a script on the page, which must raise no error, open no dialog and ask nothing of any other place. */
export async function browse(script, isExpected = () => false) {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  const args = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"];
  const browser = await chromium.launch({ executablePath, args });
  try {
    const [page, troubles] = [await browser.newPage({ viewport: { width: 1440, height: 900 } }), []];
    page.on("pageerror", (error) => troubles.push(error.stack));
    page.on(
      "console",
      (message) => message.type() === "error" && !isExpected(message.text()) && troubles.push(message.text()),
    );
    page.on("dialog", (dialog) => troubles.push(dialog.message()) && dialog.dismiss());
    page.on("request", (request) => request.url().startsWith(url) || troubles.push(request.url()));
    await page.goto(url);
    await script(page).finally(() => assert.deepEqual(troubles, []));
  } finally {
    await browser.close();
  }
}

/** Waits until the fact with this label has a value that matches. */
export async function shows(scope, label, value) {
  await scope.locator(`dt:text-is("${label}") + dd`).filter({ hasText: value }).first().waitFor();
}

/** Saves the page, light and dark, wide and narrow. In none may it spill sideways. */
export async function photograph(page, name, subject) {
  for (const [shape, width] of [
    ["narrow", 390],
    ["wide", 1440],
  ]) {
    await page.setViewportSize({ width, height: 900 });
    await subject?.evaluate((it) => it.scrollIntoView());
    for (const colorScheme of ["dark", "light"]) {
      await page.emulateMedia({ colorScheme });
      await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${shape}-${colorScheme}.png` });
    }
    const spill = await page
      .locator("html, main")
      .evaluateAll((all) => all.map((it) => it.scrollWidth - it.clientWidth));
    assert.deepEqual(spill, [0, 0], `${name}, ${shape}`);
  }
}

/** Asserts that no two closed boxes of the graph overlap, and counts them. */
export async function boxesApart(page) {
  const boxes = await page
    .locator(".box:not(.open)")
    .evaluateAll((all) => all.map((it) => it.getBoundingClientRect().toJSON()));
  const overlap = (a, b) => a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  assert.deepEqual(
    boxes.filter((a) => boxes.some((b) => overlap(a, b))),
    [],
  );
  return boxes.length;
}
