"""A request's body: a protobuf WriteRequest, in snappy's block format."""

import struct
from collections.abc import Iterable, Mapping

import cramjam
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Labels = tuple[tuple[str, str], ...]  # sorted, with `__name__`, and none empty
Point = tuple[int, float | None]  # Unix milliseconds, and a value or the end of the series

_STALE = 0x7FF0000000000002
_Field = descriptor_pb2.FieldDescriptorProto
# The fields are numbered in order. A value is a double on the wire, but that could lose the stale NaN's own bits.
_MESSAGES: dict[str, dict[str, str | int]] = {
    "Label": {"name": _Field.TYPE_STRING, "value": _Field.TYPE_STRING},
    "Sample": {"bits": _Field.TYPE_FIXED64, "timestamp": _Field.TYPE_INT64},
    "TimeSeries": {"labels": "Label", "samples": "Sample"},
    "WriteRequest": {"timeseries": "TimeSeries"},
}


def _request_class() -> type:
    file = descriptor_pb2.FileDescriptorProto(name="remote_write.proto", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, (field, kind) in enumerate(fields.items(), 1):
            if isinstance(kind, str):
                message.field.add(name=field, number=number, type_name=kind, label=_Field.LABEL_REPEATED)
            else:
                message.field.add(name=field, number=number, type=kind, label=_Field.LABEL_OPTIONAL)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    made: type = message_factory.GetMessageClass(pool.FindMessageTypeByName("WriteRequest"))
    return made


WriteRequest = _request_class()


def encode(series: Mapping[Labels, list[Point]]) -> bytes:
    request = WriteRequest()
    for labels, points in series.items():
        one = request.timeseries.add()
        for name, text in labels:
            one.labels.add(name=name, value=text)
        for timestamp, value in points:
            bits = _STALE if value is None else struct.unpack("<Q", struct.pack("<d", value))[0]
            one.samples.add(bits=bits, timestamp=timestamp)
    return bytes(cramjam.snappy.compress_raw(request.SerializeToString()))


def merge(bodies: Iterable[bytes]) -> bytes:
    """Protobuf messages, end to end, are one that has all their series."""
    return bytes(cramjam.snappy.compress_raw(b"".join(bytes(cramjam.snappy.decompress_raw(each)) for each in bodies)))
