// The query syntax of the sentence browser: substrings, "whole words or phrases", and ids.

// Upper case first, so that ß equals ss as in Python's casefold. Typographic quotes become ASCII.
const foldText = (text) =>
  text.toUpperCase().toLowerCase().normalize("NFC").replace(/[“”„«»]/g, '"').replace(/[‘’]/g, "'").replace(/\s+/g, " ");

const WORD_CHARACTER = "[\\p{L}\\p{M}\\p{N}_]";

// A pattern for `phrase` that does not match inside a longer word.
function compilePhrase(phrase) {
  const isWordCharacter = (character) => new RegExp(WORD_CHARACTER, "u").test(character);
  const characters = [...phrase];
  const start = isWordCharacter(characters[0]) ? `(?<!${WORD_CHARACTER})` : "";
  const end = isWordCharacter(characters.at(-1)) ? `(?!${WORD_CHARACTER})` : "";
  return new RegExp(start + phrase.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&") + end, "u");
}

function parseQuery(query) {
  const folded = foldText(query).trim();
  const tokens = folded.matchAll(/"([^"]+)"|'([^']+)'(?!\S)|"?(\S+)/g);
  const terms = [...tokens].map(([, doubleQuoted, singleQuoted, bare]) => {
    const phrase = (doubleQuoted ?? singleQuoted)?.trim();
    return phrase ? { text: phrase, pattern: compilePhrase(phrase) } : { text: bare ?? "" };
  });
  return { folded, terms: terms.filter((term) => term.text) };
}

function matchesQuery(sentence, { folded, terms }) {
  if (!terms.length) return true;
  sentence.foldedText ??= foldText(sentence.text);
  sentence.foldedIds ??= [sentence.id, sentence.source_id].filter(Boolean).map(foldText);
  const isId = (text) => sentence.foldedIds.some((id) => text === id || text === `#${id}`);
  const isInText = ({ text, pattern }) => (pattern ? pattern.test(sentence.foldedText) : sentence.foldedText.includes(text));
  return isId(folded) || terms.every((term) => isInText(term) || isId(term.text));
}

function matchesWord(word, { terms }) {
  const folded = foldText(word);
  return terms.some(({ text, pattern }) => (pattern ? text.split(" ").includes(folded) : folded.includes(text)));
}
