"""The exception for invalid input."""


class InputError(ValueError):
    """Invalid input. The message is one line that names the cause and, if possible, the remedy."""

    def __init__(self, message: str) -> None:
        # Messages quoted from libraries often span several lines.
        super().__init__(" ".join(message.split()))

    def _render_traceback_(self) -> list[str]:
        """Return the lines that IPython displays instead of a traceback."""
        return [f"InputError: {self}"]


def check_encoding(text: str, description: str) -> None:
    """Raise `InputError` if `text`, from the operating system, had bytes that are not UTF-8."""
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError(
            f"{description}, {text!r}, is not valid UTF-8: rename the file or"
            " directory, or convert the text."
        ) from None
