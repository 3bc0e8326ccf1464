"""The posts that wait for a receiver: which goes next, and which can be spared."""

from collections import OrderedDict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from itertools import chain, count, takewhile
from typing import Generic, NamedTuple, TypeVar

from ..messages.events import WARNINGS

Body = TypeVar("Body")


class Subject(NamedTuple):
    """A sensor or, without a label, the source itself."""

    source: str
    label: str | None


class Lane(Enum):
    """The most urgent comes first."""

    WARNING = auto()
    SOUND = auto()
    LOSS = auto()
    SOURCE = auto()
    SET_ASIDE = auto()


_FIRST_TO_DROP = (Lane.SET_ASIDE, Lane.SOUND, Lane.SOURCE, Lane.LOSS, Lane.WARNING)


@dataclass(eq=False)
class Post(Generic[Body]):
    number: int
    subject: Subject
    state: str
    body: Body
    made_s: float
    lane: Lane
    n_failures: int = 0


def _lane_for(subject: Subject, state: str) -> Lane:
    if subject.label is None:
        return Lane.LOSS if state == "lost" else Lane.SOURCE
    return Lane.WARNING if subject.label in WARNINGS else Lane.SOUND


class Backlog(Generic[Body]):
    """Holds each subject's latest post, and up to capacity earlier ones. The caller locks it."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._numbers = count()
        self._by_subject: dict[Subject, deque[Post[Body]]] = {}
        # Both are ordered sets. A post is outdated when a later one has the same subject.
        self._lanes: dict[Lane, OrderedDict[Post[Body], None]] = {
            lane: OrderedDict() for lane in Lane
        }
        self._outdated: dict[Lane, OrderedDict[Post[Body], None]] = {
            lane: OrderedDict() for lane in Lane
        }

    def __len__(self) -> int:
        return sum(len(posts) for posts in self._lanes.values())

    def __iter__(self) -> Iterator[Post[Body]]:
        return chain.from_iterable(self._lanes.values())

    def __contains__(self, post: Post[Body]) -> bool:
        return post in self._lanes[post.lane]

    def add(self, subject: Subject, state: str, body: Body, now_s: float) -> Post[Body]:
        post = Post(next(self._numbers), subject, state, body, now_s, _lane_for(subject, state))
        earlier = self._by_subject.setdefault(subject, deque())
        if earlier:
            self._outdated[earlier[-1].lane][earlier[-1]] = None
        earlier.append(post)
        self._lanes[post.lane][post] = None
        return post

    def remove(self, post: Post[Body]) -> None:
        del self._lanes[post.lane][post]
        self._outdated[post.lane].pop(post, None)
        self._by_subject[post.subject].remove(post)
        if not self._by_subject[post.subject]:
            del self._by_subject[post.subject]

    def set_aside(self, post: Post[Body]) -> None:
        """Let every other post go before this one."""
        if post not in self or post.lane is Lane.SET_ASIDE:
            return
        if post in self._outdated[post.lane]:
            del self._outdated[post.lane][post]
            self._outdated[Lane.SET_ASIDE][post] = None
        del self._lanes[post.lane][post]
        post.lane = Lane.SET_ASIDE
        self._lanes[post.lane][post] = None

    def most_urgent(self) -> Post[Body] | None:
        for posts in self._lanes.values():
            if posts:
                return next(iter(posts))
        return None

    def before(self, post: Post[Body]) -> list[Post[Body]]:
        """The earlier posts about its sensor and about its source, which it must not overtake."""
        earlier: list[Post[Body]] = []
        for subject in {post.subject, Subject(post.subject.source, None)}:
            posts = self._by_subject.get(subject, ())
            earlier += takewhile(lambda other: other.number < post.number, posts)
        return sorted(earlier, key=lambda other: other.number)

    def overtaken_by(self, post: Post[Body]) -> list[Post[Body]]:
        """The posts that would tell of the past if they arrived after this one."""
        return [other for other in self.before(post) if other in self._outdated[other.lane]]

    def overflow(self) -> list[Post[Body]]:
        """The post to give up, if the last one added was one too many."""
        if len(self) - len(self._by_subject) <= self._capacity:
            return []
        lanes = [lane for lane in _FIRST_TO_DROP if self._outdated[lane]]
        oldest = next(iter(self._outdated[lanes[0]]))
        return [oldest]

    def expired(self, made_before_s: float) -> list[Post[Body]]:
        """A subject's latest post is still true, so it expires only if it was set aside."""
        old = set()
        for posts in (*self._outdated.values(), self._lanes[Lane.SET_ASIDE]):
            old |= {post for post in posts if post.made_s < made_before_s}
        return sorted(old, key=lambda post: post.number)
