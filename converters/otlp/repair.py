"""Rescues protobuf whose strings are not UTF-8, as when an exporter cuts a value in mid-character."""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto, FileDescriptorProto


def with_valid_text(body: bytes, descriptor: Any) -> bytes:
    """The same message with U+FFFD for each broken character. Raises protobuf's DecodeError."""
    message = _lenient_class(descriptor).FromString(body)
    _repair(message, descriptor)
    return bytes(message.SerializeToString())


def _repair(message: Any, descriptor: Any) -> None:
    for lenient, value in message.ListFields():
        field = descriptor.fields_by_number[lenient.number]
        if field.message_type:
            for child in value if field.is_repeated else [value]:
                _repair(child, field.message_type)
        elif field.type == field.TYPE_STRING and not field.is_repeated and not value.isascii():
            setattr(message, field.name, value.decode(errors="replace").encode())


@cache
def _lenient_class(descriptor: Any) -> Any:
    """The message's class with bytes in place of strings, which have the same form on the wire."""
    pool = descriptor_pool.DescriptorPool()

    def relax(message: DescriptorProto) -> None:
        for field in message.field:
            if field.type == FieldDescriptorProto.TYPE_STRING:
                field.type = FieldDescriptorProto.TYPE_BYTES
        for nested in message.nested_type:
            relax(nested)

    def add(file: Any) -> None:
        for dependency in file.dependencies:
            add(dependency)
        copy = FileDescriptorProto.FromString(file.serialized_pb)
        for message in copy.message_type:
            relax(message)
        pool.Add(copy)

    add(descriptor.file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(descriptor.full_name))
