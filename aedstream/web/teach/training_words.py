"""Training's results and failures, in a household's words."""

import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from ...labels.dataset import BACKGROUND, DENIAL, label_of_folder
from ...messages.ranks import is_warning, name_of
from .training_record import Explanation

INTERRUPTED = "aedstream stopped while it was training. Your examples are kept, so train again."
WITHOUT_CORRECTIONS = (
    "The model has changed since it was last trained here, so it listens without your"
    " corrections. Retrain brings them back."
)
_UNCOUNTABLE = {"applause", "footsteps", "glass_break", "music", "running_water", "speech"}
# Each has a pattern for what `aedstream train` says, whose groups are labels, and the page's words.
_Wordings = Sequence[tuple[str, str]]
_ADVICE: _Wordings = (
    (r"provisional: record", "Record it at least three times, from different places."),
    (r"provisional: one more", "One more example, from another place, would test it."),
    (r"mixed up with", "It gets mixed up with another of your sounds. Record more of both."),
    (r"mostly missed, even", "Record more examples, or raise its sensitivity in Settings."),
    (r"any (.+) may raise it", "It cannot be told from “{}”, which will also set it off."),
    (r"a busy room may", "Mark its false alarms as wrong in History, and train again."),
    (r"sometimes missed", "More examples would help."),
    (r"mostly missed in noise", "Noise will mostly hide it. Put the microphone nearer to it."),
    (r"good; 5", "Five examples would be safer."),
    (r"enough examples", "It has enough examples."),
    (r"its template also finds", "Some of your other examples set it off too. Check those."),
    (r"some of these are too like", "Some of these are too like the real sound to tell apart."),
    (r".*adds to the model's own", "Whatever it reported under this name before, it still does."),
)
_FAILURES: _Wordings = (
    (r"no sound was found for .(.+).;", "No sound can be heard in “{}”. Record it again, louder."),
    (r".(.+). lies near \d+ kHz", "“{}” is too high-pitched to learn here. Delete it."),
    (r".(.+). lasts about ", "“{}” is too short a sound to learn here. Delete it."),
    (r"not_(.+) needs true ones", "To learn what “{}” is not, it needs an example of a real one."),
    (r"only the built-in model", "A source listens with a kind of model that cannot be taught."),
    (r"the (?:data has|model would have) \d+", "There are too many sounds to learn. Delete some."),
    (r"a sound was deleted", "A sound was deleted meanwhile. Train again."),
    (r"training was killed", "Training was stopped, perhaps because memory ran out."),
    (r".*No space left", "The disk is full. Make room, and train again."),
)


class Result(msgspec.Struct, kw_only=True):
    """before and after count the folder's clips that raise its label.

    expected is the share of new sounds that should be found, or for mistakes, silenced.
    """

    folder: str
    clips: int
    before: int
    after: int
    is_template: bool = False
    expected: float | None = None
    false_alarms_per_hour: tuple[int, int] | None = None
    advice: str = ""


def title_of(label: str) -> str:
    """Of a folder of examples, such as "Not a knock" for not_knock."""
    if label == BACKGROUND:
        return "The room, as usual"
    if not label.startswith(DENIAL):
        return name_of(label)
    denied = label.removeprefix(DENIAL)
    name = name_of(denied)
    name = name[:1].lower() + name[1:]
    if denied in _UNCOUNTABLE:
        return f"Not {name}"
    return f"Not an {name}" if name.startswith(tuple("aeiou")) else f"Not a {name}"


def _reword(text: str, wordings: _Wordings) -> list[str]:
    sentences = []
    for pattern, wording in wordings:
        found = re.match(pattern, text)
        if found:
            sentences.append(wording.format(*map(title_of, found.groups())))
    return sentences


def explain_failure(error: Exception, corrections: Path) -> str:
    """Only what is known is passed on, since anything else may hold the server's paths."""
    unreadable = re.match(re.escape(f"{corrections}/") + "([^/]+)/", str(error))
    if unreadable:
        title = title_of(label_of_folder(unreadable[1]))
        return f"An example of “{title}” cannot be read. Delete the one that does not play."
    sentences = _reword(str(error), _FAILURES)
    return sentences[0] if sentences else "Training failed. aedstream's log says why."


def _how_many(count: int, result: Result) -> str:
    if result.clips == 1:
        return "your example" if count else "none of your examples"
    if count == result.clips:
        return f"all {count} of your examples" if count > 2 else "both of your examples"
    return f"{count or 'none'} of your {result.clips} examples"


def _in_ten(share: float) -> str:
    """Never all or none, which so few examples cannot show."""
    tenths = round(10 * share)
    if tenths == 0:
        return "fewer than 1 in 10"
    return "9 in 10 or more" if tenths == 10 else f"about {tenths} in 10"


def _explain_mistakes(result: Result) -> list[str]:
    sentences = [f"It stays quiet for {_how_many(result.clips - result.after, result)}."]
    if result.expected is not None:
        sentences.append(f"Expect it to stay quiet for {_in_ten(result.expected)} like them.")
    sentences.append("A real one that sounds like these may now be missed.")
    return sentences


def _explain_sound(result: Result) -> list[str]:
    sentences = [f"It recognises {_how_many(result.after, result)}."]
    if result.is_template:
        sentences.append(
            "It learnt this as a tune that is always the same. It should seldom miss it in a quiet"
            " room, but may through a wall or under loud talk."
        )
        sentences.append("False alarms should be rare. Music is the likeliest cause.")
    elif result.expected is None:
        sentences.append("There are too few examples to say how often it will be missed.")
    else:
        sentences.append(f"Expect it to notice {_in_ten(result.expected)} of these sounds.")
    if result.false_alarms_per_hour:
        low, high = result.false_alarms_per_hour
        sentences.append(
            f"In a room that is never still, expect {low} to {high} false alarms an hour. A quiet"
            " room gives fewer, and a kitchen may give several times as many."
        )
    if is_warning(result.folder):
        sentences.append("It can miss, so never let anyone's safety rest on it alone.")
    return sentences


def explain_result(result: Result) -> Explanation:
    is_mistake = result.folder.startswith(DENIAL)
    findings = _explain_mistakes(result) if is_mistake else _explain_sound(result)
    return Explanation(findings, _reword(result.advice, _ADVICE))
