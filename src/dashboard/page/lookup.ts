import type { Found, Snapshot } from '../model.js';
import type { Page } from './dom.js';
import type { Ask } from './requests.js';

/** Runs the form that finds an actor's state, and gives the function that fills in a snapshot's types. */
export function lookupDrawer({ at, make, setText, textOf, onSubmit }: Page, ask: Ask): (snapshot: Snapshot) => void {
  let shownTypes = '';
  // What is shown always belongs to the type and key above it, so each edit or look-up makes earlier answers stale.
  let latest = 0;
  let underWay = Promise.resolve();

  function show(heading: string, text: string, className: string): void {
    setText('found', heading);
    Object.assign(at('state'), { textContent: text, className });
  }

  async function lookUp(type: string, key: string, number: number): Promise<void> {
    if (number !== latest) return;
    const { value, error, silence } = await ask<Found>(`api/state?${new URLSearchParams({ type, key })}`, 'state');
    if (number !== latest) return;
    const heading = `${type} ${JSON.stringify(key)}, at ${new Date().toTimeString().slice(0, 8)}`;
    if (!value) return show(heading, (error ?? silence)!, 'bad');
    if (value.state === null) return show(heading, `There is no ${type} with this key.`, 'quiet');
    const timers = (value.timers ?? []).map(([name, time]) => `Timer ${name}: ${textOf(time)}`);
    show(heading, [value.state, ...timers].join('\n'), '');
  }

  at('lookup-form').addEventListener('input', () => (++latest, show('', '', 'quiet')));
  onSubmit('lookup-form', () => {
    const [type, key, number] = [at('type').value, at('key').value, ++latest];
    show('', 'Looking…', 'quiet');
    // The silo takes one look-up at a time.
    underWay = underWay.then(() => lookUp(type, key, number));
  });

  return ({ lookupTypes }) => {
    at('lookup').hidden = lookupTypes.length === 0;
    if (shownTypes !== (shownTypes = JSON.stringify(lookupTypes)))
      at('type').replaceChildren(...lookupTypes.map((value) => Object.assign(make('option', value), { value })));
  };
}
