"""The exceptions that a user can act on. Each message fits one line and names the offending value."""


class SpecSlamError(Exception):
    """Base of every error that spec_slam raises on purpose."""


class InputError(SpecSlamError):
    """A recording, image or calibration cannot be used."""


class DamagedImageError(InputError):
    """One image cannot be decoded. The rest of its recording may be sound."""


class ConfigError(SpecSlamError):
    """A configuration key or value is not valid."""


class OutputError(SpecSlamError):
    """Results cannot be written where they were asked for."""


class BackendError(SpecSlamError):
    """The back end's process has died."""
