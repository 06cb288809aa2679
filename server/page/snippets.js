// A request, {fileNames, query, needsToken}, as code. Two files are matched. The token itself never appears.
import { BASE_URL, routeUrl } from "./api.js";

// These could act on a terminal, or reorder the code as it is displayed.
const UNSEEN = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

const hex = (number, digits) => number.toString(16).padStart(digits, "0");
const asBytes = (letter) => Array.from(new TextEncoder().encode(letter), (byte) => `\\x${hex(byte, 2)}`).join("");

function forShell(text) {
  if (text.search(UNSEEN) < 0) return `'${text.replaceAll("'", "'\\''")}'`;
  return `$'${text.replace(/[\\']/g, "\\$&").replace(UNSEEN, asBytes)}'`;
}

const doubleQuoted = (text, escape) => `"${text.replace(/[\\"]/g, "\\$&").replace(UNSEEN, escape)}"`;

// R opens a name of bytes in any locale, and one of code points only in UTF-8.
const forR = (text) => doubleQuoted(text, asBytes);

function forPython(value) {
  if (typeof value === "boolean") return value ? "True" : "False";
  if (typeof value === "number") return String(value);
  return doubleQuoted(value, (letter) => `\\U${hex(letter.codePointAt(0), 8)}`);
}

/** To curl "-" is the standard input, as "stdin" is to R, which also expands "~". */
const asPath = (name) => (/^([-~]|stdin$|clipboard|X11_)/.test(name) ? `./${name}` : name);

const routeOf = (fileNames) => (fileNames.length === 1 ? "infer" : "match");

/** Unless it is quoted, curl ends a form's file name at a comma or semicolon. */
const asFormFile = (path) => `f=@${/^[\w./-]+$/.test(path) ? path : `"${path.replace(/[\\"]/g, "\\$&")}"`}`;

function curl({ fileNames, query, needsToken }) {
  const token = needsToken ? [`-H "Authorization: Bearer $TOKEN"`] : [];
  const paths = fileNames.map(asPath);
  const files =
    paths.length === 1
      ? `--data-binary @${forShell(paths[0])}`
      : paths.map((path) => `-F ${forShell(asFormFile(path))}`).join(" ");
  return [`curl -sS ${files}`, ...token, forShell(routeUrl(routeOf(fileNames), query))].join(" \\\n  ");
}

function python({ fileNames, query: { model, ...parameters }, needsToken }) {
  const token = needsToken ? [`token=os.environ["TOKEN"]`] : [];
  const client = [forPython(BASE_URL), `model=${forPython(model)}`, ...token];
  const options = Object.entries(parameters).map(([name, value]) => `${name}=${forPython(value)}`);
  return [
    ...(needsToken ? ["import os"] : []),
    "import saccade",
    "",
    `client = saccade.Client(${client.join(", ")})`,
    `result = client.${routeOf(fileNames)}(${[...fileNames.map(asPath).map(forPython), ...options].join(", ")})`,
    "for name, array in result.items():",
    "    print(name, array.shape)",
  ].join("\n");
}

function r({ fileNames, query, needsToken }) {
  const paths = fileNames.map(asPath).map(forR);
  const steps = [
    "result <- request(url)",
    ...(needsToken ? [`req_auth_bearer_token(Sys.getenv("TOKEN"))`] : []),
    paths.length === 1
      ? `req_body_raw(readBin(path, "raw", file.size(path)))`
      : "req_body_multipart(a = curl::form_file(paths[1]), b = curl::form_file(paths[2]))",
    "req_error(body = \\(reply) resp_body_json(reply)$error)",
    "req_perform()",
    "resp_body_json(simplifyVector = TRUE)",
  ];
  return [
    "library(httr2)",
    "",
    `url <- ${forR(routeUrl(routeOf(fileNames), query))}`,
    paths.length === 1 ? `path <- ${paths[0]}` : `paths <- c(${paths.join(", ")})`,
    steps.join(" |>\n  "),
    "str(result$outputs)",
  ].join("\n");
}

export const SNIPPETS = { curl, Python: python, R: r };
