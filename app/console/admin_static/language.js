// English or Chinese. The English sentence is the key of its translation.

import { CHINESE } from "./chinese.js";

const CHOICE = "surgegate.language";
const preferred = navigator.languages.find((tag) => /^(en|zh)\b/i.test(tag)) ?? "en";
const texts = [...document.querySelectorAll("[data-t]")].map((node) => [node, node.textContent]);
const toggle = document.querySelector("#language");

export let isChinese = /^zh/i.test(localStorage.getItem(CHOICE) ?? preferred);
export const locale = () => (isChinese ? "zh-CN" : "en");
export const onLanguageChange = (redraw) => toggle.addEventListener("click", redraw);

/** Translate a sentence, and fill its `{places}`. */
export function t(english, values = {}) {
  const sentence = isChinese && Object.hasOwn(CHINESE, english) ? CHINESE[english] : english;
  return sentence.replace(/\{(\w+)\}/g, (place, name) => (Object.hasOwn(values, name) ? values[name] : place));
}

/** A code of the API, such as `sold_out`, in words. */
export const term = (code) => t(code.replaceAll("_", " "));

function translatePage() {
  document.documentElement.lang = locale();
  toggle.textContent = isChinese ? "English" : "中文";
  for (const [node, english] of texts) node.textContent = t(english);
  for (const node of document.querySelectorAll("[data-t-label]")) node.ariaLabel = node.placeholder = t(node.dataset.tLabel);
}

onLanguageChange(() => {
  isChinese = !isChinese;
  localStorage.setItem(CHOICE, locale());
  translatePage();
});
translatePage();
