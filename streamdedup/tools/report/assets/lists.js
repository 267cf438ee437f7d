// The tabs, which list documents, documents by owner, pairs by cluster, and pairs.

const ITEMS_PER_PAGE = 50;
const MEMBERS_PER_PAGE = 10;
const MAX_REVEALED_INDEX = 1000; // the first page grows to include a selected row up to here
const MAX_NAMED_OWNERS = 5;

const documentCountByOwner = new Map(data.owners);
const itemByRow = new WeakMap();

/** Renders `items` in pages, the first of which includes `selectedIndex` if that is practical. */
function renderRows(items, renderItem, pageSize, selectedIndex) {
  const minPageSize = selectedIndex < MAX_REVEALED_INDEX ? selectedIndex + 1 : 0;
  return renderPaginated(items, renderItem, Math.max(pageSize, minPageSize));
}

function renderRow(item, hasText, ...lines) {
  const score = createElement("span.score", formatPercent(item.strength));
  const row = createLink("row", item, createElement("span.label", ...lines), score);
  row.classList.toggle("bare", !hasText);
  itemByRow.set(row, item);
  return row;
}

const renderLine = (...children) => createElement("span.line", ...children);
const renderQuietLine = (...children) => createElement("span.line.quiet", ...children);
const renderOwner = (owner) => (owner ? renderName(owner) : createElement("em", "No owner"));

function renderDocumentRow(reportDocument) {
  const { id, owner, content, resolution } = reportDocument;
  const details = renderQuietLine(
    owner && [renderName(owner), " · "],
    formatCount(reportDocument.pairs.length, "source"),
    resolution === "changed" && " · changed since the run",
  );
  return renderRow(reportDocument, content, renderLine(renderName(id)), details);
}

function renderPairRow(pair) {
  const sourceLine = renderQuietLine("matches ", renderName(pair.source.id));
  return renderRow(pair, pair.differences, renderLine(renderName(pair.copy.id)), sourceLine);
}

/** Renders a collapsible group. Opening it renders its rows and selects the first member. */
function renderGroup(heading, members, renderMember, selection) {
  const details = createElement("details", createElement("summary", heading));
  const selectedIndex = members.indexOf(selection);
  const ensureRows = () => {
    if (details.children.length > 1) return;
    details.append(...renderRows(members, renderMember, MEMBERS_PER_PAGE, selectedIndex));
  };
  details.firstChild.addEventListener("click", () => {
    ensureRows();
    if (!details.open) selectItem(members[0]);
  });
  details.open = selectedIndex >= 0;
  if (details.open) ensureRows();
  return details;
}

/** A group's figures count all of its members, so this line says how many the filters pass. */
const renderFilteredCount = (passingCount, totalCount) =>
  passingCount < totalCount &&
  renderQuietLine(`${formatNumber(passingCount)} of ${formatNumber(totalCount)} listed`);

function renderClusterGroup(members, selection) {
  const { source } = members[0];
  const allMembers = source.pairs.filter((pair) => pair.isDuplicate && pair.source === source);
  const tags = source.tags.length ? source.tags : allMembers[0].copy.tags;
  const sizeBadge = createElement("span.size", formatNumber(allMembers.length + 1));
  sizeBadge.title = `This document and ${formatCount(allMembers.length, "duplicate")}`;
  const renderTag = (tag) => createElement("span.tag", renderName(tag));
  const label = createElement(
    "span.label",
    createElement("strong.line.title", renderName(source.title || source.id)),
    source.title && renderQuietLine(renderName(source.id)),
    tags.length > 0 && createElement("span.tags", tags.map(renderTag)),
    renderFilteredCount(members.length, allMembers.length),
  );
  const renderMember = (pair) =>
    renderRow(pair, pair.differences, renderLine(renderName(pair.copy.id)));
  return renderGroup([sizeBadge, label], members, renderMember, selection);
}

/** The owner of a document that is not among the inputs is unknown. */
const ownedDocuments = documentCountByOwner.size
  ? listedDocuments.filter(({ resolution }) => resolution !== "missing")
  : [];

/** `members` are one owner's matched documents. The `strength` is the mean over all of its own. */
function computeOwnerTotals(members) {
  const documentCount = Math.max(documentCountByOwner.get(members[0].owner) ?? 0, members.length);
  const strength = members.reduce((sum, member) => sum + member.strength, 0) / documentCount;
  return { members, documentCount, strength };
}

const totalsByOwner = new Map(
  groupItems(ownedDocuments, ({ owner }) => owner).map((members) => [
    members[0].owner,
    computeOwnerTotals(members),
  ]),
);

/** Renders, for each owner that `members` match, the number of `members` that do. */
function renderMatchedOwners(members) {
  const matchedOwners = members.flatMap((member) => {
    const partners = member.pairs.map((pair) => getPartner(pair, member));
    return [...new Set(partners.map(({ owner }) => owner))];
  });
  const groups = groupItems(matchedOwners, (owner) => owner);
  const renderOwnerCount = (group, index) => [
    index ? ", " : "with ",
    renderOwner(group[0]),
    ` (${formatNumber(group.length)})`,
  ];
  const omittedCount = groups.length - MAX_NAMED_OWNERS;
  return renderQuietLine(
    groups.slice(0, MAX_NAMED_OWNERS).map(renderOwnerCount),
    omittedCount > 0 && ` and ${formatNumber(omittedCount)} more`,
  );
}

function renderOwnerGroup(members, selection) {
  const { owner } = members[0];
  const totals = totalsByOwner.get(owner);
  const matchedCount = totals.members.length;
  const laterCount = totals.members.filter((member) =>
    member.pairs.some(({ copy }) => copy === member),
  ).length;
  const label = createElement(
    "span.label",
    createElement("strong.line", renderOwner(owner)),
    renderLine(
      `${formatNumber(matchedCount)} of ${formatCount(totals.documentCount, "document")} matched, `,
      `${formatNumber(laterCount)} seen later`,
    ),
    renderMatchedOwners(totals.members),
    renderFilteredCount(members.length, matchedCount),
  );
  const score = createElement("span.score", formatPercent(totals.strength));
  score.title = "The mean over all of this owner's documents";
  return renderGroup([label, score], members, renderDocumentRow, selection);
}

/** Returns the owners without a matched document that pass the search and the slider. */
function listUnmatchedOwners({ minPercent }) {
  if (minPercent > 0) return [];
  return [...documentCountByOwner.keys()].filter(
    (owner) => !totalsByOwner.has(owner) && (!search.pattern || findHits(owner).length),
  );
}

function renderUnmatchedOwner(owner) {
  const label = createElement(
    "span.label",
    createElement("strong.line", renderOwner(owner)),
    renderLine(`0 of ${formatCount(documentCountByOwner.get(owner), "document")} matched`),
  );
  return createElement("div.unmatched-owner", label, createElement("span.score", formatPercent(0)));
}

const DOCUMENT_LIST = {
  items: listedDocuments,
  itemNoun: "document",
  strengthLabel: listedDocuments.some(({ coverage }) => coverage !== null) ? "shared" : "alike",
};
const PAIR_LIST = {
  items: pairs,
  itemNoun: "pair",
  strengthLabel: data.usesContainment ? "shared" : "alike",
};

/** A tab's `getEntries` turns its filtered `items` into rows or groups, for `renderEntry`. */
const TABS = new Map();
TABS.set("documents", {
  ...DOCUMENT_LIST,
  label: "Documents",
  getEntries: (items) => items,
  renderEntry: renderDocumentRow,
});
if (documentCountByOwner.size) {
  const getTotals = ([{ owner }]) => totalsByOwner.get(owner);
  TABS.set("owners", {
    ...DOCUMENT_LIST,
    items: ownedDocuments,
    label: "Owners",
    getEntries: (items, view) => [
      ...groupItems(items, ({ owner }) => owner).sort((a, b) =>
        compareStrengths(getTotals(a), getTotals(b)),
      ),
      ...listUnmatchedOwners(view),
    ],
    renderEntry: (entry, selection) =>
      Array.isArray(entry) ? renderOwnerGroup(entry, selection) : renderUnmatchedOwner(entry),
  });
}
const duplicatePairs = pairs.filter(({ isDuplicate }) => isDuplicate);
if (duplicatePairs.length) {
  TABS.set("clusters", {
    ...PAIR_LIST,
    items: duplicatePairs,
    itemNoun: "duplicate",
    label: "Clusters",
    getEntries: (items) => groupItems(items, ({ source }) => source),
    renderEntry: renderClusterGroup,
  });
}
TABS.set("pairs", {
  ...PAIR_LIST,
  label: "Pairs",
  getEntries: (items) => items,
  renderEntry: renderPairRow,
});
