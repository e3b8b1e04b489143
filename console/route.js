// Addresses within the console, which are all in the URL's fragment.
/** @import { Route } from "./types.js" */

/** @returns {Route} */
export function currentRoute() {
  const [, name, id, query] = /^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  return { name: name || "inbox", id: id || undefined, query: new URLSearchParams(query) };
}

/** @param {string} page @param {Record<string, string | undefined>} filters */
export function address(page, filters = {}) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(filters)) if (value) query.set(name, value);
  return `#/${page}${query.size ? `?${query}` : ""}`;
}

/** @param {string} id */
export const actionAddress = (id) => `#/actions/${encodeURIComponent(id)}`;
