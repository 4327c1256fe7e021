// One server and one browser for a file's tests. Each test has accounts of its own.

import { after, before, test } from "node:test";
import { launch } from "./chromium.js";
import { startServer } from "./server.js";
import { Tab } from "./tab.js";

export function suite(settings) {
  let [server, browser, accounts] = [null, null, 0];
  before(async () => ([server, browser] = await Promise.all([startServer(settings), launch()])));
  after(() => Promise.all([browser?.close(), server?.stop()]));

  /** The test gets `user`, which opens a tab for a new account, and `open`, for any or for none. */
  return (name, walk) =>
    test(name, async () => {
      const tabs = [];
      const open = async (account, options) => {
        tabs.push(await Tab.open(browser, account?.url ?? server.url, account, options));
        return tabs.at(-1);
      };
      const user = async (options) => open(await server.addAccount(`user${++accounts}`), options);
      try {
        await walk({ server, open, user });
      } catch (error) {
        for (const tab of tabs) console.error(tab.complaints, await tab.page.locator("body").ariaSnapshot());
        await Promise.all(tabs.map((tab) => tab.context.close()));
        throw error;
      }
      await Promise.all(tabs.map((tab) => tab.close()));
    });
}
