"""The exceptions. Their messages are those that the command prints."""


class Error(Exception):
    """A model could not be compiled, loaded, saved or run. The message says why, and what to do."""


class InputError(Error, ValueError):
    """An input is missing or unknown, or has the wrong type or shape."""


class UnsupportedError(Error):
    """The model or the request is valid, but Tensmith or this CPU cannot serve it."""


class FileError(Error, OSError):
    """A file could not be read or written."""


class MissingFileError(FileError, FileNotFoundError):
    """A file or its folder does not exist."""


class DeadlineError(Error, TimeoutError):
    """A run took longer than its `timeout`."""


class DeviceError(Error):
    """There is no GPU that can run the model, or it was lost, or it has too little memory."""
