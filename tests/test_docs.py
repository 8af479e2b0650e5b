from scripts.spec_reference import generated


def test_the_spec_reference_is_up_to_date():
    for path, text in generated().items():
        assert path.read_text() == text, "run scripts/spec_reference.py"
