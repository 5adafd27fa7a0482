"""What can be wrong with a request, in the product's terms. Nothing here knows of HTTP."""


class RaincastError(Exception):
    """Its message is for the user: it says what arrived and what would be accepted."""


class UnreadableFile(RaincastError):
    """A known format, but cut off, damaged, or at odds with itself."""


class UnsupportedFormat(RaincastError):
    """Sound, perhaps, but not a map of observed precipitation in a form that is read."""


class NoObservation(UnsupportedFormat):
    """Such as a forecast, or a sweep of winds. Agencies publish these among their observations of rain."""


class SettingNeeded(RaincastError):
    """The file leaves open something that must not be guessed. The message names the setting."""


class TooLarge(RaincastError):
    """Past a stated limit."""


class Busy(RaincastError):
    """Too much work is waiting. The same request can succeed later."""


class BadRequest(RaincastError):
    """A request asks for something that makes no sense for this region."""
