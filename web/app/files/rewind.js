// Makes a folder what it was at some time, after showing what that would change.

import { get, isAbort, post, Problem } from "../core/api.js";
import { fill, h, words } from "../core/dom.js";
import { count, plural } from "../core/format.js";
import { namespaceOf } from "../core/names.js";
import { badge, button, labelled } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { explain } from "../ui/states.js";
import { toast } from "../ui/toast.js";
import { checkPlan } from "./ops.js";

const LISTED = 200;

/** A preview walks the whole folder, so it waits for the typing to pause. */
const TYPING_MS = 300;

const MINUTES_AGO = { "10 minutes": 10, "An hour": 60, "A day": 24 * 60, "A week": 7 * 24 * 60 };

/** @type {Record<string, Parameters<typeof badge>>} */
const EFFECTS = {
  create: ["Comes back", "good"],
  restore: ["Comes back", "good"],
  update: ["Older content", "warn"],
  move: ["Moves back", "plain"],
  delete: ["To the trash", "bad"],
};

/** @param {number} ms as a `datetime-local` spells it */
const local = (ms) => new Date(ms - 60_000 * new Date(ms).getTimezoneOffset()).toISOString().slice(0, 19);

/** @param {Wire.Rewound} plan */
const total = (plan) => Object.values(plan.counts).reduce((sum, number) => sum + number, 0);

/** @param {Wire.Rewound} plan */
function describe(plan) {
  if (total(plan) === 0) return [h("p", "hint", "Nothing has changed here since then.")];
  const rows = plan.changes.map(({ operation, path }) =>
    h("li", {}, h("div", "titles", words(path)), badge(...EFFECTS[operation])),
  );
  const more = total(plan) - rows.length;
  return [
    h("strong", {}, plural(total(plan), "change")),
    h("ul", "items short", rows, more > 0 && h("li", "hint", `And ${count(more)} more.`)),
  ];
}

/** @type {(fileId: string, name: string) => Promise<void>} */
export async function rewind(fileId, name) {
  /** @type {(body: object, signal?: AbortSignal) => Promise<Wire.Rewound>} */
  const request = (body, signal) =>
    post(`/v1/namespaces/${namespaceOf(fileId)}/rewind`, { fileId, limit: LISTED, ...body }, signal);
  const outcome = h(
    "div",
    { class: "stack", "aria-live": "polite" },
    h("p", "hint", "Choose a time, to see what would change."),
  );
  const input = h("input", { type: "datetime-local", step: 1, required: true, oninput: () => lookSoon() });
  let [looking, timer] = [new AbortController(), 0];
  /** What was shown, and so may be done. @type {{time: string, baseSeq: number} | undefined} */
  let agreed;

  function lookSoon() {
    agreed = undefined;
    looking.abort();
    clearTimeout(timer);
    timer = setTimeout(look, TYPING_MS);
  }

  async function look() {
    const date = new Date(input.value);
    if (Number.isNaN(date.getTime())) return;
    looking = new AbortController();
    fill(outcome, h("p", "hint", "Looking…"));
    try {
      const plan = await request({ time: date.toISOString(), preview: true }, looking.signal);
      agreed = { time: date.toISOString(), baseSeq: plan.undoSeq };
      fill(outcome, describe(plan));
    } catch (error) {
      if (!isAbort(error)) fill(outcome, h("p", "problem", explain(error)));
    }
  }

  const presets = Object.entries(MINUTES_AGO).map(([span, minutes]) =>
    button(`${span} ago`, () => ((input.value = local(Date.now() - minutes * 60_000)), lookSoon()), { look: "chip" }),
  );
  const fields = [
    h("p", {}, "Everything in it goes back to how it was. You can undo that afterwards."),
    labelled("Go back to", input),
    h("div", "tools", presets),
    outcome,
  ];
  const confirm = async () => {
    if (!agreed) throw new Problem("no_preview", "first see what would change", 400);
    // If the folder has changed since the preview, the next one shows how.
    return request(agreed).catch((error) => (lookSoon(), Promise.reject(error)));
  };
  const done = await ask(`Rewind “${name}”`, fields, "Rewind", confirm, { look: "wide" });
  clearTimeout(timer);
  if (!done) return;
  // Refused if anything has changed since, which it would take back too.
  const { changeSeq } = await get(`/v1/files/${fileId}`, { limit: 1 });
  const undo = async () => checkPlan(await request({ seq: done.undoSeq, baseSeq: changeSeq }));
  toast(`Rewound “${name}”, with ${plural(total(done), "change")}.`, { action: ["Undo", undo] });
  checkPlan(done);
}
