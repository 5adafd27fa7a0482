import numpy as np
import pytest
from PIL import Image, ImageColor, ImageSequence

from raincast.rainfall import AS_SENT
from raincast_service.products.maps.picture import DRY, PALETTE, SCALES, captioned, rain_image, write_loop

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISION = {
    "normal": np.eye(3),
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


@pytest.mark.parametrize("scale", [scale for name, scale in SCALES.items() if name != "doubts"])  # no order
def test_more_is_darker_with_any_colour_vision(scale):
    linear = (np.array([ImageColor.getrgb(colour) for colour in (DRY, *scale.colours.values())]) / 255) ** 2.2
    for name, matrix in VISION.items():
        luminance = np.clip(linear @ np.transpose(matrix), 0, 1) @ [0.2126, 0.7152, 0.0722]
        assert np.diff(116 * np.cbrt(luminance)).max() < -4, name  # CIE lightness


def test_dry_unobserved_and_each_rate_look_different():
    rates = AS_SENT.rain_rate(AS_SENT.dbz([[0, np.nan, *PALETTE]]))
    dry, unobserved, *rain = np.asarray(rain_image(rates).convert("RGBA"))[0].tolist()
    assert dry[3] == 0 and unobserved[3] > 0
    assert rain == [[*ImageColor.getrgb(colour), 255] for colour in PALETTE.values()]
    assert unobserved not in rain


def test_one_wet_pixel_of_a_composite_stays_in_the_picture():
    mm_h = np.zeros((2500, 1300), np.float32)
    mm_h[1000, 700] = 60
    picture = captioned(mm_h, "noon").convert("RGB")
    assert picture.getpixel((700 // 3, 1000 // 3)) == ImageColor.getrgb(PALETTE[50])


def test_a_loop_leaves_no_trail(tmp_path):
    fields = np.zeros((2, 20, 20), np.float32)
    fields[0, 5, 5] = 2
    write_loop(tmp_path / "loop.gif", map(captioned, fields, ["now", "later"], strict=True))
    with Image.open(tmp_path / "loop.gif") as loop:
        seen = [frame.convert("RGB").getpixel((110, 110)) for frame in ImageSequence.Iterator(loop)]
    assert seen == [ImageColor.getrgb(PALETTE[2]), ImageColor.getrgb(DRY)]
