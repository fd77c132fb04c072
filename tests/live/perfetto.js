// perfetto.js FOLDER: runs the WebAssembly trace processor of the Perfetto UI in that folder, with
// the requests of its RPC protocol on standard input, and the replies on standard output.
const fs = require("fs");
const path = require("path");
const vm = require("vm");

const read = (name) => fs.readFileSync(path.join(process.argv[2], name));
// The engine expects to be a web worker.
const worker = {
  console: new console.Console(process.stderr),
  location: { href: "" },
  importScripts() {},
  XMLHttpRequest: class {
    open(method, name) {
      this.response = read(name);
    }
    send() {}
  },
  crypto: require("crypto").webcrypto,
  ...{ performance, setTimeout, TextDecoder, Uint8Array },
};
worker.self = worker;
vm.runInNewContext(read("engine_bundle.js"), worker);

const port = { postMessage: (reply) => process.stdout.write(reply) };
worker.onmessage({ data: port });
// It gives no sign when it is ready, but by then there is nothing left to wait for.
process.once("beforeExit", () => port.onmessage({ data: new Uint8Array(fs.readFileSync(0)) }));
