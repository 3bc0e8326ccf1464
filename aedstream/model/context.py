"""The spec of the context stage, which weighs each class by what the last minute has held."""

from typing import Annotated

from msgspec import Meta

from .spec import Probability, Spec, are_within, require

# What the stage remembers. Each is from 0 to 1.
CUES = ("bout", "clatter", "television", "narrowband")
# In log-odds.
Weight = Annotated[float, Meta(ge=-10, le=10)]
HalfLife = Annotated[float, Meta(ge=0.1, le=3600)]


class ContextSpec(Spec, frozen=True, kw_only=True, tag="context"):
    """Adds each cue, times a class's weight for it, to the log-odds of that class.

    bout         1 after a sound whose own probability reached sure, and then fading
    clatter      the recent share of the time in which something sounded that no class claimed
    television   1 once speech and music have each filled over a fifth of the recent time
    narrowband   1 while the audio has nothing above 4 kHz, as from a camera or a telephone

    weights has a row for each of a model's first classes. Those taught later have none, and are
    left as they are. The columns are those of logits in the nets' rows.
    """

    weights: tuple[tuple[Weight, Weight, Weight, Weight], ...] = ()
    class_columns: tuple[int, ...] = ()
    any_sound_column: int = 0
    speech_column: int = 0
    music_column: int = 0
    sure: Probability = 0.93
    bout_half_life_s: HalfLife = 20.0
    clatter_half_life_s: HalfLife = 4.0
    television_half_life_s: HalfLife = 20.0
    narrowband_half_life_s: HalfLife = 0.5

    def check(self, n_columns: int, n_classes: int) -> None:
        self.check_limits()
        require(len(self.weights) <= n_classes, "number of context weights")
        columns = self.any_sound_column, self.speech_column, self.music_column, *self.class_columns
        require(are_within(0, n_columns - 1, *columns), "context columns")
