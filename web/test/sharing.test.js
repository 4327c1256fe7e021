import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, request } from "node:http";
import { png, zipNames } from "./harness/samples.js";
import { eventually, until } from "./harness/server.js";
import { suite } from "./harness/suite.js";

const walk = suite();

walk("a folder is shared, accepted, worked in, and taken away again", async ({ user }) => {
  const [owner, guest] = [await user(), await user()];
  const { name } = guest.account;
  await owner.account.put("Team/plan.txt", "the plan");
  await guest.account.put("mine.txt", "mine");
  await owner.go("files");
  await owner.act("Team", "Share");
  await owner.dialog.getByLabel("Account name").fill(name);
  await owner.dialog.getByLabel("Role", { exact: true }).selectOption("Can view");
  await owner.click("Invite");
  await owner.sees("Invited", owner.dialog);

  await guest.go("shared");
  await guest.click("Accept");
  await guest.page.getByRole("link", { name: "Team" }).click();
  await guest.lists(["plan.txt"]);
  await guest.sees("View only");
  await owner.account.put("Team/new.txt");
  await guest.lists(["new.txt", "plan.txt"]);

  await owner.dialog.getByLabel(`Role of ${name}`).selectOption("Can edit");
  await guest.button("New folder").waitFor();
  await guest.go("files");
  await guest.act("mine.txt", "Move");
  await guest.click("Team", guest.dialog);
  await guest.submit("Move here");
  await guest.lists(["Team"]);
  assert.equal(await owner.account.text("Team/mine.txt"), "mine");

  guest.expect(/404/);
  await owner.click(`Remove ${name}`);
  await guest.lists([]);
});

walk("a link's visitor gives its password, browses, previews and downloads", async ({ user, open }) => {
  const [owner, visitor] = [await user(), await open()];
  await owner.account.put("Trip/day 1/view.png", png(120, 80));
  await owner.account.put("Trip/notes.txt", "pack boots");
  await owner.go("files");
  await owner.act("Trip", "Share");
  await owner.dialog.getByLabel("Password (optional)").fill("öpen sesame");
  await owner.click("Create a link");
  const url = await owner.dialog.getByLabel("The link").inputValue();

  visitor.expect(/(401|404).*\/v1\/public\//);
  await visitor.go(url);
  await visitor.page.getByLabel("Password").fill("a wrong one");
  await visitor.click("Open");
  await visitor.sees("That is not this link's password.");
  await visitor.page.getByLabel("Password").fill("öpen sesame");
  await visitor.click("Open");
  await visitor.lists(["day 1", "notes.txt"]);
  const zip = await visitor.download(() => visitor.click("Download all"));
  assert.deepEqual([zip.name, zipNames(zip.bytes).length], ["Trip.zip", 4]);
  await visitor.open("day 1");
  await visitor.open("view.png");
  await visitor.page.waitForFunction(() => document.querySelector(".preview img")?.naturalWidth === 120);
  await visitor.closeDialog();

  await owner.go("links");
  await owner.page.locator("dialog").waitFor({ state: "detached" });
  await owner.click("Revoke");
  await owner.submit("Revoke");
  await owner.sees("No links yet");
  await visitor.page.getByRole("link", { name: "Trip" }).click();
  await visitor.sees("This link does not lead anywhere");

  await visitor.go(await owner.account.link("Trip/notes.txt"));
  await visitor.sees("pack boots");
  const file = await visitor.download(() => visitor.click("Download"));
  assert.deepEqual([file.name, `${file.bytes}`], ["notes.txt", "pack boots"]);
});

walk("names and content that look like markup stay text, and never run", async ({ user }) => {
  const tab = await user();
  const { account, page } = tab;
  const name = `<img src=x onerror=alert(1)> "'&amp; #?%2F`;
  const script = "<script>alert(2)</script> needle <b>bold</b>";
  const svg = '<svg xmlns="http://www.w3.org/2000/svg" width="77" height="7" onload="alert(3)"/>';
  await account.put(`${name}/${name}.txt`, script, { device: name });
  const html = await account.put(`${name}/page.html`, script);
  const image = await account.put(`${name}/drawing.svg`, svg);
  await account.call("POST", `${account.home}/albums`, { name });
  const isPlain = async () => assert.equal(await page.locator("body :is(b, script, [onerror], img[src=x])").count(), 0);

  await tab.go("files");
  await tab.open(name);
  await tab.lists([`${name}.txt`, "drawing.svg", "page.html"]);
  assert.equal(await page.title(), `${name} · Tidemark`);
  await tab.act(`${name}.txt`, "Versions");
  await tab.sees(name, tab.dialog.getByRole("listitem"));
  await isPlain();
  await tab.closeDialog();
  await tab.open("drawing.svg");
  await page.waitForFunction(() => document.querySelector(".preview img")?.naturalWidth === 77);
  await tab.click("Next");
  await eventually(() => page.locator("pre").textContent(), script);
  await isPlain();
  await tab.closeDialog();

  await until("the index", async () => (await account.call("GET", "/v1/search?q=needle")).hits.length === 2);
  for (const [address, text] of [
    ["search?q=needle", script],
    ["albums", name],
    [await account.link(name), `${name}.txt`],
  ]) {
    await tab.go(address);
    await tab.sees(text);
    await isPlain();
  }
  // An address cannot lead a request out of the drive's routes.
  await tab.go("files/..%2F../..?ns=..%2F..");
  await tab.lists([name]);
  for (const target of [`${html.fileId}/content`, `${image.fileId}/content?preview=svg`]) {
    const saved = await tab.download(() => page.evaluate((it) => location.assign(`/v1/files/${it}`), target));
    assert.match(`${saved.bytes}`, /alert/);
  }
  tab.expect(/TrustedHTML/);
  await assert.rejects(page.evaluate(() => (document.body.innerHTML = "<b>")));
});

walk("a page on another port of the same host cannot act with the session", async ({ server, user }) => {
  const tab = await user();
  const { account, page } = tab;
  const other = createServer((_, reply) => reply.writeHead(200, { "content-type": "text/html" }).end("<body>"));
  await once(other.listen(0, "127.0.0.1").unref(), "listening");
  const origin = `http://127.0.0.1:${other.address().port}`;
  tab.expect(new RegExp(`403|ERR_|${origin}`));
  await tab.go(origin);

  const commit = `${server.url}${account.home}/commit`;
  const forge = (url) => {
    const init = { method: "POST", credentials: "include", body: '{"ops": [{"op": "mkdir", "path": "forged"}]}' };
    return Promise.allSettled([
      fetch(url, { ...init, mode: "no-cors" }),
      fetch(url, { ...init, headers: { "Tidemark-Web": "1" } }),
    ]);
  };
  await page.evaluate(forge, commit);
  const post = (action) =>
    document.body.appendChild(Object.assign(document.createElement("form"), { action, method: "post" })).submit();
  const [reply] = await Promise.all([
    page.waitForResponse((it) => it.request().isNavigationRequest()),
    page.evaluate(post, commit),
  ]);
  // It is the same site, so the cookie went along. The refusal is the server's.
  assert.match(await reply.request().headerValue("cookie"), /tidemark=/);
  assert.equal(reply.status(), 403);
  assert.deepEqual(await account.names(), []);
  other.close();
});

walk("the app and a link work where a proxy has put the server below a path", async ({ server, user }) => {
  const tab = await user();
  const proxy = createServer((asked, reply) => {
    if (!asked.url.startsWith("/below/")) return reply.writeHead(404).end();
    const onward = request(server.url + asked.url.slice("/below".length), {
      method: asked.method,
      headers: asked.headers,
    });
    onward.on("response", (answer) => answer.pipe(reply.writeHead(answer.statusCode, answer.headers)));
    asked.pipe(onward.on("error", () => reply.destroy()));
  });
  await once(proxy.listen(0, "127.0.0.1").unref(), "listening");
  const root = `http://127.0.0.1:${proxy.address().port}/below`;
  tab.expect(new RegExp(`^it asked for ${root}/`));
  await tab.go(`${root}/`);
  await tab.upload({ name: "a.png", mimeType: "image/png", buffer: png(50, 40) });
  await tab.page.waitForFunction(() => document.querySelector(".rows img")?.naturalWidth === 50);
  await tab.go((await tab.account.link("a.png")).replace(server.url, root));
  await tab.page.waitForFunction(() => document.querySelector(".preview img")?.naturalWidth === 50);
  proxy.close();
});
