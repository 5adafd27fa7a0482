"""Why a field's pixels cannot be placed."""


class GridError(ValueError):
    """The coordinates or the projection cannot be used."""


class GridNotStated(GridError):
    """The field leaves out something that its owner could supply."""
