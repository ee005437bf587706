from tests.faults.campaign import campaign
from tests.faults.faults import FAULTS


def test_each_fault_once(tmp_path, tiny_folder):
    counts = campaign(tmp_path, tiny_folder, len(FAULTS), 40 * len(FAULTS))
    assert counts["notes ok"] > 30 * len(FAULTS) and counts["notes taken up again"] > 0
