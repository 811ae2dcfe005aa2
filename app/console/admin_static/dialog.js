// Ask before a change, and tell how it went.

import { asProblem } from "./api.js";
import { $, button, h, show } from "./dom.js";
import { t } from "./language.js";

const TOAST_MS = 6000;
let toastTimer = 0;

/**
 * Open a form of `fields`: `{name, label, options?, ...attributes of its input}`. `submit` gets those that were
 * filled in and returns what to tell the operator. If it is refused, the form stays as typed and shows why.
 */
export function ask({ title, note, fields = [], verb, isDangerous = false, submit }) {
  const fault = h("p.fault", { role: "alert" });
  const confirm = h(isDangerous ? "button.danger" : "button.primary", verb);
  const footer = h("footer", button(t("Cancel"), () => dialog.close()), confirm);
  const form = h("form", h("h2", title), note && h("p.faint", note), h("div.fields", fields.map(labelled)), fault, footer);
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, form);
  form.onsubmit = async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    try {
      toast(await submit(valuesOf(form)));
      dialog.close();
    } catch (error) {
      const problem = asProblem(error);
      const isUncertain = !problem.status || problem.status >= 500;
      show(fault, problem.text, isUncertain && ` ${t("It may or may not have taken effect.")}`);
      if (!dialog.open) toast(fault.textContent);
      form.querySelector(`[name="${CSS.escape(problem.field)}"]`)?.focus();
    }
    confirm.disabled = false;
  };
  document.body.append(dialog);
  dialog.showModal();
}

export function toast(text) {
  show($("#toast"), text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => show($("#toast")), TOAST_MS);
}

function labelled({ label, options, value, ...attributes }) {
  const control = options
    ? h("select", attributes, options.map(([id, text]) => h("option", { value: id, selected: id === value }, text)))
    : h("input", { autocomplete: "off", value, ...attributes });
  return h("label", h("span", label, !options && !attributes.required && attributes.type !== "checkbox" && h("i", t("optional"))), control);
}

function valuesOf(form) {
  const filled = [...form.elements].filter((control) => control.name && control.value.trim());
  return Object.fromEntries(filled.map((control) => [control.name, valueOf(control)]));
}

function valueOf(control) {
  if (control.type === "checkbox") return control.checked;
  if (control.type === "number") return control.valueAsNumber;
  return control.type === "datetime-local" ? new Date(control.value).toISOString() : control.value.trim();
}
