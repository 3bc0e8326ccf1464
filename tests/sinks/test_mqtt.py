from hypothesis import given
from hypothesis import strategies as st

from aedstream.sinks.mqtt import slug


@given(st.text("a_/+#é \0"), st.text("a_/+#é \0"))
def test_no_name_changes_an_mqtt_topic_or_takes_another(a, b):
    assert not set(slug(a)) & set("/+#é \0")
    assert (slug(a) == slug(b)) == (a == b)
