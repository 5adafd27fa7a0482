"""What the sender says about files: what they leave open, what they get wrong, and how much to keep."""

from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    field_validator,
    model_validator,
)

from raincast.georef import GridError
from raincast.georef.projection import parse_crs
from raincast.rainfall import MARSHALL_PALMER, ZR
from raincast.units import ACCEPTED, Quantity, parse_unit
from raincast_service.errors import SettingNeeded, UnsupportedFormat
from raincast_service.geo.grid import MAX_PIXEL_KM, MIN_PIXEL_KM

Colour = Annotated[str, StringConstraints(pattern=r"^#[0-9a-fA-F]{6}$")]
ScaleName = Literal["half-dbz", "fmi", "meteoswiss", "hko-7", "nowcastnet"]
Code = float | Literal["nan"]  # JSON has no NaN
Codes = Code | Annotated[tuple[Code, ...], Field(min_length=1, max_length=16)]
Statement = Literal["units", "scale", "period", "grid", "time", "product"]
Edges = tuple[float, float, float, float]  # west, south, east, north

IMAGE_ONLY = ("png.legend", "png.palette", "png.transparent")


class ScaleSettings(BaseModel):
    """How stored numbers become values: value = stored * gain + offset."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    scale: ScaleName | None = Field(
        default=None, description="A common encoding. Other fields override its parts."
    )
    gain: float | None = Field(default=None, description="value = stored * gain + offset.")
    offset: float | None = None
    nodata: Codes | None = Field(default=None, description="The stored numbers that mean not observed.")
    undetect: Codes | None = Field(default=None, description="The stored numbers that mean dry.")
    valid_min: float | None = Field(default=None, description="Stored numbers below this are not observed.")

    @field_validator("gain")
    @classmethod
    def _not_zero(cls, gain: float | None) -> float | None:
        if gain == 0:
            raise ValueError("gain must not be 0")
        return gain

    def codes(self, name: Literal["nodata", "undetect"]) -> tuple[float, ...]:
        codes = getattr(self, name)
        return () if codes is None else tuple(map(float, codes if isinstance(codes, tuple) else [codes]))


class PngSettings(ScaleSettings):
    """How to read an image's colours. The scale and codes may be given here too, and mean the same."""

    legend: dict[Colour, float | None] | None = Field(
        default=None, min_length=1, max_length=256, description="`#rrggbb` to value; null is not observed."
    )
    palette: Literal["index"] | None = Field(
        default=None,
        description="`index`: a palette image's indices are the stored values, whatever their colours.",
    )
    transparent: Literal["dry", "unobserved"] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.legend and (self.scale or self.gain or self.palette):
            raise ValueError("give either a legend, or a scale, gain or palette, not both")
        return self


def _split(names: object) -> object:
    return names.split(",") if isinstance(names, str) else names


class ReadSettings(ScaleSettings):
    """A setting fills a gap in a file. One that a file contradicts, or has no use for, refuses the file.

    That is checked when a file is read, and not here, so that settings which are already stored always load.
    """

    pixel_km: float | None = Field(default=None, ge=MIN_PIXEL_KM, le=MAX_PIXEL_KM)
    variable: str | None = Field(
        default=None,
        max_length=256,
        coerce_numbers_to_str=True,
        description="NetCDF variable, ODIM quantity or path, KNMI image, GRIB element, or band number.",
    )
    quantity: Quantity | None = None
    units: str | None = Field(default=None, max_length=64, description=f"{ACCEPTED}.")
    period_seconds: float | None = Field(
        default=None, ge=1, le=86400, description="The period of an accumulation."
    )
    level: float | Literal["max"] | None = Field(
        default=None, description="A value on the file's height axis, or `max` for the column maximum."
    )
    missing_means_dry: bool = Field(
        default=False, description="For files that use one code for dry and unobserved."
    )
    coverage_km: float | None = Field(
        default=None, gt=0, description="`missing_means_dry` holds only this far from the centre of the grid."
    )
    crs: str | None = Field(
        default=None,
        max_length=8192,
        coerce_numbers_to_str=True,
        description="EPSG code, PROJ string or WKT.",
    )
    bounds: Edges | None = Field(
        default=None, description="Outer edges in the units of `crs`: west, south, east, north."
    )
    first_row: Literal["north", "south"] | None = Field(
        default=None, description="Which edge the file stores first, whatever it says itself."
    )
    png: PngSettings | None = None
    site: tuple[Annotated[float, Field(ge=-90, le=90)], Annotated[float, Field(ge=-180, le=180)]] | None = (
        Field(
            default=None, description="The latitude and longitude of a radar whose volumes do not give them."
        )
    )
    range_km: float | None = Field(
        default=None,
        gt=0,
        le=1000,
        description="How far a volume's grid reaches from the radar: 250 unless set.",
    )
    overrule: Annotated[
        Annotated[tuple[Statement, ...], Field(max_length=6)] | None, BeforeValidator(_split)
    ] = Field(default=None, description="What the files state wrongly, so that the settings are believed.")
    crop: Edges | None = Field(default=None, description="Keep only west, south, east, north, in degrees.")
    coarsen: int | None = Field(
        default=None, ge=1, le=100, description="Average the rain over blocks of this many pixels a side."
    )

    @field_validator("crs")
    @classmethod
    def _known_crs(cls, crs: str | None) -> str | None:
        try:
            if crs is not None:
                parse_crs(crs)
        except GridError as error:
            raise ValueError(str(error)) from None
        return crs

    @field_validator("crop")
    @classmethod
    def _in_degrees(cls, crop: Edges | None) -> Edges | None:
        if crop:
            west, south, east, north = crop
            # West may be the greater, for a box across 180 degrees, but then it is not most of the globe.
            in_order = -90 <= south < north <= 90 and (west < east or 0 < east - west + 360 <= 180)
            if not (in_order and min(west, east) >= -180 and max(west, east) <= 360):
                raise ValueError("crop is west, south, east, north in degrees, as in -88.5,41,-86.5,42.5")
        return crop

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.units is not None:
            if not (unit := parse_unit(self.units)):
                raise ValueError(f"units {self.units!r} are not known; use {ACCEPTED}")
            if self.quantity not in (None, unit.quantity):
                raise ValueError(f"units {self.units!r} measure {unit.quantity}, not {self.quantity}")
        if self.bounds:
            west, south, east, north = self.bounds
            if not self.crs:
                raise ValueError("bounds need a crs; for longitude and latitude it is EPSG:4326")
            if not (west < east and south < north):
                raise ValueError("bounds are west, south, east, north, with west < east and south < north")
        if self.coverage_km and not self.missing_means_dry:
            raise ValueError("coverage_km only limits missing_means_dry, which is not set")
        for name in ScaleSettings.model_fields:
            if self._is_set(name) and self._is_set(f"png.{name}"):
                raise ValueError(f"{name} and png.{name} are one setting; give only one of them")
        scaling = self.scaling()
        if set(map(str, scaling.codes("nodata"))) & set(map(str, scaling.codes("undetect"))):
            raise ValueError("nodata and undetect must differ; for one code, set missing_means_dry")
        needs = {
            "units": ("units", "quantity", "scale"),
            "scale": ("scale", "gain", "offset"),
            "period": ("period_seconds",),
            "grid": ("crs", "bounds", "pixel_km", "site"),
        }
        for statement, names in needs.items():
            if self.overrules(statement) and not self.named(*names):
                raise ValueError(f"to overrule the {statement}, set {' or '.join(names)}")
        return self

    def scaling(self) -> ScaleSettings:
        """The scale and the codes, whether they were given under `png` or not."""
        given = {
            name: getattr(self if self._is_set(name) else self.png, name, None) for name in _SCALE_SETTINGS
        }
        return ScaleSettings.model_construct(**given)

    def relation(self) -> ZR:
        """The relation by which `coarsen` turns reflectivity into rain."""
        return MARSHALL_PALMER

    def overrules(self, statement: str) -> bool:
        return statement in (self.overrule or ())

    def named(self, *names: str) -> str:
        """Those of some settings that are set, as the sender spelt them."""
        spellings = (spelling for name in names for spelling in (name, f"png.{name}"))
        return " and ".join(f"`{spelling}`" for spelling in spellings if self._is_set(spelling))

    def refuse(self, reason: str, *names: str) -> None:
        """Refuse the file if any of these settings is set, since it could have no effect."""
        if named := self.named(*names):
            raise SettingNeeded(f"{named} cannot take effect, because {reason}; unset it")

    def require(self, name: str, reason: str) -> None:
        """Refuse the file unless this setting is set."""
        if not self._is_set(name):
            raise SettingNeeded(f"{reason}; set `{name}`")

    def refuse_product(self, marked_as: str) -> None:
        """Refuse a field that is marked as something else than an observation, unless the mark is wrong."""
        if not self.overrules("product"):
            raise UnsupportedFormat(
                f"{marked_as}; send observations, or set `overrule` to `product` if the mark is wrong"
            )

    def contradict(self, statement: Statement, stated: str, *names: str) -> None:
        """These settings disagree with the file. Refuse it, unless the sender has said who is right."""
        if not self.overrules(statement):
            raise SettingNeeded(
                f"{stated}, which contradicts {self.named(*names)}; unset that to believe the file, "
                f"or set `overrule` to `{statement}` if the file is wrong"
            )

    def _is_set(self, name: str) -> bool:
        if name == "level":  # the maximum of one level is that level, so `max` holds for any field
            return self.level not in (None, "max")
        holder = self.png if name.startswith("png.") else self
        return getattr(holder, name.removeprefix("png."), None) is not None


_SCALE_SETTINGS = tuple(ScaleSettings.model_fields)
