// With FILL set to a folder, it stores actors there until the disk refuses, and prints what it was told.
import { actor, array, f64, startSilo, u32 } from 'gpu-actors';

export const Page = actor('Page', { key: u32, state: { cells: array(f64, 1000) }, messages: { fill: {} } });
export const pages = Page.implement({
  fill({ key, state }) {
    for (let i = 0; i < 1000; i++) state.cells[i] = key;
  },
});

if (process.env.FILL) {
  await using silo = await startSilo({ actors: [pages], device: 'cpu', storage: process.env.FILL });
  const codes = [];
  let answered = 0;
  while (codes.length < 2) {
    const call = silo.get(Page, answered).fill();
    await call.then(
      () => answered++,
      ({ code }) => codes.push(code),
    );
  }
  console.log(JSON.stringify({ answered, codes }));
}
