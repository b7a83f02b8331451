import pytest
from lowest_versions import constraints


def test_what_users_install_is_pinned_to_its_floor():
    extras = {"images": ["pillow>=10.1"], "test": ["pytest"]}
    project = {"dependencies": ["numpy<3,>=1.25"], "optional-dependencies": extras}
    assert constraints(project) == ["numpy==1.25", "pillow==10.1"]


def test_a_dependency_without_a_floor_is_an_error():
    with pytest.raises(SystemExit, match="no lowest version of onnx"):
        constraints({"dependencies": ["onnx"], "optional-dependencies": {}})
