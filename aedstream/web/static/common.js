// What every part of the page uses: elements, requests to the API, and notices.

const NOTICE_MS = 6000;
let noticeTimer;

export function find(selector, root = document) {
  return root.querySelector(selector);
}

export function fromTemplate(id) {
  return find(`template#${id}`).content.firstElementChild.cloneNode(true);
}

// Text only ever enters the page as text nodes.
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function notify(text) {
  const notice = find("#notice");
  notice.textContent = text;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => {
    notice.textContent = "";
  }, NOTICE_MS);
}

// With a body, the request is a POST. A failure is thrown, and shown unless it is caught.
export async function request(path, body) {
  const options = body ? { method: "POST", body: JSON.stringify(body) } : {};
  const response = await fetch(path, options);
  const answer = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) {
    const error = new Error(answer.error);
    error.status = response.status;
    throw error;
  }
  return answer;
}

export function formatTime(time, timeStyle = "medium") {
  return new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle });
}

export function formatShare(share) {
  return `${Math.round(100 * share)}%`;
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  notify(event.reason.message);
});
