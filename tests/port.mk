# Ports as shared objects, which the tests load by path: the example, and some that are wrong in one way each.

TEST_PORTS = $(addprefix $(BUILD)/ports/lib,$(addsuffix .so,mine nameless unlinked newer crashing lost queued))
$(BUILD)/run-tests: | $(TEST_PORTS)

$(BUILD)/ports/libmine.so: examples/device/mine.c
$(filter-out %/libmine.so,$(TEST_PORTS)): tests/port/faulty.c
$(TEST_PORTS): FAULT = -D$(@F:lib%.so=%)_port=ltx2_port
$(BUILD)/ports/libunlinked.so: FAULT = -Dcrashing_port=ltx2_port -Dabort=missing_driver_call

$(TEST_PORTS): $(PORT_HEADERS) $(BUILD)/flags
	mkdir -p $(@D)
	echo "link     $@"
	$(CC) -std=c11 -ffp-contract=off -Isrc -I. $(WARNINGS) $(CFLAGS) $(FAULT) -shared -fPIC -o $@ $(filter %.c,$^) -lm
