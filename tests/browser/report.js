// A saved report of 200 steps, in which the job, a step and a log line have markup for their text.

import assert from "node:assert/strict";
import process from "node:process";
import { boxesApart, browse, photograph, shows } from "./browser.js";

const markup = process.env.MARKUP;

await browse(async (page) => {
  assert.equal(await page.locator("h1").textContent(), markup);
  assert.equal(await boxesApart(page), 201);
  await page.getByLabel("Find a step").fill("Copy 150");
  await page.keyboard.press("Enter");
  await shows(page, "Step name", "Copy 150");
  const { y, width } = await page.locator("a.step[aria-current]").boundingBox();
  assert.ok(y > 0 && y < 900 && width > 200, `${y}, ${width}`);
  await photograph(page, "large");

  await page.getByTitle(markup, { exact: true }).click();
  await shows(page, "Step name", markup);
  await page.getByRole("region", { name: "Logs" }).getByText(`logged ${markup}`).waitFor();
  assert.doesNotMatch(await page.getByRole("region", { name: "Recent failures" }).textContent(), /private/);
  await page.getByRole("region", { name: "Slowest traces" }).getByRole("link").first().click();
  await page.locator("a.row", { hasText: `ProcessElement ${markup}` }).click();
  await shows(page, "dofn.step", markup);
  await page.getByRole("link", { name: "Execution details" }).click();
  await page.getByText(`In, ${markup}`).waitFor();
  assert.equal(await page.locator("img").count(), 0);
});
