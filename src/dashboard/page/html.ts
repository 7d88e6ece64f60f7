/** The page. Its addresses are relative, so that a proxy can serve it under any path. */
export const HTML = `<!doctype html>
<html lang="en">
  <head>
    <meta charset="utf-8" />
    <meta name="viewport" content="width=device-width, initial-scale=1" />
    <title>gpu-actors</title>
    <link rel="icon" href="icon.svg" />
    <link rel="stylesheet" href="page.css" />
    <script defer src="page.js"></script>
  </head>
  <body>
    <header>
      <img src="icon.svg" alt="" width="22" height="22" />
      <h1>gpu-actors <span id="title"></span></h1>
      <p id="subtitle" class="quiet"></p>
    </header>
    <p id="banner"><span id="status" role="status"></span> <span id="age"></span></p>
    <form id="login" hidden>
      <label>Token <input id="token" type="password" autocomplete="off" aria-describedby="refusal" required /></label>
      <button>Open</button>
      <p id="refusal" class="bad" role="alert"></p>
    </form>
    <main id="content" hidden>
      <dl id="figures"></dl>
      <div id="charts"></div>
      <div id="lower">
        <div id="tables"></div>
        <section id="lookup" hidden>
          <h2>State by key</h2>
          <form id="lookup-form">
            <select id="type" aria-label="Type"></select>
            <input id="key" aria-label="Key" placeholder="Key" autocomplete="off" maxlength="1000" />
            <button>Look up</button>
          </form>
          <div aria-live="polite">
            <h3 id="found"></h3>
            <pre id="state" class="quiet">Looking runs no handler, and changes nothing.</pre>
          </div>
        </section>
      </div>
      <p id="zone" class="quiet"></p>
    </main>
  </body>
</html>
`;

export const ICON = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 22 22" fill="#3b82f6">
  <rect width="10" height="10" rx="2" /><rect x="12" width="10" height="10" rx="2" />
  <rect y="12" width="10" height="10" rx="2" /><rect x="12" y="12" width="10" height="10" rx="5" fill="#10b981" />
</svg>
`;
