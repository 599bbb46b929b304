"use strict";

const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

// Asks again only once it has been answered, and not at all while the tab is hidden.
async function poll(path, seconds, show) {
  for (; ; await pause(seconds)) {
    if (document.hidden) continue;
    const response = await fetch(path + location.search).catch(() => null);
    document.getElementById("offline").hidden = Boolean(response);
    if (response?.status === 200) await show(response).catch(() => null);
    else await pause(1);
  }
}

// The server has escaped the users' text in each part.
for (const part of document.querySelectorAll("[data-part]")) {
  let shown;
  poll(part.dataset.part, Number(part.dataset.seconds), async (response) => {
    const html = await response.text();
    if (html === shown) return;
    const open = [...part.querySelectorAll("details")].map((each) => each.open);
    part.innerHTML = shown = html;
    part.querySelectorAll("details").forEach((each, index) => (each.open = open[index] ?? false));
  });
}

const picture = document.getElementById("screen");
if (picture) {
  poll("/frame", 1 / 30, async (response) => {
    const earlier = picture.src;
    picture.src = URL.createObjectURL(await response.blob());
    await picture.decode();
    picture.hidden = false;
    URL.revokeObjectURL(earlier);
  });
}
