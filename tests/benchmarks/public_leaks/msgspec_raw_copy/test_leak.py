import msgspec


def test_it():
    decoder = msgspec.json.Decoder(dict[str, msgspec.Raw])
    for n in range(3000):
        message = msgspec.json.encode({"id": n, "body": "b" * 20_000})
        parts = decoder.decode(message)
        body = parts["body"].copy()
        assert len(body) == 20_002
