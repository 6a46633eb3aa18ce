import { FILE_AREAS, type FileArea, type FileLists, type FileRow } from "../audit/files.js";
import { counted, grouped, repositoryPath } from "../audit/values.js";
import { sizeOf } from "../audit/wording.js";
import { type Content, card, code, type Html, html, line, remark, tag } from "./html.js";
import { MAX_ROWS_IN_A_FOLDER, MAX_TREE_DEPTH, MAX_TREE_ROWS } from "./limits.js";

const TITLES = { workspace: "Workspace", tooling: "Git and installed packages", system: "Outside the workspace" };
/** A folder of the workspace starts open if something in it was written, or if it is this small. */
const MAX_OPEN_READS = 8;

interface Entry {
  /** What is left of the path, below the folder that holds this entry. */
  readonly rest: string;
  readonly use: "read" | "written";
  readonly row: FileRow;
}

interface Node {
  name: string;
  readonly depth: number;
  readonly uses: Partial<Record<Entry["use"], FileRow>>;
  below: Entry[];
  read: number;
  written: number;
  children?: Node[];
  cutRows?: number;
}

const newNode = (name: string, depth: number): Node => ({ name, depth, uses: {}, below: [], read: 0, written: 0 });
const weightOf = (node: Node) => (node.written > 0 || node.uses.written ? 2 : 0) + (node.below.length > 0 ? 1 : 0);

/** What was written comes first, and folders before files. */
function split({ below, depth }: Node): Node[] {
  const children = new Map<string, Node>();
  for (const { rest, use, row } of below) {
    const slash = depth < MAX_TREE_DEPTH ? rest.indexOf("/") : -1;
    const name = slash < 0 ? rest : rest.slice(0, slash);
    const child = children.get(name) ?? newNode(name, depth + 1);
    children.set(name, child);
    if (slash < 0) child.uses[use] = row;
    else {
      child.below.push({ rest: rest.slice(slash + 1), use, row });
      child[use]++;
    }
  }
  return [...children.values()].sort((a, b) => weightOf(b) - weightOf(a) || (a.name < b.name ? -1 : 1));
}

/** Opens folders level by level until the rows run out, so that a cut tree still shows its shape and its counts. */
function grow(root: Node, rows: number): void {
  let rowsLeft = rows;
  const queue = [root];
  for (const node of queue) {
    if (rowsLeft <= 0) break;
    const children = split(node);
    node.children = children.slice(0, Math.min(MAX_ROWS_IN_A_FOLDER, rowsLeft));
    node.cutRows = children.length - node.children.length;
    node.below = [];
    rowsLeft -= node.children.length;
    queue.push(...node.children.filter(({ below }) => below.length > 0));
  }
}

function usesOf({ uses: { read, written } }: Node): Html {
  const program = [...new Set([...(written?.programs ?? []), ...(read?.programs ?? [])])].join(", ");
  return html`<span class="uses">${program && html`<span class="by">${line(program)}</span>`}${read && tag("plain", "read")}${
    written && (written.isGone ? tag("bad", "removed") : tag("info", "written"))
  }</span>`;
}

const countsOf = (written: string, read: string) =>
  html`<span class="counts">${[written !== "0" && `${written} written`, read !== "0" && `${read} read`].filter(Boolean).join(", ")}</span>`;

function rowsOf({ children = [], cutRows = 0 }: Node, isProject: boolean): Html {
  return html`<ul>${children.map((child) => rowOf(child, isProject))}${
    cutRows > 0 && html`<li class="more">and ${grouped(cutRows)} more</li>`
  }</ul>`;
}

function rowOf(node: Node, isProject: boolean): Html {
  if (node.read + node.written === 0) return html`<li><div>${code(node.name || "/")}${usesOf(node)}</div></li>`;
  const [only, other] = node.children ?? [];
  if (only && !other && !node.cutRows && !node.uses.written) {
    return rowOf({ ...only, name: `${node.name}/${only.name}` }, isProject);
  }
  const head = html`${code(`${node.name}/`)}${countsOf(grouped(node.written), grouped(node.read))}`;
  if (node.children === undefined) return html`<li><div>${head}</div></li>`;
  const isOpen = isProject && (node.written > 0 || node.read <= MAX_OPEN_READS);
  return html`<li><details ${isOpen && "open"}><summary>${head}</summary>${rowsOf(node, isProject)}</details></li>`;
}

function areaOf(area: FileArea, { read, written }: FileLists[FileArea]): Content {
  if (read.rows.length + written.rows.length === 0) return undefined;
  const entry = (use: Entry["use"]) => (row: FileRow) => ({
    rest: repositoryPath(row.path) ?? row.path.slice(1),
    use,
    row,
  });
  const root = { ...newNode("", 0), below: [...written.rows.map(entry("written")), ...read.rows.map(entry("read"))] };
  grow(root, MAX_TREE_ROWS[area]);
  const cutEvents = read.cutEvents + written.cutEvents;
  return html`<details class="area" ${area === "workspace" && "open"}>
    <summary><b>${TITLES[area]}</b>${countsOf(sizeOf(written), sizeOf(read))}</summary>
    ${rowsOf(root, area === "workspace")}
    ${remark(cutEvents > 0 && `The list was full before ${counted(cutEvents, "more event")}.`)}
  </details>`;
}

export function filesCard(files: FileLists, rest: Content): Html {
  const areas = FILE_AREAS.map((area) => areaOf(area, files[area])).filter(Boolean);
  return card(
    "files",
    "Files",
    "",
    areas.length > 0 ? [html`<div class="tree">${areas}</div>`, rest] : remark("None recorded."),
  );
}
