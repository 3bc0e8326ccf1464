"""Labels that a model reports only when asked."""

from dataclasses import replace

import pytest

from aedstream import load_model
from aedstream.model.file import save_model
from tests.helpers import events_in


@pytest.fixture
def shy(model, tmp_path):
    save_model(replace(model, optional_labels=("knock",)), tmp_path / "shy.aed")
    return load_model(tmp_path / "shy.aed")


@pytest.mark.parametrize(
    ("options", "has_knock", "has_siren"),
    [
        ({}, False, True),
        ({"sensitivity": 0.6}, False, True),
        ({"labels": ["knock"]}, True, False),
        ({"sensitivity": {"knock": 0.5}}, True, True),
        ({"sensitivity": {"knock": 0.5}, "labels": ["siren"]}, False, True),
    ],
)
def test_an_optional_label_is_reported_if_it_is_named(shy, scene, options, has_knock, has_siren):
    labels = {event.label for event in events_in(shy, scene, **options)}
    assert ("knock" in labels, "siren" in labels) == (has_knock, has_siren)


def test_some_label_must_be_left(model):
    with pytest.raises(ValueError, match="optional labels"):
        replace(model, optional_labels=model.all_labels)
