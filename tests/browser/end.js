// A job that fails while its page is open, once this script has written to the pipe `in`.

import { writeFileSync } from "node:fs";
import { browse, shows } from "./browser.js";

await browse(
  async (page) => {
    await shows(page, "Status", "Running");
    writeFileSync("in", "!error\n");
    await shows(page, "Status", "Failed");
    await page.getByText("failed on in:1: told to fail").waitFor();
    await page.locator(".box.failed", { hasText: "Step" }).waitFor();
  },
  (error) => error.includes("ERR_CONNECTION"),
);
