// Decodes the report's data. contents.py and graph.py define the order of the fields.

const data = JSON.parse(getElement("data").textContent);

/** Converts alternating start and end offsets to an array of [start, end]. */
const toSpans = (offsets) =>
  Array.from({ length: offsets.length / 2 }, (_, index) => offsets.slice(2 * index, 2 * index + 2));

const texts = data.texts.map(([text, ignoredOffsets, fieldOffsets]) => ({
  text,
  ignoredOffsets,
  fieldOffsets,
}));

const reportDocuments = data.documents.map(
  ([id, title, owner, tags, resolution, isListed, isDropped, coverage, textIndex, isExcerpt]) => ({
    id,
    title,
    owner,
    tags,
    resolution,
    isListed,
    isDropped,
    coverage,
    isExcerpt,
    content: texts[textIndex],
    pairs: [], // those that have this document on either side, strongest first
    strength: 0, // its coverage or, for a measure without one, the strength of its first pair
  }),
);

function decodePair(fields) {
  const [copyIndex, sourceIndex, score, containment, isDuplicate] = fields;
  const [passages, fieldScores, sourceContainment, differences] = fields.slice(5);
  // With passages, the later document may be the true source, so both directions count.
  const containments = [containment, data.hasPassages && sourceContainment];
  return {
    copy: reportDocuments[copyIndex],
    source: reportDocuments[sourceIndex],
    score,
    containment,
    sourceContainment,
    isDuplicate,
    passages,
    fieldScores,
    differences,
    strength: data.usesContainment ? Math.max(score, ...containments) : score,
  };
}

const compareStrengths = (a, b) => b.strength - a.strength;
const isPair = (item) => "copy" in item;
const getPartner = (pair, reportDocument) =>
  pair.copy === reportDocument ? pair.source : pair.copy;

const pairs = data.pairs
  .map(decodePair)
  .sort((a, b) => compareStrengths(a, b) || !a.differences - !b.differences);
for (const pair of pairs) {
  pair.copy.pairs.push(pair);
  pair.source.pairs.push(pair);
}
for (const reportDocument of reportDocuments) {
  reportDocument.strength = reportDocument.coverage ?? reportDocument.pairs[0]?.strength ?? 0;
}
const listedDocuments = reportDocuments.filter(({ isListed }) => isListed).sort(compareStrengths);

/** Returns the fields of `pair` that describe `reportDocument`, which is one of its two sides. */
function getSide(pair, reportDocument) {
  const isCopy = pair.copy === reportDocument;
  return {
    reportDocument,
    role: isCopy ? "Seen later" : "Seen first",
    containment: isCopy ? pair.containment : pair.sourceContainment,
    passages: pair.passages.map((passage) => (isCopy ? passage.slice(0, 2) : passage.slice(2))),
    differences: pair.differences && toSpans(pair.differences[isCopy ? 0 : 1]),
  };
}

/** Returns an array of items for each distinct key, largest first. */
function groupItems(items, getKey) {
  const groups = new Map();
  for (const item of items) {
    const key = getKey(item);
    if (groups.has(key)) groups.get(key).push(item);
    else groups.set(key, [item]);
  }
  return [...groups.values()].sort((a, b) => b.length - a.length);
}
