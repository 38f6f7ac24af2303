# The pins of the public interface. This only ever adds lines.

.PHONY: pin
pin: all ## Add what is new in the public interface to tests/interface (as root, for the JSON keys)
	PIN=1 TAPVM_BUILD=$(abspath $(BUILD)) $(PYTHON) -B -m pytest -p no:cacheprovider \
		tests/e2e/test_interface.py
