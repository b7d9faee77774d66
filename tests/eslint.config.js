import js from "@eslint/js";
import globals from "globals";

// Tests hold functions that run in a page, so both sets of globals apply.
export default [
  js.configs.recommended,
  { languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
