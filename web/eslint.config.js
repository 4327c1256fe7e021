import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: ["error", "always", { null: "ignore" }],
      "prefer-const": "error",
      "no-var": "error",
      "no-shadow": "error",
      "no-eval": "error",
      "no-implied-eval": "error",
      "max-lines": ["error", 400],
    },
  },
  {
    files: ["app/**"],
    rules: {
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML", "srcdoc"].map((property) => ({
          property,
          message: "Build elements with h(), so that names stay text.",
        })),
      ],
    },
  },
  { files: ["test/**"], languageOptions: { globals: globals.node } },
];
