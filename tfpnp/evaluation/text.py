"""Users' names as text."""


def printable(name: object) -> str:
    """With the bytes of a file name that are not UTF-8 as escapes, so that it can be printed, drawn and written."""
    return str(name).encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def label(choice: object) -> str:
    """What to call a modality, solver, denoiser or policy that was given by name, by path or as an object."""
    if isinstance(choice, str) or hasattr(choice, "__fspath__"):
        return printable(choice)
    return choice.__name__ if isinstance(choice, type) else type(choice).__name__
