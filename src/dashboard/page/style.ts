export const STYLE = `
:root {
  color-scheme: light dark;
  --page: #f4f5f7; --card: #fff; --line: #dfe2e8; --ink: #1b2330; --quiet: #5f6b7d; --bad: #c62828; --good: #0b8a5f;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #0f131a; --card: #181e28; --line: #2a3240; --ink: #e4e8ef; --quiet: #94a0b3; --bad: #f87171; --good: #34d399;
  }
}
* { box-sizing: border-box; margin: 0; }
[hidden] { display: none !important; }
body {
  max-width: 1600px; margin: auto; padding: 16px 20px;
  background: var(--page); color: var(--ink); font: 13px/1.4 system-ui, sans-serif; font-variant-numeric: tabular-nums;
}
.quiet, dt, th, .legend span { color: var(--quiet); }
.bad { color: var(--bad); }

header { display: flex; flex-wrap: wrap; align-items: center; gap: 4px 12px; margin-bottom: 14px; }
h1 { font-size: 17px; }
h1 span { font-weight: 400; }
h2 { margin-bottom: 8px; font-size: 13px; }
#subtitle { flex: 1 1 200px; overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
#status.live { color: var(--good); }
#status.live::before { content: '● '; }

main, #tables { display: grid; grid-template-columns: minmax(0, 1fr); gap: 12px; }
section, #figures, #login { padding: 12px 14px; border: 1px solid var(--line); border-radius: 8px; background: var(--card); }
#figures { display: grid; grid-template-columns: repeat(auto-fit, minmax(140px, 1fr)); gap: 12px; }
dd { font-size: 18px; font-weight: 600; }

#charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(320px, 100%), 1fr)); gap: 12px; }
.canvas { height: 170px; overflow: hidden; }
.legend { display: grid; grid-template-columns: 1fr 1fr; gap: 2px 16px; margin-top: 6px; padding: 0; font-size: 12px; }
.legend li { display: flex; align-items: center; gap: 6px; min-width: 0; white-space: nowrap; }
.legend span { flex: 1; overflow: hidden; text-overflow: ellipsis; }
.legend b { font-weight: 600; }
.legend i { flex: none; width: 12px; border-top: 3px solid; }
.legend .dashed { border-top: 2px dotted; }
.colour-0 { color: #3b82f6; } .colour-1 { color: #10b981; } .colour-2 { color: #f59e0b; } .colour-3 { color: #ef4444; }

#lower { display: flex; flex-wrap: wrap; align-items: flex-start; gap: 12px; }
#tables { flex: 3 1 720px; min-width: 0; }
#lookup { flex: 1 1 300px; min-width: 0; }
.rows { max-height: 174px; overflow: auto; }
#tables section:not(:last-child) .rows, #tables section:only-child .rows { max-height: 480px; }
table { width: 100%; min-width: 680px; border-spacing: 0; }
th, td { padding: 4px 14px 4px 0; border-bottom: 1px solid var(--line); text-align: left; vertical-align: top; }
th { position: sticky; top: 0; background: var(--card); font-size: 12px; font-weight: 400; white-space: nowrap; }
td { max-width: 420px; overflow-wrap: break-word; }
tbody tr:last-child td { border: 0; }
.figure { padding: 4px 0 4px 14px; text-align: right; white-space: nowrap; }

form { display: flex; gap: 6px; }
#login { width: fit-content; margin: 15vh auto; }
input, select, button {
  min-width: 0; padding: 5px 8px; border: 1px solid var(--line); border-radius: 6px;
  background: var(--page); color: inherit; font: inherit;
}
#key { flex: 1; width: 0; }
#type { max-width: 45%; }
button { flex: none; border-color: #2563eb; background: #2563eb; color: #fff; cursor: pointer; }
pre {
  max-height: 480px; margin-top: 10px; overflow: auto;
  font: 12px/1.5 ui-monospace, monospace; white-space: pre-wrap; overflow-wrap: anywhere;
}
`;
