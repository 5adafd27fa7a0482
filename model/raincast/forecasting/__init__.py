"""From scans to a forecast: a network's laws become fields, chances and depths on the scans' own grid."""

from raincast.forecasting.forecast import Forecast
from raincast.forecasting.nowcaster import Nowcaster

__all__ = ["Forecast", "Nowcaster"]
