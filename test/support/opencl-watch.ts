// Watches the calls to an OpenCL driver for what a CPU's driver forgives and a GPU's may not.
import { loadLibrary, MEM_ALLOC_HOST_PTR, MEM_USE_HOST_PTR } from '../../src/device/opencl/library.js';

const RUNNING = 1;

/**
 * `conflicts` lists the commands that use a buffer while another queue may be changing it, or the reverse. `blocking` lists
 * the copies of pageable memory that were issued behind a kernel, and `pageable` all such copies' sizes. `mapped` has the
 * mappings by buffer. While `stalls` is set, the driver says that no kernel has ended, and while `stallsMaps` is, no map.
 * Otherwise a map has ended when it is first asked about, however busy the machine is.
 */
export function watchDriver() {
  const cl = loadLibrary();
  const real = { ...cl };
  const seen = { conflicts: [], blocking: [], pageable: [], mapped: new Map(), stalls: false, stallsMaps: false };
  /** A command's `after` has itself and every command that is known to end before it. */
  const [byEvent, lastOf, ended] = [new Map(), new Map(), new Set()];
  const [buffers, kernelArguments] = [new Map(), new Map()];
  const unfinished = (commands) => [...commands].filter((command) => !ended.has(command));

  function record(name, queue, event, uses, awaited) {
    const earlier = [...(lastOf.get(queue)?.after ?? []), ...(awaited?.after ?? [])];
    const command = { name, after: new Set(unfinished(earlier)) };
    for (const [buffer, isWrite] of uses) {
      const known = buffers.get(buffer);
      if (!known) continue;
      known.uses = known.uses.filter(([other]) => !ended.has(other));
      for (const [other, wasWrite] of known.uses)
        if ((isWrite || wasWrite) && other !== command && !command.after.has(other))
          seen.conflicts.push(`${name} beside ${other.name}`);
      known.uses.push([command, isWrite]);
    }
    command.after.add(command);
    lastOf.set(queue, command);
    byEvent.set(event[0], command);
    return command;
  }

  function noteTransfer(command, array) {
    const start = cl.hostAddressOf(array);
    if ([...seen.mapped.values()].some(({ from, to }) => from <= start && start + array.length <= to)) return;
    seen.pageable.push(array.length);
    if (unfinished(command.after).some(({ name }) => name === 'kernel')) seen.blocking.push(command.name);
  }

  /** Each is called after the driver, with its result and its arguments. */
  const observers = {
    clCreateBuffer: (buffer, _context, flags, _bytes, host) => buffers.set(buffer, { flags, host, uses: [] }),
    clReleaseMemObject: (_, buffer) => buffers.delete(buffer),
    clCreateKernel: (kernel) => kernelArguments.set(kernel, []),
    clSetKernelArg: (_, kernel, index, _bytes, word) => {
      kernelArguments.get(kernel)[index] = Number(word.getBigUint64(0, true));
    },
    clEnqueueWriteBuffer: (_, queue, to, ...rest) =>
      noteTransfer(record('write', queue, rest.at(-1), [[to, true]]), rest[3]),
    clEnqueueReadBuffer: (_, queue, from, ...rest) =>
      noteTransfer(record('read', queue, rest.at(-1), [[from, false]]), rest[3]),
    clEnqueueCopyBuffer: (_, queue, from, to, ...rest) =>
      record('copy', queue, rest.at(-1), [
        [from, false],
        [to, true],
      ]),
    clEnqueueFillBuffer: (_, queue, to, ...rest) => record('fill', queue, rest.at(-1), [[to, true]]),
    // It is taken to write every buffer that it is given.
    clEnqueueNDRangeKernel: (_, queue, kernel, ...rest) =>
      record(
        'kernel',
        queue,
        rest.at(-1),
        kernelArguments.get(kernel).map((buffer) => [buffer, true]),
      ),
    clEnqueueBarrierWithWaitList: (_, queue, _count, [awaited], event) =>
      record('barrier', queue, event, [], byEvent.get(awaited)),
    clEnqueueMapBuffer(address, queue, buffer, blocking, _flags, _offset, bytes, ...rest) {
      if (blocking) seen.blocking.push('map');
      const { flags, host } = buffers.get(buffer);
      const from = host ? cl.hostAddressOf(host) : address;
      if (flags & (MEM_ALLOC_HOST_PTR | MEM_USE_HOST_PTR)) seen.mapped.set(buffer, { from, to: from + bytes, flags });
      record('map', queue, rest.at(-2), []);
    },
    clEnqueueUnmapMemObject(_, queue, buffer, ...rest) {
      seen.mapped.delete(buffer);
      record('unmap', queue, rest.at(-1), []);
    },
    clGetEventInfo(_, event, query, bytes, answer) {
      if (['map', 'unmap'].includes(byEvent.get(event)?.name)) {
        while (answer[0] > 0 && answer[3] === 0) real.clGetEventInfo(event, query, bytes, answer, null);
        if (seen.stallsMaps) answer.set([RUNNING, 0, 0, 0]);
      }
      const after = unfinished(byEvent.get(event)?.after ?? []);
      if (seen.stalls && after.some(({ name }) => name === 'kernel')) answer.set([RUNNING, 0, 0, 0]);
      if (answer.every((byte) => byte === 0)) for (const command of after) ended.add(command);
    },
  };
  for (const [name, observe] of Object.entries(observers)) {
    cl[name] = (...args) => {
      const result = real[name](...args);
      observe(result, ...args);
      return result;
    };
  }
  return Object.assign(seen, { [Symbol.dispose]: () => void Object.assign(cl, real) });
}
