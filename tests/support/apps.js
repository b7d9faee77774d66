// Real applications from npm, each served from its own folder.

import { fileURLToPath } from "node:url";

const modules = fileURLToPath(new URL("../node_modules", import.meta.url));

export const folders = {
  todomvc: `${modules}/todomvc/examples`,
  swagger: `${modules}/swagger-ui-dist`,
  lte: `${modules}/admin-lte`,
  monaco: `${modules}/monaco-editor/min`,
  codemirror: `${modules}/codemirror`,
  aggrid: `${modules}/ag-grid-community/dist`,
  python: "/usr/share/doc/python3/html",
};

/** A page of Swagger UI for one of `site`'s JSON documents. */
export function swaggerPage(site, spec) {
  return site.page(`<link rel="stylesheet" href="/swagger/swagger-ui.css"><div id="ui"></div>
    <script src="/swagger/swagger-ui-bundle.js"></script>
    <script>SwaggerUIBundle({ spec: ${JSON.stringify(spec)}, dom_id: "#ui", validatorUrl: null })</script>`);
}

/** The pages that snapshots are measured and checked on. */
export function realPages(site, spec) {
  return {
    TodoMVC: site.url("/todomvc/vanillajs/index.html"),
    "Swagger UI": swaggerPage(site, spec),
    "AdminLTE's dashboard": site.url("/lte/index.html"),
    "AdminLTE's forms": site.url("/lte/pages/forms/general.html"),
    "AdminLTE's data tables": site.url("/lte/pages/tables/data.html"),
    "Python's tutorial": site.url("/python/tutorial/controlflow.html"),
    "Python's built-in types": site.url("/python/library/stdtypes.html"),
  };
}

/** A mail application that renders all of itself again, with its 50 rows, after every click. */
export function mailList(site) {
  return site.page(`<div id="app"></div><script>
    const senders = ["Ann Lee", "Bob Roy", "Cy Diaz", "Di Chen", "Ed Kahn", "Flo Ito", "Gus Oy"];
    const topics = ["Budget", "Roadmap", "Offsite", "Invoice", "Hiring", "Launch", "Audit", "Travel"];
    selected = [];
    const row = (_, id) => \`<div class="mail \${selected.includes(id) ? "ticked" : ""}" style="display: flex">
      <input type="checkbox" onclick="toggle(\${id})" \${selected.includes(id) ? "checked" : ""}>
      <button aria-label="Star">☆</button><div>\${senders[id % 7]}</div>
      <a href="#">\${topics[id % 8]} update</a><div>March \${1 + (id % 28)}</div></div>\`;
    toggle = (id) => {
      selected = selected.includes(id) ? selected.filter((other) => other !== id) : [...selected, id];
      render();
    };
    (render = () => {
      app.innerHTML = \`<h1>Inbox</h1><p>\${selected.length} selected</p><button>Archive</button>
        <div>\${Array.from({ length: 50 }, row).join("")}</div>\`;
    })();
  </script>`);
}
