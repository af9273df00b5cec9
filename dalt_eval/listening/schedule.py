"""Who hears what, in which order and on which side.

Listeners come in blocks of one for each system. A block hears the same recordings, with the
systems rotated, so that each recording is heard once through every system and never twice by one
listener. A page depends only on those before it, so a test can be given more listeners later.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from dalt_eval.listening.formats import Role, Slot

N_PRACTICE = 4
N_GOLDEN = 12
N_TRAPS = 3
N_SPARE = 1 + N_PRACTICE + N_GOLDEN  # a page's recordings that are not scored; one sets the volume

type Word = tuple[str, ...]  # its feature, its pair, and which of the two is spoken
type Take = list[Slot]  # one recording of a word, through each system


def word_of(trial: Slot) -> Word:
    return trial.feature, trial.pair, trial.target


class Schedule:
    """`systems` holds each system's trials, and `clear` the trials for the checks, best first."""

    def __init__(
        self, systems: Sequence[Sequence[Slot]], clear: Sequence[Slot], n_trials: int, seed: int
    ) -> None:
        self.random, self.clear = random.Random(seed), clear
        self.n_systems, self.n_trials = len(systems), n_trials
        self.takes = self._takes(systems)
        self.n_uses = Counter[Word]()
        self.leanings = Counter[tuple[Word, str]]()  # times left less times right, by system

    def pages(self) -> Iterator[list[Slot]]:
        """Without end."""
        while True:
            takes = self._block()
            for listener in range(self.n_systems):
                trials = [take[(i + listener) % self.n_systems] for i, take in enumerate(takes)]
                yield self._with_checks(self._shuffled(self._sided(trials)))

    def _takes(self, systems: Sequence[Sequence[Slot]]) -> dict[Word, list[Take]]:
        """Where systems have voices of their own, a take holds one voice of each."""
        recordings = sorted({trial.recording for trials in systems for trial in trials})
        place = {recording: i for i, recording in enumerate(self._shuffled(recordings))}
        found: dict[Word, list[list[Slot]]] = defaultdict(lambda: [[] for _ in systems])
        for index, trials in enumerate(systems):
            for trial in sorted(trials, key=lambda trial: place[trial.recording]):
                found[word_of(trial)][index].append(trial)
        return {
            word: [[own[k % len(own)] for own in each] for k in range(max(map(len, each)))]
            for word, each in sorted(found.items())
        }

    def _block(self) -> list[Take]:
        """Each word once before any twice, the least used first. Pairs and words lie together."""
        words = sorted(self._mixed_words(), key=self.n_uses.__getitem__)
        chosen: dict[Word, list[Take]] = defaultdict(list)
        heard, n_left = set[str](), self.n_trials
        while words and n_left:
            word = words.pop(0)
            start = self.n_uses[word] % len(self.takes[word])
            takes = self.takes[word][start:] + self.takes[word][:start]
            if take := next((t for t in takes if heard.isdisjoint(s.recording for s in t)), None):
                heard.update(trial.recording for trial in take)
                chosen[word].append(take)
                self.n_uses[word] += 1
                n_left -= 1
                words.append(word)
        order = sorted(self._mixed_words(), key=lambda word: word[0])
        return [take for word in order for take in chosen[word]]

    def _mixed_words(self) -> list[Word]:
        """In a random order that keeps a pair together and spreads each feature evenly."""
        pairs: dict[str, dict[Word, list[Word]]] = defaultdict(lambda: defaultdict(list))
        for word in self._shuffled(list(self.takes)):
            pairs[word[0]][word[:-1]].append(word)
        return [word for pair in _spread([[*p.values()] for p in pairs.values()]) for word in pair]

    def _sided(self, trials: list[Slot]) -> list[Slot]:
        """Half of each system's targets stand left: those that have stood there least so far."""
        sided: list[Slot] = []
        for system in dict.fromkeys(trial.system for trial in trials):
            own = self._shuffled([trial for trial in trials if trial.system == system])
            own.sort(key=lambda trial: self.leanings[word_of(trial), system])
            n_left = (len(sided) + len(own) + 1) // 2 - (len(sided) + 1) // 2
            for index, trial in enumerate(own):
                self.leanings[word_of(trial), system] += 1 if index < n_left else -1
                sided.append(trial.model_copy(update={"is_target_left": index < n_left}))
        return sided

    def _with_checks(self, trials: list[Slot]) -> list[Slot]:
        """The checks take what the test has left, so that they cannot rob it of its easy words."""
        heard, spare = {trial.recording for trial in trials}, list[Slot]()
        for trial in self.clear:
            if len(spare) < N_SPARE and trial.recording not in heard:
                heard.add(trial.recording)
                spare.append(trial)
        golden = self._cast(Role.GOLDEN, spare[:N_GOLDEN])
        practice = self._cast(Role.PRACTICE, spare[N_GOLDEN:-1])
        traps = self._cast(Role.TRAP, self.random.sample(self.clear, N_TRAPS))
        return self._cast(Role.VOLUME, spare[-1:]) + practice + _spread([trials, golden, traps])

    def _cast(self, role: Role, trials: list[Slot]) -> list[Slot]:
        return self._shuffled(
            [
                trial.model_copy(update={"role": role, "is_target_left": index % 2 == 0})
                for index, trial in enumerate(self._shuffled(trials))
            ]
        )

    def _shuffled[T](self, items: list[T]) -> list[T]:
        return self.random.sample(items, len(items))


def _spread[T](lists: Sequence[Sequence[T]]) -> list[T]:
    """One list, along which the items of each are evenly spaced."""
    placed = [((i + 0.5) / len(own), item) for own in lists for i, item in enumerate(own)]
    return [item for _, item in sorted(placed, key=lambda entry: entry[0])]
