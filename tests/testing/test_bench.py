from benchgate.testing import Bench
from tests.lab.rig import Rig


def test_two_classes_of_one_name_are_each_served_as_themselves():
    one, other = (type("Model", (Rig,), {"model_id": name}) for name in ("one", "other"))
    with Bench(one, beside={"second": {"driver": other}}) as bench:
        served = [bench.agent.describe_device(each)["model_id"] for each in ("device", "second")]
    assert served == ["one", "other"]
