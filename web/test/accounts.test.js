import assert from "node:assert/strict";
import { after } from "node:test";
import { Account, eventually, startServer, until } from "./harness/server.js";
import { suite } from "./harness/suite.js";

const walk = suite();
const PASSWORD = "correct horse";

walk("the link that a new server prints sets its first password", async ({ server, open }) => {
  const tab = await open();
  const { page } = tab;
  await tab.go(await until("the link", () => /http\S+setup\/\w+(?=\n)/.exec(server.output)?.[0]));
  await page.getByLabel("Password", { exact: true }).fill(PASSWORD);
  await page.getByLabel("The same again").fill("another one");
  await tab.click("Set the password");
  await tab.sees("The two passwords differ.");
  await page.getByLabel("The same again").fill(PASSWORD);
  await tab.click("Set the password");
  await tab.sees("Nothing here yet");
  assert.equal(new URL(page.url()).hash, "#/files");
  assert.equal(await page.evaluate(() => document.cookie), "");

  await tab.click("Account: admin");
  await tab.choose("Sign out");
  await page.getByLabel("Account", { exact: true }).fill("admin");
  await page.getByLabel("Password").fill("a wrong one");
  tab.expect(/401.*\/v1\/session/);
  await page.keyboard.press("Enter");
  await tab.sees("The name or the password is wrong");
  await page.getByLabel("Password").fill(PASSWORD);
  await page.keyboard.press("Enter");
  await tab.sees("Nothing here yet");
});

walk("a user signs in by token, sets a password, and makes and revokes tokens", async ({ server, open }) => {
  const [account, tab] = [await server.addAccount("keeper"), await open()];
  const { cursor } = await account.put("a");
  await account.put("b");
  await account.call("POST", `${account.home}/devices`, { cursor, device: "Desk" });
  await tab.go("account");
  await tab.click("Use a token instead");
  await tab.page.getByLabel("Token").fill(account.token);
  await tab.click("Sign in");
  await tab.sees("1 change behind", tab.row("Desk"));
  await tab.click("Set a password");
  await tab.submit("Save", { "New password": PASSWORD, "The same again": PASSWORD });
  await account.call("POST", "/v1/login", { name: "keeper", password: PASSWORD, device: "Other" });

  await tab.click("New token");
  await tab.dialog.getByLabel("Read-only").check();
  await tab.submit("Create", { Device: "Laptop" });
  const laptop = await Account.of(server.url, await tab.dialog.getByLabel("Token", { exact: true }).inputValue());
  assert.equal((await laptop.fetch("PUT", laptop.route("content", "c"))).status, 403);
  await tab.closeDialog();
  await tab.click("Revoke", tab.row("Laptop"));
  await tab.submit("Revoke");
  assert.equal((await laptop.fetch("GET", "/v1/me")).status, 401);

  await tab.page.getByLabel("Theme").selectOption("Dark");
  await tab.page.reload();
  await tab.sees("This browser");
  assert.equal(await tab.page.evaluate(() => getComputedStyle(document.body).colorScheme), "dark");

  tab.expect(/401/);
  const { tokens } = await account.call("GET", "/v1/me/tokens");
  await account.call("DELETE", `/v1/me/tokens/${tokens.find((it) => it.device.startsWith("Chrome")).tokenId}`);
  await tab.page.getByRole("heading", { name: "Sign in" }).waitFor();
});

walk("an admin manages accounts and quotas, and sees the cluster's health", async ({ server, open, user }) => {
  const tab = await open(server.admin);
  const quota = async () => (await server.admin.call("GET", "/v1/admin/users/newcomer/quota")).quota;
  await tab.go("admin");
  await tab.click("New account");
  await tab.submit("Create", { Name: "newcomer", Password: PASSWORD });
  await tab.click("Manage newcomer");
  await tab.choose("Set the quota");
  await tab.submit("Save", { "Quota in GiB": "1.5" });
  await tab.sees("0 B of 1.5 GiB", tab.row("newcomer"));
  await eventually(quota, 1.5 * 2 ** 30);
  await tab.click("Manage newcomer");
  await tab.choose("Disable");
  await tab.submit("Disable");
  await tab.sees("Disabled", tab.row("newcomer"));

  await tab.page.getByRole("link", { name: "Health" }).click();
  const card = (name) => tab.page.getByRole("region", { name });
  await tab.sees("Healthy", tab.row("Control"));
  await tab.sees(server.url, card("Cluster"));
  await tab.sees("search", card("Index"));
  await tab.sees("Not paired", card("Regions"));

  await tab.page.getByRole("link", { name: "Audit log" }).click();
  await tab.sees("POST /v1/admin/users/newcomer/disable");

  const other = await user();
  await other.go("admin");
  await other.sees("This page is for admins");
  assert.equal(await other.page.getByRole("link", { name: "Admin" }).count(), 0);
});

walk("an admin sees a standby's health, also once its home is gone", async ({ server, open }) => {
  const east = await startServer();
  after(east.stop);
  const invitation = {
    witness: `file://${server.folder}/witness`,
    name: "east",
    otherName: "west",
    leaseSeconds: 8,
    expiresIn: 600,
  };
  const { ticket } = await east.admin.call("POST", "/v1/admin/regions/tickets", invitation);
  const west = await startServer({ TIDEMARK_PAIR: ticket }, east.admin.token);
  after(west.stop);
  const tab = await open(west.admin);
  // The browser reports where a redirect leads, though it is not followed.
  tab.expect(new RegExp(`asked for ${east.url}`));
  await east.stop();
  await tab.go("admin/health");
  await tab.sees("Unreachable", tab.row("east"));
  await tab.sees("Healthy", tab.row("Control"));
});
