"""Failures that a user can act on. The message names the cause and the way out."""


class IdtrailError(Exception):
    """Base of every expected failure. The command line prints these without a traceback."""


class SettingsError(IdtrailError):
    """`idtrail.toml`, or a file or name that it refers to, is wrong."""


class WorkspaceError(IdtrailError):
    """The workspace is missing, damaged or in a format this release cannot read."""


class InputError(IdtrailError):
    """A file, table or query cannot be read as what it should be."""


class ServiceError(IdtrailError):
    """GBIF or iNaturalist could not be reached, or gave an answer that cannot be trusted."""


class FitError(IdtrailError):
    """A model cannot be fitted to these records."""


class TooFewRecordsError(FitError):
    """The records are sound, but too few or too uniform to fit."""


class WorkerError(IdtrailError):
    """A job ran out of time, or lost the process or machine that ran it. Another try may succeed."""


def explain(error: Exception) -> str:
    """An expected failure's message, or an unexpected one's with its kind."""
    return str(error) if isinstance(error, IdtrailError) else " ".join(f"{type(error).__name__}: {error}".split())
