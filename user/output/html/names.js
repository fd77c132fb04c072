// Short forms of long C++ names. Such names mostly differ deep inside their template arguments, so
// a short form keeps the function's own name, and the words that tell it from the others.

const LONG_NAME = 56;
const VAGUE_NAME = 12; // a shorter one, such as `call`, keeps its class
const TELLING_WORDS = 3;
const SHORT_NAMES = new Map(); // longest name first

const WORD = /[\p{L}\p{N}_]+/gu;
const NAMESPACE = /[\p{L}\p{N}_]+::/gu;
const FILLER = /^(void|const|unsigned|operator|lambda|type|enable_if|array|Array|char|\d+ul?)$/;

// The head is what stands outside all brackets, without its namespaces. The tail is the rest.
function partsOf(name) {
  let [outside, inside, depth] = ["", "", 0];
  for (const character of name.replaceAll("(anonymous namespace)::", "")) {
    if ("<(".includes(character)) depth++;
    if (depth) inside += character;
    else outside += character;
    if (depth && ">)".includes(character)) depth--;
  }
  const path = outside.replace(/ const$/, "").split(" ").at(-1).split("::").filter(Boolean);
  const head = path.slice(path.at(-1)?.length < VAGUE_NAME ? -2 : -1).join("::");
  const tail = inside.replace(NAMESPACE, "");
  return { name, head, tail, words: tail.match(WORD) ?? [] };
}

// The first word at which each of the others parts from it, until none is left.
function differences({ words }, others) {
  const places = [];
  for (let at = 0; others.length && at < words.length; at++) {
    const alike = others.filter((other) => other.words[at] === words[at]);
    if (alike.length < others.length) places.push(at);
    others = alike;
  }
  return places;
}

function shortForm(parts, namesakes, uses) {
  const { head, tail, words } = parts;
  if (head.length + tail.length <= LONG_NAME || !words.length) return head + tail;
  // Among the rarest words, a long one most likely names the operation.
  const rarest = words
    .filter((word) => !FILLER.test(word))
    .sort((a, b) => uses.get(a) - uses.get(b) || b.length - a.length)[0];
  const places = [...differences(parts, namesakes).slice(-TELLING_WORDS), words.indexOf(rarest)];
  const chosen = new Set(words.filter((_, at) => places.includes(at)));
  return `${head}${tail[0]}…${[...chosen].join(", ")}…${tail[0] === "<" ? ">" : ")"}`;
}

function learnNames(names) {
  const isLong = (name) => name.length > LONG_NAME && /::|^void /.test(name);
  const all = [...new Set(names.filter(isLong))].sort((a, b) => b.length - a.length).map(partsOf);
  const uses = new Map();
  const byHead = new Map(all.map(({ head }) => [head, []]));
  const taken = new Map();
  for (const parts of all) {
    byHead.get(parts.head).push(parts);
    for (const word of new Set(parts.words)) uses.set(word, (uses.get(word) ?? 0) + 1);
  }
  for (const parts of all) {
    const namesakes = byHead.get(parts.head).filter((other) => other !== parts);
    const form = shortForm(parts, namesakes, uses);
    taken.set(form, (taken.get(form) ?? 0) + 1);
    SHORT_NAMES.set(parts.name, taken.get(form) > 1 ? `${form} #${taken.get(form)}` : form);
  }
}

// Any text, with the short form of each name in it.
function shortened(text) {
  if (SHORT_NAMES.has(text)) return SHORT_NAMES.get(text);
  for (const [name, form] of SHORT_NAMES)
    if (text.length >= name.length) text = text.replaceAll(name, () => form);
  return text;
}
