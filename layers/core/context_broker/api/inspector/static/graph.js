// Facts as edges between the things that they name.

import { count, fill, h, number, remember, shorten, svg, words } from "./dom.js";
import { describeFact, hasEnded, isFuture } from "./fact.js";
import { folded } from "./text.js";
import { choice, empty, field, notices } from "./widgets.js";
import { zoomable } from "./zoom.js";

// Laying out takes time by the square of this.
const MOST_EDGES = 400;
const EDGE_LENGTH = 150;
// Labels are wide and low, so the layout is stretched to suit.
const STRETCH = 1.5;
const ROUNDS = 200;
// A small graph is not blown up to fill its box.
const LEAST_WIDTH = 520;

// Where the reader is in each graph, which outlives a drawing.
const places = new Map();

const isHub = (node) => node.facts.length > 2;

export function drawGraph(facts, key, state) {
  const triples = facts.filter((fact) => fact.subject && fact.predicate && fact.object);
  if (!triples.length) {
    return empty("No links yet", "These facts name no subject and object. See the timeline.");
  }
  if (!places.has(key)) places.set(key, {});
  const place = places.get(key);
  const nodes = new Map();
  function nodeFor(name) {
    const id = folded(name).trim().replace(/\s+/g, " ").replace(/^the |[.!。]+$/g, "");
    if (!nodes.has(id)) nodes.set(id, { id, name, index: nodes.size, facts: [] });
    return nodes.get(id);
  }
  const edges = triples.map((fact) => {
    const [from, to] = [nodeFor(fact.subject), nodeFor(fact.object)];
    const parallel = to.facts.filter((each) => from.facts.includes(each)).length;
    for (const node of new Set([from, to])) node.facts.push(fact);
    return { id: fact.id, name: fact.content, facts: [fact], fact, from, to, parallel };
  }).slice(0, MOST_EDGES);
  const points = [...new Set(edges.flatMap(({ from, to }) => [from, to]))];
  arrange(points, edges);

  const chosen = h("ul.card.rows", { "aria-live": "polite" });
  function select(part) {
    if (state.chosen !== part.id) remember({ chosen: (state.chosen = part.id) });
    picture.querySelector(".chosen")?.classList.remove("chosen");
    part.element?.classList.add("chosen");
    finder.value = nodes.has(part.id) ? part.id : "";
    const heading = !part.fact &&
      h("li.muted", h("bdi", part.name), `: ${count(part.facts.length, "fact")}`);
    fill(chosen, heading, part.facts.map((fact) => h("li", describeFact(fact))));
  }
  function drawn(part, draw) {
    function onkeydown(event) {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      select(part);
      chosen.querySelector("a, button")?.focus();
    }
    const control = { tabindex: 0, role: "button", "aria-label": part.name };
    return (part.element = draw(part, { ...control, onclick: () => select(part), onkeydown }));
  }
  const [x, width] = extent(points.map((node) => node.x), 100, LEAST_WIDTH);
  const [y, height] = extent(points.map((node) => node.y), 45, 0);
  // In a large graph the hubs are drawn larger and on top, to be read before zooming in.
  for (const node of points) node.size = isHub(node) ? Math.max(1, width / 1000) : 1;
  points.sort((a, b) => a.facts.length - b.facts.length);
  const picture = svg(
    "svg",
    { role: "group", "aria-label": "The graph" },
    edges.map((edge) => drawn(edge, drawEdge)),
    points.map((node) => drawn(node, drawNode)),
  );
  const { controls, goTo } = zoomable(picture, { x, y, width, height }, place);
  const names = [...nodes.values()].toSorted((a, b) => a.name.localeCompare(b.name));
  const finder = choice("name", [["", "Choose one"], ...names.map(({ id, name }) => [id, name])]);
  finder.addEventListener("input", () => {
    const node = nodes.get(finder.value);
    if (node) select(node);
    if (node?.element) goTo(node);
  });
  const last = nodes.get(state.chosen) ?? edges.find((edge) => edge.id === state.chosen);
  if (last) select(last);
  else fill(chosen, h("li.muted", "Choose a name or a link to see its facts and their sources."));
  return [
    facts.length > edges.length &&
      notices([`${number(edges.length)} of ${number(facts.length)} facts are drawn as links. ` +
        "The timeline has them all."]),
    h("div.filters.graph-tools", field("Go to a name", finder), controls),
    h("div.graph", h("div.card", picture), chosen),
  ];
}

function extent(values, margin, smallest) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const size = Math.max(most - least + 2 * margin, smallest);
  return [(least + most - size) / 2, size];
}

/** Nodes repel and edges pull. Nothing is random, so the same facts give the same picture. */
function arrange(nodes, edges) {
  for (const node of nodes) {
    const [radius, angle] = [60 * Math.sqrt(node.index), 2.4 * node.index];
    Object.assign(node, { x: radius * Math.cos(angle), y: radius * Math.sin(angle) });
  }
  function push(a, b, forceAt) {
    const distance = Math.hypot(a.x - b.x, a.y - b.y) || 1;
    a.dx += ((a.x - b.x) / distance) * forceAt(distance);
    a.dy += ((a.y - b.y) / distance) * forceAt(distance);
  }
  const repulsion = (distance) => 2e5 / distance ** 2;
  const betweenHubs = (distance) => 20 * repulsion(distance);
  const spring = (distance) => 0.5 * (EDGE_LENGTH - distance);
  for (let round = ROUNDS; round > 0; round--) {
    for (const a of nodes) {
      // A pull to the middle keeps parts that share no edge in view.
      [a.dx, a.dy] = [-0.03 * a.x, -0.03 * a.y];
      for (const b of nodes) push(a, b, isHub(a) && isHub(b) ? betweenHubs : repulsion);
    }
    for (const { from, to } of edges) {
      // The many links of a hub pull gently, which leaves room for their names.
      const crowd = Math.max(1, Math.max(from.facts.length, to.facts.length) / 6);
      push(from, to, (distance) => spring(distance) / crowd);
      push(to, from, (distance) => spring(distance) / crowd);
    }
    for (const node of nodes) {
      const scale = Math.min(1, (30 * round) / ROUNDS / (Math.hypot(node.dx, node.dy) || 1));
      node.x += node.dx * scale;
      node.y += node.dy * scale;
    }
  }
  for (const node of nodes) node.x *= STRETCH;
}

function drawEdge({ fact, from, to, parallel }, attributes) {
  const angle = Math.atan2(to.y - from.y, to.x - from.x);
  const along = (part) => [from.x + (to.x - from.x) * part, from.y + (to.y - from.y) * part];
  const [x, y] = along(0.56);
  const note = hasEnded(fact) ? " (ended)" : isFuture(fact) ? " (future)" : "";
  const label = shorten(words(fact.predicate), 22) + note;
  return svg(
    note ? "g.edge.ended" : "g.edge",
    attributes,
    svg("line", { x1: from.x, y1: from.y, x2: to.x, y2: to.y }),
    svg("path", {
      d: "M4 0L-5 4V-4Z",
      transform: `translate(${along(0.32)}) rotate(${(angle * 180) / Math.PI})`,
    }),
    svg("text", { x, y: y + 15 * parallel }, label),
  );
}

function drawNode(node, attributes) {
  const label = shorten(node.name, 20);
  const width = 7.5 * label.length + 24;
  return svg(
    isHub(node) ? "g.node.hub" : "g.node",
    { ...attributes, transform: `translate(${node.x} ${node.y}) scale(${node.size})` },
    svg("rect", { x: -width / 2, y: -15, width, height: 30, rx: 15 }),
    svg("text", label),
  );
}
