import { randomUUID } from 'node:crypto';
import { describe } from '../../base/describe.js';
import { invalidArgument } from '../../base/errors.js';
import { GpuActorsError, type Device, type DeviceArray } from '../../index.js';
import type { Handle } from './resident-types.js';

interface HeldArray {
  readonly handle: Handle;
  readonly array: DeviceArray<unknown>;
}

/** Each device's table. It lasts as long as the device's memory does, even if grains are deactivated. */
const byDevice = new WeakMap<Device, HandleTable>();

export const isHandle = (value: unknown): value is Handle =>
  typeof (value as Handle | undefined)?.id === 'string' && typeof (value as Handle).owner === 'string';

/** The device arrays behind resident grains' handles, on one device. */
export class HandleTable {
  readonly #device: Device;
  /** The prefix of every id. It tells a released handle from one whose memory went with an earlier silo. */
  readonly #epoch = `${randomUUID()}/`;
  readonly #byOwner = new Map<string, Map<string, HeldArray>>();

  static of(device: Device): HandleTable {
    if (!byDevice.has(device)) byDevice.set(device, new HandleTable(device));
    return byDevice.get(device)!;
  }

  private constructor(device: Device) {
    this.#device = device;
  }

  /** Registers an array, unless the owner holds it already, and gives its handle. */
  adopt(owner: string, array: DeviceArray<unknown>): Handle {
    const { length, byteLength, kind } = array;
    const id = this.#epoch + array.id;
    const held = this.#byOwner.get(owner) ?? new Map<string, HeldArray>();
    const handle = { id, owner, length, byteLength, kind, device: this.#device.info.id, createdAt: Date.now() };
    if (!held.has(id)) this.#byOwner.set(owner, held.set(id, { handle, array }));
    return held.get(id)!.handle;
  }

  has(owner: string, array: DeviceArray<unknown>): boolean {
    return this.#byOwner.get(owner)?.has(this.#epoch + array.id) ?? false;
  }

  arrayOf(owner: string, handle: unknown): DeviceArray<unknown> {
    if (!isHandle(handle)) throw invalidArgument(`${describe(handle)} is not a handle. Pass what allocate() gave.`);
    const found = this.#byOwner.get(owner)?.get(handle.id);
    if (found) return found.array;
    if (handle.owner !== owner) {
      const cause = `This handle belongs to ResidentGrain(${describe(handle.owner)}), not to ${describe(owner)}`;
      throw new GpuActorsError('FOREIGN_HANDLE', `${cause}. Pass it to that grain.`);
    }
    if (handle.id.startsWith(this.#epoch))
      throw new GpuActorsError('USE_AFTER_RELEASE', 'This handle has been released. Keep it until its last use.');
    throw new GpuActorsError(
      'HANDLE_LOST',
      "This handle's memory was on a silo that has stopped, or that no longer hosts its grain. Allocate and write it again.",
    );
  }

  handlesOf(owner: string): Handle[] {
    return Array.from(this.#byOwner.get(owner)?.values() ?? [], ({ handle }) => handle);
  }

  release(owner: string, handle: Handle): void {
    this.arrayOf(owner, handle)[Symbol.dispose]();
    const held = this.#byOwner.get(owner)!;
    held.delete(handle.id);
    if (held.size === 0) this.#byOwner.delete(owner);
  }
}
