// Requests to the daemon. A failure is thrown as a sentence, which is shown unless it is caught.
import { asSentence } from "./words.js";

// Longer than any answer takes. A half-open connection would never fail by itself.
const PATIENCE_MS = 30_000;

// With a body, the request is a POST.
export async function request(path, body, patienceMs = PATIENCE_MS) {
  const options = body ? { method: "POST", body: JSON.stringify(body) } : {};
  let response;
  try {
    response = await fetch(path, { ...options, signal: AbortSignal.timeout(patienceMs) });
  } catch {
    throw new Error("aedstream did not answer. Check that it is running, and try again.");
  }
  const answer = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) {
    const error = new Error(asSentence(answer.error));
    error.status = response.status;
    throw error;
  }
  return answer;
}
