// Call the admin API with the session's CSRF token.

import { $ } from "./dom.js";
import { t, term } from "./language.js";

const HEADERS = { "X-CSRF-Token": $("meta[name=csrf-token]").content, "Content-Type": "application/json" };
const PATIENCE_MS = 120_000; // an audit or a replay may be long

export class Problem extends Error {
  /** From a problem document. Without a `status`, no answer came. */
  constructor({ status = 0, code = "", detail = "", field = "" }) {
    super(detail);
    Object.assign(this, { status, code, field });
  }

  /** In lean mode, and from a proxy, there is no detail. */
  get text() {
    return this.status ? t(this.message) || term(this.code) || `HTTP ${this.status}` : t("The service does not answer.");
  }
}

export async function call(method, path, body, patienceMs = PATIENCE_MS) {
  const request = { method, headers: HEADERS, body: JSON.stringify(body), signal: AbortSignal.timeout(patienceMs) };
  const response = await fetch(`/admin/v1${path}`, request).catch(() => null);
  const answer = await response?.json().catch(() => null);
  if (response?.ok && answer) return answer;
  if (response?.status === 401) $("#signed-out").hidden = false;
  throw new Problem({ ...answer, status: response?.ok ? 0 : response?.status });
}

export async function signOut() {
  await fetch("/admin/logout", { method: "POST", headers: HEADERS }).catch(() => {
    throw new Problem({});
  });
  location.assign("/admin/");
}

/** Throw again whatever is a fault of this page and not the service's. */
export function asProblem(error) {
  if (error instanceof Problem) return error;
  throw error;
}
