// The tabs of code for the present request, with its buttons to copy that and to save the images.
import { byId, element, setText } from "./dom.js";
import { SNIPPETS } from "./snippets.js";
import { hasToken } from "./token.js";

const tabs = Object.keys(SNIPPETS).map((name) => element("button", { id: `tab-${name}` }, name));
let chosen = tabs[0];
let request, madeFiles;

function render() {
  for (const tab of tabs) {
    tab.setAttribute("aria-selected", tab === chosen);
    tab.tabIndex = tab === chosen ? 0 : -1;
  }
  byId("code").setAttribute("aria-labelledby", chosen.id);
  const code = SNIPPETS[chosen.textContent](request);
  if (code !== byId("code").textContent) setText(byId("copy"), "Copy");
  setText(byId("code"), code);
}

/** For one picture, or for two that are matched. */
export function showCode(pictures, query) {
  madeFiles = pictures.filter(({ isMade }) => isMade).map(({ file }) => file);
  request = { fileNames: pictures.map(({ file }) => file.name), query, needsToken: hasToken() };
  byId("code-section").hidden = false;
  byId("code-token").hidden = !request.needsToken;
  byId("save").hidden = !madeFiles.length;
  setText(byId("save"), `Save ${madeFiles.map(({ name }) => name).join(" and ")}`);
  render();
}

function choose(tab) {
  chosen = tab;
  tab.focus();
  render();
}

tabs.forEach((tab, i) => {
  tab.setAttribute("role", "tab");
  tab.setAttribute("aria-controls", "code");
  tab.addEventListener("click", () => choose(tab));
  tab.addEventListener("keydown", (event) => {
    const next = { ArrowLeft: i - 1, ArrowRight: (i + 1) % tabs.length, Home: 0, End: -1 }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    choose(tabs.at(next));
  });
});
byId("languages").append(...tabs);

byId("copy").addEventListener("click", async () => {
  let isCopied = true;
  try {
    await navigator.clipboard.writeText(byId("code").textContent);
  } catch {
    // A page on plain HTTP has only the older way.
    getSelection().selectAllChildren(byId("code"));
    isCopied = document.execCommand("copy");
  }
  setText(byId("copy"), isCopied ? "Copied" : "Selected");
});

byId("save").addEventListener("click", () => {
  for (const file of madeFiles) {
    const link = element("a", { href: URL.createObjectURL(file), download: file.name });
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  }
});
