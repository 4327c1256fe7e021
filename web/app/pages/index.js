// The pages, by the first step of their addresses. Each is loaded when it is first needed.

/** @type {Record<string, () => Promise<import("../core/route.js").Page>>} */
const PAGES = {
  files: async () => (await import("../files/page.js")).filesPage,
  photos: async () => (await import("../photos/timeline.js")).timelinePage,
  albums: async () => (await import("../photos/shelf.js")).albumsPage,
  shared: async () => (await import("./shared.js")).sharedPage,
  links: async () => (await import("./links.js")).linksPage,
  trash: async () => (await import("./trash.js")).trashPage,
  search: async () => (await import("./search.js")).searchPage,
  account: async () => (await import("./account.js")).accountPage,
  admin: async () => (await import("../admin/page.js")).adminPage,
};

/** @param {string} name */
export const loadPage = (name) => (Object.hasOwn(PAGES, name) ? PAGES[name]() : undefined);

/** So that the tab has all its code, whatever becomes of the connection or the server's edition. */
export const loadAll = () => Promise.all([...Object.keys(PAGES).map(loadPage), import("../photos/actions.js")]);
