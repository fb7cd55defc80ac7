"""The in-memory file that the decoders read, and the sizes that its headers declare."""

import io

MIN_PLACEHOLDER_SIZE = 2**30
"""Programs that write to a pipe cannot know the size, and declare 2 or 4 GiB or slightly less."""

TRUNCATED_MESSAGE = "The audio file is cut off: it is shorter than its headers declare. Send the whole file."


def get_ogg_page_end(data: bytes, offset: int) -> int:
    """An Ogg page (RFC 3533) has a 27-byte header that ends with the segment count, the segment sizes, and the data."""
    table_end = offset + 27 + sum(data[offset + 26 : offset + 27])
    return table_end + sum(data[offset + 27 : table_end])


class UploadBuffer(io.BytesIO):
    """It has no name, so no library can guess a format from an extension or look for neighboring files."""

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        # Damaged headers lead to impossible offsets. The C code that calls this takes -1, not an exception.
        try:
            return super().seek(offset, whence)
        except ValueError, OverflowError:
            return -1
