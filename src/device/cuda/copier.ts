import type { Memory } from '../backend.js';
import type { Context } from './context.js';
import { allocateUncleared } from './memory.js';
import type { Stream } from './stream.js';

/** The size of the bounce buffer, and so the most that one copy from host memory to host memory may move. */
export const BOUNCE_BYTES = 2 ** 20;

/**
 * Puts copies on a stream. The driver would make a host-to-host copy synchronously, after waiting for the whole stream,
 * so such a copy goes through a bounce buffer on the device.
 */
export class Copier {
  private readonly context: Context;
  private readonly stream: Stream;
  private bounce: Memory | undefined;

  constructor(context: Context, stream: Stream) {
    this.context = context;
    this.stream = stream;
  }

  /**
   * Copies from pinned memory to a device address, which may itself be that of pinned memory. `read` is the reverse.
   */
  write(address: number, hostSource: number, byteLength: number): void {
    const hostTarget = this.context.mapped.hostAddressOf(address);
    if (hostTarget === undefined) this.toDevice(address, hostSource, byteLength);
    else this.withinHost(hostTarget, hostSource, byteLength);
  }

  read(hostTarget: number, address: number, byteLength: number): void {
    const hostSource = this.context.mapped.hostAddressOf(address);
    if (hostSource === undefined) this.toHost(hostTarget, address, byteLength);
    else this.withinHost(hostTarget, hostSource, byteLength);
  }

  /** Copies between device addresses, of which at most one may be pinned host memory. */
  copy(target: number, source: number, byteLength: number): void {
    const status = this.context.enter().cuMemcpyAsync(target, source, byteLength, this.stream.handle);
    this.context.api.check('copy memory', status);
  }

  close(): void {
    this.bounce?.free();
  }

  private withinHost(hostTarget: number, hostSource: number, byteLength: number): void {
    const { address } = (this.bounce ??= allocateUncleared(this.context, BOUNCE_BYTES));
    this.toDevice(address, hostSource, byteLength);
    this.toHost(hostTarget, address, byteLength);
  }

  private toDevice(address: number, hostSource: number, byteLength: number): void {
    const status = this.context.enter().cuMemcpyHtoDAsync_v2(address, hostSource, byteLength, this.stream.handle);
    this.context.api.check('copy to the device', status);
  }

  private toHost(hostTarget: number, address: number, byteLength: number): void {
    const status = this.context.enter().cuMemcpyDtoHAsync_v2(hostTarget, address, byteLength, this.stream.handle);
    this.context.api.check('copy from the device', status);
  }
}
