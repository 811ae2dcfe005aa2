/* Surgegate's browser client. It has no dependencies.
 *
 *   const gate = new Surgegate({url: "https://sale.shop.example", token: () => fetchTokenFromTheShop()});
 *   const order = await gate.buy("sneakers", {quantity: 1});
 *
 * A purchase keeps one Idempotency-Key until its outcome is known: through retries, reloads and other tabs.
 */
globalThis.Surgegate = (() => {
  "use strict";

  const REQUEST_TIMEOUT_MS = 10000;

  /** The service said no. `code` is the problem's own, such as "sold_out". */
  class Refusal extends Error {
    constructor({status, code, detail}) {
      super(detail || code);
      Object.assign(this, {name: "Refusal", status, code});
    }
  }

  const backOff = (tries) => Math.min(250 * 2 ** tries, 5000) * (1 + Math.random() / 2);
  const salePath = (sale) => `/v1/sales/${encodeURIComponent(sale)}`;
  const orderPath = (order) => `${salePath(order.sale_id)}/orders/${order.id}`;
  const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
  const buyerOf = (token) => JSON.parse(atob(token.split(".")[1].replace(/-/g, "+").replace(/_/g, "/"))).sub;

  function sleep(ms, signal) {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const abort = () => reject(signal.reason);
      signal?.addEventListener("abort", abort, {once: true});
      setTimeout(() => {
        signal?.removeEventListener("abort", abort);
        resolve();
      }, ms);
    });
  }

  /** Unfinished purchases. Where the browser forbids storage, they last as long as the page. */
  const unfinished = {
    unstored: new Map(),
    get(name) {
      try {
        return JSON.parse(localStorage.getItem(name)) ?? this.unstored.get(name);
      } catch {
        return this.unstored.get(name);
      }
    },
    set(name, purchase) {
      try {
        purchase ? localStorage.setItem(name, JSON.stringify(purchase)) : localStorage.removeItem(name);
        this.unstored.delete(name);
      } catch {
        this.unstored.set(name, purchase);
      }
    },
  };

  return class Surgegate {
    static Refusal = Refusal;

    #url;
    #fetchToken;
    #token;
    #buying = new Map();
    #clockOffsetMs = 0;

    /** `token` gives the buyer's token, or a promise of it. It is asked again when that one has expired. */
    constructor({url = "", token} = {}) {
      this.#url = url.replace(/\/$/, "");
      this.#fetchToken = token;
    }

    /** The service's time in ms, once `sales` has been called. A buyer's own clock may be minutes off. */
    now() {
      return Date.now() + this.#clockOffsetMs;
    }

    async sales(campaign = "", options = {}) {
      // Revalidating would bring back the `server_time` of the copy that the browser has.
      const path = `/v1/sales?campaign=${encodeURIComponent(campaign)}`;
      const {sales, server_time} = await this.#call("GET", path, {...options, anyone: true, cache: "no-store"});
      this.#clockOffsetMs = Date.parse(server_time) - Date.now();
      return sales;
    }

    sale(sale, options = {}) {
      return this.#call("GET", salePath(sale), {...options, anyone: true});
    }

    async orders(sale, options) {
      return (await this.#call("GET", `${salePath(sale)}/orders`, options)).orders;
    }

    cancel(order, options) {
      return this.#call("POST", `${orderPath(order)}/cancel`, options);
    }

    /** Resolves with the order once it is confirmed, or throws a Refusal. An unfinished purchase goes first. */
    buy(sale, options = {}) {
      if (!this.#buying.has(sale)) {
        this.#buying.set(sale, this.#purchase(sale, options).finally(() => this.#buying.delete(sale)));
      }
      return this.#buying.get(sale);
    }

    /** Finish the purchase that a reload cut short. Resolves with null if there is none. */
    async resume(sale, options) {
      return unfinished.get(await this.#purchaseName(sale)) ? this.buy(sale, options) : null;
    }

    async #purchaseName(sale) {
      return `surgegate ${this.#url} ${sale} ${buyerOf(await this.#currentToken())}`;
    }

    async #purchase(sale, {quantity = 1, ...options}) {
      const name = await this.#purchaseName(sale);
      const purchase = unfinished.get(name) ?? {key: newKey(), quantity};
      unfinished.set(name, purchase);
      try {
        const order = await this.#placeAndPoll(sale, purchase, options);
        unfinished.set(name, null);
        return order;
      } catch (error) {
        // After a 401 or an abort, an earlier try may still have made the order.
        if (error instanceof Refusal && error.status !== 401) unfinished.set(name, null);
        throw error;
      }
    }

    async #placeAndPoll(sale, {key, quantity}, {onAccepted, ...options}) {
      const place = () => this.#call("POST", `${salePath(sale)}/orders`, {...options, key, body: {quantity}});
      let order = await place();
      if (order.status === "accepted") onAccepted?.(order);
      for (let polls = 0; order.status === "accepted"; polls++) {
        await sleep(backOff(polls), options.signal);
        order = await this.#call("GET", orderPath(order), options).catch((error) => {
          if (error.code === "unknown_order") return place();
          throw error;
        });
      }
      if (order.status === "rejected") throw new Refusal({status: 409, code: order.reason});
      return order;
    }

    async #currentToken() {
      try {
        return await (this.#token ??= this.#fetchToken());
      } catch (error) {
        this.#token = null;
        throw error;
      }
    }

    /** Retries after 429, 5xx and network failures until `signal` aborts, and tells `onWait` of each pause. */
    async #call(method, path, {signal, onWait, ...request} = {}) {
      let renewed = false;
      for (let tries = 0; ; tries++) {
        signal?.throwIfAborted();
        const {status, body, retryAfterMs} = await this.#send(method, path, request);
        if (status >= 200 && status < 300) return body;
        if (status === 401) this.#token = null;
        if (status === 401 && !renewed) {
          renewed = true;
        } else if (status && status < 500 && status !== 429 && status !== 408) {
          throw new Refusal({...body, status});
        } else {
          renewed = false;
          const waitMs = retryAfterMs || backOff(tries);
          onWait?.({waitMs, code: body.code ?? "unreachable"});
          await sleep(waitMs, signal);
        }
      }
    }

    async #send(method, path, {anyone, key, body, cache}) {
      const headers = {
        ...(!anyone && {Authorization: `Bearer ${await this.#currentToken()}`}),
        ...(key && {"Idempotency-Key": key, "Content-Type": "application/json"}),
      };
      try {
        const signal = AbortSignal.timeout(REQUEST_TIMEOUT_MS);
        const response = await fetch(this.#url + path, {method, headers, cache, signal, body: JSON.stringify(body)});
        return {
          status: response.status,
          body: response.ok ? await response.json() : await response.json().catch(() => ({})),
          retryAfterMs: response.headers.get("Retry-After") * 1000,
        };
      } catch {
        return {status: 0, body: {}};
      }
    }
  };
})();
