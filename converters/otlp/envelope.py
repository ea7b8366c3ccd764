"""Reads a request's spans or log records as the bytes that they came in, which saves serialising each again."""

from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto


def _request_class() -> Any:
    """Both signals number their envelopes' fields alike."""
    file = FileDescriptorProto(name="envelope.proto")
    for message, field in (
        ("Request", Field(name="resources", number=1, type_name="Resource")),
        ("Resource", Field(name="scopes", number=2, type_name="Scope")),
        ("Scope", Field(name="items", number=2, type=Field.TYPE_BYTES)),
    ):
        field.label = Field.LABEL_REPEATED
        file.message_type.add(name=message, field=[field])
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Request"))


Envelope = _request_class()
