// A reporter for `node --test`. Node's own JUnit reporter leaves out each test's file, and hides a crash.
import fs from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { inspect } from "node:util";

const folder = path.dirname(fileURLToPath(import.meta.url));
const { options } = JSON.parse(fs.readFileSync(path.join(folder, "request.json"), "utf8"));
// A `node --test` that a test starts is left alone.
process.env.NODE_OPTIONS = (process.env.NODE_OPTIONS ?? "").replace(options, "");

const printed = new Map(); // the end of each file's stderr, which says why it failed to load

export default async function* report(events) {
  const tests = [];
  const titles = [];
  const unfinished = new Set();
  for await (const { type, data } of events) {
    const key = `${data.file}:${data.line}:${data.column}:${data.name}`;
    if (type === "test:enqueue" && data.nesting === 0 && !isFile(data)) unfinished.add(key);
    if (type === "test:stderr") printed.set(data.file, ((printed.get(data.file) ?? "") + data.message).slice(-2000));
    if (type === "test:start") titles.splice(data.nesting, Infinity, data.name);
    if (type === "test:pass" || type === "test:fail") {
      unfinished.delete(key);
      const test = describe(type, data, titles.slice(0, data.nesting));
      if (test) tests.push(test);
    }
  }
  if (process.execArgv.includes("--test")) {
    fs.writeFileSync(path.join(folder, `${process.pid}.report`), JSON.stringify({ tests, unfinished: unfinished.size }));
  }
}

function describe(type, data, parents) {
  const error = data.details?.error;
  // A suite has a result of its own only when its body or a hook fails.
  const onlyGroups = error ? error.failureType === "subtestsFailed" : data.details?.type === "suite" || isFile(data);
  if (onlyGroups) return null;
  const skipped = [data.skip, data.todo].some((mark) => mark !== undefined && mark !== false);
  return {
    file: data.file?.startsWith("file:") ? fileURLToPath(data.file) : data.file,
    titles: isFile(data) ? [] : [...parents, data.name],
    outcome: skipped ? "skipped" : type === "test:pass" ? "passed" : "failed",
    message: error ? (isFile(data) ? (printed.get(data.file) ?? printed.get(data.name) ?? "") : inspect(error.cause ?? error)) : "",
  };
}

function isFile(data) {
  return data.nesting === 0 && path.resolve(data.name) === data.file;
}
