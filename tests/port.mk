# Ports as shared objects, which the tests load by path: the example, and some that are wrong in one way each.

TEST_PORTS = $(addprefix $(BUILD)/ports/lib,$(addsuffix .so,mine nameless unlinked newer crashing lost queued))
$(BUILD)/run-tests: | $(TEST_PORTS)

$(BUILD)/ports/libmine.so $(BUILD)/ports/libnameless.so: examples/device/mine.c
$(BUILD)/ports/libunlinked.so $(BUILD)/ports/libnewer.so $(BUILD)/ports/libcrashing.so: tests/port/faulty.c
$(BUILD)/ports/liblost.so: tests/port/lost.c
$(BUILD)/ports/libqueued.so: tests/port/queued.c
$(BUILD)/ports/libnameless.so: FAULT = -Dltx2_port=misspelt
$(BUILD)/ports/libunlinked.so: FAULT = -DUNLINKED
$(BUILD)/ports/libnewer.so: FAULT = -DNEWER

$(TEST_PORTS): $(PORT_HEADERS) $(BUILD)/flags
	mkdir -p $(@D)
	echo "link     $@"
	$(CC) -std=c11 -ffp-contract=off -Isrc -I. $(WARNINGS) $(CFLAGS) $(FAULT) -shared -fPIC -o $@ $(filter %.c,$^) -lm
