// Reads what a server has stored in a profile.

/** A profile's content, which is empty if there is no such profile. */
export async function exported(server, name, query = "") {
  const { status, body } = await server.request("GET", `/v1/profiles/${name}${query}`);
  return status === 404 ? { cookies: [], origins: [] } : body;
}

/** Each cookie as `DOMAIN NAME=VALUE`, sorted. */
export async function savedCookies(server, name, query) {
  const { cookies } = await exported(server, name, query);
  return cookies.map((cookie) => `${cookie.domain} ${cookie.name}=${cookie.value}`).sort();
}

/** Each localStorage item as `HOST NAME=VALUE`, sorted. */
export async function savedItems(server, name) {
  const { origins } = await exported(server, name);
  const describe = ({ origin, localStorage }) =>
    localStorage.map((item) => `${new URL(origin).hostname} ${item.name}=${item.value}`);
  return origins.flatMap(describe).sort();
}

/** The numbers of the versions that are kept, newest first. */
export async function versionNumbers(server, name) {
  const { items } = await server.get(`/v1/profiles/${name}/versions`);
  return items.map(({ version }) => version);
}

export function importProfile(server, name, body) {
  return server.request("PUT", `/v1/profiles/${name}`, { body });
}
