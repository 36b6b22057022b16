from typing import Generic, TypeVar

from pydantic import Field, create_model
from pydantic.generics import GenericModel

T = TypeVar("T")


class Reply(GenericModel, Generic[T]):
    data: T


def test_it():
    for n in range(400):
        columns = {f"column_{c}": (int, Field(0, description=f"Column {c} of table {n}. " * 300)) for c in range(10)}
        row = create_model("Row", **columns)
        assert Reply[row](data={"column_1": "7"}).data.column_1 == 7
