"""The Parquet file of one batch, with a checksum of all its bytes.

Parquet's own checksums omit the footer and the page headers, where one flipped bit can change every value.
"""

import zlib

import pyarrow as pa
import pyarrow.parquet as pq

METADATA_KEY = "fastcart"
CHECKSUM_PREFIX = b"crc32="
CHECKSUM_PLACEHOLDER = b"00000000"


def encode_table(table: pa.Table) -> bytearray:
    """Return the content of the file that holds `table`."""
    sink = pa.BufferOutputStream()
    # Statistics of the list columns would cost a tenth of the time, and no query can use them.
    scalar_columns = [field.name for field in table.schema if not pa.types.is_nested(field.type)]
    with pq.ParquetWriter(
        sink, table.schema, compression="zstd", write_statistics=scalar_columns, write_batch_size=2**16
    ) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({METADATA_KEY: (CHECKSUM_PREFIX + CHECKSUM_PLACEHOLDER).decode()})
    content = bytearray(sink.getvalue())
    field = _find_checksum_field(content)
    content[field] = _compute_checksum(content, field)
    return content


def decode_table(content: bytes, columns: list[str]) -> pa.Table | None:
    """Return `columns` of the table in `content`, or None if the checksum does not match."""
    field = _find_checksum_field(content)
    if content[field] != _compute_checksum(content, field):
        return None
    table = pq.ParquetFile(pa.BufferReader(content)).read(columns, use_threads=False)
    return table.replace_schema_metadata(None)


def _find_checksum_field(content: bytes | bytearray) -> slice:
    start = content.rfind(CHECKSUM_PREFIX) + len(CHECKSUM_PREFIX)
    return slice(start, start + len(CHECKSUM_PLACEHOLDER))


def _compute_checksum(content: bytes | bytearray, field: slice) -> bytes:
    """Return the CRC-32 of all bytes outside `field`, in hex digits."""
    view = memoryview(content)
    return b"%08x" % zlib.crc32(view[field.stop :], zlib.crc32(view[: field.start]))
