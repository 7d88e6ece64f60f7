import type { Machine } from './machine.js';
import type { Scheduler } from './scheduler.js';

/** One end of a message's way: a process, or the servers that keep the logs. */
export type Endpoint = Machine | 'logs';

/** What goes wrong with messages for a while. */
export interface Disturbance {
  affects(from: Endpoint, to: Endpoint): boolean;
  readonly lossPercent?: number;
  /** The most that it adds to a message's time. */
  readonly delayMs?: number;
  /** Messages may overtake each other. */
  readonly reorders?: boolean;
}

export interface NetworkParts {
  readonly scheduler: Scheduler;
  /** The most that a message takes when nothing is wrong, in whole milliseconds. */
  readonly latencyMs: number;
  draw(below: number): number;
  trace(line: string): void;
}

/** Publish and subscribe between machines. Undisturbed, it loses nothing and keeps each pair's messages in order. */
export class Network {
  readonly disturbances = new Set<Disturbance>();
  readonly #parts: NetworkParts;
  readonly #subscribers = new Map<string, [Machine, (bytes: Buffer) => void][]>();
  /** When the last message between each pair arrives. */
  readonly #arrivalsMs = new Map<string, number>();

  constructor(parts: NetworkParts) {
    this.#parts = parts;
  }

  /** Draws how long a message takes. `Infinity` is one that is lost. */
  travelMs(from: Endpoint, to: Endpoint): number {
    const { scheduler, latencyMs, draw } = this.#parts;
    let [ms, reorders] = [draw(latencyMs + 1), false];
    for (const disturbance of this.disturbances) {
      if (!disturbance.affects(from, to)) continue;
      if (draw(100) < (disturbance.lossPercent ?? 0)) return Infinity;
      ms += draw((disturbance.delayMs ?? 0) + 1);
      reorders ||= disturbance.reorders === true;
    }
    if (reorders || from === 'logs' || to === 'logs') return ms;
    const pair = `${from.name} ${to.name}`;
    ms = Math.max(ms, (this.#arrivalsMs.get(pair) ?? 0) - scheduler.nowMs);
    this.#arrivalsMs.set(pair, scheduler.nowMs + ms);
    return ms;
  }

  clear(): void {
    this.#subscribers.clear();
  }

  subscribe(machine: Machine, topic: string, onMessage: (bytes: Buffer) => void): void {
    const living = (this.#subscribers.get(topic) ?? []).filter(([each]) => !each.isCrashed);
    this.#subscribers.set(topic, [...living, [machine, onMessage]]);
  }

  publish(from: Machine, topic: string, bytes: Uint8Array): void {
    if (from.isCrashed) return;
    for (const [to, onMessage] of this.#subscribers.get(topic) ?? []) {
      if (to.isCrashed) continue;
      const [ms, copy] = [this.travelMs(from, to), Buffer.from(bytes)];
      this.#parts.trace(`${from.name} sends ${to.name} ${bytes.length} bytes on ${topic}, to take ${ms} ms`);
      to.after(ms, () => onMessage(copy));
    }
  }
}
