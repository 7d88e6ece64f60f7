// Gives what one copy of the package declares to another. Its argument says which build is the host.

import { deepEqual, equal, notEqual, ok, rejects } from 'node:assert/strict';
import { mkdtempSync } from 'node:fs';
import { createRequire } from 'node:module';
import * as imported from 'gpu-actors';
import * as importedKernels from 'gpu-actors/kernels';
import { createToken, hashToken, startService } from 'gpu-actors/service';

const require = createRequire(import.meta.url);
const copies = [
  { ...imported, ...importedKernels },
  { ...require('gpu-actors'), ...require('gpu-actors/kernels') },
];
const [host, guest] = process.argv[2] === 'imported' ? copies : copies.reverse();
notEqual(host.startSilo, guest.startSilo);

const Meter = guest.actor('Meter', {
  key: host.u32,
  state: { last: host.struct({ level: guest.f64 }) },
  messages: { set: { args: { level: guest.f64 }, returns: host.f64 }, pass: { args: { to: guest.u32 } } },
});
const meters = Meter.implement({
  set({ state }, { level }) {
    if (level < 0) throw new Error('negative');
    return (state.last.level = level);
  },
  pass: ({ state, send }, { to }) => send(Meter, to).set({ level: state.last.level }),
});
class Diary extends guest.Grain {
  static id = 'Diary';
  state = { text: '' };
  async write(text) {
    if (!text) throw new guest.GpuActorsError('EMPTY', 'Write something.');
    this.state.text = text;
    await this.context.save();
  }
  async read() {
    return this.state.text;
  }
}

const storage = mkdtempSync('data-');
const silo = await host.startSilo({ actors: [meters, Diary], device: 'cpu', storage });
equal(await silo.get(Meter, 1).set({ level: 5 }), 5);
await silo.get(Meter, 1).pass({ to: 2 });
deepEqual(await silo.peek(Meter, 2), { last: { level: 5 } });
equal(meters.handlers.set(host.testTurn(Meter), { level: 3 }), 3);
await rejects(silo.get(Meter, 1).set({ level: -1 }), (error) => error instanceof guest.GpuActorsError);
await rejects(silo.get(Diary, 1).write(''), (error) => error instanceof host.GpuActorsError && error.code === 'EMPTY');
ok(!(new Error() instanceof guest.GpuActorsError));

// The two take turns on one folder, with a value that is too large for LMDB's shared buffer.
await silo.get(Diary, 1).write('long'.repeat(50_000));
await silo.stop();
const again = await guest.startSilo({ actors: [Diary], device: 'cpu', storage });
equal(await again.get(Diary, 1).read(), 'long'.repeat(50_000));
await again.stop();

// The functions that the compiler knows by identity.
const { array, f64, FloatAtomics } = guest;
const count = guest.kernel({ sum: array(f64, 1) }, (_, { sum }) => FloatAtomics.add(sum, 0, 1));
const pairs = guest.groupKernel(
  { sum: array(f64, 1) },
  (group, { sum }) => {
    const pair = group.shared(array(f64, 2), 1);
    group.each((lane) => (pair[0][lane] = lane + 1));
    group.each((lane) => FloatAtomics.add(sum, 0, pair[0][1 - lane]));
  },
  { groupSize: 2 },
);
const native = guest.nativeKernel(
  { sum: array(f64, 1) },
  { entry: 'one', opencl: '__kernel void one(__global double *sum) {}', fallback: (_, { sum }) => (sum[0] = 1) },
);

const token = createToken();
const service = await startService({ tenants: [{ name: 'a', tokenHash: hashToken(token) }], device: 'cpu', port: 0 });
for (const device of [await host.openDevice('cpu'), await host.openDevice(service.url, { token })]) {
  const sumOf = async (kernel, lanes, sum = new Float64Array(1)) => (await device.run(kernel, lanes, { sum }), sum[0]);
  deepEqual([await sumOf(count, 4e6), await sumOf(pairs, 5), await sumOf(native, 1)], [4e6, 15, 1]);
  deepEqual(await guest.sort(device, Float32Array.of(2, -1)), Float32Array.of(-1, 2));
  await device.close();
}
await service.stop();

console.log('ok');
