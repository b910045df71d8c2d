"""Which words of a text remain after a tokenizer truncates it."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

from excode_utils.tokenization import Sentence


class TruncatingBackend:
    """The token-counting methods of `Backend`, for a model that reads `max_length` tokens."""

    tokenizer: Any
    max_length: int

    def _count_text_tokens(self, texts: Sequence[str], **options: bool) -> list[int]:
        encoding = self.tokenizer(list(texts), verbose=False, **options) if len(texts) else {}
        return list(map(len, encoding.get("input_ids", [])))

    def count_tokens(self, sentence: Sentence) -> list[int]:
        words = [f" {word}" for word in sentence.words]
        return self._count_text_tokens(words, add_special_tokens=False)

    def count_truncated(self, texts: Sequence[str]) -> int:
        return sum(count > self.max_length for count in self._count_text_tokens(texts))

    def find_visible_words(self, sentence: Sentence) -> range:
        """Return the fewest words that fill `max_length`; the last one may be read in part."""
        text, word_count = sentence.text, len(sentence)
        if not self.count_truncated([text]):
            return range(word_count)
        keeps_end = self.tokenizer.truncation_side == "left"

        def count_excerpt_tokens(count: int) -> int:
            boundary = sentence.spans[word_count - count - 1 if keeps_end else count - 1][1]
            return self._count_text_tokens([text[boundary:] if keeps_end else text[:boundary]])[0]

        counts = range(1, word_count)
        count = min(word_count, 1 + bisect_left(counts, self.max_length, key=count_excerpt_tokens))
        return range(word_count - count, word_count) if keeps_end else range(count)
