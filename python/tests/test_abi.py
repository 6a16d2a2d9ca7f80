"""What the generated copy of the C interface cannot ensure, and the order of the modules."""

import ast
import dataclasses
import graphlib
import importlib.util
from pathlib import Path

import moeshmem
from moeshmem import _abi, errors


def test_every_status_has_an_exception():
    assert {"ok", *errors._BY_STATUS} == set(_abi.STATUS)


def test_config_has_every_field_of_the_structure():
    fields = {field.name for field in dataclasses.fields(moeshmem.Config)}
    assert {"size", *fields} == {name for name, _ in _abi.ExchangeConfig._fields_}


def test_the_library_knows_every_enumerator():
    config = moeshmem.Config(hidden=512, experts=2, top_k=1, max_tokens=1)
    changes = [{"layout": name} for name in _abi.LAYOUT]
    changes += [{"rows": name, "row_bytes": 16 * (name == "opaque")} for name in _abi.ROWS]
    rows = {"e4m3": "nvfp4", "per_token": "nvfp4"}
    changes += [{"rows": rows.get(name, "fp8"), "scales": name} for name in _abi.SCALES]
    for change in changes:
        assert dataclasses.replace(config, **change).heap_bytes(2) > 0


def test_imports_have_no_cycle():
    """It reads the source, so imports in functions or under TYPE_CHECKING count too."""
    root, imports = Path(moeshmem.__file__).parent, {}
    names = {
        path: path.relative_to(root.parent).with_suffix("").parts for path in root.rglob("*.py")
    }
    modules = {".".join(parts).removesuffix(".__init__"): path for path, parts in names.items()}
    for module, path in modules.items():
        imports[module], package = set(), ".".join(names[path][:-1])
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imports[module] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                members = (f"{base}.{alias.name}" for alias in node.names)
                imports[module] |= {name if name in modules else base for name in members}
    assert "moeshmem.batch" in imports["moeshmem.exchange"]
    graphlib.TopologicalSorter(imports).prepare()
