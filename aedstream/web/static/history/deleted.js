// What a deletion takes, in words.
import { say } from "../common/toast.js";
import { asSentence, counted } from "../common/words.js";

export function countsInWords({ events, clips, examples }) {
  const clipWords = counted(clips, "audio clip");
  return `${counted(events, "sound")}, ${clipWords} and ${counted(examples, "training example")}`;
}

export function sayDeleted(answer) {
  const notes = (answer.notes ?? []).map(asSentence);
  say([`Deleted ${countsInWords(answer)}.`, ...notes].join(" "));
}
