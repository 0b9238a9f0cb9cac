// Loaded into each Node process in a worktree. Codex's sandbox refuses to list network interfaces, which get-port,
// Vite and most servers do as they start. The only interface in there is the loopback, so that is the answer.
const os = require("os");
const listInterfaces = os.networkInterfaces;

os.networkInterfaces = function networkInterfaces() {
  try {
    return listInterfaces();
  } catch (error) {
    if (error.code !== "ERR_SYSTEM_ERROR") throw error;
    const loopback = { address: "127.0.0.1", netmask: "255.0.0.0", cidr: "127.0.0.1/8", family: "IPv4" };
    return { lo: [{ ...loopback, mac: "00:00:00:00:00:00", internal: true }] };
  }
};
