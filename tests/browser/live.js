// The console of `fraud.yaml`.

import assert from "node:assert/strict";
import { boxesApart, browse, photograph, shows } from "./browser.js";

await browse(async (page) => {
  const box = (name) => page.locator(`[id="step:${name}"]`);
  const region = (name) => page.getByRole("region", { name });
  await page.locator(".alarmed", { hasText: "Verify" }).waitFor();
  assert.equal(await page.locator(".alarmed").count(), 1);
  assert.deepEqual(
    [await page.locator(".edge.errors").count(), await page.locator(".edge.side_input").count()],
    [2, 1],
  );
  assert.equal(await boxesApart(page), 10);
  await photograph(page, "job");

  // By keyboard alone: to a step, into it, and through a refresh.
  while (!(await page.locator("a.step:focus").count())) await page.keyboard.press("Tab");
  await box("Transactions").focus();
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  await shows(page, "Bottleneck cause", "Slow outside call");
  const added = region("Output collections").locator('dt:text-is("Elements added") + dd').first();
  await added.filter({ hasNotText: await added.textContent() }).waitFor();
  assert.equal(await page.locator(":focus").getAttribute("id"), "step:Verify");
  await photograph(page, "step");
  await page.getByRole("link", { name: "Bytes/s" }).first().press("Enter");
  await page.waitForURL(/unit=bytes/);
  await page.reload();
  await region("Input collections")
    .getByText(/^[\d.]+ [KM]iB\/s$/)
    .first()
    .waitFor();
  await page.keyboard.press("Escape");
  await page.getByRole("heading", { name: "Job info" }).waitFor();

  await page.getByRole("link", { name: "Expand Totals" }).press("Enter");
  await box("Totals/Sum").click();
  await shows(page, "Write amplification", /^10$/);
  await shows(page, "System watermark", /^2026-09-21 14:\d\d:[\d.]+ UTC$/);
  assert.equal(await boxesApart(page), 11);
  await photograph(page, "composite");
  await region("Optimized stages").getByRole("link").last().click();
  await page.locator(".inset").getByRole("link", { name: "Results" }).waitFor();
  await photograph(page, "execution");

  await page.getByRole("link", { name: "Job graph" }).click();
  await box("Merchants").click();
  await shows(region("Side input metrics"), "Bytes read", /KiB|MiB/);
  await box("Score").click();
  await region("Recent failures").getByText('"amount":"n/a"').first().waitFor();
  await region("Plugin versions").getByText("investigate 0.1.0").waitFor();
  await photograph(page, "plugin", region("Plugin versions"));
  await region("Recent failures").getByRole("link").first().click();
  await page.locator("a.row", { hasText: "Error" }).click();
  await region("Events").getByText("exception.message").waitFor();

  await page.getByRole("link", { name: "Trace explorer" }).click();
  const [rows, status] = [page.locator("tbody tr"), page.locator("#status")];
  await status.selectOption("error");
  await rows.filter({ hasText: "OK" }).first().waitFor({ state: "detached" });
  assert.ok((await rows.count()) > 0);
  await status.selectOption("ok");
  await rows.filter({ hasText: "OK" }).first().waitFor();
  await photograph(page, "traces");
  await page.getByLabel("Service").selectOption("127.0.0.1");
  await page.getByLabel("Attribute").fill("transaction.id");
  await page.getByLabel("Min duration (ms)").fill("20");
  await page.keyboard.press("Enter");
  await page.waitForURL(/min=20/);
  await page.reload();
  const id = await rows.first().getByRole("link").getAttribute("title");
  await page.getByLabel("Max duration (ms)").fill("19");
  await page.keyboard.press("Enter");
  await page.getByText(/^0 of \d+ traces/).waitFor();

  await page.getByLabel("Trace id").fill(`00-${id.toUpperCase()}-00f067aa0ba902b7-01`);
  await page.keyboard.press("Enter");
  await page.locator("a.row.client.critical", { hasText: "POST" }).click();
  await shows(page, "http.response.status_code", "200");
  assert.equal(await page.locator("a.row.plugin").count(), 1);
  await photograph(page, "trace");
});
