import { setImmediate } from 'node:timers';

/** Stands for a thread of the host: its calls run in order, each in a later turn of the event loop. */
export class SimulatedThread {
  private readonly calls: (() => void)[] = [];
  private readonly isPaused: () => boolean;

  constructor(isPaused: () => boolean) {
    this.isPaused = isPaused;
  }

  call<T>(work: () => T): Promise<T> {
    return new Promise((resolve, reject) => {
      this.calls.push(() => {
        try {
          resolve(work());
        } catch (error) {
          reject(error as Error);
        }
      });
      setImmediate(() => this.isPaused() || this.runAll());
    });
  }

  runAll(): void {
    while (this.calls.length > 0) this.calls.shift()!();
  }
}
