// Real applications from npm, each served from its own folder.

import { fileURLToPath } from "node:url";

const modules = fileURLToPath(new URL("../node_modules", import.meta.url));

export const folders = {
  todomvc: `${modules}/todomvc/examples`,
  swagger: `${modules}/swagger-ui-dist`,
  lte: `${modules}/admin-lte`,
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
