// Yarn reads the settings files of every folder above a project, and stops at one that it may not read.
// So to Node, those that the sandbox hides seem not to exist.
const fs = require("fs");

const hidden = new Set((process.env.CODEX_WORKER_HIDDEN_SETTINGS || "").split("\n").filter(Boolean));

for (const name of ["access", "accessSync", "exists", "existsSync", "readFile", "readFileSync"]) {
  const original = fs[name];
  const redirected = (path, ...rest) => original(hidden.has(path) ? `${path}.hidden` : path, ...rest);
  fs[name] = Object.defineProperties(redirected, Object.getOwnPropertyDescriptors(original));
}
