"""Who hears what, in which order and on which side.

Listeners come in blocks of one for each system. A block hears the same recordings, with the
systems rotated, so that each recording is heard once through every system and never twice by one
listener. A page depends only on those before it, so a test can be given more listeners later.
"""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from dalt_eval.listening.formats import Role, Slot

N_PRACTICE = 4
N_GOLDEN = 12
N_TRAPS = 3
# A listener hears some recordings that are not scored: the volume sample, the practice trials and
# the golden trials, which check attention.
N_UNSCORED = 1 + N_PRACTICE + N_GOLDEN

# A spoken word is identified by its feature, its word pair and its spelling.
type Word = tuple[str, ...]
# The versions of a recording are its trials as each system in turn renders it.
type Versions = list[Slot]


def word_of(trial: Slot) -> Word:
    return trial.feature, trial.pair, trial.target


class Schedule:
    """Deals trials to listeners' pages.

    `systems` holds each system's trials. `clear` holds the best system's trials, clearest first,
    from which the practice and the attention checks are taken.

    A test is extended by dealing its pages again, so the order of the random draws must not change.
    """

    def __init__(
        self, systems: Sequence[Sequence[Slot]], clear: Sequence[Slot], n_trials: int, seed: int
    ) -> None:
        self.random = random.Random(seed)
        self.clear = clear
        self.n_systems = len(systems)
        self.n_trials = n_trials
        self.recordings = self._recordings_by_word(systems)
        self.n_uses = Counter[Word]()
        # To balance the buttons, count for each word and system how many more times the word has
        # stood on the left than on the right.
        self.left_excess = Counter[tuple[Word, str]]()

    def pages(self) -> Iterator[list[Slot]]:
        """Yield one listener's trials after another's, without end."""
        while True:
            block = self._next_block()
            for listener in range(self.n_systems):
                trials = [
                    versions[(index + listener) % self.n_systems]
                    for index, versions in enumerate(block)
                ]
                trials = self._shuffled(self._with_sides(trials))
                yield self._with_checks(trials)

    def _recordings_by_word(self, systems: Sequence[Sequence[Slot]]) -> dict[Word, list[Versions]]:
        """Each word's recordings, in a random order.

        Systems with voices of their own share no recording, so a voice of each is put together,
        and a system with fewer voices repeats them.
        """
        names = sorted({trial.recording for trials in systems for trial in trials})
        place = {name: index for index, name in enumerate(self._shuffled(names))}
        by_word: dict[Word, list[list[Slot]]] = defaultdict(lambda: [[] for _ in systems])
        for index, trials in enumerate(systems):
            for trial in sorted(trials, key=lambda trial: place[trial.recording]):
                by_word[word_of(trial)][index].append(trial)
        recordings = {}
        for word, by_system in sorted(by_word.items()):
            n_recordings = max(len(trials) for trials in by_system)
            recordings[word] = [
                [trials[index % len(trials)] for trials in by_system]
                for index in range(n_recordings)
            ]
        return recordings

    def _next_block(self) -> list[Versions]:
        """Choose the recordings that the next block of listeners hears.

        The least used words come first, and no word is taken twice before all are taken once.
        The result is sorted by feature and pair, so that rotating the systems along it gives each
        system an even share of both.
        """
        queue = sorted(self._mixed_words(), key=lambda word: self.n_uses[word])
        chosen: dict[Word, list[Versions]] = defaultdict(list)
        heard = set[str]()
        n_left = self.n_trials
        while queue and n_left:
            word = queue.pop(0)
            versions = self._next_recording(word, heard)
            if versions:
                heard.update(trial.recording for trial in versions)
                chosen[word].append(versions)
                self.n_uses[word] += 1
                n_left -= 1
                queue.append(word)
        by_feature = sorted(self._mixed_words(), key=lambda word: word[0])
        return [versions for word in by_feature for versions in chosen[word]]

    def _next_recording(self, word: Word, heard: set[str]) -> Versions | None:
        """A word's next recording that the current block of listeners has not heard, if any."""
        recordings = self.recordings[word]
        start = self.n_uses[word] % len(recordings)
        for versions in recordings[start:] + recordings[:start]:
            if heard.isdisjoint(trial.recording for trial in versions):
                return versions
        return None

    def _mixed_words(self) -> list[Word]:
        """All words, in a random order that keeps a pair together and spreads the features out."""
        features: dict[str, dict[str, list[Word]]] = defaultdict(lambda: defaultdict(list))
        for word in self._shuffled(list(self.recordings)):
            feature, pair, _ = word
            features[feature][pair].append(word)
        pairs = _interleaved([list(pairs.values()) for pairs in features.values()])
        return [word for pair in pairs for word in pair]

    def _with_sides(self, trials: list[Slot]) -> list[Slot]:
        """Put the right answer on the left button in half of each system's trials.

        The words that have stood on the left least often go there.
        """
        placed: list[Slot] = []
        for system in dict.fromkeys(trial.system for trial in trials):
            own = self._shuffled([trial for trial in trials if trial.system == system])
            own.sort(key=lambda trial: self.left_excess[word_of(trial), system])
            # Half of an odd number of trials is rounded up and down in turn, so that a listener's
            # page as a whole has the right answer on the left half of the time.
            n_left_so_far = math.ceil(len(placed) / 2)
            n_left_with_this_system = math.ceil((len(placed) + len(own)) / 2)
            n_left = n_left_with_this_system - n_left_so_far
            for index, trial in enumerate(own):
                is_left = index < n_left
                self.left_excess[word_of(trial), system] += 1 if is_left else -1
                placed.append(trial.model_copy(update={"is_target_left": is_left}))
        return placed

    def _with_checks(self, trials: list[Slot]) -> list[Slot]:
        """Add the volume sample, the practice and the attention checks to a page's scored trials.

        They use only recordings that the scored trials have left, so that the scored trials keep
        their share of easy words.
        """
        heard = {trial.recording for trial in trials}
        unused: list[Slot] = []
        for trial in self.clear:
            if len(unused) < N_UNSCORED and trial.recording not in heard:
                heard.add(trial.recording)
                unused.append(trial)
        golden = self._in_role(Role.GOLDEN, unused[:N_GOLDEN])
        practice = self._in_role(Role.PRACTICE, unused[N_GOLDEN:-1])
        traps = self._in_role(Role.TRAP, self.random.sample(self.clear, N_TRAPS))
        volume = self._in_role(Role.VOLUME, unused[-1:])
        return volume + practice + _interleaved([trials, golden, traps])

    def _in_role(self, role: Role, trials: list[Slot]) -> list[Slot]:
        """Mark trials as practice or checks, shuffle them, and put half the targets on the left."""
        return self._shuffled(
            [
                trial.model_copy(update={"role": role, "is_target_left": index % 2 == 0})
                for index, trial in enumerate(self._shuffled(trials))
            ]
        )

    def _shuffled[T](self, items: list[T]) -> list[T]:
        return self.random.sample(items, len(items))


def _interleaved[T](lists: Sequence[Sequence[T]]) -> list[T]:
    """Merge several lists into one, along which the items of each are evenly spaced."""
    placed = [((i + 0.5) / len(items), item) for items in lists for i, item in enumerate(items)]
    return [item for _, item in sorted(placed, key=lambda entry: entry[0])]
