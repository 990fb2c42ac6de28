import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  {
    files: ["script/*.js"],
    languageOptions: { globals: { ...globals.browser, echarts: "readonly" } },
    rules: {
      eqeqeq: "error",
      "prefer-const": "error",
      // Names and messages come from users and servers, and must stay text.
      "no-restricted-properties": ["error", ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property }))],
    },
  },
];
