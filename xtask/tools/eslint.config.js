import js from "@eslint/js";
import typescript from "typescript-eslint";

export default [
  { ignores: ["**/target/", "**/.dofn/"] },
  js.configs.recommended,
  ...typescript.configs.recommended,
  // The type checker knows the browser's names.
  { files: ["host/console/web/*.js"], rules: { "no-undef": "off" } },
];
