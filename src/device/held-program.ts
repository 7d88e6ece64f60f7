import type { Program } from './backend.js';

/** A GPU's program, whose launches may wait in a backlog. It is unloaded once it is released and none holds it. */
export abstract class HeldProgram implements Program {
  error: Error | undefined;
  /** How many hold it. Its user is one, until `release`. */
  protected holds = 1;
  protected isReleased = false;
  readonly #unreleased: Set<Program>;

  /** It stays in `unreleased`, its backend's list, until it is released. */
  constructor(unreleased: Set<Program>) {
    this.#unreleased = unreleased.add(this);
  }

  protected abstract unload(): void;

  hold(): this {
    this.holds++;
    return this;
  }

  drop(): void {
    if (--this.holds === 0) this.unload();
  }

  release(): void {
    this.isReleased = true;
    if (this.#unreleased.delete(this)) this.drop();
  }
}
