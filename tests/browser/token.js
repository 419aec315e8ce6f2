// A console beyond loopback.

import assert from "node:assert/strict";
import process from "node:process";
import { browse } from "./browser.js";

await browse(
  async (page) => {
    await page.getByLabel("Token").waitFor();
    assert.equal(await page.locator("h1").count(), 0);
    await page.getByLabel("Token").fill(process.env.DOFN_TOKEN);
    await page.keyboard.press("Enter");
    await page.locator("a.step", { hasText: "ReadFromText" }).waitFor();
    assert.ok(!page.url().includes(process.env.DOFN_TOKEN));
  },
  (error) => error.includes("401"),
);
