// Given a JSON Schema and YAML files, prints the files that do not match it.

import { readFileSync } from "node:fs";
import process from "node:process";
import Ajv from "ajv";
import { parse } from "yaml";

const [schema, ...files] = process.argv.slice(2);
const matches = new Ajv({ strictTypes: false }).compile(JSON.parse(readFileSync(schema, "utf8")));
for (const file of files.filter((file) => !matches(parse(readFileSync(file, "utf8"))))) {
  process.stdout.write(`${file}\n`);
  process.stderr.write(`${file}: ${JSON.stringify(matches(parse(readFileSync(file, "utf8"))) || matches.errors)}\n`);
}
