"use strict";

const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

// Asks again only once it has been answered, and not at all while the tab is hidden.
async function poll(path, seconds, show) {
  for (; ; await pause(seconds)) {
    if (document.hidden) continue;
    const response = await fetch(path + location.search).catch(() => null);
    document.getElementById("offline").hidden = Boolean(response);
    if (response) await show(response).catch(() => null);
    if (response?.status !== 200) await pause(1);
  }
}

// An element is known by its data-key, or else by its place among those of its kind.
function byKey(parent) {
  const found = new Map(), counts = new Map();
  for (const each of parent.children) {
    const kind = `${each.tagName} ${each.dataset.key ?? each.id}`;
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    found.set(`${kind} ${counts.get(kind)}`, each);
  }
  return found;
}

// Makes `shown` like `fresh`, and keeps its elements, so that focus, scrolling and selection stay.
function update(shown, fresh) {
  const old = byKey(shown), twins = new Map();
  for (const [key, each] of byKey(fresh)) {
    twins.set(each, old.get(key));
    old.delete(key);
  }
  old.forEach((each) => each.remove());

  let next = shown.firstChild;
  const drop = () => { const node = next; next = next.nextSibling; node.remove(); };
  for (const node of [...fresh.childNodes]) {
    if (node instanceof Text && next instanceof Text) {
      if (next.data !== node.data) next.data = node.data;
      next = next.nextSibling;
      continue;
    }
    const twin = twins.get(node);
    while (twin && next instanceof CharacterData) drop();
    if (twin === next) next = next.nextSibling;
    else shown.insertBefore(twin ?? node, next);
    if (twin && !twin.isEqualNode(node)) {
      copyAttributes(twin, node);
      update(twin, node);
    }
  }
  while (next) drop();
}

function copyAttributes(shown, fresh) {
  for (const name of shown.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") shown.removeAttribute(name); // the user's
  }
  for (const each of fresh.attributes) {
    if (shown.getAttribute(each.name) !== each.value) shown.setAttributeNode(each.cloneNode());
  }
}

// The server has escaped the users' text in each part. A refusal is plain text.
for (const part of document.querySelectorAll("[data-part]")) {
  let shown;
  poll(part.dataset.part, Number(part.dataset.seconds), async (response) => {
    const text = await response.text(), fresh = document.createElement("div");
    if (text === shown) return;
    shown = text;
    if (response.ok) fresh.innerHTML = text;
    else if (part.dataset.part === "/status") {
      fresh.appendChild(document.createElement("aside")).textContent = text;
    }
    update(part, fresh);
  });
}

const picture = document.getElementById("screen");
if (picture) {
  poll("/frame", 1 / 30, async (response) => {
    const earlier = picture.src;
    if (response.status === 200) {
      picture.src = URL.createObjectURL(await response.blob());
      await picture.decode();
      URL.revokeObjectURL(earlier);
    }
    picture.hidden = response.status !== 200;
  });
}
