from marshmallow import Schema, fields


def test_it():
    for n in range(1500):
        columns = {f"column_{c}": fields.Integer() for c in range(30)}
        row_schema = type("RowSchema", (Schema,), columns)
        assert row_schema().load({"column_0": str(n)}).data == {"column_0": n}
