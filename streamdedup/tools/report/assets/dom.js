// DOM and formatting helpers. The page is built from nodes: no string is ever parsed as markup.

const NEXT_PAGE_SIZE = 100;

const getElement = (id) => document.getElementById(id);

/** `selector` is a tag name and its classes, such as "span.tag". Falsy children are skipped. */
function createElement(selector, ...children) {
  const [tagName, ...classes] = selector.split(".");
  const element = document.createElement(tagName);
  element.classList.add(...classes);
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

function createButton(classes, onClick, ...children) {
  const element = createElement(`button.${classes}`, ...children);
  element.addEventListener("click", onClick);
  return element;
}

const formatNumber = new Intl.NumberFormat("en").format;
const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Rounds down, so that only an exact match is 100. */
const toPercent = (fraction) => Math.floor(fraction * 100 + 1e-6);
const formatPercent = (fraction) =>
  fraction > 0 && fraction < 0.01 ? "<1%" : `${toPercent(fraction)}%`;

function renderFigure(fraction, label) {
  const percent = createElement("strong", formatPercent(fraction));
  return createElement("span.figure", percent, ` ${label}`);
}

/** Renders `pageSize` items from index `start`, and a button that adds the next page. */
function renderPaginated(items, renderItem, pageSize, start = 0) {
  const end = start + pageSize;
  const nodes = items.slice(start, end).map((item, index) => renderItem(item, start + index));
  if (end >= items.length) return nodes;
  const showNextPage = ({ currentTarget: button }) => {
    const nextNodes = renderPaginated(items, renderItem, Math.max(pageSize, NEXT_PAGE_SIZE), end);
    const hasFocus = button === document.activeElement;
    button.replaceWith(...nextNodes);
    if (hasFocus) moveFocus(nextNodes[0]);
  };
  const label = `Show more (${formatNumber(items.length - end)} left)`;
  return [...nodes, createButton("more", showNextPage, label)];
}

/** Focuses `element` or its summary, in place of a control that has been removed. */
function moveFocus(element) {
  const target = element.querySelector(":scope > summary") ?? element;
  if (target.tabIndex < 0) target.tabIndex = -1;
  target.focus({ preventScroll: true });
}

/** Scrolls `pane` to its first descendant that matches `selector`, adding pages until one does. */
function scrollToDescendant(pane, selector) {
  const findMoreButton = () => pane.querySelector(":scope > .more");
  while (!pane.querySelector(selector) && findMoreButton()) findMoreButton().click();
  const target = pane.querySelector(selector);
  if (!target) return null;
  const isInFirstView = target.offsetTop < pane.clientHeight / 2;
  pane.scrollTop = isInFirstView ? 0 : target.offsetTop - pane.clientHeight / 5;
  return target;
}
