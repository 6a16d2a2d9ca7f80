"""The package's copy of the interface against the header."""

import re
from pathlib import Path

import moeshmem
from moeshmem import _abi

HEADER = "".join(path.read_text() for path in Path(moeshmem.get_include()).glob("*.h"))
HEADER = re.sub(r"(?s)/\*.*?\*/", "", HEADER)


def enumerators(prefix):
    return {
        name.lower(): int(n) for name, n in re.findall(rf"MOESHMEM_{prefix}(\w+) = (\d+)", HEADER)
    }


def test_structures():
    eight_bytes = r"(size_t|u?int64_t|moeshmem_(stream|all_gather_fn)|.*\*)"
    for name, structure in _abi.STRUCTURES.items():
        body = re.search(rf"(?s)struct {name} {{(.*?)}}", HEADER)[1]
        fields = [re.fullmatch(rf"\s*{eight_bytes} (\w+)", f)[3] for f in body.split(";")[:-1]]
        assert fields == [field for field, _ in structure._fields_], name


def test_calls():
    for name, types in _abi.CALLS.items():
        parameters = re.search(rf"moeshmem_status moeshmem_{name}\(([^)]*)\)", HEADER)[1].split(",")
        for parameter, kind in zip(parameters, types, strict=True):
            structure = re.search(r"(moeshmem_\w+)\*", parameter)
            if structure and structure[1] in _abi.STRUCTURES:
                assert kind._type_ is _abi.STRUCTURES[structure[1]], name


def test_enumerators():
    assert f"MOESHMEM_ABI_VERSION {_abi.VERSION}\n" in HEADER
    statuses = re.search(r"(?s)enum moeshmem_status {(.*?)}", HEADER)[1]
    assert [int(n) for n in re.findall(r"= (\d+)", statuses)] == [0, *_abi.ERRORS]
    for prefix, ours in [
        ("HEAP_(?!FULL)", _abi.HEAPS),
        ("SDMA_", _abi.SDMA_MODES),
        ("CALL_", _abi.TURNS),
        ("TYPE_", _abi.TYPES),
        ("REDUCE_", _abi.REDUCTIONS),
        ("SCALES_", _abi.SCALE_FORMATS),
        ("SIGNAL_", _abi.SIGNAL_OPS),
        ("LAYOUT_", _abi.LAYOUTS),
        ("ROWS_", _abi.ROW_KINDS),
        ("FP8_", _abi.FP8_FORMATS),
    ]:
        assert enumerators(prefix) == {name: n for name, n in ours.items() if name}
