"""What a model is shown of each kind of file."""

import hashlib
import random
import struct
import zlib

import pytest
from PIL import Image

from roundtable.tools.sources import limits
from tests.support.panel import Panel, equipped, refused
from tests.support.pictures import BLUE, RED, colours, opened, pdf, plain, saved, shown


@pytest.fixture
def show(open_rt):
    async def run(*attachments):
        panel = Panel()
        run = await (await open_rt(panel)).run(equipped(), "What is this?", attachments=attachments)
        return panel.of("ann")[0], run.result.warnings

    return run


def noise(side, seed=0):
    return Image.frombytes("RGB", (side, side), random.Random(seed).randbytes(3 * side * side))


async def test_a_small_image_goes_as_it_is_under_its_name_and_hash(show, tmp_path):
    (tmp_path / "red.jpg").write_bytes(content := plain())
    request, warnings = await show(tmp_path / "red.jpg")
    (picture,) = shown(request)
    assert (picture.name, picture.media_type, picture.data, warnings) == ("red.jpg", "image/png", content, [])
    assert picture.digest.startswith(hashlib.sha256(content).hexdigest())


async def test_a_large_photo_is_turned_upright_scaled_down_and_loses_its_exif_data(show):
    photo = Image.new("RGB", (4400, 2200), BLUE)
    photo.paste(RED, (0, 0, 2200, 2200))
    exif = Image.Exif()
    exif[0x0112] = 6  # Its left side is the top.
    request, _ = await show(saved(photo, "JPEG", exif=exif))
    image = opened(*shown(request))
    assert image.size == (1000, 2000)
    assert image.getpixel((500, 100))[0] > 200 < image.getpixel((500, 1900))[2]
    assert not image.getexif()


@pytest.mark.parametrize(("ink", "paper"), [((0, 0, 0), (255, 255, 255)), ((255, 255, 255), (0, 0, 0))])
async def test_what_is_transparent_gets_a_colour_on_which_the_rest_shows(show, ink, paper):
    logo = Image.new("RGBA", (20, 20), (*ink, 0))
    logo.paste((*ink, 255), (5, 5, 15, 15))
    image = opened(*shown((await show(saved(logo)))[0]))
    assert (image.getpixel((0, 0)), image.getpixel((10, 10))) == (paper, ink)


async def test_other_formats_are_converted_and_losses_are_disclosed(show):
    frames = {"save_all": True, "append_images": [Image.new("RGB", (60, 40), BLUE)]}
    grey = saved(Image.new("I;16", (9, 9), 128 * 256))
    cmyk = saved(Image.new("CMYK", (9, 9), (0, 255, 255, 0)), "TIFF")
    files = [plain(kind="GIF", **frames), plain(kind="TIFF", **frames), plain(kind="BMP"), grey, cmyk]
    request, warnings = await show(*files, plain(size=(500, 9000)))
    assert colours(request) == [RED, RED, BLUE, RED, (128, 128, 128), RED, RED]
    assert {picture.media_type for picture in shown(request)} == {"image/png"}
    assert [warning[:55] for warning in warnings] == [
        "In the attachment 'attachment 1', only the first frame ",
        "In the attachment 'attachment 6', small print may be lo",
    ]


async def test_a_folder_gives_its_images_and_a_pdf_its_pages(show, tmp_path):
    (folder := tmp_path / "claim").mkdir()
    for name, content in {"a.pdf": pdf("One", "Two"), "b.PNG": plain(), "Thumbs.db": b"x"}.items():
        (folder / name).write_bytes(content)
    pictures = shown((await show(folder))[0])
    assert [picture.name for picture in pictures] == ["a.pdf, page 1", "a.pdf, page 2", "b.PNG"]
    assert opened(pictures[0]).height == 2000
    assert pictures[0].data != pictures[1].data


async def test_each_picture_and_all_together_fit_the_providers_limits(show, monkeypatch):
    (picture,) = shown((await show(saved(noise(1200), "BMP")))[0])
    assert (picture.width, len(picture.data) <= limits.PICTURE_BYTES) == (1200, True)
    monkeypatch.setattr(limits, "ALL_PICTURES_BYTES", 30_000)
    pictures = shown((await show(*(saved(noise(300, seed)) for seed in range(3))))[0])
    assert sum(len(picture.data) for picture in pictures) <= 30_000
    assert all(opened(picture).width > 100 for picture in pictures)


def claiming(side):
    header = b"IHDR" + struct.pack(">II", side, side) + plain()[24:29]
    return plain()[:12] + header + struct.pack(">I", zlib.crc32(header)) + plain()[33:]


BAD = {
    "100,000,000 pixels": lambda: claiming(60_000),
    "truncated": lambda: saved(noise(50))[:2000],
    "damaged image": lambda: b"\xff\xd8\xff and nothing else",
    "not a readable": lambda: b"%PDF-1.7 and nothing else",
    "101 pages": lambda: pdf(*"x" * 101),
    "give any other document as a source": lambda: b"Some notes.",
    "empty": lambda: b"",
    "does not exist": lambda: "nowhere.png",
    "must be a path": lambda: 7,
}


@pytest.mark.parametrize("cause", BAD)
async def test_a_file_that_cannot_be_shown_is_refused_before_anything_is_spent(open_rt, cause):
    rt = await open_rt(Panel())
    with refused("invalid_input", cause):
        await rt.run(equipped(), "What is this?", attachments=[plain(), BAD[cause]()])
    assert await rt.runs() == []


async def test_too_many_pictures_together_are_refused(show, monkeypatch):
    monkeypatch.setattr("roundtable.runtime.attachments.ATTACHED_PICTURES", 2)
    with refused("too_large", "more than 2 pictures and pages"):
        await show(pdf("One", "Two"), plain())
