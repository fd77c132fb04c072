// Short forms of long C++ names. Such names mostly differ deep inside their template arguments, so
// a short form keeps the function's own name, and the words that tell it from the others. A flame
// graph has tens of thousands of names, so no step here compares each with each.

const LONG_NAME = 56;
const VAGUE_NAME = 12; // a shorter one, such as `call`, keeps its class
const TELLING_WORDS = 3;
const LEAST_HEAD = 4;
const LETTER_WIDTH = 7; // pixels, in the boxes of a canvas
const SHORT_NAMES = new Map();
const NAME_LENGTHS = new Map(); // by the first LONG_NAME characters, longest first

const WORD = /[\p{L}\p{N}_]+/gu;
const NAMESPACE = /(?<![\p{L}\p{N}_])[\p{L}\p{N}_]+::/gu;
const FILLER = /^(void|const|unsigned|operator|lambda|type|enable_if|array|Array|char|\d+ul?)$/;
const UNNAMED = /^(operator$|\{lambda)/;
const REMARKS = /( \[[^[\]]*\])+$/; // as in " [variant 2]" and " [clone .cold]"

function groupsOf(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    (groups.get(key) ?? groups.set(key, []).get(key)).push(item);
  }
  return [...groups.values()];
}

// The path is what stands outside all brackets, and the tail is the rest. Other text with a "::" in
// it, such as a query that names a marker, has no parts.
function partsOf(name) {
  let [outside, inside, depth] = ["", "", 0];
  for (const piece of name.replaceAll("(anonymous namespace)::", "").split(/([<(>)])/)) {
    if (piece === "<" || piece === "(") depth++;
    if (depth) inside += piece;
    else outside += piece;
    if (depth && (piece === ">" || piece === ")")) depth--;
  }
  const terms = outside.replace(/ (const|volatile|&+)(?=::| |$)/g, "").split(" ");
  const path = terms.pop().split("::").filter(Boolean);
  const isType = (term) => /^(void|auto|bool|int|long|unsigned|float|double)\b|::|[*&]$/.test(term);
  if (!path.length || !terms.every(isType)) return null;
  const tail = inside.replace(NAMESPACE, "");
  const own = path.findLastIndex((part) => !UNNAMED.test(part));
  const ending = (more) => path.slice(Math.max(own - more, 0)).join("::");
  const words = tail.match(WORD) ?? [];
  return { name, head: ending(0), withClass: ending(1), tail, words, places: [] };
}

// Notes in each name's `places` the words at which some of its namesakes part from it.
function findDifferences(namesakes) {
  for (const pending = [[namesakes, 0]]; pending.length; ) {
    const [alike, at] = pending.pop();
    const groups = groupsOf(alike, ({ words }) => words[at]);
    for (const group of groups.filter(([{ words }]) => at < words.length)) {
      if (groups.length > 1) for (const { places } of group) places.push(at);
      if (group.length > 1) pending.push([group, at + 1]);
    }
  }
}

function shortForm({ head, tail, words, places }, uses) {
  if (head.length + tail.length <= LONG_NAME || !words.length) return head + tail;
  // Among the rarest words, a long one most likely names the operation.
  const rarest = words
    .filter((word) => !FILLER.test(word))
    .sort((a, b) => uses.get(a) - uses.get(b) || b.length - a.length)[0];
  const telling = [...places.slice(-TELLING_WORDS), words.indexOf(rarest)];
  const chosen = new Set(words.filter((_, at) => telling.includes(at)));
  return `${head}${tail[0]}…${[...chosen].join(", ")}…${tail[0] === "<" ? ">" : ")"}`;
}

function learnNames(names) {
  const isLong = (name) => name.length > LONG_NAME && /::|^void /.test(name);
  const long = new Set(names.map((name) => name.replace(REMARKS, "")).filter(isLong));
  const all = [...long].map(partsOf).filter(Boolean);
  const uses = new Map();
  for (const { words } of all)
    for (const word of new Set(words)) uses.set(word, (uses.get(word) ?? 0) + 1);
  for (const group of groupsOf(all, ({ head }) => head)) {
    const [{ head, withClass }] = group;
    if (head.length < VAGUE_NAME || group.some((other) => other.withClass !== withClass))
      for (const parts of group) parts.head = parts.withClass;
  }
  groupsOf(all, ({ head }) => head).forEach(findDifferences);
  for (const parts of all) parts.form = shortForm(parts, uses);
  for (const twins of groupsOf(all, ({ form }) => form))
    twins.forEach(({ name, form }, i) => SHORT_NAMES.set(name, i ? `${form} #${i + 1}` : form));
  for (const group of groupsOf(all, ({ name }) => name.slice(0, LONG_NAME))) {
    const lengths = [...new Set(group.map(({ name }) => name.length))].sort((a, b) => b - a);
    NAME_LENGTHS.set(group[0].name.slice(0, LONG_NAME), lengths);
  }
}

// Any text, with the short form of each name in it.
function shortened(text) {
  if (SHORT_NAMES.has(text)) return SHORT_NAMES.get(text);
  let [result, done] = ["", 0];
  for (let at = 0; SHORT_NAMES.size && at + LONG_NAME < text.length; at++) {
    const name = NAME_LENGTHS.get(text.slice(at, at + LONG_NAME))
      ?.map((length) => text.slice(at, at + length))
      .find((candidate) => SHORT_NAMES.has(candidate));
    if (!name) continue;
    result += text.slice(done, at) + SHORT_NAMES.get(name);
    done = at + name.length;
    at = done - 1;
  }
  return result + text.slice(done);
}

// For a box of that width. Namesakes differ at the end of their short forms, so it is the
// function's name that gives way. What is still too long is the caller's to cut.
function squeezed(text, width) {
  const length = Math.floor(width / LETTER_WIDTH);
  const short = shortened(text);
  const parts = short !== text && short.length > length && /^(.*?)[<(]…(.+)…[>)]/.exec(short);
  if (!parts) return short;
  const words = parts[2].split(", ");
  const room = () => length - words.join(", ").length - 1;
  while (words.length > 1 && room() < LEAST_HEAD) words.shift();
  return `${parts[1].slice(0, Math.max(room(), LEAST_HEAD))}…${words.join(", ")}`;
}
