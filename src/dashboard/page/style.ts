export const STYLE = `
:root {
  color-scheme: light dark;
  --page: #f4f5f7; --card: #fff; --line: #dfe2e8; --ink: #1b2330; --quiet: #566173; --bad: #b91c1c; --good: #047857;
  --stale: #fdf3d7;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #0f131a; --card: #181e28; --line: #2a3240; --ink: #e4e8ef; --quiet: #94a0b3; --bad: #f87171; --good: #34d399;
    --stale: #2e2610;
  }
}
* { box-sizing: border-box; margin: 0; }
[hidden] { display: none !important; }
body {
  position: relative; max-width: 1600px; margin: auto; padding: 16px 20px;
  background: var(--page); color: var(--ink); font: 13px/1.4 system-ui, sans-serif; font-variant-numeric: tabular-nums;
}
.quiet, dt, th, .legend span, .canvas, ::placeholder { color: var(--quiet); }
.bad { color: var(--bad); }

header { display: flex; flex-wrap: wrap; align-items: center; gap: 4px 12px; margin: 0 64px 14px 0; }
h1 { font-size: 17px; }
h1 span { font-weight: 400; }
h2 { margin-bottom: 8px; font-size: 13px; }
h3 { margin-top: 10px; font-size: 12px; white-space: break-spaces; overflow-wrap: anywhere; }
#subtitle { flex: 1 1 240px; overflow-wrap: anywhere; }

#banner { position: absolute; top: 19px; right: 20px; color: var(--good); }
#banner.live::before { content: '● '; }
#banner.failing, #banner.stale {
  position: sticky; top: 8px; right: auto; z-index: 1; max-height: 40vh; margin-bottom: 12px; padding: 10px 14px; overflow: auto;
  border-radius: 8px; background: #b91c1c; color: #fff; font-size: 15px; font-weight: 600;
  white-space: pre-line; overflow-wrap: anywhere;
}
#banner.stale { background: #fbbf24; color: #1b2330; }
main.stale { --card: var(--stale); --ink: var(--quiet); --bad: var(--quiet); color: var(--quiet); }
main.stale .canvas, main.stale .legend { filter: grayscale(1); }

main, #lower { display: grid; grid-template-columns: minmax(0, 1fr); gap: 12px; }
section, #figures, #login { padding: 12px 14px; border: 1px solid var(--line); border-radius: 8px; background: var(--card); }
#figures { display: grid; grid-template-columns: repeat(auto-fit, minmax(140px, 1fr)); gap: 12px; }
dd { font-size: 18px; font-weight: 600; }

#charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(320px, 100%), 1fr)); gap: 12px; }
.canvas { height: 170px; overflow: hidden; }
.legend { display: grid; grid-template-columns: 1fr 1fr; gap: 2px 16px; margin-top: 6px; padding: 0; font-size: 12px; }
.legend li { display: flex; align-items: center; gap: 6px; }
.legend span { flex: 1; }
.legend b { font-weight: 600; white-space: nowrap; }
.legend i { flex: none; width: 12px; border-top: 3px solid; }
.legend .dashed { border-top: 2px dotted; }
.colour-0 { color: #3b82f6; } .colour-1 { color: #059669; } .colour-2 { color: #d97706; } .colour-3 { color: #ef4444; }

/* The look-up lies beside the second table, so that the third, which may be long, is last. */
#tables { display: contents; }
#tables section:nth-child(n + 3) { order: 1; }
@media (min-width: 1100px) {
  #lower { grid-template-columns: minmax(0, 2fr) minmax(0, 1fr); }
  #tables section:not(:nth-child(2)) { grid-column: 1 / -1; }
}
table { width: 100%; border-spacing: 0; }
th, td { padding: 4px 14px 4px 0; border-bottom: 1px solid var(--line); text-align: left; vertical-align: top; }
th { font-size: 12px; font-weight: 400; white-space: nowrap; }
td { white-space: pre-wrap; overflow-wrap: anywhere; }
.short { white-space: pre; }
tbody tr:last-child td { border: 0; }
.figure { padding: 4px 0 4px 14px; text-align: right; white-space: nowrap; }

/* A table that is too wide has each row as a list, with the column's name beside each value. */
.stacked thead { position: absolute; width: 1px; height: 1px; overflow: hidden; clip-path: inset(50%); }
.stacked, .stacked thead, .stacked tbody { display: block; }
.stacked tbody tr {
  display: grid; grid-template-columns: repeat(auto-fill, minmax(min(260px, 100%), 1fr)); gap: 1px 20px;
  padding: 8px 0; border-top: 1px solid var(--line);
}
.stacked td {
  display: grid; grid-template-columns: 104px minmax(0, 1fr); min-width: 0 !important; padding: 0; border: 0;
  text-align: left; white-space: pre-wrap;
}
.stacked td::before { content: attr(data-column) / ''; color: var(--quiet); font-weight: 400; }
.stacked td:first-child { font-weight: 600; }

form { display: flex; gap: 6px; }
#login { flex-wrap: wrap; width: fit-content; max-width: 330px; margin: 15vh auto; }
#refusal { flex-basis: 100%; }
input, select, button {
  min-width: 0; padding: 5px 8px; border: 1px solid var(--line); border-radius: 6px;
  background: var(--page); color: inherit; font: inherit;
}
#key { flex: 1; width: 0; }
#type { max-width: 45%; }
button { flex: none; border-color: #2563eb; background: #2563eb; color: #fff; cursor: pointer; }
pre {
  max-height: 480px; margin-top: 4px; overflow: auto;
  font: 12px/1.5 ui-monospace, monospace; white-space: pre-wrap; overflow-wrap: anywhere;
}
`;
