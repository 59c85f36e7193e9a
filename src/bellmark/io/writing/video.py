"""Writing frames to a video file as they come, so that memory does not grow with its length."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import GifImagePlugin, Image

from bellmark.core.system.extras import from_extra
from bellmark.core.system.paths import PathLike
from bellmark.io.writing.files import atomic_write

VIDEO_SUFFIXES = ".gif", ".webp", ".mp4", ".webm"
_CODECS = {".mp4": "h264", ".webm": "vp9"}
_MIN_GIF_DELAY = 2  # hundredths of a second. Browsers slow down anything faster.

Frame = NDArray[np.uint8]  # [height, width, 3]
AddFrame = Callable[[Image.Image], None]


@contextmanager
def video_writer(path: PathLike, fps: float) -> Iterator[Callable[[Frame], None]]:
    """Yield a function that adds a frame. Every frame is scaled to the size of the first."""
    with atomic_write(path) as draft:
        suffix = draft.suffix.lower()
        sizes: list[tuple[int, int]] = []
        with (_encoded if suffix in _CODECS else _animated)(draft, fps) as add:

            def write(frame: Frame) -> None:
                image = Image.fromarray(frame).convert("RGB")
                if not sizes:
                    sizes.append(image.size)
                add(image.resize(sizes[0]))

            yield write


@contextmanager
def _animated(path: Path, fps: float) -> Iterator[AddFrame]:
    if path.suffix.lower() == ".gif":
        with path.open("wb") as file, _gif(file, fps) as add:
            yield add
        return
    # Pillow holds a list of frames in memory, but reads those of a file one at a time.
    with TemporaryFile() as temporary:
        with _gif(temporary, fps) as add:
            yield add
        with Image.open(temporary) as animation:
            animation.save(path, save_all=True, duration=_delay(fps), lossless=True, method=0)


@contextmanager
def _gif(file: IO[bytes], fps: float) -> Iterator[AddFrame]:
    def add(image: Image.Image) -> None:
        indexed = image.quantize(method=Image.Quantize.FASTOCTREE)
        if not file.tell():
            file.writelines(GifImagePlugin.getheader(indexed, info={"loop": 0})[0])
        file.writelines(
            GifImagePlugin.getdata(indexed, duration=_delay(fps), include_color_table=True)
        )

    yield add
    file.write(b";")  # the trailer


def _delay(fps: float) -> int:
    """Return the milliseconds between the frames of a GIF."""
    return 10 * max(round(100 / fps), _MIN_GIF_DELAY)


@contextmanager
def _encoded(path: Path, fps: float) -> Iterator[AddFrame]:
    av = from_extra("video", "av", f"Unlike a .gif or a .webp, a {path.suffix} file")
    with av.open(str(path), "w") as container:
        stream: Any = container.add_stream(_CODECS[path.suffix.lower()], rate=max(round(fps), 1))
        stream.pix_fmt = "yuv420p"  # All players take it. It needs an even width and height.

        def add(image: Image.Image) -> None:
            if not stream.codec_context.is_open:
                stream.width, stream.height = (side + side % 2 for side in image.size)
            container.mux(stream.encode(av.VideoFrame.from_image(image)))

        yield add
        container.mux(stream.encode())
