// The JIT, the thread pool, a worker, a child process, and a fault that WebAssembly handles.
const {execFileSync} = require('child_process');
const crypto = require('crypto');
const {once} = require('events');
const fs = require('fs');
const {promisify} = require('util');
const {Worker} = require('worker_threads');
const zlib = require('zlib');

// One page of memory, and a function f that loads from the address that it is given.
const LOAD = '0061736d0100000001060160017f017f030201000503010001070501016600000a0901070020002802000b';

async function work() {
  const hash = crypto.createHash('sha256');
  for (let round = 0; round < 100; round++) {
    const list = Array.from({length: 3000}, (_, k) => ({k, root: Math.sqrt(k * round)}));
    hash.update(zlib.gunzipSync(await promisify(zlib.gzip)(JSON.stringify(list))));
  }
  hash.update(await promisify(crypto.pbkdf2)('word', 'salt', 50000, 32, 'sha512'));
  const worker = new Worker(
    "require('worker_threads').parentPort.postMessage(String(7n ** 50000n))", {eval: true});
  hash.update((await once(worker, 'message'))[0]);
  hash.update(execFileSync('echo', ['from a child']));
  const {instance} = await WebAssembly.instantiate(Buffer.from(LOAD, 'hex'));
  let trap = 'no trap';
  try {
    instance.exports.f(1 << 20);
  } catch (error) {
    trap = error.message;
  }
  fs.writeFileSync('result', `${hash.digest('hex')} ${trap}\n`);
}

console.log('ready');
process.stdin.on('end', work).resume();
