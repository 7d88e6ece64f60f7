import { Grain } from 'gpu-actors';

/** A grain class that notes each tick as `key name time`, counts its reminders' ticks durably, and then runs `script.tick`. */
export function metronome() {
  const [ticks, script] = [[], {}];
  class Metronome extends Grain {
    static id = 'Metronome';
    state = { count: 0 };
    async onReminder(name) {
      this.state.count++;
      await this.tick(name);
      await this.context.save();
    }
    async tick(name) {
      ticks.push(`${this.context.key} ${name} ${this.context.now}`);
      await script.tick?.(this.context, name);
    }
    async remind(name, schedule) {
      await this.context.setReminder(name, schedule);
    }
    async time(schedule) {
      this.context.setTimer(() => this.tick('timer'), schedule);
    }
    async advance(toMs) {
      await this.context.silo.advance(toMs);
    }
    async read() {
      return { now: this.context.now, count: this.state.count };
    }
  }
  return { Metronome, ticks, script };
}
