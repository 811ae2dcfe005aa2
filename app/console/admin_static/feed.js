// Poll one path, and draw it into panels. A feed that fails keeps its last answer, dimmed, and says why.

import { asProblem, call } from "./api.js";
import { $, show } from "./dom.js";
import { moment } from "./format.js";
import { onLanguageChange, t } from "./language.js";

const PATIENCE_MS = 8000;
const REST_FACTOR = 2; // a slow service is asked less often

export class Feed {
  answer = null;
  problem = null;
  #answeredAt = 0;
  #round = 0;
  #timer = 0;
  #watchers = [];

  constructor(path, everyMs, { whileHidden = false } = {}) {
    Object.assign(this, { path, everyMs, whileHidden });
    onLanguageChange(() => this.redraw());
    document.addEventListener("visibilitychange", () => document.hidden || this.refresh());
    this.refresh();
  }

  watch(watcher) {
    this.#watchers.push(watcher);
  }

  /** Keep a panel's content at `draw(answer)`. */
  into(selector, draw) {
    const panel = $(selector);
    this.watch(() => {
      panel.classList.toggle("stale", Boolean(this.problem));
      show($(".fault", panel), this.problem && this.#complaint());
      if (this.answer) show($(".content", panel), draw(this.answer));
    });
  }

  redraw() {
    for (const watcher of this.#watchers) watcher(this);
  }

  /** Ask now. An answer still on its way is dropped, as it may predate an operator's change. */
  async refresh() {
    const round = ++this.#round;
    const askedAt = performance.now();
    clearTimeout(this.#timer);
    const [answer, problem] = await call("GET", this.path, undefined, PATIENCE_MS).then(
      (fresh) => [fresh, null],
      (error) => [this.answer, asProblem(error)],
    );
    if (round !== this.#round) return;
    Object.assign(this, { answer, problem });
    if (!problem) this.#answeredAt = Date.now();
    if (problem?.status !== 401 && (this.whileHidden || !document.hidden)) {
      this.#timer = setTimeout(() => this.refresh(), Math.max(this.everyMs, REST_FACTOR * (performance.now() - askedAt)));
    }
    this.redraw();
  }

  #complaint() {
    const lead = this.answer ? t("Not updated since {time}.", { time: moment(this.#answeredAt) }) : t("Cannot be read.");
    return `${lead} ${this.problem.text}`;
  }
}
