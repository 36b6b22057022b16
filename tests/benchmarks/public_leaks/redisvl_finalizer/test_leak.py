from redisvl.index import SearchIndex


def test_it():
    for tenant in range(1200):
        fields = [{"name": f"field_{n}", "type": "text"} for n in range(30)]
        index = SearchIndex.from_dict({"index": {"name": f"tenant{tenant}", "prefix": "doc"}, "fields": fields})
        assert index.key("1") == "doc:1"
