"""The errors whose message is written for the user."""


class TriageError(Exception):
    """dag-triage cannot do its job. The message names the cause and the fix."""


class UnreadableError(TriageError):
    """One part of Airflow could not be read. The other parts may still be readable."""


class NotFoundError(UnreadableError):
    """Airflow says that it has no such thing."""


class ForbiddenError(UnreadableError):
    """This user may not read it."""
