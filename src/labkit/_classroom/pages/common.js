// What both pages use.

export const byId = (id) => document.getElementById(id);

/** A string among the children stays text, whatever it holds. */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** Throws an error whose message can be shown. */
export async function read(path, seconds = 5) {
  const closed = "The board does not answer. Check that ./labctl class open is running.";
  const reply = await fetch(path, { signal: AbortSignal.timeout(seconds * 1000) }).catch(() => {
    throw new Error(closed);
  });
  if (reply.ok) return reply.json();
  throw new Error(reply.status < 500 ? await reply.text() : closed);
}

/** Polling needs no WebSocket, which some proxies block, and outlives a restart of the board. */
export async function repeat(step, seconds) {
  for (;;) {
    await step();
    await new Promise((resume) => setTimeout(resume, seconds * 1000));
  }
}
