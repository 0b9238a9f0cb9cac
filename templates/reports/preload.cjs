// Preloaded into each Node process of a gate. In the test runner's, it adds the options that ask for a report.
const fs = require("fs");
const path = require("path");

const { runner, options, preload } = JSON.parse(fs.readFileSync(path.join(__dirname, "request.json"), "utf8"));

if (path.parse(process.argv[1] || "").name === runner) {
  process.env.NODE_OPTIONS = process.env.NODE_OPTIONS?.replace(preload, "") ?? ""; // the tests are left alone
  const stem = path.join(__dirname, String(process.pid));
  fs.writeFileSync(`${stem}.cwd`, process.cwd());
  const end = process.argv.includes("--") ? process.argv.indexOf("--") : process.argv.length;
  process.argv.splice(end, 0, ...options.map((option) => option.replace("{}", () => `${stem}.report`)));
}
