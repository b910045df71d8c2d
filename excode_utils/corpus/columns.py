"""Choose a table's text, label, split and id columns, or raise if the choice is ambiguous."""

from collections import Counter
from itertools import islice

from excode_utils.corpus.column_names import (
    ID_NAMES,
    ROLE_NAMES,
    SENTIMENTS,
    SPECIFIC_LABEL_NAMES,
    ColumnOptions,
    matches_role,
    matches_role_suffix,
    normalize_name,
)
from excode_utils.corpus.header import extract_header
from excode_utils.corpus.normalization import is_identifier, is_number
from excode_utils.corpus.splits import parse_split_name
from excode_utils.corpus.table import Table, get_cell, trim_row
from excode_utils.errors import InputError

type Roles = dict[str, Column | None]


class Column:
    """A column's index and name, with its cells in a sample of the rows.

    Attributes:
        parent: The path of a nested field, such as 'user' in 'user.id'; otherwise ''.
        key: The normalised name, without `parent`.
    """

    def __init__(self, index: int, name: str, sample: list[list[str]]) -> None:
        self.index, self.name = index, name
        self.parent, _, leaf = ("", "", name) if " " in name else name.strip(".").rpartition(".")
        self.key = normalize_name(leaf.partition("(")[0])
        self.cells = [get_cell(row, index).strip() for row in sample]
        self.values = [cell for cell in self.cells if cell]
        self.distinct = {value.casefold() for value in self.values}
        self.has_sentiments = bool(self.values) and self.distinct <= SENTIMENTS
        self.has_identifiers = bool(self.values) and all(map(is_identifier, self.values))

    def __str__(self) -> str:
        return f"{self.index + 1} ({self.name[-60:]!r})" if self.name else str(self.index + 1)


def _format_columns(columns: list[Column]) -> str:
    return " or ".join(map(str, columns[:12])) + (" …" if len(columns) > 12 else "")


def _require_unique(role: str, candidates: list[Column]) -> Column | None:
    if len(candidates) > 1:
        choices = _format_columns(candidates)
        raise InputError(f"the {role} could be column {choices}; choose with --{role}-column")
    return next(iter(candidates), None)


def _resolve_option(role: str, option: str, columns: list[Column]) -> Column | None:
    matches = [c for c in columns if c.name and normalize_name(c.name) == normalize_name(option)]
    matches = [c for c in columns if c.name == option] or matches
    if len(matches) == 1:
        return matches[0]
    if option.lower() == "none" and role != "text":
        return None
    if option.isdecimal() and 1 <= int(option) <= len(columns):
        return columns[int(option) - 1]
    problem = "several columns have that name" if matches else "there is no such column"
    raise InputError(f"--{role}-column {option}: {problem}; choose {_format_columns(columns)}")


def _competes(role: str, other: Column, chosen: Column) -> bool:
    """Return whether `other` could serve although `chosen` has the more conventional name."""
    pairs = set(zip(other.cells, chosen.cells, strict=True))
    if role == "text":  # `chosen` may be truncated, or a title
        is_longer = len("".join(other.values)) > 1.5 * len("".join(chosen.values))
        is_fuller = (is_longer or "full" in other.key) and any(a and a != b for a, b in pairs)
        return is_fuller and matches_role_suffix(other.key, role) and not other.has_sentiments
    if role == "split" or chosen.has_sentiments:
        return False
    if chosen.key in SPECIFIC_LABEL_NAMES:  # `other` may spell out the same classes
        return other.has_sentiments and len(pairs) > len(set(other.cells))
    return other.has_sentiments or other.key.endswith(SPECIFIC_LABEL_NAMES)


def _find_by_name(role: str, columns: list[Column], is_nested: bool) -> Column | None:
    columns = [c for c in columns if role != "text" or not c.has_identifiers]
    named = [c for c in columns if matches_role(c.key, role) or matches_role_suffix(c.key, role)]
    named = [c for c in named if c.values] or named
    if is_nested and named:  # deeper fields describe authors, quotes or replies
        depth = min(c.name.count(".") for c in named)
        columns = [c for c in columns if c.name.count(".") <= depth]
        named = [c for c in named if c in columns]
    chosen = _require_unique(role, [c for c in named if matches_role(c.key, role)] or named)
    rivals = [c for c in columns if chosen and c is not chosen and _competes(role, c, chosen)]
    return chosen and _require_unique(role, [chosen, *rivals])


def _infer_from_values(roles: Roles, columns: list[Column], has_header: bool) -> None:
    """Add to `roles` those that no option or name determined."""
    columns = [c for c in columns if c.values and c not in roles.values() and c.key not in ID_NAMES]
    splits = [c for c in columns if all(map(parse_split_name, c.distinct))]
    if len(splits) == 1:
        roles.setdefault("split", splits[0])
    columns = [c for c in columns if c not in splits]
    ids = [c for c in columns if c.has_identifiers and len(c.distinct) == len(c.values)]
    columns = [c for c in columns if c not in ids or (len(columns) <= 2 and len(c.values) <= 10)]
    sentiments = [c for c in columns if c.has_sentiments]
    # Under a header, an unknown name may be a user or a topic: only sentiments are certain.
    is_uncertain = has_header and ("text" in roles or len(columns) > 2)
    if "text" not in roles:
        texts = [c for c in columns if c not in sentiments and not all(map(is_number, c.distinct))]
        texts = [c for c in texts if not c.has_identifiers] or texts
        texts = [c for c in texts if len(c.distinct) > len(c.values) / 2] or texts
        texts = [c for c in texts if " " in "".join(c.values)] or texts
        if not texts:
            raise InputError("no column looks like text; choose one with --text-column")
        roles["text"] = _require_unique("text", texts)
    labels = sentiments or [c for c in columns if c is not roles["text"] and not is_uncertain]
    if labels and "label" not in roles:
        roles["label"] = _require_unique("label", labels)


def _find_id_column(columns: list[Column], text: Column) -> Column | None:
    # A nested id, such as user.id, counts only if the text lies inside the same object.
    ids = [c for c in columns if c.key in ID_NAMES and c.values]
    ids = [c for c in ids if not c.parent or text.name.startswith(f"{c.parent}.")]
    return min(ids, key=lambda c: (ID_NAMES.index(c.key), -len(c.parent)), default=None)


def _build_columns(table: Table, names: list[str]) -> list[Column]:
    widths = Counter(map(len, table.rows.values()))
    # Without a header, any tab implies columns, but other delimiters must be in most rows.
    modal_width = max(widths, key=lambda n: (table.delimiter == "\t" and n > 1, widths[n], -n))
    width = (len(names) or modal_width) if table.delimiter else max(len(names), *widths)
    sample = list(islice((row for row in table.rows.values() if len(trim_row(row)) <= width), 2000))
    return [Column(index, get_cell(names, index), sample) for index in range(width)]


def _rejoin_split_texts(table: Table, width: int, text: int, label: int | None) -> None:
    """Repair the rows that an unquoted delimiter in the text made too wide, or raise."""
    labels = {normalize_name(get_cell(r, label)) for r in table.rows.values() if len(r) <= width}
    for number, row in table.rows.items():
        if (excess := len(trim_row(row)) - width) > 0:
            row[text : text + excess + 1] = [table.delimiter.join(row[text : text + excess + 1])]
            if width > 1 and (label is None or normalize_name(row[label]) not in labels):
                raise InputError(
                    f"line {table.line_numbers[number - 1]} has more than {width} cells; quote "
                    f"a text that holds {table.delimiter!r}, or add the column to the header"
                )
            table.counts[f"texts rejoined at an unquoted {table.delimiter!r}"] += 1


def select_columns(table: Table, options: ColumnOptions) -> tuple[dict[str, Column], list[Column]]:
    """Remove the header from `table`, and assign the roles text, label, split and id.

    Returns:
        The column of each role that the table has (always `text`), and the remaining columns.

    Raises:
        InputError: An option matches no column, or two columns could serve one role.
    """
    names = extract_header(table, options)
    if not table.rows:
        raise InputError("it has no rows of data")
    columns = _build_columns(table, names)
    roles = {role: _resolve_option(role, option, columns) for role, option in options.items()}
    if max(Counter(filter(None, roles.values())).values(), default=1) > 1:
        raise InputError(f"{', '.join(f'--{role}-column' for role in options)} must all differ")
    for role in ROLE_NAMES:
        unused = [c for c in columns if c not in roles.values()]
        if role not in roles and (column := _find_by_name(role, unused, bool(table.names))):
            roles[role] = column
    _infer_from_values(roles, [c for c in columns if c.name not in table.list_columns], bool(names))
    text, label = roles["text"], roles.get("label")
    assert text
    roles.setdefault("id", _find_id_column([c for c in columns if c not in roles.values()], text))
    selected = {role: column for role, column in roles.items() if column}
    for role, column in selected.items():
        if column.name in table.list_columns:
            raise InputError(f"column {column} holds lists; choose another with --{role}-column")
    if "label" not in roles and any(names[1:]):
        table.notes.append("no label column found; if there is one, give --label-column")
    has_repeated_labels = label and len(label.values) > 3 * len(label.distinct)
    if label and has_repeated_labels and not names and label.cells.count(label.cells[0]) == 1:
        hint = "if it is a header, give that name as --label-column"
        table.notes.append(f"only the first row has the label {label.cells[0][:40]!r}; {hint}")
    _rejoin_split_texts(table, len(columns), text.index, label.index if label else None)
    return selected, [c for c in columns if c not in selected.values()]
