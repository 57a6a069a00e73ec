"""The exceptions that opsmith raises."""


class Error(Exception):
    """The base of them all."""


class SpecError(Error):
    """Mistakes in specs. The message lists each one, as file:line:col."""


class BuildError(Error):
    """A library could not be compiled."""


class CheckError(Error, ValueError):
    """An argument broke one of an op's rules."""


class SignatureError(CheckError, TypeError):
    """An argument is missing, or is one that the op does not take."""
