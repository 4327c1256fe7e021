// A grid with its scrubber and its heading. The timeline and each album are one.

import { fill, h } from "../core/dom.js";
import { count, plural } from "../core/format.js";
import { actionButton, selectionBar, showSelection } from "../ui/controls.js";
import { explain } from "../ui/states.js";
import { toast } from "../ui/toast.js";
import { Grid } from "./grid.js";
import { Scrubber } from "./scrubber.js";

export class Gallery {
  heading = h("h1");
  tools = h("div", "tools");
  #grid;
  #scrubber;
  #removal;
  #bar = selectionBar();
  #total = h("span", "hint");
  #cover = h("div", { class: "cover", hidden: true });
  #date = h("input", {
    type: "date",
    "aria-label": "Jump to a date",
    title: "Jump to a date",
    oninput: () => this.#jump(),
  });

  /**
   * @param {HTMLElement} main
   * @param {AbortSignal} signal
   * @param {HTMLElement} empty shows while there are no photos
   * @param {import("./actions.js").Removal} [removal]
   */
  constructor(main, signal, empty, removal) {
    this.#removal = removal;
    this.#scrubber = new Scrubber((ordinal) => this.#grid.scrubTo(ordinal), signal);
    /** @type {import("./grid.js").Hooks} */
    const hooks = {
      open: async (spot) => (await import("./actions.js")).view(this.#grid, spot),
      onSelect: () => this.#showSelection(),
      onError: (error) => toast(explain(error), { tone: "bad" }),
      onMove: (ordinal, time) => {
        this.#scrubber.mark(ordinal, time);
        if (document.activeElement !== this.#date) this.#date.value = time.slice(0, 10);
      },
    };
    this.#grid = new Grid(hooks, signal);
    const head = h(
      "header",
      "page-head",
      h("div", "line", this.heading, this.#total),
      h("div", "tools", this.#date, this.tools),
    );
    fill(
      main,
      h("div", "heads", head, this.#bar),
      h("div", "gallery", this.#grid.element, this.#scrubber.element, fill(this.#cover, empty)),
    );
    if (document.activeElement === main) this.#grid.element.focus();
  }

  /**
   * @param {import("./layout.js").Section[]} sections newest first
   * @param {Wire.Month[]} months oldest first
   */
  async show(sections, months) {
    const total = months.reduce((sum, month) => sum + month.photosCount, 0);
    this.#scrubber.show(months);
    await this.#grid.show(sections);
    this.#total.textContent = total ? plural(total, "item") : "";
    this.#cover.hidden = total > 0;
    this.#date.hidden = total === 0;
  }

  #jump() {
    // A year that is being typed passes through 0002, 0020 and 0202.
    if (this.#date.value >= "1000") this.#grid.jumpTo(this.#date.value);
  }

  async #showSelection() {
    const photos = [...this.#grid.selected.values()];
    const clear = () => (this.#grid.select([]), this.#grid.element.focus());
    const actions = (await import("./actions.js")).actionsFor(photos, this.#removal);
    const tools = actions.map(
      (it) => it && actionButton({ ...it, run: async () => (await it.run()) && clear() }, "compact"),
    );
    showSelection(this.#bar, photos.length ? `${count(photos.length)} selected` : "", clear, tools);
  }
}
