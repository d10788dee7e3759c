"""One exception for each of the command's exit codes."""


class Error(Exception):
    """Anything that Tracewind refuses or fails to do."""


class ComputerError(Error):
    """The computer failed: a full disk, or Slurm. The command exits with 1."""


class InputError(Error, ValueError):
    """Bad usage or input. The command exits with 2."""


class StallError(Error):
    """The workload cannot complete. The command exits with 3."""


class FailedRunsWarning(UserWarning):
    """Some runs gave no result. The `runs` table has their `status` and `error`."""
